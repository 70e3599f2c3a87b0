"""The inspector's routes and web page."""

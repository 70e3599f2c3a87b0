"""A builder's local copy of the views."""

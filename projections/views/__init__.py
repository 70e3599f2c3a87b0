"""Views: the bounded, rendered part of each section, and how items are cut."""

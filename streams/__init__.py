"""The two logs, and what carries events from them to the views."""

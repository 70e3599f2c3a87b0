"""The SQLite files that hold rows and views."""

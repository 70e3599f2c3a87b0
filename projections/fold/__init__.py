"""The fold, which turns events into rows and views on both back ends."""

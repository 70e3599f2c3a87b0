"""What the commands print: tables, charts, progress and logs."""

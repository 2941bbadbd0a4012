"""Event tables in files and data frames."""

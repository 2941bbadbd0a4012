"""From events to a fitted model and its summary."""

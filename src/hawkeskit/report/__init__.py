"""The report: one HTML page about a fit, to send to a colleague."""

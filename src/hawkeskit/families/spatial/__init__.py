"""The family whose events have places."""

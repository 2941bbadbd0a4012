"""Engines: the sums over one piece of the events, given its opening state and the parameters."""

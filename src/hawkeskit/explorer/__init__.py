"""The interactive explorer: one HTML page with no server and no network."""

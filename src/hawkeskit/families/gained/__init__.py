"""Linear models whose baseline has a hidden gain."""

"""How loops are compiled and cached, and their vectors."""

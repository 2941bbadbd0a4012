"""Events, their labels and their clock."""

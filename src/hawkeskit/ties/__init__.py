"""Events that share a time: whether a coarse clock made them do so, and undoing that."""

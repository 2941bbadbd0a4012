"""The parts that a model is built from."""

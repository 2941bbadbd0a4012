"""The parts of a model that say where events fall."""

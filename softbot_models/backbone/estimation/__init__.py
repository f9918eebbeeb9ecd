"""Correcting a model from its sensors, and telling what acts on the arm from outside."""

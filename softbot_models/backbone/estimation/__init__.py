"""Correcting a model from markers, and telling what acts on the arm from outside."""

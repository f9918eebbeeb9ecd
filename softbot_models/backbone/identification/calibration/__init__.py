"""Calibrating an arm's description, and its capture system, against recorded markers."""

"""Telling from the estimated forces whether something acts on the arm, and what."""

"""Refreshing a fitted model from a short run, with that model as the prior."""

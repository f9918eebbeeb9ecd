"""Whether a fitted model is good enough to save."""

"""The noise of the filter and the thresholds of a touch, for a fitted arm."""

"""Fitting the split Koopman model of an arm."""

"""Fitting a model to recordings. Running nodes import none of this."""

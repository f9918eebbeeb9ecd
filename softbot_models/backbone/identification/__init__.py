"""Fitting a model to recordings. Running nodes import none of this."""

from softbot_models.backbone.identification.fitting import fit_model
from softbot_models.backbone.identification.refresh.procedure import refresh_model

__all__ = ["fit_model", "refresh_model"]

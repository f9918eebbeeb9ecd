"""Static deflection of a cantilever: beam theory, the elastica, and their surrogates."""

from softbot_models.deflection.cantilever import Deflection, deflect
from softbot_models.deflection.deform_mlp import load_model, predict_deflection
from softbot_models.deflection.linear import analytical_deflection

__all__ = ["Deflection", "analytical_deflection", "deflect", "load_model", "predict_deflection"]

"""The arm's predictor: its model, model file and stream."""

from softbot_models.backbone.estimation.stream import CorrectedStream
from softbot_models.backbone.io.model_file import load_model, save_model
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.stream import Stream

__all__ = ["BackboneModel", "CorrectedStream", "Stream", "load_model", "save_model"]

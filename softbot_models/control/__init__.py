"""Model-predictive control of the tip."""

from softbot_models.control.controller import TipController
from softbot_models.control.errors import ControlError, OscillationError
from softbot_models.control.options import ControlOptions
from softbot_models.control.progress import Progress

__all__ = ["ControlError", "ControlOptions", "OscillationError", "Progress", "TipController"]

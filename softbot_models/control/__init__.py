"""Model-predictive control of the tip, and the gate through which commands reach a drive."""

from softbot_models.control.controller import TipController
from softbot_models.control.errors import ControlError, OscillationError
from softbot_models.control.gate.gate import CommandGate
from softbot_models.control.gate.limits import DriveLimits
from softbot_models.control.gate.mapping import CommandMap
from softbot_models.control.options import ControlOptions
from softbot_models.control.progress import Progress

__all__ = [
    "CommandGate",
    "CommandMap",
    "ControlError",
    "ControlOptions",
    "DriveLimits",
    "OscillationError",
    "Progress",
    "TipController",
]

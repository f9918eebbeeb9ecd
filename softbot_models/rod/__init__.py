"""The physical arm: its description, kinematics, statics and dynamics."""

from softbot_models.rod.description import Arm, load_arm, save_arm
from softbot_models.rod.dynamics import Simulator, equilibrium, simulate
from softbot_models.rod.loads import Wrench
from softbot_models.rod.mechanics import Rod
from softbot_models.rod.parts import Marker, Section, Tendon

__all__ = [
    "Arm",
    "Marker",
    "Rod",
    "Section",
    "Simulator",
    "Tendon",
    "Wrench",
    "equilibrium",
    "load_arm",
    "save_arm",
    "simulate",
]

"""The physical arm: its description, kinematics, statics and dynamics."""

from softbot_models.rod.description import Arm, Tendon, load_arm, save_arm
from softbot_models.rod.dynamics import Simulator, simulate
from softbot_models.rod.mechanics import Rod, Wrench
from softbot_models.rod.statics import equilibrium

__all__ = [
    "Arm",
    "Rod",
    "Simulator",
    "Tendon",
    "Wrench",
    "equilibrium",
    "load_arm",
    "save_arm",
    "simulate",
]

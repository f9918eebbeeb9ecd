"""The physical arm: its description, kinematics, statics and dynamics."""

from softbot_models.rod.arm_file import load_arm, save_arm
from softbot_models.rod.description import Arm
from softbot_models.rod.dynamics import Simulator, simulate
from softbot_models.rod.loads import Wrench
from softbot_models.rod.mechanics import Rod
from softbot_models.rod.parts import Marker, Section, Tendon
from softbot_models.rod.statics import equilibrium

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

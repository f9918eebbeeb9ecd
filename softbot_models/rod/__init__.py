"""The physical arm: its description, kinematics, statics and dynamics."""

from softbot_models.rod.description import Arm, load_arm, save_arm
from softbot_models.rod.drive import arm_actuator, plain_arm, with_motors
from softbot_models.rod.dynamics import Simulator, equilibrium, simulate
from softbot_models.rod.loads import Wrench
from softbot_models.rod.mechanics import Rod
from softbot_models.rod.parts import Imu, Marker, Motor, Section, Tendon

__all__ = [
    "Arm",
    "Imu",
    "Marker",
    "Motor",
    "Rod",
    "Section",
    "Simulator",
    "Tendon",
    "Wrench",
    "arm_actuator",
    "equilibrium",
    "load_arm",
    "plain_arm",
    "save_arm",
    "simulate",
    "with_motors",
]

"""What lies between an arm's inputs and its tendons. It knows nothing of rods."""

from softbot_models.actuators.base import Actuator, Chain
from softbot_models.actuators.lag import DeadTime, Lag

__all__ = ["Actuator", "Chain", "DeadTime", "Lag"]

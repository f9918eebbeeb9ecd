"""What lies between an arm's inputs and its tendons. It knows nothing of rods."""

from softbot_models.actuators.backlash import Backlash
from softbot_models.actuators.base import Actuator, Chain
from softbot_models.actuators.lag import DeadTime, Lag
from softbot_models.actuators.servo import Servo
from softbot_models.actuators.transmission import Transmission

__all__ = ["Actuator", "Backlash", "Chain", "DeadTime", "Lag", "Servo", "Transmission"]

"""The forces on a rod beyond its elasticity, inertia and tendons."""

from softbot_models.rod.elements.base import ForceElement
from softbot_models.rod.elements.material import Creep, Hysteresis, starting_elements
from softbot_models.rod.elements.plate import Plate

#: Every kind. One with a ``key`` may stand in an arm, whose state holds them in this order.
ELEMENTS: list[type[ForceElement]] = [Creep, Hysteresis, Plate]

__all__ = ["ELEMENTS", "Creep", "ForceElement", "Hysteresis", "Plate", "starting_elements"]

"""The forces on a rod beyond its elasticity, inertia and tendons. Each kind is one file here."""

from softbot_models.rod.elements.base import ForceElement
from softbot_models.rod.elements.plate import Plate

#: Every kind. One with a ``key`` may stand in an arm, whose state holds them in this order.
ELEMENTS: list[type[ForceElement]] = [Plate]

__all__ = ["ELEMENTS", "ForceElement", "Plate"]

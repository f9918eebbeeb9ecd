"""The body model of ISO/TS 15066:2016, Annex A.

The values come from public secondary sources and have not been checked against the standard.
"""

from __future__ import annotations

from typing import NamedTuple

from softbot_models.common import unknown


class BodyRegion(NamedTuple):
    """A part of the body as a mass behind a spring."""

    quasi_static_force: float  # N, the limit when the part is clamped
    transient_force: float | None  # N, the limit when it can recoil; None if that is not allowed
    stiffness: float  # N/m
    mass: float  # kg

    def limit(self, quasi_static: bool) -> float:
        """Return the limit (N). A region that allows no transient contact counts as clamped."""
        if quasi_static or self.transient_force is None:
            return self.quasi_static_force
        return self.transient_force


BODY_REGIONS = {
    "skull": BodyRegion(130.0, None, 150e3, 4.4),
    "face": BodyRegion(65.0, None, 75e3, 4.4),
    "neck": BodyRegion(150.0, 300.0, 50e3, 1.2),
    "back_shoulders": BodyRegion(210.0, 420.0, 35e3, 40.0),
    "chest": BodyRegion(140.0, 280.0, 25e3, 40.0),
    "abdomen": BodyRegion(110.0, 220.0, 10e3, 40.0),
    "pelvis": BodyRegion(180.0, 360.0, 25e3, 40.0),
    "upper_arm": BodyRegion(150.0, 300.0, 30e3, 3.0),
    "lower_arm": BodyRegion(160.0, 320.0, 40e3, 2.0),
    "hand": BodyRegion(140.0, 280.0, 75e3, 0.6),
    "thigh_knee": BodyRegion(220.0, 440.0, 50e3, 75.0),
    "lower_leg": BodyRegion(130.0, 260.0, 60e3, 75.0),
}


def body_region(name: str) -> BodyRegion:
    """Return a region by its name."""
    if str(name) not in BODY_REGIONS:
        raise unknown("body region", name, BODY_REGIONS)
    return BODY_REGIONS[name]

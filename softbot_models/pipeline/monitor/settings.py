"""The parameters of contact_monitor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softbot_models.contact.body_regions import BODY_REGIONS
from softbot_models.contact.forces import PlateFace, Scene
from softbot_models.pipeline.parameters import settings as declare
from softbot_models.pipeline.parameters.settings import flag, real, text


@dataclass(frozen=True)
class MonitorSettings(declare.Settings):
    """The defaults are those of the latch scenario."""

    model: str = declare.model_path()
    reliability: str = declare.reliability()
    frame_id: str = text("base_link", "Name of the base frame, where no state gives it.")
    latch_stiffness: float = real(4e5, "N/m of the plate.", least=1e-6)
    force_limit: float = real(100.0, "N that the latch can take.", least=1e-6)
    body_region: str = text(
        "", "A body region whose stiffness and limit replace the latch's.", list(BODY_REGIONS)
    )
    quasi_static: bool = flag(
        True, "Use that region's limit for a clamped part, not the transient."
    )
    alarm_on: str = text(
        "bound", "The force that sets the level: `bound` or `series`.", ("bound", "series")
    )
    include_arm: bool = flag(True, "False judges the carrier alone, from `carrier_twist`.")
    arm_mass: float = real(0.0, "kg of arm and payload, for a model fitted from data alone.")
    carrier_mass: float = real(0.0, "kg. Above 0, `carrier_twist` must keep arriving.")
    carrier_inertia: float = real(0.0, "kg m^2, the carrier's greatest about the arm's base.")
    drive_force: float = real(0.0, "N with which the carrier keeps pushing during contact.")
    series_mass: float = real(0.0, "kg in the series estimate; 0 for 2E/v^2.")
    arm_stiffness: float = real(0.0, "N/m in the series estimate; 0 for that of the present shape.")
    plate_pose: tuple[float, ...] = declare.listed(
        "x, y, z, qx, qy, qz, qw in the base frame; its z axis is the plate's normal."
    )
    warn_fraction: float = real(
        0.8, "Fraction of the limit from which the level is WARN.", above=0, most=1
    )
    hysteresis: float = real(
        0.1, "Fraction below a threshold at which its level releases.", most=0.9
    )
    release_time: float = real(0.2, "Seconds for which the force must stay that low.", most=3600)
    hold_error: bool = flag(False, "Hold an ERROR until `~/reset`.")
    start_at_rest: bool = flag(
        False, "The arm is known to rest when the predictor first starts.", fixed=True
    )
    timeout: float = real(0.5, "Seconds by which an input may be old or ahead.", above=0, most=3600)
    watchdog: float = real(1.0, "Seconds on the wall clock without any input.", above=0, most=3600)
    merge_window: float = declare.merge_window()
    touch_limit: float = real(1.0, "N of outside force from which a touch is ERROR.", least=1e-6)
    disagreement_limit: float = real(
        0.05, "The same in m RMS of the markers, for a model that knows no forces.", least=1e-6
    )
    capture_frame: str = text(
        "", "If set, a model from data alone takes transforms only for states in this frame."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.plate_pose:
            PlateFace.from_pose(self.plate_pose, np.zeros(3))

    @cached_property
    def scene(self) -> Scene:
        """The plate, the limit and the carrier."""
        stiffness, limit = self.latch_stiffness, self.force_limit
        if self.body_region:
            region = BODY_REGIONS[self.body_region]
            stiffness, limit = region.stiffness, region.limit(self.quasi_static)
        return Scene(
            stiffness,
            limit,
            self.drive_force,
            self.carrier_mass,
            self.carrier_inertia,
            self.series_mass,
            self.arm_stiffness,
            self.alarm_on == "series",
        )

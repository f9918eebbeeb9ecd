"""A mass that coasts into a latch plate: what the plate feels, and what a simulator reports."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from softbot_models.common import InputError
from softbot_models.contact import spring
from softbot_models.contact.body_regions import body_region
from softbot_models.values import number

#: The derived quantities and their units, in the order in which they are reported.
QUANTITIES = {
    "moving_mass": "kg",
    "penalty_stiffness": "N/m",
    "simulated_peak": "N",
    "rigid_peak": "N",
    "guarded_rigid_peak": "N",
    "break_even_series_stiffness": "N/m",
    "break_even_arm_stiffness": "N/m",
    "plate_over_penalty": "",
    "rigid_over_limit": "",
    "penalty_timescale": "s",
    "plate_timescale": "s",
    "timescale_ratio": "",
}
SOFT_PENALTY = 4.0  # a spring this many times softer than the plate halves the peak
_SMALLEST, _LARGEST = 1e-15, 1e15


def _positive(name: str, value: object) -> float:
    return number(name, number(name, value, above=0), least=_SMALLEST, most=_LARGEST)


def _not_negative(name: str, value: object) -> float:
    return number(name, value, least=0, most=_LARGEST)


def _ratio(top: float | None, bottom: float | None) -> float | None:
    if top is None or not bottom:
        return None
    return top / bottom if math.isfinite(top / bottom) else None


@dataclass(frozen=True)
class Impact:
    """One impact along the plate's normal, in SI units. A quantity that is undefined is None.

    The twelve derived quantities describe linear, undamped springs and no drive. Only
    ``full_peak``, ``safe_speed`` and ``within_limit`` take the drive force and the damping in.
    """

    contact_mass: float
    latch_stiffness: float
    speed: float
    force_limit: float
    payload_capacity: float = 0.0  # subtracted from the contact mass
    carried_mass: float = 0.0  # added to it
    guarded_speed: float | None = None
    penetration: float | None = None  # that a simulator's penalty spring allows
    arm_stiffness: float | None = None
    drive_force: float = 0.0
    damping_ratio: float = 0.0
    body_mass: float | None = None  # of a struck body that can recoil

    def __post_init__(self) -> None:
        positive = ("contact_mass", "latch_stiffness", "force_limit")
        optional = ("guarded_speed", "penetration", "arm_stiffness", "body_mass")
        for name, value in vars(self).items():
            if value is not None or name not in optional:
                check = _positive if name in (*positive, *optional[1:]) else _not_negative
                object.__setattr__(self, name, check(name, value))
        number("damping_ratio", self.damping_ratio, most=100)
        if self.payload_capacity >= self.contact_mass:
            raise InputError(
                f"payload_capacity, {self.payload_capacity:g} kg, must be less than "
                f"contact_mass, {self.contact_mass:g} kg"
            )

    @classmethod
    def on_body(cls, region: str, quasi_static: bool = False, **values: Any) -> Impact:
        """Return an impact on a body region, whose stiffness and limit replace the latch's."""
        for name in ("latch_stiffness", "force_limit"):
            if values.pop(name, None):
                raise InputError(f"give either body_region or {name}, since the region sets it")
        body = body_region(region)
        clamped = quasi_static or body.transient_force is None
        return cls(
            latch_stiffness=body.stiffness,
            force_limit=body.limit(quasi_static),
            body_mass=None if clamped else body.mass,
            **values,
        )

    @classmethod
    def from_request(
        cls, body_region: str = "", quasi_static: bool = False, **values: Any
    ) -> Impact:
        """Return an impact on the latch, or on a body region if one is named."""
        return cls.on_body(body_region, quasi_static, **values) if body_region else cls(**values)

    @property
    def moving_mass(self) -> float:
        """The mass that the contact has to stop; against a free body, the reduced mass."""
        mass = self.contact_mass - self.payload_capacity + self.carried_mass
        return mass if self.body_mass is None else spring.in_series(mass, self.body_mass)

    @property
    def penalty_stiffness(self) -> float | None:
        """The spring that stops the mass within the penetration."""
        if self.penetration is None:
            return None
        return self.moving_mass * (self.speed / self.penetration) ** 2

    @property
    def simulated_peak(self) -> float | None:
        """The peak against that spring."""
        stiffness = self.penalty_stiffness
        return None if stiffness is None else self.speed * math.sqrt(self.moving_mass * stiffness)

    @property
    def rigid_peak(self) -> float:
        """The peak when only the plate gives."""
        return self.peak_force(self.latch_stiffness)

    @property
    def guarded_rigid_peak(self) -> float | None:
        """The same at the guarded speed."""
        if self.guarded_speed is None:
            return None
        return self.peak_force(self.latch_stiffness, self.guarded_speed)

    @property
    def break_even_series_stiffness(self) -> float | None:
        """The stiffness at which the peak equals the limit."""
        return _ratio(self.force_limit**2, self.moving_mass * self.speed**2)

    @property
    def break_even_arm_stiffness(self) -> float | None:
        """The arm that gives that stiffness in series. None if the plate alone is soft enough."""
        series = self.break_even_series_stiffness
        if series is None or series >= self.latch_stiffness:
            return None
        return series * self.latch_stiffness / (self.latch_stiffness - series)

    @property
    def plate_over_penalty(self) -> float | None:
        """How many times stiffer the plate is than the penalty spring."""
        return _ratio(self.latch_stiffness, self.penalty_stiffness)

    @property
    def rigid_over_limit(self) -> float:
        """The rigid peak as a multiple of the limit."""
        return self.rigid_peak / self.force_limit

    @property
    def penalty_timescale(self) -> float | None:
        """sqrt(m / k) of the penalty spring."""
        square = _ratio(self.moving_mass, self.penalty_stiffness)
        return None if square is None else math.sqrt(square)

    @property
    def plate_timescale(self) -> float:
        """sqrt(m / k) of the plate."""
        return math.sqrt(self.moving_mass / self.latch_stiffness)

    @property
    def timescale_ratio(self) -> float | None:
        """How many times longer the penalty spring's contact lasts."""
        return _ratio(self.penalty_timescale, self.plate_timescale)

    @property
    def full_peak(self) -> float:
        """The peak against the plate alone, with the drive force and the damping."""
        return spring.peak(self.rigid_peak, self.drive_force, self.damping_ratio)

    @property
    def within_limit(self) -> bool:
        """Whether ``full_peak`` is at most the limit."""
        return self.full_peak <= self.force_limit

    @property
    def safe_speed(self) -> float:
        """The speed at which ``full_peak`` meets the limit; 0 if the drive alone does."""
        allowed = spring.allowed_coasting(self.force_limit, self.drive_force, self.damping_ratio)
        return allowed / math.sqrt(self.moving_mass * self.latch_stiffness)

    def peak_force(self, stiffness: float, speed: float | None = None) -> float:
        """Return v sqrt(m k) for any stiffness; without a speed, at this impact's."""
        speed = self.speed if speed is None else _not_negative("speed", speed)
        return speed * math.sqrt(self.moving_mass * number("stiffness", stiffness, above=0))

    def chain_peak_force(self, arm_stiffness: float) -> float:
        """Return the peak with the arm as a massless spring in series. A rod can hit far harder."""
        arm_stiffness = _positive("arm_stiffness", arm_stiffness)
        return self.peak_force(spring.in_series(self.latch_stiffness, arm_stiffness))

    def notes(self) -> list[str]:
        """Return what a reader of the numbers should know."""
        notes = []
        if self.rigid_peak <= self.force_limit:
            driven = "" if self.within_limit else " without drive and damping"
            notes.append(f"the plate alone is within the limit{driven}, so any arm stiffness is")
        if self.safe_speed == 0:
            notes.append("no speed is safe: the drive force alone reaches the limit")
        softer = self.plate_over_penalty
        if softer is not None and softer >= SOFT_PENALTY:
            notes.append(
                f"warning: the penalty spring is {softer:.3g} times softer than the plate, so a "
                f"simulation with it reports a peak {math.sqrt(softer):.3g} times too low"
            )
        if self.arm_stiffness is not None:
            notes.append("chain_peak_force leaves out the arm's own mass, which strikes first")
        return notes

    def to_dict(self) -> dict[str, Any]:
        """Return every result by name. ``peak_force`` is ``full_peak``."""
        arm = self.arm_stiffness
        return {
            **{name: getattr(self, name) for name in QUANTITIES},
            "chain_peak_force": None if arm is None else self.chain_peak_force(arm),
            "peak_force": self.full_peak,
            "force_limit": self.force_limit,
            "safe_speed": self.safe_speed,
            "within_limit": self.within_limit,
        }

"""The decisions of arm_simulator: a rod that stands in for an arm and its capture system."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.contact.alarm import Level
from softbot_models.pipeline import settings as declare
from softbot_models.pipeline.health import Health, Tally
from softbot_models.rod import Arm, Rod, Simulator
from softbot_models.rod.dynamics import stages_for

_MAX_BACKLOG = 300_000_000  # ns; further behind the clock than this, time is skipped


@dataclass(frozen=True)
class SimulatorSettings(declare.Settings):
    """The parameters of arm_simulator."""

    arm: str = declare.text("", "Arm file; empty for the reference arm.", fixed=True)
    reliability: str = declare.reliability()
    frame_id: str = declare.text("base_link", "Name of the base frame.")
    rate: float = declare.real(100.0, "Hz of tensions and markers.", True, least=1, most=1000)
    marker_count: int = declare.count(5, "Markers, evenly spaced, the last at the tip.", 1, 200)
    use_arm_markers: bool = declare.flag(
        True, "Publish the arm file's markers instead, if it lists any.", fixed=True
    )
    marker_noise: float = declare.real(0.0, "m of noise added to each marker's axes.", most=1)


class SimulatedArm:
    """Follows a clock (ns) in even steps, from rest under the inputs nearest to zero."""

    def __init__(self, arm: Arm, settings: SimulatorSettings) -> None:
        self.settings = settings
        self.commands = Tally("tension commands")
        rod = Rod(arm)
        self._limits = arm.input_range
        self._commanded = self._held = np.clip(0.0, *self._limits)
        self._idle = "with the motors at rest" if arm.motor_driven else "without tension"
        self._simulator = Simulator(rod, self._held, stages=stages_for(rod), tolerance=1e-5)
        own = settings.use_arm_markers and arm.markers
        places = arm.marker_arc_lengths if own else arm.even_arc_lengths(settings.marker_count)
        self._stations = rod.stations(places)
        self._offsets = arm.marker_offsets if own else np.zeros((len(places), 3))
        self._marker_note = f"{len(places)}, {'as in the arm file' if own else 'evenly spaced'}"
        self._period = round(1e9 / settings.rate)
        self._stamp: int | None = None
        self._skips = 0
        self._clipped = False
        self._failure = ""
        self._rng = np.random.default_rng(0)

    def command(self, tensions: Sequence[float]) -> None:
        """Take the next step's tensions (N) or pulls (m). As a drive would, keep them in range."""
        values = np.array(tensions, dtype=float)
        if values.shape != self._held.shape:
            self.commands.refuse(f"the arm has {len(self._held)} tendons, got {len(values)}")
        elif not np.isfinite(values).all():
            self.commands.refuse(f"{values.tolist()} is not finite")
        else:
            self.commands.accepted += 1
            self._commanded = np.clip(values, *self._limits)
            self._clipped = bool((self._commanded != values).any())

    def advance(self, now: int) -> Iterator[tuple[int, Array, Array]]:
        """Yield a stamp, the inputs from then on, and the markers, for each step up to now."""
        if self._stamp is None or abs(now - self._stamp) > _MAX_BACKLOG + self._period:
            self._skips += self._stamp is not None
            self._stamp = now - self._period
        while self._stamp + self._period // 2 <= now:
            self._stamp += self._period
            try:
                self._simulator.advance(self._held, self._period / 1e9)
            except InputError as error:
                self._failure, self._held = str(error), self._commanded
                return
            rod, q = self._simulator.rod, self._simulator.q
            markers = rod.points(self._stations, q, self._held, self._offsets)
            self._failure, self._held = "", self._commanded
            noise = self._rng.normal(0, self.settings.marker_noise, markers.shape)
            yield self._stamp, self._held, markers + noise

    def health(self, why_silent: str) -> Health:
        """Return the diagnostics."""
        values = {**self.commands.values(), "times that it fell behind": self._skips}
        values["markers"] = self._marker_note
        if self._failure or self._stamp is None:
            return Health(Level.ERROR, "stopped", self._failure or "waiting for the clock", values)
        if complaint := self.commands.complaint():
            return Health(Level.WARN, "dropped", complaint, values)
        if self._clipped:
            return Health(
                Level.WARN, "clipped", "the command is clipped to the arm's range", values
            )
        idle = "" if self.commands.accepted else f", {self._idle}: {why_silent}"
        return Health(Level.OK, idle, "simulating" + idle, values)

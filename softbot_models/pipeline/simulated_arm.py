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

_MAX_BACKLOG = 300_000_000  # ns; further behind the clock than this, time is skipped


@dataclass(frozen=True)
class SimulatorSettings(declare.Settings):
    """The parameters of arm_simulator."""

    arm: str = declare.text("", "Arm file; empty for the reference arm.", fixed=True)
    reliability: str = declare.reliability()
    frame_id: str = declare.text("base_link", "Name of the base frame.")
    rate: float = declare.real(100.0, "Hz of tensions and markers.", True, least=1, most=1000)
    marker_count: int = declare.count(5, "Markers, evenly spaced, the last at the tip.", 1, 200)
    marker_noise: float = declare.real(0.0, "m of noise added to each marker's axes.", most=1)


class SimulatedArm:
    """Follows a clock (ns) in even steps, from rest without tension."""

    def __init__(self, arm: Arm, settings: SimulatorSettings) -> None:
        self.settings = settings
        self.commands = Tally("tension commands")
        rod = Rod(arm)
        self._limits = arm.max_tensions
        self._commanded = self._held = np.zeros(len(arm.tendons))
        self._simulator = Simulator(rod, self._held, tolerance=1e-5)
        self._stations = rod.stations(arm.even_arc_lengths(settings.marker_count))
        self._period = round(1e9 / settings.rate)
        self._stamp: int | None = None
        self._skips = 0
        self._clipped = False
        self._failure = ""
        self._rng = np.random.default_rng(0)

    def command(self, tensions: Sequence[float]) -> None:
        """Take tensions for the next step. Like a real drive, it keeps within its range."""
        values = np.array(tensions, dtype=float)
        if values.shape != self._limits.shape:
            self.commands.refuse(f"the arm has {len(self._limits)} tendons, got {len(values)}")
        elif not np.isfinite(values).all():
            self.commands.refuse(f"{values.tolist()} is not finite")
        else:
            self.commands.accepted += 1
            self._commanded = np.clip(values, 0.0, self._limits)
            self._clipped = bool((self._commanded != values).any())

    def advance(self, now: int) -> Iterator[tuple[int, Array, Array]]:
        """Yield a stamp, the tensions from then on, and the markers, for each step up to now."""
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
            self._failure, self._held = "", self._commanded
            markers = self._stations.positions(self._simulator.q)
            noise = self._rng.normal(0, self.settings.marker_noise, markers.shape)
            yield self._stamp, self._held, markers + noise

    def health(self, why_silent: str) -> Health:
        """Return the diagnostics."""
        values = {**self.commands.values(), "times that it fell behind": self._skips}
        if self._failure or self._stamp is None:
            return Health(Level.ERROR, "stopped", self._failure or "waiting for the clock", values)
        if complaint := self.commands.complaint():
            return Health(Level.WARN, "dropped", complaint, values)
        if self._clipped:
            return Health(
                Level.WARN, "clipped", "the command is clipped to the arm's range", values
            )
        idle = "" if self.commands.accepted else f", without tension: {why_silent}"
        return Health(Level.OK, idle, "simulating" + idle, values)

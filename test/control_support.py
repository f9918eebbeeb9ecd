"""The closed loop without ROS: a simulated arm, its markers, the predictor and a controller."""

import time
from collections import deque
from typing import NamedTuple

import numpy as np
from support import SECOND

from softbot_models.actuators import Lag
from softbot_models.contact.alarm import Level
from softbot_models.control import ControlOptions, TipController
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.predictor.predictor import Predictor, PredictorSettings
from softbot_models.pipeline.status import Reason
from softbot_models.rod import Rod, Simulator, equilibrium
from softbot_models.rod.dynamics import stages_for

PERIOD = 0.01


class Record(NamedTuple):
    tips: np.ndarray  # true, at each stamp
    references: np.ndarray
    commands: np.ndarray
    seconds: np.ndarray  # that each solve took


class ClosedLoop:
    """A command acts from the next period on, behind the drive's lag, as in arm_simulator."""

    def __init__(self, arm, model, start, lag=0.0, noise=2e-4, period=PERIOD, **options):
        self.rod, self.model, self.noise = Rod(arm), model, noise
        self.inputs = np.zeros(len(arm.tendons)) + start
        self.simulator = Simulator(
            self.rod, self.inputs, stages=stages_for(self.rod), tolerance=1e-5
        )
        self.markers = self.rod.stations(model.capture.arc_lengths)
        self.predictor = Predictor(model, PredictorSettings(use_markers=noise is not None))
        self.controller = TipController(model, ControlOptions(**options))
        self.period, self.drive_gain = period, 1.0
        self.drive = Lag((lag,) * len(self.inputs))
        self.queue, self.lateness = deque(maxlen=20), lambda: 0  # periods
        self.stamp, self.rng = SECOND, np.random.default_rng(0)
        self.decide, self.took = self.command, 0.0

    def command(self, state, *limits):
        began = time.thread_time()
        command = self.controller.command(state.stamp, state.state, state.inputs, *limits)
        self.took = time.thread_time() - began
        return command

    def run(self, seconds):
        rows = []
        for _ in range(round(seconds / self.period)):
            markers = self.markers.carried(self.simulator.q, self.model.capture.offsets)
            self.predictor.observe(
                self.stamp, self.rng.normal(markers, self.noise or 0).ravel().tolist()
            )
            self.state = self.predictor.push(self.stamp, self.inputs.tolist())
            command = self.decide(self.state)
            rows.append((markers[-1], self.controller.progress.reference, command, self.took))
            self.simulator.advance(self.inputs, self.period)
            self.queue.append(command)
            command = self.queue[-min(1 + self.lateness(), len(self.queue))]
            self.inputs = self.drive.step(self.inputs, self.drive_gain * command, self.period)[1]
            self.stamp += round(self.period * SECOND)
        return Record(*map(np.array, zip(*rows, strict=True)))

    def swing(self, pull):
        """Let the arm go from its rest under a further pull, and return the tip of its own rest."""
        own, decide = self.inputs.copy(), self.decide
        for inputs, seconds in ((own + pull, 3), (own, 0.01)):
            self.decide = lambda _, inputs=inputs: inputs
            self.run(seconds)
        self.decide = decide
        return self.rest_tip(own)[0]

    def random_moves(self, count, goals):
        """Go to goals in turn. Every third is given up after 0.6 s, in full motion."""
        records = []
        for index in range(count):
            self.controller.go_to(goals())
            for _ in range(6 if index % 3 == 2 else 100):
                records.append(self.run(0.1))
                if self.controller.progress.finished:
                    break
        return Record(*map(np.concatenate, zip(*records, strict=True)))

    def watch(self, **settings):
        """Put a monitor in the loop, and return the list that gets its statuses."""
        monitor, statuses = Monitor(self.model, MonitorSettings(start_at_rest=True, **settings)), []
        limit = monitor.settings.force_limit**2 / 2 / monitor.settings.latch_stiffness

        def decide(state):
            statuses.append(status := monitor.judge(state.stamp, state, state.stamp)[-1])
            if status.level >= Level.ERROR or status.reason == Reason.TOUCH:
                return self.controller.hold(state.inputs)
            return self.command(state, status.forces.speed_scale, limit)

        self.decide = decide
        return statuses

    def rest_tip(self, inputs):
        """Return the true tip at rest without friction, and its tangent."""
        tip, q = self.rod.stations([self.rod.length]), equilibrium(self.rod, inputs)
        return tip.positions(q)[..., 0, :], tip.frames(q)[..., 0, :, 2]

    def on_surface(self, across):
        """Return the points with these x and y (points, 2) that a three-tendon arm can reach."""
        angles = np.radians([0, 120, 240])
        spread = np.array([np.cos(angles), np.sin(angles)])
        bends = np.zeros_like(across)
        gain = (self.rest_tip(10 + spread[0])[0] - self.rest_tip(np.full(3, 10.0))[0])[0]
        for _ in range(12):
            tensions = bends @ spread
            tips = self.rest_tip(tensions - tensions.min(axis=1, keepdims=True) + 1)[0]
            bends += (across - tips[:, :2]) / gain
        return tips

    def circle(self, speed, seconds, radius=0.08):
        """Return times and points of a circle around the tip's rest. It speeds up for a second."""
        angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
        ring = radius * np.column_stack([np.cos(angles), np.sin(angles)])
        harmonics = np.fft.rfft(self.on_surface(self.rest_tip(np.ones(3))[0][:2] + ring), axis=0)
        harmonics[1:] *= 2
        times = np.arange(0, seconds, PERIOD)
        turned = speed / radius * np.where(times < 1, times**2 / 2, times - 0.5)
        return times, (
            np.exp(1j * np.outer(turned, np.arange(len(harmonics)))) @ harmonics
        ).real / 32


def figure_of_eight(speed, seconds):
    """Return times and points of one, 140 by 80 by 24 mm, under a hanging arm of 0.4 m."""

    def curve(turn):
        return (
            np.column_stack([70 * np.sin(turn), 40 * np.sin(2 * turn), 372 + 12 * np.cos(turn)])
            / 1e3
        )

    turns, times = np.linspace(0, 2 * np.pi, 2000), np.arange(0, seconds, PERIOD)
    lengths = np.append(0, np.cumsum(np.linalg.norm(np.diff(curve(turns), axis=0), axis=1)))
    return times, curve(np.interp(speed * times % lengths[-1], lengths, turns))


def rms(record, first=0, axes=3):
    """Return the true tip's RMS distance in mm from the reference, from a row on."""
    misses = (record.tips - record.references)[first:, :axes]
    return 1e3 * np.sqrt((misses**2).sum(axis=1).mean())

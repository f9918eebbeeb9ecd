"""The test arm with the faults of hardware, in a loop with predictor, monitor and supervisor."""

import time
from dataclasses import replace

import numpy as np
from control_support import PERIOD, Record
from plant_support import hardware_arm
from support import SECOND, STEP

from softbot_models.pipeline.controller.goal_keeper import Goal
from softbot_models.pipeline.controller.settings import ControllerSettings
from softbot_models.pipeline.controller.supervisor import Supervisor
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.predictor.predictor import Predictor


class HardwareLoop:
    """A command reaches the drive a step after the state that it is for.

    Args:
        commands: Whether the model's inputs are the commands, and not the drive's readings.
        lag: Factor of the drive's lag.
        delay: In s, added to its dead time.
        every: Steps from one message of markers to the next.
        lost: The share of those messages, and of the inputs', that never arrive.
    """

    def __init__(
        self,
        model,
        kind,
        seed,
        commands=False,
        lag=1.0,
        delay=0.0,
        every=1.0,
        lost=0.0,
        force_limit=1e6,
        **settings,
    ):
        self.model, self.plant = model, hardware_arm().Plant(seed, kind, age=240)
        self.plant.design = replace(self.plant.design, lag=lag * self.plant.design.lag)
        self.reading, self.command = self.plant.read(), np.zeros(model.input_count)
        self.queue = [self.command] * round(delay / PERIOD)
        self.commands, self.every, self.lost = commands, every, lost
        self.predictor = Predictor(model)
        self.monitor = Monitor(model, MonitorSettings(force_limit=force_limit))
        self.supervisor = Supervisor(model, ControllerSettings(watchdog=3600, **settings))
        self.now, self.rng, self.holds = SECOND, np.random.default_rng(0), []
        self.decide = lambda state: self.supervisor.on_state(state, state.stamp)

    def enable(self):
        """Wait until the monitor has cleared the arm, as a user would."""
        self.run(0.6)
        while self.supervisor.hold(self.now) and self.plant.time < 10:
            self.run(0.1)
        self.supervisor.enable(True)
        self.holds.clear()

    def send(self, positions, times=()):
        """Give a goal, and return the list that takes its outcome."""
        outcomes, poses = [], [[*row, 0, 0, 0, 1] for row in np.reshape(positions, (-1, 3))]
        self.supervisor.add_goal(Goal(poses, times=list(times), on_end=outcomes.append), self.now)
        return outcomes

    def run(self, seconds):
        """Return a record of the steps that got a command. Its tips are in the base frame."""
        rows, plant, supervisor = [], self.plant, self.supervisor
        for _ in range(round(seconds / PERIOD)):
            self.now += STEP
            self.queue.append(self.command)
            if self.now // STEP % self.every < 1 and self.rng.random() >= self.lost:
                self.predictor.observe(self.now, self.reading.markers.ravel().tolist())
            if self.rng.random() >= self.lost:
                inputs = self.command if self.commands else self.reading.inputs
                self.state = state = self.predictor.push(self.now, inputs.tolist())
                supervisor.on_status(self.monitor.judge(self.now, state, self.now)[-1])
                began = time.thread_time()
                command, took = self.decide(state), time.thread_time() - began
                if hold := supervisor.hold(self.now):
                    self.holds.append(hold.message)
                if command is not None:
                    self.command, reference = command, supervisor.controller.progress.reference
                    rows.append((plant.tip @ plant.base, reference, command, took))
            self.reading = plant.step(self.queue.pop(0))
        return Record(*map(np.array, zip(*rows, strict=True))) if rows else None

    def circle(self, speed, seconds):
        """Return times and points of the arm's circle. It speeds up for a second."""
        times, motors = np.arange(0, seconds, PERIOD), self.plant.design.motors
        radius = 0.06 if motors else 0.08
        turned = speed / radius * np.where(times < 1, times**2 / 2, times - 0.5)
        ring = radius * np.column_stack([np.cos(turned), np.sin(turned)])
        if motors:
            return times, np.column_stack([ring, 0.39 + 0 * times])
        # One section reaches only a surface, whose height the model gives.
        angles = np.radians([0, 120, 240])
        pulls = np.random.default_rng(0).uniform(-9, 9, (40, 2)) @ [np.cos(angles), np.sin(angles)]
        inputs = np.vstack([np.ones(3), pulls - pulls.min(axis=1, keepdims=True) + 1])
        tips = self.model.readout.tip(self.model.system.rest(inputs))

        def terms(points):
            x, y = points[:, :2].T
            return np.column_stack([x**0, x, y, x * x, x * y, y * y, (x * x + y * y) ** 2])

        ring += tips[0, :2]
        heights = terms(ring) @ np.linalg.lstsq(terms(tips), tips[:, 2], rcond=None)[0]
        return times, np.column_stack([ring, heights])

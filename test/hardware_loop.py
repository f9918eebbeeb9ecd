"""The test arm with the faults of hardware, in a loop with predictor, monitor and supervisor."""

import time
from collections import defaultdict, deque
from dataclasses import replace

import numpy as np
from control_support import PERIOD, Record
from plant_support import hand_over, hardware_arm, streams_of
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
        sensors: Which of markers, orientations, load_cells and imus the predictor gets.
        every: Steps from one message of each sensor to the next.
        lost: The share of those messages, and of the inputs', that never arrive.
        jitter: In s, the most by which each of their stamps is early or late.
        late: In s, the most by which each of them, and each command, is held up on its way. None
            overtakes another of its kind.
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
        jitter=0.0,
        late=0.0,
        force_limit=1e6,
        sensors=("markers",),
        **settings,
    ):
        self.model, self.plant = model, hardware_arm().Plant(seed, kind, age=240)
        self.plant.design = replace(self.plant.design, lag=lag * self.plant.design.lag)
        self.reading, self.command = self.plant.read(), np.zeros(model.input_count)
        self.acting, self.delay, self.jitter, self.late = self.command, delay, jitter, late
        self.seen, self.samples, self.orders = defaultdict(deque), deque(), deque()  # on their way
        self.commands, self.every, self.lost, self.sensors = commands, every, lost, sensors
        self.predictor = Predictor(model)
        mass = 0.0 if model.mechanics else sum(each.mass for each in self.plant.design.sections)
        self.monitor = Monitor(model, MonitorSettings(force_limit=force_limit, arm_mass=mass))
        self.supervisor = Supervisor(model, ControllerSettings(watchdog=3600, **settings))
        self.now, self.rng, self.holds = SECOND, np.random.default_rng(0), []
        self.tips = {}  # the true ones, by their step
        self.decide = lambda state: self.supervisor.on_state(state, self.now)

    @property
    def tip(self):
        """The true end of the backbone, in the base frame.

        A model from data alone knows neither, so its tip is the last marker, in the capture frame.
        """
        plant = self.plant
        return plant.tip @ plant.base if self.model.mechanics else plant.markers[-1]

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
        """Return a record of the states that got a command. Its tips are those of ``tip``."""
        rows, plant, supervisor = [], self.plant, self.supervisor
        for _ in range(round(seconds / PERIOD)):
            self.now += STEP
            self.tips[self.now // STEP] = self.tip
            self._post(self.orders, self.command, self.delay)
            if self.now // STEP % self.every < 1:
                for name, values in streams_of(self.reading, self.sensors).items():
                    self._publish(self.seen[name], values)
            self._publish(self.samples, self.command if self.commands else self.reading.inputs)
            for name, queue in self.seen.items():
                for message in self._arrived(queue):
                    hand_over(self.predictor, name, *message)
            states = [self.predictor.push(*message) for message in self._arrived(self.samples)]
            for state in (states := list(filter(None, states))):
                supervisor.on_status(self.monitor.judge(state.stamp, state, self.now)[-1])
            if states:  # as in the node, only the newest gets a command
                self.state, began = states[-1], time.thread_time()
                command, took = self.decide(self.state), time.thread_time() - began
                if hold := supervisor.hold(self.now):
                    self.holds.append(hold.message)
                if command is not None:
                    self.command, reference = command, supervisor.controller.progress.reference
                    rows.append(
                        (self.tips[round(self.state.stamp / STEP)], reference, command, took)
                    )
            self.acting = [self.acting, *self._arrived(self.orders)][-1]
            self.reading = plant.step(self.acting)
        return Record(*map(np.array, zip(*rows, strict=True))) if rows else None

    def circle(self, speed, seconds):
        """Return times and points of the arm's circle. It speeds up for a second."""
        times, motors = np.arange(0, seconds, PERIOD), self.plant.design.motors
        radius = 0.06 if motors else 0.08
        turned = speed / radius * np.where(times < 1, times**2 / 2, times - 0.5)
        ring = radius * np.column_stack([np.cos(turned), np.sin(turned)])
        if motors:
            points, plant = np.column_stack([ring, 0.39 + 0 * times]), self.plant
            if not self.model.mechanics:
                points = points @ plant.base.T + plant.markers[-1] - plant.tip
            return times, points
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

    def _publish(self, queue, values):
        if self.rng.random() >= self.lost:
            self._post(queue, (self.now + self._random(-self.jitter, self.jitter), values.tolist()))

    def _post(self, queue, message, delay=0.0):
        queue.append((self.now + self._random(delay, delay + self.late), message))

    def _arrived(self, queue):
        while queue and queue[0][0] < self.now + STEP / 2:
            yield queue.popleft()[1]

    def _random(self, least, most):
        """Return a time in ns, between two in s."""
        return round(SECOND * (self.rng.uniform(least, most) if least < most else least))

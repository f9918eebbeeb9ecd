"""The simulator, the predictor, the monitor and the supervisor in one loop, without ROS."""

import numpy as np
from support import SECOND, STEP

from softbot_models.pipeline.controller.goal_keeper import Goal
from softbot_models.pipeline.controller.settings import ControllerSettings
from softbot_models.pipeline.controller.supervisor import Supervisor
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.predictor.predictor import Predictor, PredictorSettings
from softbot_models.pipeline.simulator.simulated_arm import SimulatedArm, SimulatorSettings


class Rig:
    def __init__(self, model, simulator=(), monitor=(), actuator=None, **settings):
        self.arm = SimulatedArm(model.arm, SimulatorSettings(**dict(simulator)), actuator)
        self.predictor = Predictor(model, PredictorSettings())
        self.monitor = Monitor(model, MonitorSettings(**{"start_at_rest": True, **dict(monitor)}))
        self.supervisor = Supervisor(model, ControllerSettings(watchdog=3600, **settings))
        self.now, self.tip, self.statuses = SECOND, None, []

    def run(self, steps, state=lambda each: each, status=lambda each: each):
        """Return the commands. The two functions change a message, or drop it with None."""
        commands, supervisor = [], self.supervisor
        for _ in range(steps):
            self.now += STEP
            ((stamp, inputs, markers),) = self.arm.advance(self.now)
            true, self.tip = self.predictor.push(stamp, inputs), markers[-1]
            self.predictor.observe(stamp, markers.ravel().tolist())
            seen = state(true)
            command = supervisor.on_state(seen, stamp) if seen else supervisor.on_tick(stamp)
            self.statuses.append(self.monitor.judge(stamp, true, stamp)[-1])
            if verdict := status(self.statuses[-1]):
                supervisor.on_status(verdict)
            if command is not None:
                self.arm.command(command)
                commands.append(command)
        return np.array(commands)

    def send(self, positions, **fields):
        """Give a goal, and return the list that takes its outcome."""
        outcomes, poses = [], [[*row, 0, 0, 0, 1] for row in np.reshape(positions, (-1, 3))]
        self.goal = Goal(poses, on_end=outcomes.append, **fields)
        self.supervisor.add_goal(self.goal, self.now)
        return outcomes

    @property
    def health(self):
        return self.supervisor.health(self.now, {})

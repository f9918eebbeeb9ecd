#!/usr/bin/env python3
"""An example controller: it steers the tip around a circle through the planner's services.

Twenty times a second it asks `solve_tensions` for the tensions of a point ahead on the path, and
`predict_trajectory` which of several ramps to them keeps the tip nearest the path. A faster timer
plays the chosen ramp. Both calls are asynchronous, so the monitor is heard in the meantime.
Every command passes a CommandGate, which keeps it within the drive's limits.
"""

import contextlib
import math
import os
import signal

import numpy as np
import rclpy
from geometry_msgs.msg import Point, PointStamped
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future

from softbot_models.common import InputError
from softbot_models.control import CommandGate, DriveLimits
from softbot_models.msg import BackboneState, ContactStatus, TendonTensions
from softbot_models.srv import PredictTrajectory, SolveTensions

STEP = 0.01  # s, the model's time step
HORIZON = 15  # steps
RAMPS = np.linspace(0.7, 1.3, 13)  # the candidates: how far towards the goal each one goes
ACCELERATION = 0.05  # m/s^2 along the path
LATENCY = 0.035  # s from a command until the tip has followed it
SILENCE = 0.3  # s without a status or a plan, which means stop
# The reference arm's tip can reach this circle: its centre sags by 32 mm, so the circle is tilted.
CENTRE, RADIUS, TILT = np.array([-0.0310, 0.0, 0.4902]), 0.08, 0.0775
APPROACH = 0.15  # m of path in which the tip spirals out from its rest to the circle
LIMITS = DriveLimits(low=np.zeros(3), high=np.full(3, 35.0))  # N
REST = np.array([-0.032, 0.0, 0.4988])


def path(distance: np.ndarray) -> np.ndarray:
    """Return the points (..., 3) at these distances along the path."""
    angle = distance / RADIUS
    circle = RADIUS * np.stack([np.cos(angle), np.sin(angle), TILT * np.cos(angle)], axis=-1)
    out = np.sin(np.pi / 2 * np.minimum(distance / APPROACH, 1.0))[..., None] ** 2
    return REST + out * circle + out**2 * (CENTRE - REST)


class FollowPath(Node):
    def __init__(self) -> None:
        super().__init__("follow_path")
        self.top_speed = self.declare_parameter("speed", 0.1).value  # m/s
        self.commands = self.create_publisher(TendonTensions, "tension_commands", 10)
        self.targets = self.create_publisher(PointStamped, "target", 10)
        self.solver = self.create_client(SolveTensions, "solve_tensions")
        self.predictor = self.create_client(PredictTrajectory, "predict_trajectory")
        self.create_subscription(ContactStatus, "contact_status", self.on_status, 1)
        self.create_subscription(BackboneState, "backbone_state", self.on_state, 1)
        self.create_subscription(TendonTensions, "tension_commands", self.on_command, 100)
        self.gate = CommandGate(LIMITS)
        self.create_timer(STEP, self.act)
        self.create_timer(0.05, self.plan)
        self.tensions = None  # the last command
        self.frame_id = ""  # of the states
        self.rates = None  # N per metre of path, from the last plan
        self.distance = self.speed = 0.0
        self.allowed = 0.0  # m/s
        self.status_at = self.planned_at = self.asked_at = -math.inf
        self.acted_at = self.seconds()

    def seconds(self) -> float:
        return self.stamp() / 1e9

    def stamp(self) -> int:
        return self.get_clock().now().nanoseconds

    def on_command(self, message: TendonTensions) -> None:
        self.gate.overhear(self.stamp(), message.tensions)

    def on_state(self, state: BackboneState) -> None:
        self.frame_id = state.header.frame_id
        self.gate.read(self.stamp(), state.inputs)
        if self.tensions is None and self.allowed > 0:
            try:
                self.tensions = self.gate.start(self.stamp())
            except InputError as error:
                self.get_logger().warning(f"cannot start: {error}", throttle_duration_sec=2.0)

    def on_status(self, status: ContactStatus) -> None:
        # The scale is the safe speed over the present one, so 1 leaves room to speed up.
        self.allowed = (
            self.top_speed if status.speed_scale >= 1 else status.speed_scale * self.speed
        )
        if status.level != ContactStatus.OK and status.reason != ContactStatus.REASON_NEAR_LIMIT:
            self.allowed = 0.0
        self.status_at = self.seconds()

    def act(self) -> None:
        now = self.seconds()
        elapsed, self.acted_at = min(now - self.acted_at, 5 * STEP), now
        if self.rates is None:
            return
        silent = now - min(self.status_at, self.planned_at) > SILENCE
        if self.gate.fault:
            self.get_logger().error(f"stopped: {self.gate.fault}", throttle_duration_sec=2.0)
        stop = silent or self.gate.waiting or self.gate.fault
        self.speed = 0.0 if stop else min(self.speed + ACCELERATION * elapsed, self.allowed)
        # Tensions advance with the path. So a stop holds them, and never releases them.
        self.distance += self.speed * elapsed
        sent = self.gate.command(self.stamp(), self.tensions + self.rates * self.speed * elapsed)
        if sent is None:
            return
        self.tensions = sent
        command, target = (
            TendonTensions(tensions=self.gate.mapping.to_message(sent)),
            PointStamped(),
        )
        command.header.stamp = target.header.stamp = self.get_clock().now().to_msg()
        target.header.frame_id = self.frame_id
        target.point.x, target.point.y, target.point.z = path(np.array(self.distance)).tolist()
        self.commands.publish(command)
        self.targets.publish(target)

    def plan(self) -> None:
        ready = self.tensions is not None and self.solver.service_is_ready()
        busy = self.planned_at < self.asked_at > self.seconds() - 1.0
        if ready and not busy:
            self.asked_at = self.seconds()
            goal = self.distance + max(self.speed, 0.01) * STEP * HORIZON
            x, y, z = path(np.array(goal + self.speed * LATENCY)).tolist()
            request = SolveTensions.Request(target=Point(x=x, y=y, z=z))
            self.solver.call_async(request).add_done_callback(lambda done: self.on_goal(done, goal))

    def on_goal(self, done: Future, goal: float) -> None:
        solution, ahead = done.result(), goal - self.distance
        if not solution.success or ahead <= 0:
            self.get_logger().warning(f"no goal: {solution.message}", throttle_duration_sec=2.0)
            return
        rates = RAMPS[:, None] * (np.array(solution.tensions) - self.tensions) / ahead
        travelled = ahead * np.arange(1, HORIZON + 1) / HORIZON
        tensions = np.maximum(self.tensions + travelled[:, None] * rates[:, None], 0.0)
        request = PredictTrajectory.Request(
            candidates=len(RAMPS), tensions=tensions.ravel().tolist(), tip_only=True
        )
        wanted = path(self.distance + self.speed * LATENCY + travelled)
        future = self.predictor.call_async(request)
        future.add_done_callback(lambda done: self.on_paths(done, rates, wanted))

    def on_paths(self, done: Future, rates: np.ndarray, wanted: np.ndarray) -> None:
        answer = done.result()
        if not answer.success:
            self.get_logger().warning(f"no paths: {answer.message}", throttle_duration_sec=2.0)
            return
        tips = np.reshape(answer.positions, (len(RAMPS), HORIZON, 3))
        self.rates = rates[((tips - wanted) ** 2).sum(axis=(1, 2)).argmin()]
        self.planned_at = self.seconds()


def main() -> None:
    stop, parent = [], os.getppid()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.append(True))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    with contextlib.ExitStack() as stack:
        stack.callback(rclpy.shutdown)
        node = FollowPath()
        stack.callback(node.destroy_node)
        executor = rclpy.executors.SingleThreadedExecutor()
        executor.add_node(node)
        while not stop and os.getppid() == parent:  # a controller must not outlive its launcher
            executor.spin_once(0.1)


if __name__ == "__main__":
    main()

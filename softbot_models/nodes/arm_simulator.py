"""Stands in for an arm and its sensors."""

from __future__ import annotations

import numpy as np
from geometry_msgs.msg import PoseArray, Quaternion
from sensor_msgs.msg import Imu

from softbot_models.common import Array
from softbot_models.msg import Push, TendonTensions
from softbot_models.nodes import conversions
from softbot_models.nodes.support.shell import Shell
from softbot_models.pipeline.health import Health
from softbot_models.pipeline.simulator.simulated_arm import SimulatedArm, SimulatorSettings
from softbot_models.recordings.samples import MARKERS
from softbot_models.recordings.streams import LOAD_CELLS, ORIENTATIONS
from softbot_models.rod import load_arm


class ArmSimulatorNode(Shell[SimulatorSettings]):
    """Publishes the inputs that it applies and what its sensors read, on the node's clock."""

    def __init__(self) -> None:
        super().__init__("arm_simulator", SimulatorSettings())
        self._arm = SimulatedArm(load_arm(self.settings.arm, strict=True), self.settings)
        self._tensions = self.publisher(TendonTensions, "tendon_tensions")
        self._markers = self.publisher(PoseArray, MARKERS) if MARKERS in self._arm.kinds else None
        self._sensors = {
            each.name: self.publisher(TendonTensions if each.name == LOAD_CELLS else Imu, each.name)
            for each in self._arm.sensors
            if each.name != ORIENTATIONS
        }
        self._commands = self.follow(
            TendonTensions, "tension_commands", lambda message: self._arm.command(message.tensions)
        )
        self.follow(Push, "push", self._on_push)
        self.create_timer(1 / self.settings.rate, self.guarded(self._step))

    def configure(self, settings: SimulatorSettings) -> None:
        self._arm.settings = settings

    def health(self) -> Health:
        return self._arm.health(self._commands.why_silent)

    def _on_push(self, message: Push) -> None:
        force = message.force
        self._arm.push((force.x, force.y, force.z), message.arc_length, message.duration)

    def _step(self) -> None:
        self._commands.catch_up()  # the executor runs a timer before the messages that wait
        for stamp, tensions, markers in self._arm.advance(self.now()):
            self._tensions.publish(conversions.tensions_message(stamp, tensions))
            measured = self._arm.measure()
            turns = measured.pop(ORIENTATIONS, None)
            if self._markers and self._arm.markers_due and self._markers.get_subscription_count():
                self._markers.publish(self._poses(stamp, markers, turns))
            for name, values in measured.items():
                if name == LOAD_CELLS:
                    self._sensors[name].publish(conversions.tensions_message(stamp, values))
                else:
                    self._sensors[name].publish(self._imu(stamp, name, values))

    def _poses(self, stamp: int, markers: Array, turns: Array | None) -> PoseArray:
        message = conversions.markers_message(stamp, self.settings.frame_id, markers)
        if turns is not None:
            for pose, turn in zip(message.poses, turns.reshape(-1, 4), strict=True):
                pose.orientation = _quaternion(turn)
        return message

    def _imu(self, stamp: int, name: str, measured: Array) -> Imu:
        """By REP 145, a covariance of zeros is unknown, and one that starts with -1 is absent."""
        reading, settings, message = self._arm.read_imu(name, measured), self.settings, Imu()
        rate, acceleration = message.angular_velocity, message.linear_acceleration
        rate.x, rate.y, rate.z = reading.angular_velocity.tolist()
        acceleration.x, acceleration.y, acceleration.z = reading.acceleration.tolist()
        message.angular_velocity_covariance[::4] = settings.gyroscope_noise**2
        message.linear_acceleration_covariance[::4] = settings.accelerometer_noise**2
        if settings.imu_orientation:
            message.orientation = _quaternion(reading.orientation)
            message.orientation_covariance[::4] = settings.imu_noise**2
        else:
            message.orientation_covariance[0] = -1.0
        return conversions.stamped(message, stamp, name)


def _quaternion(values: Array) -> Quaternion:
    x, y, z, w = (values / np.linalg.norm(values)).tolist()
    return Quaternion(x=x, y=y, z=z, w=w)

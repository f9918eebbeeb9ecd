"""Stands in for an arm and its motion capture."""

from __future__ import annotations

from geometry_msgs.msg import PoseArray

from softbot_models.msg import Push, TendonTensions
from softbot_models.nodes import conversions
from softbot_models.nodes.support.shell import Shell
from softbot_models.pipeline.health import Health
from softbot_models.pipeline.simulator.simulated_arm import SimulatedArm, SimulatorSettings
from softbot_models.rod import load_arm


class ArmSimulatorNode(Shell[SimulatorSettings]):
    """Publishes the inputs that it applies and the markers that result, on the node's clock."""

    def __init__(self) -> None:
        super().__init__("arm_simulator", SimulatorSettings())
        self._arm = SimulatedArm(load_arm(self.settings.arm, strict=True), self.settings)
        self._tensions = self.publisher(TendonTensions, "tendon_tensions")
        self._markers = self.publisher(PoseArray, "markers")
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
            if self._markers.get_subscription_count():
                frame_id = self.settings.frame_id
                self._markers.publish(conversions.markers_message(stamp, frame_id, markers))

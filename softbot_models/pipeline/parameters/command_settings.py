"""The parameters that say how commands reach a lab's drive."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from softbot_models.common import InputError
from softbot_models.control import CommandMap
from softbot_models.pipeline.parameters import settings as declare
from softbot_models.pipeline.parameters.input_settings import TOPIC_NAME

COMMAND_TYPES = ("TendonTensions", "Float64MultiArray", "JointTrajectory")


@dataclass(frozen=True)
class CommandSettings(declare.Settings):
    """Each is also a flag of `softbot play --commands`."""

    command_topic: str = declare.text("tension_commands", "The drive's topic.", fixed=True)
    command_type: str = declare.text(
        COMMAND_TYPES[0],
        "Its type; or `Float64MultiArray`, `JointTrajectory`.",
        COMMAND_TYPES,
        fixed=True,
    )
    command_joints: tuple[str, ...] = declare.listed(
        "The joints' names, in the message's order.", numeric=False, fixed=True
    )
    command_order: tuple[int | str, ...] = declare.listed(
        "For each input, its index from 0 in the message, or its joint.", numeric=False, fixed=True
    )
    command_scale: tuple[float, ...] = declare.listed(
        "Factors to the drive's unit: one, or one for each input.", fixed=True
    )
    command_offset: tuple[float, ...] = declare.listed(
        "Added after the scale: one, or one each.", fixed=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not TOPIC_NAME.fullmatch(self.command_topic):
            raise InputError(f"command_topic '{self.command_topic}' is no topic's name")
        if self.command_type == "JointTrajectory" and not self.command_map.joints:
            raise InputError("a JointTrajectory needs the joints' names in command_joints")
        _ = self.command_map

    @cached_property
    def command_map(self) -> CommandMap:
        """How inputs become a message's values."""
        return CommandMap(
            self.command_order, self.command_scale, self.command_offset, self.command_joints
        )

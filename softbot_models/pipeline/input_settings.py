"""The parameters that say how a lab's topics become tensions and markers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from softbot_models.pipeline import settings as declare
from softbot_models.recordings.messages import TensionMap


@dataclass(frozen=True)
class InputSettings(declare.Settings):
    """Each has a flag of the same meaning, for recordings."""

    tension_field: str = declare.text(
        "", "Path of the tensions in a lab's own message type.", fixed=True
    )
    tendon_order: tuple[int | str, ...] = declare.listed(
        "For each tendon, its index from 0 or its joint name.", numeric=False
    )
    tension_scale: tuple[float, ...] = declare.listed("Factors to N: one, or one for each tendon.")
    tension_offset: tuple[float, ...] = declare.listed("N added after the scale: one, or one each.")
    marker_scale: float = declare.real(1.0, "Factor from the markers' unit to m.", above=0)
    receive_time: bool = declare.flag(False, "Ignore header stamps, and use the time of receipt.")

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.tension_map

    @cached_property
    def tension_map(self) -> TensionMap:
        """How a message becomes tensions."""
        return TensionMap(
            self.tension_field, self.tendon_order, self.tension_scale, self.tension_offset
        )

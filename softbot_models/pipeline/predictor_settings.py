"""The parameters of backbone_predictor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from softbot_models.backbone.model import MAX_PAYLOAD
from softbot_models.pipeline import settings as declare
from softbot_models.recordings.episode import MAX_GAP
from softbot_models.recordings.messages import TensionMap


@dataclass(frozen=True)
class PredictorSettings(declare.Settings):
    """The parameters of backbone_predictor."""

    model: str = declare.model_path()
    reliability: str = declare.reliability()
    frame_id: str = declare.text("base_link", "Name of the frame of the published shapes.")
    max_gap: float = declare.real(
        MAX_GAP, "Seconds between two stamps after which the model restarts.", above=0, most=60
    )
    tension_field: str = declare.text(
        "", "Path of the tensions in a lab's own message type.", fixed=True
    )
    tendon_order: tuple[int | str, ...] = declare.listed(
        "For each tendon, its index from 0 or its joint name.", numeric=False
    )
    tension_scale: tuple[float, ...] = declare.listed("Factors to N: one, or one for each tendon.")
    tension_offset: tuple[float, ...] = declare.listed("N added after the scale: one, or one each.")
    use_markers: bool = declare.flag(True, "Correct the state from `markers` when they arrive.")
    marker_scale: float = declare.real(1.0, "Factor from the markers' unit to m.", above=0)
    marker_noise: float = declare.real(
        0.0, "m on each axis; 0 for that of the model's recordings.", True
    )
    marker_timeout: float = declare.real(
        0.5, "Seconds without usable markers until the model runs free.", above=0
    )
    merge_window: float = declare.merge_window()
    receive_time: bool = declare.flag(False, "Ignore header stamps, and use the time of receipt.")
    payload: float = declare.real(
        0.0, "kg of known mass at the tip, beyond the arm file's.", most=MAX_PAYLOAD
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.tension_map

    @cached_property
    def tension_map(self) -> TensionMap:
        """How a message becomes tensions."""
        return TensionMap(
            self.tension_field, self.tendon_order, self.tension_scale, self.tension_offset
        )

"""The parameters of backbone_predictor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from softbot_models.backbone.model import MAX_PAYLOAD
from softbot_models.common import unknown
from softbot_models.pipeline.parameters import settings as declare
from softbot_models.pipeline.parameters.input_settings import InputSettings
from softbot_models.recordings.episode import MAX_GAP
from softbot_models.recordings.samples import MARKERS
from softbot_models.recordings.streams import LOAD_CELLS, ORIENTATIONS, imu_number

CAMERAS = frozenset((MARKERS, ORIENTATIONS))  # the two sensors that come in the markers' messages


@dataclass(frozen=True)
class PredictorSettings(InputSettings):
    """The parameters of backbone_predictor."""

    model: str = declare.model_path()
    reliability: str = declare.reliability()
    frame_id: str = declare.text("base_link", "Name of the frame of the published shapes.")
    max_gap: float = declare.real(
        MAX_GAP, "Seconds between two stamps after which the model restarts.", above=0, most=60
    )
    use_markers: bool = declare.flag(
        True, "Correct the state from the markers' positions and orientations when they arrive."
    )
    sensors_off: tuple[str, ...] = declare.listed(
        "Sensors not to use: `markers`, `orientations`, `load_cells`, `imu1`, ...", numeric=False
    )
    marker_noise: float = declare.real(
        0.0, "m on each axis; 0 for that of the model's recordings.", True
    )
    marker_timeout: float = declare.real(
        0.5, "Seconds without a usable measurement until a sensor counts as lost.", above=0
    )
    merge_window: float = declare.merge_window()
    payload: float = declare.real(
        0.0, "kg of known mass at the tip, beyond the arm file's.", most=MAX_PAYLOAD
    )
    capture_frame: str = declare.text(
        "", "TF frame in which the fit's markers were recorded; empty to judge by the markers."
    )
    publish_tf: bool = declare.flag(True, "Broadcast the tip and the arm's other frames on `/tf`.")
    tf_prefix: str = declare.text("", "Start of those frames' names; empty for the namespace.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in map(str, self.sensors_off):
            if name not in (*CAMERAS, LOAD_CELLS) and not imu_number(name):
                raise unknown("sensor in sensors_off", name, (*sorted(CAMERAS), LOAD_CELLS, "imu1"))

    @cached_property
    def off(self) -> frozenset[str]:
        """The names of the sensors that are turned off, by either parameter."""
        return frozenset(self.sensors_off).union(() if self.use_markers else CAMERAS)

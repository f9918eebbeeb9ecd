"""What a reader must be told where a recording does not say it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields

from softbot_models.common import InputError, unknown
from softbot_models.files import as_path
from softbot_models.recordings.messages.fields import TensionMap
from softbot_models.values import instance, listed, number

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}
MAX_VALUES = 100_000_000  # of a recording that is held in memory


@dataclass(frozen=True)
class ReadOptions:
    """The flags that say how to read a recording; docs/recordings.md explains them."""

    columns: Mapping[str, str] = field(default_factory=dict)  # our name -> the file's
    time_unit: str = ""  # of a CSV or MAT file; empty to tell from the header or an epoch's size
    length_unit: str = ""  # of markers; empty for the header's, or else metres
    tensions: TensionMap = field(default_factory=TensionMap)
    # Of a bag; empty to find the topic, and "none" to leave an optional one out.
    # The first two may be several topics, in order.
    tension_topic: str | Sequence[str] = ""
    marker_topic: str | Sequence[str] = ""
    twist_topic: str = ""
    plate_topic: str = ""
    msg_path: Sequence[str] = ()  # .msg files or their folders, for a bag without definitions
    receive_time: bool = False  # whether to ignore a bag's header stamps
    markers: bool = True  # false to read time and inputs only
    need_tensions: bool = True  # false if a bag of the carrier alone will do
    settled: bool = False  # true if time gives only the order, so that a pause ends nothing
    marker_names: Sequence[str] = ()  # base to tip, with or without a subject's prefix
    marker_field: str = ""  # path of the markers in a lab's own message type
    marker_file: str = ""  # a second recording, which holds the markers
    marker_delay: float | None = None  # s from the first tensions to that file's first sample
    transforms: bool = False  # whether a bag's /tf and /tf_static come as samples too
    recorded_commands: str = ""  # a bag's topic of the drive's commands, or "none"
    motor_driven: bool = False  # true if a JointState's positions are the inputs, not its efforts
    load_cells: TensionMap = field(default_factory=TensionMap)  # without an order, as the inputs
    # Of a bag, as the markers' topics. "none" leaves a file's columns out too.
    load_cell_topic: str | Sequence[str] = ""
    imu_topic: str | Sequence[str] = ""
    no_orientations: bool = False  # true to take only the positions of tracked bodies

    def __post_init__(self) -> None:
        if not isinstance(self.columns, Mapping):
            raise InputError("columns must map our names to the file's")
        listed("columns", [*self.columns, *self.columns.values()], str)
        object.__setattr__(self, "columns", dict(self.columns))
        paths = tuple(str(as_path(path)) for path in listed("msg_path", self.msg_path, object))
        object.__setattr__(self, "msg_path", paths)
        object.__setattr__(
            self, "marker_names", tuple(listed("marker_names", self.marker_names, str))
        )
        if self.marker_file:
            object.__setattr__(self, "marker_file", str(as_path(self.marker_file)))
        if self.marker_delay is not None:
            delay = number("marker_delay", self.marker_delay, least=-4e9, most=4e9)
            object.__setattr__(self, "marker_delay", delay)
        for name in ("tension_topic", "marker_topic", "load_cell_topic", "imu_topic"):
            if not isinstance(given := getattr(self, name) or "", str):
                topics = tuple(listed(name, given, str))
                given = topics if len(topics) > 1 else topics[0]
            object.__setattr__(self, name, given)
        instance("tensions", self.tensions, TensionMap)
        instance("load_cells", self.load_cells, TensionMap)
        for entry in fields(self):
            if entry.type == "str" and getattr(self, entry.name) is not None:
                instance(entry.name, getattr(self, entry.name), str)
        if self.time_unit and self.time_unit not in NANOSECONDS:
            raise unknown("time unit", self.time_unit, NANOSECONDS)
        if self.length_unit and self.length_unit not in METRES:
            raise unknown("length unit", self.length_unit, METRES)

    @property
    def tension_topics(self) -> tuple[str, ...]:
        """The topics that were named for the tensions, in order."""
        return _each(self.tension_topic)

    @property
    def marker_topics(self) -> tuple[str, ...]:
        """The topics that were named for the markers, base to tip."""
        return _each(self.marker_topic)

    @property
    def load_cell_topics(self) -> tuple[str, ...]:
        """The topics that were named for the load cells, in order."""
        return _each(self.load_cell_topic)

    @property
    def imu_topics(self) -> tuple[str, ...]:
        """The topics that were named for the IMUs, base to tip."""
        return _each(self.imu_topic)

    @property
    def reads_positions(self) -> bool:
        """Whether the inputs are known to be the positions of motors."""
        return self.motor_driven or self.tensions.field == "position"

    @property
    def with_markers(self) -> bool:
        """Whether markers and their orientations are read."""
        return self.markers and self.marker_topic != "none"


def _each(topics: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(filter(None, [topics] if isinstance(topics, str) else topics))

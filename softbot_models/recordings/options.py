"""What a reader must be told where a recording does not say it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields

from softbot_models.common import InputError, unknown
from softbot_models.files import as_path
from softbot_models.recordings.messages import TensionMap
from softbot_models.values import instance, listed

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}


@dataclass(frozen=True)
class ReadOptions:
    """The flags that say how to read a recording; docs/recordings.md explains them."""

    columns: Mapping[str, str] = field(default_factory=dict)  # our name -> the CSV file's
    time_unit: str = ""  # of a CSV file; empty to tell from the header or an epoch's size
    length_unit: str = ""  # of markers; empty for the header's, or else metres
    tensions: TensionMap = field(default_factory=TensionMap)
    # Of a bag; empty to find the topic, and "none" to leave an optional one out.
    tension_topic: str = ""
    marker_topic: str = ""
    twist_topic: str = ""
    plate_topic: str = ""
    msg_path: Sequence[str] = ()  # .msg files or their folders, for a bag without definitions
    receive_time: bool = False  # whether to ignore a bag's header stamps
    markers: bool = True  # false to read time and inputs only
    need_tensions: bool = True  # false if a bag of the carrier alone will do
    settled: bool = False  # true if time gives only the order, so that a pause ends nothing

    def __post_init__(self) -> None:
        if not isinstance(self.columns, Mapping):
            raise InputError("columns must map our names to the CSV file's")
        listed("columns", [*self.columns, *self.columns.values()], str)
        object.__setattr__(self, "columns", dict(self.columns))
        paths = tuple(str(as_path(path)) for path in listed("msg_path", self.msg_path, object))
        object.__setattr__(self, "msg_path", paths)
        instance("tensions", self.tensions, TensionMap)
        for entry in fields(self):
            if entry.type == "str" and getattr(self, entry.name) is not None:
                instance(entry.name, getattr(self, entry.name), str)
        if self.time_unit and self.time_unit not in NANOSECONDS:
            raise unknown("time unit", self.time_unit, NANOSECONDS)
        if self.length_unit and self.length_unit not in METRES:
            raise unknown("length unit", self.length_unit, METRES)

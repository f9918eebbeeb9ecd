"""The parameters that say how a lab's topics become tensions, markers and other sensors."""

from __future__ import annotations

import re
from dataclasses import astuple, dataclass, replace
from functools import cached_property

from softbot_models.common import InputError
from softbot_models.pipeline.parameters import settings as declare
from softbot_models.recordings.messages.fields import TensionMap, load_cell_map
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.samples import MARKERS, TENSIONS
from softbot_models.recordings.streams import LOAD_CELLS

_FLAG = re.compile(r"--(tension|tendon|marker|receive|load-cell|imu)-(\w+)")
_TOPICS = ("tension_topics", "marker_topics", "load_cell_topics", "imu_topics")
TOPIC_NAME = re.compile(r"(~?/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)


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
    tension_topics: tuple[str, ...] = declare.listed(
        "One topic for each load cell, in order; empty for `tendon_tensions`.", False, True
    )
    marker_topics: tuple[str, ...] = declare.listed(
        "A topic of markers, or one for each body from base to tip; empty for `markers`.",
        numeric=False,
        fixed=True,
    )
    marker_names: tuple[str, ...] = declare.listed(
        "Names of the markers or bodies, from base to tip.", numeric=False, fixed=True
    )
    marker_field: str = declare.text(
        "", "Path of the markers in a lab's own message type.", fixed=True
    )
    load_cell_topics: tuple[str, ...] = declare.listed(
        "Topics of a motor drive's load cells, in order, or `none`; empty for `load_cells`, or else"
        " the efforts beside the inputs.",
        numeric=False,
        fixed=True,
    )
    load_cell_field: str = declare.text(
        "", "Path of the load cells in a lab's own message type.", fixed=True
    )
    load_cell_order: tuple[int | str, ...] = declare.listed(
        "For each tendon, its load cell's index from 0 or joint name.", numeric=False
    )
    load_cell_scale: tuple[float, ...] = declare.listed("Factors to N: one, or one for each cell.")
    load_cell_offset: tuple[float, ...] = declare.listed(
        "N added after the scale: one, or one each."
    )
    imu_topics: tuple[str, ...] = declare.listed(
        "One topic for each IMU, from base to tip, or `none`; empty for `imu1`, `imu2`, ...",
        numeric=False,
        fixed=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.tension_map, self.load_cell_map
        for name in (*_TOPICS, "marker_names"):
            entries = tuple(map(str, getattr(self, name)))  # Motive's ids are numbers
            if len(set(entries)) < len(entries):
                raise InputError(f"{name} has an entry twice: {list(entries)}")
            object.__setattr__(self, name, entries)
        for name in _TOPICS:
            for topic in getattr(self, name):
                if not TOPIC_NAME.fullmatch(topic):
                    raise InputError(f"'{topic}' in {name} is no topic's name")

    @cached_property
    def tension_map(self) -> TensionMap:
        """How a message becomes tensions."""
        return TensionMap(
            self.tension_field, self.tendon_order, self.tension_scale, self.tension_offset
        )

    @cached_property
    def load_cell_map(self) -> TensionMap:
        """How a message becomes the load cells' readings."""
        return load_cell_map(
            self.load_cell_field, self.load_cell_order, self.load_cell_scale, self.load_cell_offset
        )

    def reading(self, flags: ReadOptions, bag: bool = True, namespace: str = "") -> ReadOptions:
        """Return how to read a recording: by the flags, or else as the node would.

        Args:
            flags: What the command line gives.
            bag: False for a file, whose markers the node's topics and names say nothing about.
            namespace: The node's, in which relative topics are.
        """

        def mapping(flagged: TensionMap, own: TensionMap) -> TensionMap:
            pairs = zip(astuple(flagged), astuple(own), strict=True)
            return TensionMap(*(flag or parameter for flag, parameter in pairs))

        flags = replace(
            flags,
            tensions=mapping(flags.tensions, self.tension_map),
            load_cells=mapping(flags.load_cells, self.load_cell_map),
            load_cell_topic=flags.load_cell_topic or "none" * (self.load_cell_topics == ("none",)),
            imu_topic=flags.imu_topic or "none" * (self.imu_topics == ("none",)),
            receive_time=flags.receive_time or self.receive_time,
        )
        if not bag:
            return flags

        def resolved(topics: tuple[str, ...]) -> str | list[str]:
            if topics in ((), (TENSIONS,), (MARKERS,), (LOAD_CELLS,)):
                return ""
            return [t if t.startswith("/") else f"{namespace.rstrip('/')}/{t}" for t in topics]

        return replace(
            flags,
            tension_topic=flags.tension_topic or resolved(self.tension_topics),
            marker_topic=flags.marker_topic or resolved(self.marker_topics),
            load_cell_topic=flags.load_cell_topic or resolved(self.load_cell_topics),
            imu_topic=flags.imu_topic or resolved(self.imu_topics),
            marker_names=flags.marker_names or self.marker_names,
            marker_field=flags.marker_field or self.marker_field,
        )


def as_parameters(text: str) -> str:
    """Return a message about flags with the parameters' names in their place."""
    return _FLAG.sub(lambda flag: flag[0][2:].replace("-", "_") + "s" * (flag[2] == "topic"), text)

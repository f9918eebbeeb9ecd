"""The parameters that say how a lab's topics become tensions and markers."""

from __future__ import annotations

import re
from dataclasses import astuple, dataclass, replace
from functools import cached_property

from softbot_models.common import InputError
from softbot_models.pipeline.parameters import settings as declare
from softbot_models.recordings.messages.fields import TensionMap
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.samples import MARKERS, TENSIONS

_FLAG = re.compile(r"--(tension|tendon|marker|receive)-(\w+)")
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

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.tension_map
        for name in ("tension_topics", "marker_topics", "marker_names"):
            entries = tuple(map(str, getattr(self, name)))  # Motive's ids are numbers
            if len(set(entries)) < len(entries):
                raise InputError(f"{name} has an entry twice: {list(entries)}")
            object.__setattr__(self, name, entries)
        for topic in (*self.tension_topics, *self.marker_topics):
            if not TOPIC_NAME.fullmatch(topic):
                raise InputError(f"'{topic}' in tension_topics or marker_topics is no topic's name")

    @cached_property
    def tension_map(self) -> TensionMap:
        """How a message becomes tensions."""
        return TensionMap(
            self.tension_field, self.tendon_order, self.tension_scale, self.tension_offset
        )

    def reading(self, flags: ReadOptions, bag: bool = True, namespace: str = "") -> ReadOptions:
        """Return how to read a recording: by the flags, or else as the node would.

        Args:
            flags: What the command line gives.
            bag: False for a file, whose markers the node's topics and names say nothing about.
            namespace: The node's, in which relative topics are.
        """
        pairs = zip(astuple(flags.tensions), astuple(self.tension_map), strict=True)
        flags = replace(
            flags,
            tensions=TensionMap(*(flag or parameter for flag, parameter in pairs)),
            receive_time=flags.receive_time or self.receive_time,
        )
        if not bag:
            return flags

        def resolved(topics: tuple[str, ...]) -> str | list[str]:
            if topics in ((), (TENSIONS,), (MARKERS,)):
                return ""
            return [t if t.startswith("/") else f"{namespace.rstrip('/')}/{t}" for t in topics]

        return replace(
            flags,
            tension_topic=flags.tension_topic or resolved(self.tension_topics),
            marker_topic=flags.marker_topic or resolved(self.marker_topics),
            marker_names=flags.marker_names or self.marker_names,
            marker_field=flags.marker_field or self.marker_field,
        )


def as_parameters(text: str) -> str:
    """Return a message about flags with the parameters' names in their place."""
    return _FLAG.sub(lambda flag: f"{flag[1]}_{flag[2]}" + "s" * (flag[2] == "topic"), text)

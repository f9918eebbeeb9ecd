"""A look through a bag's topics for the bodies that they hold, before any is read as a marker."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from softbot_models.common import InputError
from softbot_models.recordings.bags.bag import Bag, Topic
from softbot_models.recordings.markers import hide_unseen
from softbot_models.recordings.messages.bodies import HIDDEN, TF_MESSAGE, read_bodies
from softbot_models.recordings.messages.fields import header_frame
from softbot_models.recordings.messages.marker_tracks import is_chain, starts_at_base
from softbot_models.recordings.selection.labels import find_label

_SNAPSHOTS = 200
_MAX_NAMES = 1000


@dataclass
class Bodies:
    """What some topics hold."""

    messages: int = 0
    valid: bool = False  # whether any message had a body
    error: str = ""  # why the last one that could not be read was not
    names: dict[str, Sequence[float]] = field(default_factory=dict)  # with the last position
    parents: set[str] = field(default_factory=set)  # the frames of transforms
    snapshots: list[dict[str, Sequence[float]]] = field(default_factory=list)

    def lie_in_order(self, order: Sequence[str]) -> bool:
        """Return whether these bodies form a line that starts at the end that moves least."""
        rows = [
            [each.get(name, HIDDEN) for name in order] for each in (*self.snapshots, self.names)
        ]
        markers = hide_unseen(np.array(rows))
        return is_chain(markers) and starts_at_base(markers)


def survey_bodies(
    bag: Bag,
    topics: Sequence[Topic],
    path: str = "",
    most: int | None = None,
    wanted: Sequence[str] = (),
) -> Bodies:
    """Return the bodies on some topics. Of several, each is one body with the topic's name.

    Args:
        bag: The open bag.
        topics: Those to look through.
        path: Of the markers in a lab's own type.
        most: Messages to look at; by default all, since a body may be hidden for long.
        wanted: Names at whose sight the search may end.
    """
    found, kinds = Bodies(), {topic.name: topic.type for topic in topics}
    stride = sum(topic.messages for topic in topics) // _SNAPSHOTS + 1
    for topic, _, message in islice(bag.messages(topics), most):
        found.messages += 1
        try:
            bodies = read_bodies(message, kinds[topic], path)
        except InputError as error:
            found.error = str(error)
            continue
        known, found.valid = len(found.names), found.valid or bool(bodies)
        for body in bodies:
            if name := topic if len(topics) > 1 else body.name:
                found.names[name] = body.position
            if kinds[topic] == TF_MESSAGE:
                found.parents.add(header_frame(body.source).strip("/"))
        if found.messages % stride == 0:
            found.snapshots.append(dict(found.names))
        if len(found.names) > _MAX_NAMES or (found.valid and not found.names):
            break
        if len(found.names) > known and wanted and all(find_label(n, found.names) for n in wanted):
            break
    return found

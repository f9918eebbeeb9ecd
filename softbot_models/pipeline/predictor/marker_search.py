"""What in a live graph looks like markers, while the predictor gets none."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from softbot_models.common import InputError
from softbot_models.recordings.bags.bag import Topic
from softbot_models.recordings.messages.fields import header_frame
from softbot_models.recordings.samples import TENSIONS, TF
from softbot_models.recordings.selection.labels import base_to_tip, find_label, listing
from softbot_models.recordings.selection.marker_choice import candidates, remedy, seems_markers
from softbot_models.recordings.selection.topic_choice import name_of, namespace_of


class MarkerSearch:
    """Topics appear one by one, so only names that the user gave can pick some. Others are told of.

    A topic's ``messages`` are here the number of its publishers.

    Args:
        names: Of the markers, from base to tip; may be empty.
        base_frame: The arm's, in which transforms are no capture system's.
    """

    def __init__(self, names: Sequence[str], base_frame: str) -> None:
        self._names, self._base_frame = names, base_frame
        self._children: dict[str, set[str]] = {}  # of each frame on /tf

    def add_transforms(self, message: Any) -> None:
        """Take note of the frames in a message of /tf."""
        for each in message.transforms:
            self._children.setdefault(header_frame(each), set()).add(each.child_frame_id)

    def forget_transforms(self) -> None:
        """Start the list of frames anew."""
        self._children.clear()

    def usable(self, topics: Sequence[Topic], namespace: str) -> list[Topic]:
        """Return the topics that are published, and not in another arm's namespace."""
        arms = {namespace_of(t) for t in topics if name_of(t) == TENSIONS}
        others = tuple(f"{arm}/" for arm in arms - {"", namespace.rstrip("/")})
        inside = f"{namespace}/"
        others = tuple(arm for arm in others if not inside.startswith(arm))
        return [t for t in topics if t.messages and not t.name.startswith(others)]

    def by_names(self, topics: Sequence[Topic]) -> list[str]:
        """Return the topics that hold the named markers, if any do."""
        frames = [child for children in self._children.values() for child in children]
        try:
            for group in candidates(topics, self._names) if self._names else ():
                if group[0].name != TF or any(find_label(name, frames) for name in self._names):
                    return [topic.name for topic in group]
        except InputError:  # a name fits several, which ``unread`` then lists
            pass
        return []

    def unread(self, topics: Sequence[Topic]) -> str:
        """Return which of these topics look like markers, and what would take them."""
        series = [t for group in candidates(topics) for t in group if len(group) > 1]
        by_remedy: dict[str, list[str]] = {}
        for topic in sorted(topics):
            if seems_markers(topic) or topic in series:
                by_remedy.setdefault(remedy(topic), []).append(topic.name)
        notes = [f"{listing(names)} is not read: {why}" for why, names in by_remedy.items()]
        for parent, children in self._children.items() if TF in (t.name for t in topics) else ():
            of_a_robot = parent == self._base_frame or parent.endswith("base_link")
            bodies = sorted(children - {self._base_frame})
            if len(bodies) > 1 and not of_a_robot and (base_to_tip(bodies) or len(bodies) > 2):
                notes.append(f"{TF} has {listing(bodies)}: --marker-names would take them")
        return "; ".join(notes)

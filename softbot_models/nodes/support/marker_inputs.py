"""The predictor's subscriptions to markers, and its look through the graph while none arrive."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseArray

from softbot_models.nodes.support.follower import Follower
from softbot_models.nodes.support.shell import Shell
from softbot_models.pipeline.predictor.marker_search import MarkerSearch
from softbot_models.pipeline.predictor.settings import CAMERAS, PredictorSettings
from softbot_models.recordings.bags.bag import Topic
from softbot_models.recordings.messages.bodies import TF_MESSAGE, holds_bodies
from softbot_models.recordings.messages.fields import header_stamp
from softbot_models.recordings.messages.join import PATIENCE
from softbot_models.recordings.messages.marker_reader import MarkerReader, MarkerSample
from softbot_models.recordings.samples import MARKERS, TF
from softbot_models.recordings.selection.labels import listing

_REAL_TIME_PATIENCE = 30_000_000  # ns by which the markers are late while a body is silent
_QUIET_TICKS = 4  # without a message, after which a sample waits no longer
_TICKS_PER_SEARCH = 20
_TRANSFORMS_SAMPLED = 300  # messages of /tf, each time that its publishers change


class MarkerInputs:
    """Calls ``use`` for each sample of markers."""

    def __init__(self, node: Shell[PredictorSettings], use: Callable[[MarkerSample], None]) -> None:
        self._node, self._use, settings = node, use, node.settings
        #: ns for which a sample waits for one of its parts.
        self.patience = max(PATIENCE, round(settings.merge_window * 5e8))
        self._search = MarkerSearch(settings.marker_names, settings.frame_id)
        self._followers: dict[str, Follower] = {}
        self._sampler: Follower | None = None
        self._broadcasters = self._sampled = self._ticks = self._quiet = 0
        self._heard, self._unread = False, ""
        self._follow(settings.marker_topics or (MARKERS,))

    @property
    def has_publisher(self) -> bool:
        """Whether markers are to be expected."""
        return any(follower.has_publisher for follower in self._followers.values())

    def catch_up(self) -> None:
        """Take the messages that wait."""
        for follower in self._followers.values():
            follower.catch_up()

    def tick(self) -> None:
        """Release what has waited in vain, and look for markers while there are none."""
        self._quiet += 1
        if self._quiet == _QUIET_TICKS:
            for seen in self._reader.release(math.inf):
                self._use(seen)
        wanted = MARKERS not in self._node.settings.off and not self._heard
        if self._sampler and (self._sampled > _TRANSFORMS_SAMPLED or not wanted):
            self._sampler.close()
            self._sampler = None
        if wanted and self._ticks % _TICKS_PER_SEARCH == 0:
            self._look_around()
        self._ticks += 1

    def warnings(self) -> dict[str, str]:
        """Return what was assumed about the markers or is missing, by cause."""
        settings, reader = self._node.settings, self._reader
        if MARKERS in settings.off:
            return {}
        warnings = {**reader.notes, "absent": reader.why_incomplete()}
        if reader.repeated and self._quiet < _TICKS_PER_SEARCH:
            warnings["repeat"] = (
                f"the body {listing(reader.repeated)} repeats its position while others move, and"
                " is taken as hidden"
            )
        for follower in self._followers.values():
            if follower.wrong_type:
                warnings["type"] = f"{follower.why_silent}; --marker-field names a field of it"
            elif not follower.has_publisher and (
                len(self._followers) > 1 or not follower.why_silent.startswith("nobody")
            ):
                warnings["type"] = follower.why_silent
        if not self._heard and (self._unread or settings.marker_topics or settings.marker_names):
            silent = next(iter(self._followers.values())).why_silent
            warnings["unread"] = f"no markers: {self._unread or silent}"
        return {cause: text for cause, text in warnings.items() if text}

    def _follow(self, topics: Sequence[str]) -> None:
        node, field = self._node, self._node.settings.marker_field
        patience = self.patience if node.simulated_time else _REAL_TIME_PATIENCE
        self._reader = MarkerReader(topics, node.settings.marker_names, field, patience)
        for follower in self._followers.values():
            follower.close()
        self._followers = {
            topic: node.follow(
                PoseArray if topic == MARKERS else None,
                topic,
                partial(self._on_message, topic),
                accepts=lambda name: bool(field) or holds_bodies(name),
            )
            for topic in topics
        }

    def _on_message(self, topic: str, message: Any) -> None:
        settings, reader = self._node.settings, self._reader
        if settings.off >= CAMERAS:
            return
        stamp = 0 if settings.receive_time else header_stamp(message)
        reader.unit, reader.stamp_shift = (
            settings.marker_scale,
            None if settings.receive_time else 0,
        )
        self._quiet, kind = 0, self._followers[topic].type_name
        now = stamp if stamp and not reader.joining else self._node.now()
        for seen in reader.add(topic, kind, message, stamp, now):
            self._heard = True
            self._use(seen)

    def _look_around(self) -> None:
        node = self._node
        topics = [
            Topic(name, kind, node.count_publishers(name))
            for name, kinds in node.get_topic_names_and_types()
            for kind in kinds
        ]
        own = node.get_name(), node.get_namespace()
        writers = node.get_publishers_info_by_topic(TF)
        broadcasters = sum((each.node_name, each.node_namespace) != own for each in writers)
        if broadcasters != self._broadcasters:
            self._broadcasters, self._sampled = broadcasters, 0
            self._search.forget_transforms()
            if broadcasters and not self._sampler:
                self._sampler = node.follow(None, TF, self._sample, accepts=TF_MESSAGE.__eq__)
        followed = [node.resolve_topic_name(topic) for topic in self._followers]
        topics = self._search.usable(topics, node.get_namespace())
        free = not node.settings.marker_topics and not self.has_publisher
        if free and (found := self._search.by_names(topics)) and found != followed:
            self._follow(followed := found)
        self._unread = self._search.unread([t for t in topics if t.name not in followed])

    def _sample(self, message: Any) -> None:
        self._sampled += 1
        self._search.add_transforms(message)

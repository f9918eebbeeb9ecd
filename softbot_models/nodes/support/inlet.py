"""A node's input topics: used at once in real time, and merged by stamp under simulated time."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from softbot_models.nodes.support.shell import Shell
from softbot_models.pipeline.merger import Merger

_QUIET = 0.25  # s on the wall clock, after which the player has paused or ended
_BUSY = 0.05  # s; a topic heard this recently is only queued behind the lead, and worth waiting for


class InputTopic(Protocol):
    """One or more subscriptions."""

    @property
    def has_publisher(self) -> bool:
        """Whether messages are to be expected."""


class Inlet:
    """Calls ``use(topic, stamp, values)`` for each message."""

    def __init__(
        self,
        node: Shell[Any],
        lead: str,
        others: Mapping[str, InputTopic],
        use: Callable[[str, int, Any], None],
    ) -> None:
        self._node, self._others, self._use = node, others, use
        self._merger = Merger(lead, others, node.settings.merge_window)
        self._merging = node.simulated_time and node.settings.merge_window > 0
        self._heard = dict.fromkeys([lead, *others], 0.0)

    @property
    def holding(self) -> bool:
        """Whether a message of the lead topic is waiting for the others."""
        return self._merger.holding

    def is_early(self, topic: str, stamp: int) -> bool:
        """Return whether a message would be merged as one far ahead of the lead topic."""
        return self._merging and self._merger.is_early(topic, stamp)

    def add(self, topic: str, stamp: int, values: Any) -> None:
        """Take a message."""
        if not self._merging:
            self._use(topic, stamp, values)
            return
        self._heard[topic] = wall = time.monotonic()
        self._merger.add(topic, stamp, (topic, stamp, values))
        awaited = [name for name, follower in self._others.items() if follower.has_publisher]
        busy = all(wall - self._heard[name] < _BUSY for name in awaited)
        self._release(awaited, 5.0 if busy else 1.0)

    def tick(self) -> None:
        """Release what has waited in vain."""
        self._merging = self._node.simulated_time and self._node.settings.merge_window > 0
        if time.monotonic() - max(self._heard.values()) > _QUIET:
            self._release([], 0.0)

    def _release(self, awaited: list[str], patience: float) -> None:
        for message in self._merger.release(awaited, patience):
            self._use(*message)

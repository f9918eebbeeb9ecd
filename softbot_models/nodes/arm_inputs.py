"""The predictor's subscriptions to tensions and markers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from geometry_msgs.msg import PoseArray

from softbot_models.common import InputError
from softbot_models.msg import TendonTensions
from softbot_models.nodes.inlet import Inlet
from softbot_models.nodes.shell import Shell
from softbot_models.pipeline.health import Health
from softbot_models.pipeline.predictor import Predictor, PredictorSettings
from softbot_models.recordings.messages import (
    TENSION_FIELDS,
    header_frame,
    header_stamp,
    marker_values,
)
from softbot_models.recordings.samples import MARKERS, TENSIONS


class ArmInputs:
    """Turns messages into samples. Stamps are in ns.

    Args:
        node: Which subscribes.
        predictor: Counts what is refused.
        on_tensions: Gets a stamp and the inputs in the arm's order.
        on_markers: Gets a stamp, x1, y1, z1, x2, ... from base to tip, and their frame.
    """

    def __init__(
        self,
        node: Shell[PredictorSettings],
        predictor: Predictor,
        on_tensions: Callable[[int, Sequence[float]], None],
        on_markers: Callable[[int, Sequence[float], str], None],
    ) -> None:
        self._node, self._predictor = node, predictor
        self._use_tensions, self._use_markers = on_tensions, on_markers
        self._tensions = node.follow(
            TendonTensions,
            TENSIONS,
            self._on_tensions,
            accepts=lambda name: name in TENSION_FIELDS or bool(node.settings.tension_field),
        )
        self._markers = node.follow(PoseArray, MARKERS, self._on_markers)
        self._inlet = Inlet(node, TENSIONS, {MARKERS: self._markers}, self._use)

    def tick(self) -> None:
        """Release what has waited in vain."""
        self._inlet.tick()

    def health(self) -> Health:
        """Return the predictor's diagnostics, with what the graph says about its inputs."""
        why = self._tensions.why_silent
        hint = "; name its field in tension_field" if ", and not " in why else ""
        return self._predictor.health(why + hint)

    def _on_tensions(self, message: Any) -> None:
        self._add_tensions(message)
        if backlog := self._tensions.backlog():
            self._markers.catch_up()
            for waiting in backlog:
                self._add_tensions(waiting)

    def _add_tensions(self, message: Any) -> None:
        try:
            tensions = self._node.settings.tension_map.extract(message, self._tensions.type_name)
            stamp = self._predictor.stamp_of(header_stamp(message), self._node.now())
        except InputError as error:
            self._predictor.tensions.refuse(error)
            return
        self._inlet.add(TENSIONS, stamp, tensions)

    def _on_markers(self, message: PoseArray) -> None:
        settings = self._node.settings
        if settings.use_markers:
            stamp = 0 if settings.receive_time else header_stamp(message)
            seen = marker_values(message), header_frame(message)
            self._inlet.add(MARKERS, stamp or self._node.now(), seen)

    def _use(self, topic: str, stamp: int, values: Any) -> None:
        if topic == MARKERS:
            self._use_markers(stamp, *values)
        else:
            self._use_tensions(stamp, values)

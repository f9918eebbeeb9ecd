"""Finding a way to a target that the arm can follow, a little in each control period."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator

import numpy as np

from softbot_models.common import Array
from softbot_models.control.errors import ControlError
from softbot_models.control.reference import Reference
from softbot_models.control.statics import Rest, Statics
from softbot_models.control.target import Target
from softbot_models.control.workspace import Workspace

# Of the arm's size:
_SHORT = 0.15  # a move that is always direct
_FAR = 0.02  # a miss that the plan itself copes with, and the distance between goals that are alike
_ON_LINE = 0.005  # a miss with which a point counts as reached
_ROOM = 0.05  # of its range, that a way keeps each input from its limits
_ROOM_IN_MOTION = 0.15  # the same for a motor on the direct line, whose command leads the arm
_CHECKED = 4  # points of the direct line
_POINTS = 21  # of a way round
_STEPS, _STEPS_ON_LINE = 20, 4  # of a search
_LASTING = 0.4  # s; a tip that only lags has caught up by then


class WayFinder:
    """Checks the direct line of a long move while the tip sets out, and leads it round if need be.

    The way round is the tip's path at rest along the line from the present inputs to the goal's.
    Both ends keep the inputs' limits, and so does that line. It is taken if the direct line comes
    near a limit, or needs more tension in all than the model's recordings show. If the tip stays
    far from its reference all the same, it searches again, and aims short of a goal that is out of
    reach.

    Args:
        workspace: Gives a second start for the search of a goal's inputs.
        size: Of the arm, in m.
    """

    def __init__(self, workspace: Workspace, size: float) -> None:
        self._workspace, self._size = workspace, size
        self._search: Iterator[None] = iter(())
        self._reference: Reference | None = None
        self._heading = self._judged = np.full(3, np.inf)  # of the last search of each kind
        self._line: tuple[Array, Array] | None = None  # the inputs of a way round, and its points
        self._inputs = np.empty(0)  # the last command
        self._offset, self._missed = np.zeros(3), 0.0

    def aim(self, target: Target) -> Target:
        """Return the target, or the nearest point to one that is known to be out of reach."""
        if len(target.times) > 1 or not self._alike(target.positions[0], self._judged):
            return target
        return target._replace(positions=target.positions + self._offset)

    def guide(self) -> Array | None:
        """Return the inputs (inputs,) of the way round where the reference is; None without one."""
        if self._line is None or self._reference is None or self._reference.on_path:
            return None
        inputs, points = self._line
        return inputs[np.linalg.norm(points - self._reference.now, axis=1).argmin()]

    def work(
        self, statics: Statics, reference: Reference, inputs: Array, error: float, seconds: float
    ) -> None:
        """Do one period's share of a search, and change the reference once it has an answer.

        Args:
            statics: Of the plant that the reference is for.
            reference: Which has taken up the target.
            inputs: (inputs,), the last command.
            error: In m, the tip's last distance from the reference.
            seconds: Since the last call.
        """
        heading, self._inputs = reference.heading, inputs
        if reference is not self._reference or not self._alike(heading, self._heading):
            self._reference, self._heading, self._search = reference, heading, iter(())
            self._line = None
            reference.go_round(None)
            if not reference.on_path and math.dist(reference.now, heading) > _SHORT * self._size:
                self._search = self._check_line(statics, reference)
        self._missed = (self._missed + seconds) * (error > _FAR * self._size)
        try:
            next(self._search)
        except ControlError:  # the plan then goes on trying for the goal itself
            self._search = iter(())
        except StopIteration:
            end = reference.path.at(reference.path.end)
            known = self._alike(end, self._judged + self._offset)
            if self._missed >= _LASTING and reference.at_end and not known:
                self._search = self._find_nearest(statics, reference, end)

    def _check_line(self, statics: Statics, reference: Reference) -> Iterator[None]:
        """Follow the line from point to point, as the plan would, with no leap to other shapes."""
        goal, near, inputs = reference.heading, _ON_LINE * self._size, self._inputs
        model = statics.plant.model
        room = _ROOM_IN_MOTION if model.motor_driven else _ROOM
        recorded = (model.thresholds and model.thresholds.tension) or math.inf
        for point in reference.direct(reference.now, goal, np.arange(1, _CHECKED + 1) / _CHECKED):
            rest, miss = yield from statics.nearest(point, inputs, room, near, _STEPS_ON_LINE)
            if miss > near or rest.outputs[statics.plant.tracked :].sum() > recorded:
                end = yield from self._rest_at(statics, goal, _ROOM)
                reference.go_round((yield from self._along(statics, end.inputs)))
                return
            inputs = rest.inputs

    def _find_nearest(self, statics: Statics, reference: Reference, goal: Array) -> Iterator[None]:
        try:
            end = yield from self._rest_at(statics, goal, 0.0)
            points = yield from self._along(statics, end.inputs)
            offset = (end.outputs[: len(goal)] - goal) * (np.arange(len(goal)) < 3)
        except ControlError:
            self._judged, self._offset = goal[:3], np.zeros(3)
            return
        offset *= np.linalg.norm(offset) > _FAR * self._size / 2
        self._judged, self._offset, self._heading = goal[:3], offset[:3], goal + offset
        reference.aim_at(goal + offset)
        reference.go_round(points)

    def _rest_at(self, statics: Statics, goal: Array, room: float) -> Generator[None, None, Rest]:
        """Search from the present inputs and, if that misses, from the workspace's nearest."""
        near = _ON_LINE * self._size
        first, miss = yield from statics.nearest(goal, self._inputs, room, near, _STEPS)
        if miss <= _FAR * self._size:
            return first
        start = self._workspace.inputs_near(goal[:3])
        second, other = yield from statics.nearest(goal, start, room, near, _STEPS)
        return second if other < miss - near else first

    def _along(self, statics: Statics, end: Array) -> Generator[None, None, Array]:
        """Return the tracked outputs (points, outputs) at rest on the line to some inputs."""
        system, line, parts = (
            statics.plant.model.system,
            np.linspace(self._inputs, end, _POINTS),
            [],
        )
        for inputs in np.array_split(line, math.ceil(_POINTS / (len(end) + 1))):
            yield
            rests = system.rest(inputs)
            if system.failed(rests).any():
                raise ControlError("the model finds no rest")
            parts.append(statics.plant.outputs(rests, False))
        self._line = line, np.vstack(parts)
        return self._line[1]

    def _alike(self, one: Array, other: Array) -> bool:
        return math.dist(one[:3], other[:3]) < _FAR * self._size

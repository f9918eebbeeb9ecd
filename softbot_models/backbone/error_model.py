"""How a model goes wrong, which is what correcting it from markers needs to know."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from softbot_models.common import Array


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The true state is the model's plus ``inject e``, where e[k+1] = transition e[k] + noise.

    A recording can also jump, as when its capture system drops frames. With a ``jump_size``, an
    innovation of more than that many standard deviations moves the error by ``jump`` and says
    nothing of its rate; ``jump_covariance`` holds the shapes that such a jump can have.
    """

    inject: Array  # (state, errors)
    transition: Array  # (errors, errors)
    process_noise: Array  # (errors, errors)
    start_covariance: Array  # (errors, errors), before the first markers
    jump: Array  # (errors, 3 x markers)
    jump_covariance: Array  # (3 x markers, 3 x markers) m^2
    jump_size: float  # 0 if there are no jumps
    marker_noise: float  # m on each axis
    glitch: float  # m; a marker that is nearer than this to where the others put it is no glitch
    tip_floor: float  # m on each axis, of the tip's error that no correction removes
    most_jitter: float = 0.003  # s RMS of a sensor's stamps that counts; 0 takes them as exact


@dataclass(frozen=True, eq=False)
class Thresholds:
    """How far the estimated forces must move the markers at rest, in m RMS, to be a touch.

    A model of format 2 has only the first two. The tests that lack a threshold are not made.
    """

    sudden: float  # as they are
    lasting: float  # smoothed
    onset: float | None = None  # their change from what they have lately been
    weight: float | None = None  # their part that follows the pose as a payload would
    pace: float | None = None  # the inputs' range a second, up to which the others hold
    tension: float | None = None  # N, the sum of rubbing tendons' tensions up to which they hold
    #: Those of other sets of sensors than the markers alone, by their sorted names joined by "+".
    #: Those of load cells are in standard deviations.
    others: Mapping[str, Thresholds] = field(default_factory=dict)

    @property
    def limits(self) -> tuple[float | None, ...]:
        """The six numbers."""
        return self.sudden, self.lasting, self.onset, self.weight, self.pace, self.tension

    def to_dict(self) -> dict[str, Any]:
        """Return them as plain data, without those that are absent."""
        others = {names: each.to_dict() for names, each in self.others.items()}
        return {name: value for name, value in {**vars(self), "others": others}.items() if value}


def jump_share(excess: float, surprises: int) -> tuple[float, int]:
    """Return how much of an innovation is a jump, and how many large ones have come in a row.

    ``excess`` is its squared size over that of a jump. A long run of large innovations is motion,
    and taking it for jumps could make the filter unstable.
    """
    surprises = surprises + 1 if excess > 50 else 0
    return (excess**2 / (1 + excess**2) if surprises <= 5 else 0.0), surprises

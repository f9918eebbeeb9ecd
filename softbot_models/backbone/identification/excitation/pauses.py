"""Holds, reversals and slow moves, made by changing the pace at which a script is read.

The script is never read faster than it was written, so it keeps its range, its poses and its limit
on the rate. A hold shows a servo's lag and the backbone's creep, reversals of several sizes show
backlash and hysteresis, and a slow move tells friction from damping.
"""

from __future__ import annotations

import numpy as np

from softbot_models.common import Array

_SPACING = 13.0  # s of spare time for each pause, which takes about half of that
_TURN = 0.2  # s, from one pace to the next
_HOLDS = (1.0, 3.0, 1.5)  # s, in turn
#: By how many seconds of the script each reversal goes back, and its time there and back in s.
_REVERSALS = ((0.01, 0.4), (0.03, 0.5), (0.1, 0.6), (0.3, 1.1))
_SLOW, _SLOW_TIME = 0.2, 1.2  # of the script's pace, and s


def pause_paces(spare: float, rate: int) -> list[Array]:
    """Return the pace (rows,) in each pause: 1 reads the script as it is, and -1 backwards.

    Args:
        spare: The time in s that is not needed for random poses.
        rate: Rows a second.
    """

    def phase(seconds: float) -> Array:
        rows = round(seconds * rate)
        return (np.arange(rows) + 0.5) / rows

    rise, paces = (1 - np.cos(np.pi * phase(_TURN))) / 2, []
    back = [-np.pi * far / time * np.sin(2 * np.pi * phase(time)) for far, time in _REVERSALS]
    slow = [_SLOW * rise, _SLOW + 0 * phase(_SLOW_TIME), _SLOW + (1 - _SLOW) * rise]
    for index in range(int(max(spare, 0) / _SPACING)):
        hold = 0 * phase(_HOLDS[index % len(_HOLDS)])
        paces.append(np.concatenate([1 - rise, hold, *back, *slow]))
    return paces


def added_rows(paces: list[Array]) -> int:
    """Return by how many rows these pauses lengthen a script."""
    return sum(len(pace) - int(np.cumsum(pace)[-1]) for pace in paces)


def with_pauses(script: Array, paces: list[Array], margin: int) -> Array:
    """Return a script with its pauses spread over it, each where all inputs are on the move.

    Args:
        script: (rows, inputs).
        paces: Of ``pause_paces``.
        margin: The rows at either end that stay as they are.
    """
    if not paces:
        return script
    speeds = np.abs(np.diff(script, axis=0)) / np.maximum(np.ptp(script, axis=0), 1e-12)
    moving = np.log(speeds + 1e-9).sum(axis=1)
    edges = np.linspace(margin, len(script) - margin, len(paces) + 1).astype(int)
    rows, places, read = np.arange(len(script)), [], 0
    for pace, first, last in zip(paces, edges, edges[1:], strict=False):
        way = np.cumsum(pace)
        length = int(way[-1])
        first -= int(way.min()) - 1
        start = first + int(moving[first : last - length].argmax())
        places += [rows[read : start + 1], start + way * length / way[-1]]
        read = start + length + 1
    read_at = np.concatenate([*places, rows[read:]])
    return np.column_stack([np.interp(read_at, rows, column) for column in script.T])

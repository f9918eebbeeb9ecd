"""Following markers through a recording in which they are left out or change places."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from softbot_models.common import Array
from softbot_models.recordings.markers import hide_unseen

Indices = NDArray[np.int64]
_NEAR = 0.3  # of the markers' spacing: the most that one moves between two messages
_LEAST_SHARE = 0.05  # of the messages; a larger count in fewer than these is a reflection
_MAX_SPREAD = 2.5  # by which a further marker may widen the longest gap between neighbours
_SAMPLED = 500  # messages from which distances are taken


def is_chain(markers: Array) -> bool:
    """Return whether markers (samples, markers, 3) lie along a line in the order given.

    They do if the reversal of no stretch shortens the path through them by a tenth of a gap.
    """
    seen = markers[np.isfinite(markers).all(axis=(1, 2))][:_SAMPLED]
    if len(seen) == 0 or (count := markers.shape[1]) < 3:
        return True
    gaps = np.zeros((count + 2, count + 2))  # with an end of no length on either side
    gaps[1:-1, 1:-1] = np.linalg.norm(seen[:, :, None] - seen[:, None], axis=-1).mean(axis=0)
    links = np.diag(gaps, 1)
    saved = links[:, None] + links - gaps[:-1, :-1] - gaps[1:, 1:]
    return bool(np.triu(saved, 2).max() <= 0.1 * np.median(links[1:-1]))


def starts_at_base(markers: Array) -> bool:
    """Return false if the first of markers (samples, markers, 3) moves far more than the last."""
    ends = markers[:, [0, -1]]
    ends = ends[np.isfinite(ends).all(axis=(1, 2))]
    first, last = np.linalg.norm(ends.std(axis=0), axis=1) if len(ends) else (0.0, 0.0)
    return bool(first <= 2 * last + 0.01 * np.linalg.norm(np.diff(ends[:1], axis=1)))


def label(points: Array, counts: Indices) -> tuple[Array, list[str]]:
    """Return each marker in its own place (messages, markers, 3), and what had to be done.

    A point is the marker that was nearest to it in the message before.

    Args:
        points: Of all the messages, end to end, as (points, 3).
        counts: How many each message has.
    """
    starts = np.cumsum(counts) - counts
    full = _full_count(points, counts, starts)
    whole = counts == full
    if whole.all():
        markers = points.reshape(len(counts), full, 3)
    else:
        markers = np.full((len(counts), full, 3), np.nan)
        markers[whole] = points[starts[whole, None] + np.arange(full)]
    gaps = _gaps(markers[whole][:_SAMPLED])
    near = _NEAR * gaps.min() if len(gaps) else 0.0
    steps = np.diff(markers, axis=0)
    jumps = (np.einsum("ijk,ijk->ij", steps, steps) > near**2).sum(axis=1) > 1
    if whole.all() and not (near and jumps.any()):
        return markers, []
    if not near:
        return markers, [f"left out {(~whole).sum()} messages of markers with an unusual count"]
    first, result = int(np.argmax(whole)), markers.copy()
    changes = np.concatenate([[True], jumps | ~whole[1:] | ~whole[:-1]])
    tracker, done = _Tracker(markers[first], near), Counter[str]()
    begins = [first, *(np.flatnonzero(changes[first + 1 :]) + first + 1).tolist()]
    stretches = list(zip(begins, [*begins[1:], len(counts)], strict=True))
    for begin, end in [*stretches, *((row, row + 1) for row in reversed(range(first)))]:
        if end == first:
            tracker = _Tracker(markers[first], near)
        now = hide_unseen(points[starts[begin] : starts[begin] + counts[begin]])
        sources = tracker.sources(now)
        found = points[starts[begin:end, None] + sources] if len(now) else np.nan
        result[begin:end] = np.where(sources[:, None] < 0, np.nan, found)
        tracker.saw(hide_unseen(result[end - 1]))
        if not whole[begin]:
            done["had another count of markers" if sources.max() >= 0 else "fit no markers"] += 1
        elif (sources != np.arange(full)).any():
            done["listed the markers in another order"] += end - begin
    if not whole.all() and not is_chain(hide_unseen(result)):
        result = result[:, _along(markers[first], 0)]
    text = " and ".join(f"{count} messages {what}" for what, count in done.items())
    note = (
        f"{text}; told the {full} markers apart by where they were just before. Have the driver"
        " keep each marker's place, and send a hidden one as NaN"
    )
    return result, [note] if done else []


class Places:
    """Follows markers one message at a time, through a list that closes up over a hidden one."""

    def __init__(self) -> None:
        self._whole: Sequence[Sequence[float]] = ()  # the last list that had each in its place
        self._tracker: _Tracker | None = None

    def sources(self, positions: Sequence[Sequence[float]], more_wanted: bool) -> Sequence[int]:
        """Return for each marker the index of its position in a message, or -1 if it is hidden.

        Args:
            positions: (points, 3), in the message's order.
            more_wanted: Whether a marker has not come yet, so a further point is no reflection.
        """
        count, full = len(positions), len(self._whole)
        if self._tracker or count != full:
            whole, points = (
                hide_unseen(np.array(each, float).reshape(-1, 3))
                for each in (self._whole, positions)
            )
            if full > 1 and (count <= full or not (more_wanted or _may_extend(whole, points))):
                gaps = np.linalg.norm(whole[:, None] - whole, axis=2)
                near = _NEAR * gaps[gaps > 0].min(initial=np.inf)
                self._tracker = self._tracker or _Tracker(whole, near)
                found = self._tracker.sources(points)
                self._tracker.saw(np.where(found[:, None] < 0, np.nan, points[found]))
                if found.tolist() != list(range(count)):
                    return list(found.tolist())
        self._whole, self._tracker = positions, None
        return range(count)


def _may_extend(known: Array, points: Array) -> bool:
    """Return false if markers lay along a line, and a longer list has a point that is off it."""
    longest = [_gaps(each[None]).max(initial=0.0) for each in (known, points)]
    fits = is_chain(points[None]) and longest[1] <= _MAX_SPREAD * longest[0]
    return bool(fits or not is_chain(known[None]))


class _Tracker:
    """Where each marker was last seen."""

    def __init__(self, markers: Array, near: float) -> None:
        self._known, self._near = hide_unseen(markers), near
        self._visible = np.isfinite(self._known[:, 0])
        self._order = np.arange(len(markers))  # of the last whole message

    def saw(self, markers: Array) -> None:
        self._visible = np.isfinite(markers[:, 0])
        self._known[self._visible] = markers[self._visible]

    def sources(self, points: Array) -> Indices:
        """Return for each marker the index of its point, or -1."""
        sources = np.full(len(self._known), -1)
        distances = np.nan_to_num(np.linalg.norm(self._known[:, None] - points, axis=2), nan=np.inf)
        for marker, point in self._nearest_first(distances):
            if distances[marker, point] <= self._near and point not in sources:
                sources[marker] = point if sources[marker] < 0 else sources[marker]
        unplaced = [point for point in range(len(points)) if point not in sources]
        free = np.flatnonzero(sources < 0)
        if len(points) == len(sources):
            if len(free) < 2 or (len(free) < len(sources) and not self._visible[free].any()):
                sources[free] = unplaced
                self._order = sources
            if (
                len(free) > 1
                and not self._visible.all()
                and not is_chain(points[None, self._order])
            ):
                self._order = _along(points, int(np.argmin(distances[0])))
            return self._order
        if len(unplaced) == 1 and len(points) < len(sources) and len(free) < len(sources):
            back = free[~self._visible[free]]  # one of several hidden markers has come back
            if len(back):
                sources[back[np.argmin(distances[back, unplaced[0]])]] = unplaced[0]
        return sources

    def _nearest_first(self, distances: Array) -> Iterable[tuple[int, int]]:
        """A marker that was hidden may be anywhere by now, so the visible ones choose first."""
        ranks = distances + 2 * self._near * ~self._visible[:, None]
        best = np.argsort(ranks, axis=None)[: np.count_nonzero(ranks <= 3 * self._near)]
        return [divmod(each, distances.shape[1]) for each in best.tolist()]


def _full_count(points: Array, counts: Indices, starts: Indices) -> int:
    """Return the largest count that is common, and whose markers all lie near each other."""
    values, times = np.unique(counts, return_counts=True)
    usual = int(values[np.argmax(times)])

    def longest_gap(count: int) -> float:
        rows = starts[counts == count][:_SAMPLED]
        markers = points[rows[:, None] + np.arange(count)]
        return float(_gaps(markers[:, _along(markers[0], 0)]).max(initial=0.0))

    common = values[(values > usual) & (times >= _LEAST_SHARE * len(counts))].tolist()
    fitting = [n for n in common if usual < 2 or longest_gap(n) <= _MAX_SPREAD * longest_gap(usual)]
    return max(fitting, default=usual)


def _gaps(markers: Array) -> Array:
    """Return the usual distance between each two neighbours that were seen together."""
    gaps = np.linalg.norm(np.diff(hide_unseen(markers), axis=1), axis=2).T
    return np.array([np.median(gap[seen]) for gap in gaps if (seen := np.isfinite(gap)).any()])


def _along(points: Array, first: int) -> Indices:
    """Return the order that goes from one point to the nearest, and so on."""
    order, rest = [first], [index for index in range(len(points)) if index != first]
    while rest:
        distances = np.linalg.norm(points[rest] - points[order[-1]], axis=1)
        order.append(rest.pop(int(np.argmin(np.nan_to_num(distances, nan=np.inf)))))
    return np.array(order)

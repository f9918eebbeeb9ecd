"""How a fit tells how far it is."""

from __future__ import annotations

from collections.abc import Callable

#: Called with a stage's name and the fraction that is done.
Progress = Callable[[str, float], object]


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """Return the progress of a part of the work, which runs from one fraction to another."""
    return lambda stage, done: progress(stage, start + (end - start) * done)

"""The compiled part of a step with a learnt term. Alone here, it is rarely compiled anew."""

from __future__ import annotations

from softbot_models.common import Array
from softbot_models.compiling import compiled


@compiled
def known_state(state: Array, known: Array, start: int, stop: int, free: int, tail: int) -> float:
    """Fill in the known dynamics' x, and return its squared distance from the free run.

    Args:
        state: Of ``LearntDynamics``.
        known: Receives x: the state's head without the correction, and its tail.
        start: Where the block ``correction`` starts.
        stop: Where it stops.
        free: Where the block ``free_run`` starts.
        tail: Where that stops.
    """
    head, gap = len(known) - (len(state) - tail), 0.0
    for i in range(head):
        known[i] = state[i] - (state[start + i] if start + i < stop else 0.0)
    for i in range(head, len(known)):
        known[i] = state[tail + i - head]
    for i in range(min(len(known), tail - free)):
        gap += (known[i] - state[free + i]) ** 2
    return gap

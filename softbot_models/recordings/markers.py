"""What capture systems do to markers: hide them, and report them in other units."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from softbot_models.common import Array, InputError
from softbot_models.recordings.quaternions import NO_TURN, unit_turns

MAX_DISTANCE = 1e5  # m; a capture system's mark for "not seen" can be a huge number


def hide_unseen(markers: Array) -> Array:
    """Return markers (..., 3), with NaN for those that a capture system reported as not seen."""
    seen = np.all(np.abs(markers) < MAX_DISTANCE, axis=-1) & np.any(markers != 0, axis=-1)
    return np.where(seen[..., None], markers, np.nan)


def visible(values: Sequence[float], scale: float = 1.0) -> Array | None:
    """Return one message's x1, y1, z1, ... as markers in m, or None if all are hidden."""
    markers = np.array(values, dtype=float).reshape(-1, 3)
    if scale != 1:
        markers *= scale
    if math.hypot(*values) * scale < MAX_DISTANCE and 0.0 not in values[2::3]:
        return markers
    if all(map(math.isnan, values)):
        return None
    markers = hide_unseen(markers)
    return None if np.isnan(markers).all() else markers


def seen_turns(positions: Sequence[float], turns: Sequence[float]) -> Sequence[float]:
    """Return one message's orientations as ``unit_turns`` does, with NaN for hidden bodies.

    Args:
        positions: x, y, z of each body.
        turns: x, y, z, w of each, or nothing.
    """
    if not turns:
        return ()
    kept = list(turns)
    for body in range(len(turns) // 4):
        if not 0 < math.hypot(*positions[3 * body : 3 * body + 3]) < MAX_DISTANCE:
            kept[4 * body : 4 * body + 4] = NO_TURN
    return unit_turns(kept) or ()


def check_length_unit(markers: Array, length: float | None) -> None:
    """Refuse markers (samples, markers, 3) that no arm of this length (m), or of any, can give."""
    seen = np.isfinite(markers[..., 0])
    spans = [np.linalg.norm(markers[:, -1] - markers[:, 0], axis=-1)[seen[:, 0] & seen[:, -1]]]
    if seen[:, -1].any():
        tips = markers[seen[:, -1], -1]
        spans.append(np.linalg.norm(tips - np.median(tips, axis=0), axis=1))
    size = max((float(np.median(span)) for span in spans if len(span)), default=0.0)
    if size > 2.5 * (length or 8.0):
        arm = f"an arm of {length:g} m" if length else "an arm"
        raise InputError(
            f"the markers span {size:.4g} m, too much for {arm}; if they are in millimetres, "
            "set --length-unit mm"
        )

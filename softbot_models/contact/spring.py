"""The peak force of a mass that runs into a spring.

Each function works with the coasting peak F0 = v sqrt(m k) = sqrt(2 k E), in N.
"""

from __future__ import annotations

import math


def in_series(first: float, second: float) -> float:
    """Return the stiffness of two springs in series. Either may be infinite."""
    return 1 / (1 / first + 1 / second)


def peak(coasting: float, drive: float = 0.0, damping: float = 0.0) -> float:
    """Return the peak of spring and damper together, under a steady drive force.

    In time scaled by the natural rate, the force above the drive obeys g'' + 2 zeta g' + g = 0.
    """
    if damping == 0:
        return drive + math.hypot(drive, coasting)
    start = 2 * damping * coasting - drive
    slope = coasting - 2 * damping * start
    bend = start + damping * slope  # g' = exp(-zeta t) (slope cos(b t) - bend sin(b t) / b)
    beat = math.sqrt(abs(1 - damping**2))
    if damping < 1:
        time = (math.atan2(slope * beat, bend) % math.tau) / beat
    elif slope > 0 and bend > slope * beat:
        time = math.atanh(slope * beat / bend) / beat if beat else slope / bend
    else:
        return drive + max(start, 0.0)
    # g^2 + 2 zeta g g' + g'^2 decays as exp(-2 zeta t), and g' is zero at the crest.
    invariant = start**2 + 2 * damping * start * slope + slope**2
    return drive + max(start, math.sqrt(max(invariant, 0.0)) * math.exp(-damping * time))


def allowed_coasting(limit: float, drive: float = 0.0, damping: float = 0.0) -> float:
    """Return the greatest coasting peak that keeps ``peak`` within the limit; 0 if none does."""
    if damping == 0:
        return math.sqrt(limit * max(limit - 2 * drive, 0.0))
    if peak(0.0, drive, damping) >= limit:
        return 0.0
    low, high = 0.0, 2 * limit  # damping never takes more than a fifth off the peak
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if peak(middle, drive, damping) <= limit else (low, middle)
    return low

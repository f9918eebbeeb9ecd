"""Refusing a dictionary that is too large for memory, before anything is allocated."""

from __future__ import annotations

import os
import resource

from softbot_models.common import InputError

_SMALL = 1_000_000  # floats, for which the machine is not asked


def check_memory(features: int, samples: int, floats: int) -> None:
    """Refuse work on so many features and samples, if its ``floats`` cannot be held at once."""
    if floats <= _SMALL:
        return
    available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    allowed = resource.getrlimit(resource.RLIMIT_AS)[0]
    if allowed != resource.RLIM_INFINITY:
        available = min(available, allowed)
    if 8 * floats > available:
        raise InputError(
            f"{features:,} features of {samples:,} samples need about {8e-9 * floats:,.1f} GB of "
            f"memory, and there are {1e-9 * available:.1f} GB; use a smaller dictionary"
        )

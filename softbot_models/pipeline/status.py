"""The monitor's verdict on one sample."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from softbot_models.contact.alarm import Level
from softbot_models.contact.forces import Forces


class Reason(IntEnum):
    """The reasons of ContactStatus, which explains them."""

    NONE = 0
    NEAR_LIMIT = 1
    OVER_LIMIT = 2
    HELD = 3
    OUT_OF_RANGE = 4
    PAST_PLATE = 5
    RESTARTED = 6
    PLATE_FRAME = 7
    NO_INPUT = 10
    OLD_INPUT = 11
    FUTURE_INPUT = 12
    INVALID_INPUT = 13
    WRONG_MODEL = 14
    NO_CARRIER = 15
    WATCHDOG = 16
    NO_MASS = 17
    RESTARTING = 18
    CARRIER_FRAME = 19
    TOUCH = 20
    PAYLOAD = 21
    TENDON_FAULT = 22
    MARKERS = 23
    UNEXPLAINED = 24
    NO_LOAD = 25


class Status(NamedTuple):
    """A ContactStatus, with its stamp in ns."""

    stamp: int
    frame_id: str
    level: Level
    reason: Reason
    message: str
    forces: Forces

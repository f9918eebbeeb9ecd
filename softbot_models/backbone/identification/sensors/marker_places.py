"""Where on the backbone the recorded markers sit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.first_guess import plain_guess
from softbot_models.backbone.identification.known_payload import payload_of, with_least_payload
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Arm
from softbot_models.values import vector


def tip_alone(arm: Arm, episodes: Sequence[Episode], settled: bool) -> bool:
    """Return whether the recordings have one of the description's several markers: its last.

    That one's static shapes must explain them better than any other's.
    """
    if episodes[0].markers.shape[1] != 1 or len(arm.markers) < 2:
        return False
    if episodes[0].inputs.shape[1] != arm.input_count:
        return False
    lightest = with_least_payload(episodes)
    loaded = replace(arm, payload=arm.payload + payload_of(lightest[0]))
    places = zip(arm.marker_arc_lengths[:, None], arm.marker_offsets[:, None], strict=True)
    errors = [plain_guess(loaded, lightest, Capture(*each), settled).error for each in places]
    return errors[-1] < min(errors[:-1])


def marker_capture(given: Sequence[float] | None, markers: int, arm: Arm | None) -> Capture:
    """Return where the markers sit: as given, or as the description has them, or evenly spaced."""
    described = arm is not None and len(arm.markers) == markers
    offsets = arm.marker_offsets if arm and described else np.zeros((markers, 3))
    if given is not None:
        return Capture(_arc_lengths(given, markers, arm), offsets)
    if arm and arm.markers and not described:
        raise InputError(
            f"the arm file lists {len(arm.markers)} markers, and the recording has {markers};"
            " give the recorded ones' places with --arc-lengths"
        )
    if arm is None:
        return Capture(np.empty(0), offsets)
    return Capture(arm.marker_arc_lengths if described else arm.even_arc_lengths(markers), offsets)


def _arc_lengths(given: Sequence[float], markers: int, arm: Arm | None) -> Array:
    places = np.array(vector("arc_lengths", given))
    if len(places) != markers:
        raise InputError(f"got {len(places)} arc lengths for the recording's {markers} markers")
    if places[0] < 0 or places[-1] <= 0 or np.any(np.diff(places) < 0):
        raise InputError("arc lengths must rise from the base to the tip, as the markers do")
    if arm and places[-1] > arm.length * (1 + 1e-9):
        raise InputError(
            f"the arc length {places[-1]:g} is beyond the arm's length of {arm.length:g} m"
        )
    return places

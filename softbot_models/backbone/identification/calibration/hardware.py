"""The faults of hardware that a drawing seldom states: servos, backlash, creep and hysteresis."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from softbot_models.actuators import Lag
from softbot_models.backbone.identification.first_guess import Guess, stated_lag
from softbot_models.backbone.sampling import grid_inputs
from softbot_models.parameters import Parameter
from softbot_models.recordings import Episode
from softbot_models.rod import Arm, Motor, with_motors
from softbot_models.rod.elements import starting_elements

#: Starts the name of an optional group that holds each motor's departure from a shared value.
EACH = "each "

_LAG_SHARE = 0.6  # of the markers' lag, that is first taken for a servo's
_LEAST_LAG = 0.015  # s
_BACKLASH = 0.01  # of the inputs' span
_DEPARTURE = 0.3  # of the logarithm
_OWN_DELAY = 0.015  # s
_STEP = 0.01  # s
_SATURATED = 2.0  # percent of the time, for which the first rate limit holds a motor back


def with_room_for_faults(drawing: Arm) -> Arm:
    """Return an arm that behaves the same, and has motors, and creep and hysteresis of no size."""
    stated = {element.key for element in drawing.elements}
    usual: Sequence[Any] = starting_elements(drawing.length)
    added = [replace(e, share=0.0) for e in usual if e.key not in stated]
    return replace(with_motors(drawing), elements=(*drawing.elements, *added))


def without_idle_elements(arm: Arm, drawing: Arm) -> Arm:
    """Return the arm without the elements of ``with_room_for_faults`` that still have no size."""
    stated = {element.key for element in drawing.elements}
    kept = tuple(e for e in arm.elements if e.key in stated or vars(e)["share"])
    return arm if kept == arm.elements else replace(arm, elements=kept)


def simplest(arm: Arm, drawing: Arm) -> Arm:
    """Undo ``with_room_for_faults`` for those that a calibrated arm does not have."""
    arm = without_idle_elements(arm, drawing)
    if not drawing.plain or any(motor != Motor(motor.range) for motor in arm.motors):
        return arm
    pairs = zip(arm.tendons, drawing.tendons, strict=True)
    tendons = tuple(replace(tendon, pull_range=drawn.pull_range) for tendon, drawn in pairs)
    return replace(arm, motors=(), tendons=tendons)


def without_absent_faults(rows: Sequence[dict[str, Any]], drawing: Arm) -> list[dict[str, Any]]:
    """Return the rows of a summary that ``simplest`` leaves, under the paths that it gives them."""
    stated = {element.key for element in drawing.elements}
    added = {element.key for element in starting_elements(drawing.length)} - stated
    sized = [
        row["name"].partition(".")[0] for row in rows if "].share" in row["name"] and row["value"]
    ]
    kept = []
    for row in rows:
        key, (part, _, field) = row["name"].partition("[")[0], row["name"].partition(".")
        if key in added:
            if part in sized:
                index = [each for each in sized if each.startswith(key)].index(part)
                kept.append({**row, "name": f"{key}[{index}].{field}", "drawing": None})
        elif row["value"] or row["drawing"] or key not in ("motors", "drift"):
            kept.append(row)
    return kept


def with_usual_faults(guess: Guess, episodes: Sequence[Episode], servo: bool) -> Guess:
    """Return the guess with a first value of each fault that the description does not state.

    Args:
        guess: With the lag by which the markers trail the described arm.
        episodes: Prepared recordings of motion.
        servo: Whether the inputs may be commands, which a servo follows.
    """
    arm, capture = with_motors(guess.arm), guess.capture
    span = np.median(np.ptp(np.vstack([episode.inputs for episode in episodes]), axis=0))
    first: dict[str, Any] = {"backlash": _BACKLASH * float(span)}
    if servo:
        first["lag"] = max(_LAG_SHARE * capture.lag, _LEAST_LAG)
        longest = max(episodes, key=lambda episode: episode.duration)
        held = grid_inputs(longest.times, longest.inputs, _STEP, int(longest.duration / _STEP) + 2)
        moved = Lag(tuple(motor.lag or first["lag"] for motor in arm.motors)).response(held, _STEP)
        first["max_rate"] = np.percentile(np.abs(np.diff(moved, axis=0)), 100 - _SATURATED) / _STEP
    motors = tuple(
        replace(
            motor,
            **{
                name: value
                for name, value in first.items()
                if value and not getattr(motor, name) and not arm.is_fixed(f"motors[{i}].{name}")
            },
        )
        for i, motor in enumerate(arm.motors)
    )
    taken = np.mean([m.lag + m.delay for m in motors]) - stated_lag(arm)
    stated = {element.key for element in arm.elements}
    added = [each for each in starting_elements(arm.length) if each.key not in stated]
    return guess._replace(
        arm=replace(arm, motors=motors, elements=(*arm.elements, *added)),
        capture=replace(capture, lag=float(capture.lag - taken)),
    )


def motor_parameters(motors: Sequence[Motor], servo: bool) -> Iterator[Parameter]:
    """Yield each value that all motors share, followed by each motor's departure from it.

    Args:
        motors: From ``with_usual_faults``.
        servo: As it was given there.
    """
    play, lag = (max(getattr(motor, name) for motor in motors) for name in ("backlash", "lag"))
    kinds = [Parameter("backlash", 2 * play, least=0.0, optional="backlash")]
    if servo:
        kinds += [
            Parameter("delay", 0.05, least=0.0, unit="s"),
            Parameter("lag", max(0.05, lag / 2), least=0.0, optional="servo", unit="s"),
            Parameter("max_rate", 0.7, True, optional="max_rate", unit="per s"),
        ]
    for kind in kinds:
        paths = [
            f"motors[{index}].{kind.path}"
            for index, motor in enumerate(motors)
            if getattr(motor, kind.path) is not None
        ]
        if paths and kind.spread:
            yield replace(kind, path=paths[0], along=tuple(paths[1:]))
            for path in paths:
                own = replace(kind, path=path, optional=EACH + kind.path)
                if kind.path == "delay":  # the shared one may be 0, which no factor changes
                    yield replace(own, spread=_OWN_DELAY)
                else:
                    yield replace(own, spread=_DEPARTURE, logarithmic=True, least=-np.inf)

"""The way from the commands to the inputs, where a recording has both. It needs no rod."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from softbot_models.actuators import Backlash, Chain, Servo
from softbot_models.backbone.sampling import grid_inputs, mean_inputs
from softbot_models.common import Array
from softbot_models.recordings import Episode
from softbot_models.recordings.episode import COMMANDS
from softbot_models.rod import Arm, with_motors

_NAMES = ("delay", "lag", "max_rate", "backlash")
_MAX_STEPS = 12_000  # of each episode
_LEAST_STEPS = 50
_WORTH = 1.03  # factor by which the error must grow without a value, for the value to be kept
_FOLLOWS = 0.3  # of an input's spread: with a greater error it does not follow its command


def inputs_are_measured(episodes: Sequence[Episode]) -> bool:
    """Return whether the recordings have commands that are not the inputs themselves."""
    return any(not np.allclose(*pair) for pair in _pairs(episodes, 0.01))


def without_servos(arm: Arm) -> Arm:
    """Return the arm as measured inputs drive it: without what lies before the measurement.

    An encoder reads a motor's shaft, ahead of any backlash. A load cell reads the tendon itself.
    """
    motors = tuple(
        replace(m, delay=0.0, lag=0.0, max_rate=None, backlash=m.backlash * arm.motor_driven)
        for m in arm.motors
    )
    return replace(arm, motors=motors)


def with_servos(arm: Arm, servo: Chain) -> Arm:
    """Return the arm as commands drive it, given the result of ``fit_servo``."""
    loop, play = (vars(stage) for stage in servo.stages)
    arm = with_motors(arm)
    motors = tuple(
        replace(
            motor,
            delay=loop["delay"][i],
            lag=loop["lag"][i],
            max_rate=loop["max_rate"][i] or None,
            backlash=motor.backlash + play["width"][i],
        )
        for i, motor in enumerate(arm.motors)
    )
    return replace(arm, motors=motors)


def fit_servo(episodes: Sequence[Episode], step: float, arm: Arm | None = None) -> Chain | None:
    """Return the ``Servo`` and the ``Backlash`` that turn the recorded commands into the inputs.

    Each motor is fitted by itself, by robust least squares, and keeps only the values that lower
    its error. The result is None if there are no commands, or the inputs do not follow them.

    Args:
        episodes: Recordings of motion.
        step: In s. The result's output in a step is the input that a model holds during that step.
        arm: Gives the values that are ``fixed``, if its inputs are the recordings'.
    """
    if not (pairs := _pairs(episodes, step)):
        return None
    motors = []
    for index in range(pairs[0][0].shape[1]):
        pinned = {
            name: getattr(arm.motors[index], name) or 0.0 if arm.motors else 0.0
            for name in _NAMES
            if arm and with_motors(arm).is_fixed(f"motors[{index}].{name}")
        }
        if arm and arm.motor_driven:
            pinned["backlash"] = 0.0  # it lies behind the encoder
        own = [(commands[:, [index]], inputs[:, [index]]) for commands, inputs in pairs]
        values, error = _fit_motor(own, step, pinned)
        spread = np.vstack([commands for commands, _ in own]).std()
        if spread and error > _FOLLOWS * spread:
            warnings.warn(
                f"input {index + 1} does not follow command {index + 1}, so the model holds no way"
                " from the commands to the inputs; both need the same order, unit and zero",
                stacklevel=3,
            )
            return None
        motors.append(values)
    return _chain(np.array(motors))


def _pairs(episodes: Sequence[Episode], step: float) -> list[tuple[Array, Array]]:
    """Return the commands and the inputs (steps, inputs) of each episode that has both."""
    pairs = []
    for episode in episodes:
        times, values = episode.measurements.get(COMMANDS, (np.empty(0), np.empty((0, 0))))
        known = np.isfinite(values).all(axis=1)
        if known.any() and values.shape[1] == episode.inputs.shape[1]:
            times, values = times[known], values[known]
            rows = episode.times >= times[0]
            since = episode.times[rows]
            steps = min(int(np.ptp(since) / step), _MAX_STEPS) if len(since) else 0
            if steps >= _LEAST_STEPS:
                edges = since[0] + step * np.arange(steps + 1)
                commands = mean_inputs(times, values, edges[:-1], edges[1:])
                pairs.append((commands, grid_inputs(since, episode.inputs[rows], step, steps)))
    return pairs


def _chain(values: Array) -> Chain:
    """Return the actuator for values (motors, 4), in the order of ``_NAMES``."""
    delay, lag, max_rate, backlash = map(tuple, values.T)
    return Chain((Servo(delay, lag, max_rate, max(delay)), Backlash(backlash)))


def _fit_motor(
    pairs: Sequence[tuple[Array, Array]], step: float, pinned: dict[str, float]
) -> tuple[Array, float]:
    """Return one motor's values (4,), with 0 for each that it lacks, and its RMS error."""
    span = float(np.ptp(np.vstack([commands for commands, _ in pairs])))
    speeds = np.concatenate([np.abs(inputs[5:] - inputs[:-5]) for _, inputs in pairs]) / (5 * step)
    scales = np.array([0.02, 0.05, np.percentile(speeds, 98), 0.01 * span])
    most = np.array([1.0, 5.0, np.inf, span])

    def errors(values: Array) -> Array:
        chain = _chain(values[None])
        return np.concatenate([chain.response(given, step) - seen for given, seen in pairs])[:, 0]

    def fitted(start: Array, free: Array) -> tuple[Array, float]:
        values = start.copy()

        def moved(own: Array) -> Array:
            values[free] = own * scales[free]
            return errors(values) / span

        if free.any():
            first, bounds = start[free] / scales[free], (1e-6, most[free] / scales[free])
            first = np.clip(first, *bounds)
            moved(least_squares(moved, first, bounds=bounds, loss="soft_l1", f_scale=0.01).x)
        return values, float(np.sqrt(np.mean(errors(values) ** 2)))

    free = np.array([name not in pinned for name in _NAMES]) & (scales > 0) & (span > 0)
    values, error = fitted(np.where(free, scales, [pinned.get(n, 0.0) for n in _NAMES]), free)
    for index in np.flatnonzero(free)[::-1]:
        others = free & (np.arange(len(free)) != index)
        simpler = fitted(np.where(others == free, values, 0.0), others)
        if simpler[1] <= _WORTH * error + 1e-6 * span:
            (values, error), free = simpler, others
    return values, error

"""The part of the tip's error that an arm's own sensors cannot show."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from softbot_models.backbone.identification.calibration.calibration import Calibration
from softbot_models.backbone.identification.calibration.procedure import Calibrated
from softbot_models.backbone.identification.calibration.shooting import tendon_inputs
from softbot_models.backbone.identification.calibration.unknowns import Setup, whole_drive
from softbot_models.backbone.identification.checks.held_out import second_moment
from softbot_models.backbone.sensors import Imu
from softbot_models.common import Array, InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Rod, plain_arm
from softbot_models.rod.integrator import Integrator

_DRAWS = 60
_POSES = 10
_UNSEEN_BY_IMUS = (
    "IMUs cannot tell a bend at rest from a tilt of the base and of their own mountings, nor a turn"
    " of all tendons about gravity"
)
_UNSEEN_BY_OTHERS = (
    "without an IMU nothing measures the shape, so the size of each bend rests on the tendons'"
    " offsets and the masses"
)


def unseen_covariance(calibration: Calibration, episodes: Sequence[Episode]) -> Array:
    """Return the covariance (3, 3) in m^2 of the tip at rest, over the calibration's posterior.

    Args:
        calibration: After its last stage.
        episodes: Give the inputs of the poses.
    """
    inputs = np.vstack([episode.inputs for episode in episodes])
    inputs = inputs[np.linspace(0, len(inputs) - 1, _POSES + 2).astype(int)[1:-1]]

    def tips(setup: Setup) -> Array:
        rod = Rod(plain_arm(setup.arm), shapes=calibration.resolution.shapes)
        driven = tendon_inputs(whole_drive(setup.actuator, setup.arm), inputs, None)
        rests = np.array([*map(Integrator(rod).rest, driven)])
        return rod.stations([rod.length]).positions(rests[:, rod.layout.coordinates])[:, 0]

    likeliest, errors = tips(calibration.setup), []
    for setup in calibration.draws(_DRAWS, np.random.default_rng(0)):
        with contextlib.suppress(InputError):  # a draw that finds no rest is not the arm
            errors.append(tips(setup) - likeliest)
    if len(errors) < _DRAWS / 2:
        raise InputError("the sensors leave the arm's shape open; add an IMU, or markers")
    return second_moment(np.vstack(errors))


def unseen_note(rod: Calibrated, seen: float, unseen: float) -> str:
    """Return what a report says of the two parts (m RMS) of the held-out error."""
    imus = any(isinstance(sensor, Imu) for sensor in rod.sensors)
    why = _UNSEEN_BY_IMUS if imus else _UNSEEN_BY_OTHERS
    return (
        f"fitted without cameras, on {', '.join(sensor.name for sensor in rod.sensors)}. The"
        f" held-out error joins {1e3 * seen:.2f} mm that these sensors show and an estimated"
        f" {1e3 * unseen:.2f} mm that they cannot: {why}."
        " The estimate holds if the arm file has the lengths and the sensors' places right, and the"
        " bend at rest to about 2 degrees"
    )

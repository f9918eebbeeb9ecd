"""What a set of sensors cannot see of an arm, in words."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Imu, LoadCells, Markers, Orientations

_NEAR_TIP = 0.9  # of the arm's length
_UPRIGHT = 0.7  # the cosine between the arm and gravity, from which it hangs or stands


def blind_spots(model: BackboneModel, names: Iterable[str]) -> list[str]:
    """Return a sentence for each kind of error that these sensors would not show or correct.

    Args:
        model: Whose sensors they are.
        names: Of the sensors in use. With "markers" among them, or with none, the list is empty.
    """
    names = set(names)
    sensors = [sensor for sensor in model.sensors if sensor.name in names]
    if Markers.name in names or not sensors or model.mechanics is None:
        return []
    arm, texts = model.mechanics.arm, []
    imus = [sensor for sensor in sensors if isinstance(sensor, Imu)]
    bodies = [sensor for sensor in sensors if isinstance(sensor, Orientations)]
    cells = any(isinstance(sensor, LoadCells) for sensor in sensors)
    along = [each.arc_lengths for each in imus] + [each.arc_lengths for each in bodies]
    places = sorted({round(float(place), 3) for each in along for place in each})
    if imus and not bodies:
        upright = abs(arm.gravity[2]) > _UPRIGHT * np.linalg.norm(arm.gravity)
        motion = "a twist of the arm" if upright else "a sideways bend"
        texts.append(
            f"IMUs cannot see a slow turn about gravity, such as {motion}, since their heading"
            " drifts"
        )
    if places:
        where = ", ".join(f"{place:g}" for place in places)
        text = (
            f"the arm's direction is measured at {where} m, but no position: a bend in between that"
            " leaves those directions alone is not seen"
        )
        pushed = ", and motors that hold their tendons make a push bend it so"
        texts.append(text + pushed * (arm.motor_driven and not cells))
        if places[-1] < _NEAR_TIP * arm.length:
            texts.append(f"nothing measures the arm's shape beyond {places[-1]:g} m")
    elif cells:
        texts.append(
            "load cells see only what changes a taut tendon's tension, so the shape is the model's:"
            " a twist, a bend towards slack tendons and a slow change of the backbone are not seen"
        )
    return texts

"""A model as plain data, which its file holds and its id is a digest of."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from softbot_models.actuators import Actuator
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.dynamics.base import Dynamics
from softbot_models.backbone.error_model import ErrorModel, Thresholds
from softbot_models.backbone.io.parts import part_to_dict
from softbot_models.backbone.sensors import Sensor
from softbot_models.common import Array
from softbot_models.rod import Arm

FORMAT = "softbot_models/backbone"
FORMAT_VERSION = 3
ERROR_ARRAYS = [entry.name for entry in fields(ErrorModel) if entry.type == "Array"]
ERROR_NUMBERS = [entry.name for entry in fields(ErrorModel) if entry.type == "float"]
_NOT_DIGESTED = ("report", "id", "digest")


def contents(
    *,
    system: Dynamics,
    time_step: float,
    arm: Arm | None,
    capture: Capture,
    input_range: Array,
    tip_covariance: Array,
    report: dict[str, Any],
    errors: ErrorModel | None,
    settled: bool,
    thresholds: Thresholds | None,
    sensors: Sequence[Sensor],
    **cached: object,
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the header and the arrays that describe a ``BackboneModel``, given its ``vars``."""
    dynamics, dynamics_arrays = system.contents()
    if isinstance(system, ActuatedDynamics):
        dynamics["actuator"] = system.actuator and part_to_dict(system.actuator, Actuator)
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "dynamics": system.kind,
        "settled": settled,
        "thresholds": thresholds and thresholds.to_dict(),
        "time_step": time_step,
        "arm": arm and arm.to_dict(),
        "sensors": [part_to_dict(sensor, Sensor) for sensor in sensors],
        "held_out_error": math.sqrt(tip_covariance.trace()),
        "lag": capture.lag,
        "lag_is_latency": capture.lag_is_latency,
        "sampled_inputs": capture.sampled_inputs,
        **dynamics,
        "errors": errors and {name: getattr(errors, name) for name in ERROR_NUMBERS},
        "report": report,
    }
    arrays = {
        **dynamics_arrays,
        "input_range": input_range,
        "tip_covariance": tip_covariance,
        "marker_arc_lengths": capture.arc_lengths,
        "marker_offsets": capture.offsets,
        "capture_from_base": capture.capture_from_base,
    }
    for name in ERROR_ARRAYS if errors else ():
        arrays[f"error_{name}"] = getattr(errors, name)
    return header, arrays


def digest(header: dict[str, Any], arrays: dict[str, Array]) -> str:
    """Return the digest of all that a model computes with."""
    kept = {key: value for key, value in header.items() if key not in _NOT_DIGESTED}
    shapes = {name: array.shape for name, array in arrays.items()}
    text = json.dumps([kept, shapes], sort_keys=True)
    return sha256(text, [arrays[name] for name in sorted(arrays)])


def sha256(text: str, arrays: list[Array]) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of a text and some arrays."""
    result = hashlib.sha256(text.encode())
    for array in arrays:
        result.update(array.astype("<f8").tobytes())
    return result.hexdigest()[:16]

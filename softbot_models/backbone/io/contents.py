"""A model as plain data, which its file holds and its id is a digest of."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

from softbot_models.backbone.dynamics.lifted import LiftedDynamics
from softbot_models.backbone.error_model import ErrorModel
from softbot_models.common import Array

if TYPE_CHECKING:
    from softbot_models.backbone.model import BackboneModel

FORMAT = "softbot_models/backbone"
FORMAT_VERSION = 2
#: The keys that format 2 added, with the values that format 1 stands for.
FORMAT_1_IMPLIES = {"dynamics": LiftedDynamics.kind, "settled": False}
ERROR_ARRAYS = [entry.name for entry in fields(ErrorModel) if entry.type == "Array"]
ERROR_NUMBERS = [entry.name for entry in fields(ErrorModel) if entry.type == "float"]
_NOT_DIGESTED = ("report", "id", "digest")


def contents(model: BackboneModel) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the header and the arrays that describe a model, in the oldest format that can."""
    dynamics, dynamics_arrays = model.system.contents()
    arm = model.arm and model.arm.to_dict()
    added: dict[str, Any] = {"dynamics": model.system.kind, "settled": model.settled}
    if model.thresholds:
        added["thresholds"] = asdict(model.thresholds)
    first = added == FORMAT_1_IMPLIES and (not arm or arm["format_version"] == 1)
    header = {
        "format": FORMAT,
        "format_version": 1 if first else FORMAT_VERSION,
        **({} if first else added),
        "time_step": model.time_step,
        "arm": arm,
        "held_out_error": model.held_out_error,
        "lag": model.capture.lag,
        "sampled_inputs": model.capture.sampled_inputs,
        **dynamics,
        "errors": model.errors and {name: getattr(model.errors, name) for name in ERROR_NUMBERS},
        "report": model.report,
    }
    arrays = {
        **dynamics_arrays,
        "input_range": model.input_range,
        "tip_covariance": model.tip_covariance,
        "marker_arc_lengths": model.capture.arc_lengths,
        "marker_offsets": model.capture.offsets,
        "capture_from_base": model.capture.capture_from_base,
    }
    for name in ERROR_ARRAYS if model.errors else ():
        arrays[f"error_{name}"] = getattr(model.errors, name)
    return header, arrays


def digest(header: dict[str, Any], arrays: dict[str, Array]) -> str:
    """Return the digest of all that a model computes with."""
    kept = {key: value for key, value in header.items() if key not in _NOT_DIGESTED}
    shapes = {name: array.shape for name, array in arrays.items()}
    text = json.dumps([kept, shapes], sort_keys=True)
    return _sha256(text, [arrays[name] for name in sorted(arrays)])


def saved_id(header: dict[str, Any], arrays: dict[str, Array]) -> str:
    """Return a file's id. It comes from the file alone, so no change to the code can alter it."""
    if "id" not in header and header["format_version"] == 1:  # as the first release computed it
        step = [arrays[name] for name in ("operator", "projection", "input_range")]
        return _sha256(repr((float(header["time_step"]), header["arm"])), step)
    found = digest(header, arrays)
    return header.get("id", found) if found == header.get("digest") else found


def _sha256(text: str, arrays: list[Array]) -> str:
    result = hashlib.sha256(text.encode())
    for array in arrays:
        result.update(array.astype("<f8").tobytes())
    return result.hexdigest()[:16]

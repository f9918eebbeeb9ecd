"""What only the files of older formats need."""

from __future__ import annotations

from typing import Any

from softbot_models.backbone.error_model import ErrorModel
from softbot_models.backbone.io.contents import sha256
from softbot_models.common import Array

#: For each format, the keys that the next one added, with the values that their absence means.
_IMPLIED: dict[int, dict[str, Any]] = {
    1: {"dynamics": "lifted", "settled": False},
    2: {"thresholds": None, "sampled_inputs": False, "sensors": [], "lag_is_latency": False},
}


def migrated(header: dict[str, Any]) -> dict[str, Any]:
    """Return the header of any format with the keys of the present one."""
    for version, implied in _IMPLIED.items():
        if header["format_version"] <= version:
            header = {**implied, **header}
    if isinstance(errors := header.get("errors"), dict):
        # Jitter is a latency that varies, so a file that knows no latency takes stamps as exact.
        most = ErrorModel.most_jitter if header.get("lag_is_latency", True) else 0.0
        header = {**header, "errors": {"most_jitter": most, **errors}}
    return header


def first_release_id(header: dict[str, Any], arrays: dict[str, Array]) -> str | None:
    """Return the id of a file that the first release wrote, which holds none; else None."""
    if "id" in header or header["format_version"] > 1:
        return None
    step = [arrays[name] for name in ("operator", "projection", "input_range")]
    return sha256(repr((float(header["time_step"]), header["arm"])), step)

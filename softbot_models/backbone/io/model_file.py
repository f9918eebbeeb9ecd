"""The model file: one .npz of plain arrays and a JSON header. docs/formats.md describes it."""

from __future__ import annotations

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from softbot_models.actuators import Actuator
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.dynamics.base import Dynamics
from softbot_models.backbone.dynamics.learnt import LearntDynamics
from softbot_models.backbone.dynamics.lifted import LiftedDynamics
from softbot_models.backbone.dynamics.play import PlayDynamics
from softbot_models.backbone.dynamics.rod import RodDynamics
from softbot_models.backbone.dynamics.split import SplitDynamics
from softbot_models.backbone.error_model import ErrorModel, Thresholds
from softbot_models.backbone.io.contents import (
    ERROR_ARRAYS,
    ERROR_NUMBERS,
    FORMAT,
    FORMAT_VERSION,
    contents,
    digest,
)
from softbot_models.backbone.io.format_1_dynamics import LiftedArmDynamics
from softbot_models.backbone.io.migration import first_release_id, migrated
from softbot_models.backbone.io.parts import part_from_dict
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.sensors import Sensor
from softbot_models.common import Array, InputError
from softbot_models.files import PathLike, as_path, atomic_write
from softbot_models.rod import Arm, plain_arm
from softbot_models.values import instance, integer, number

MAX_BYTES = 200_000_000
_KINDS: list[type[Dynamics]] = [
    LiftedDynamics,
    PlayDynamics,
    RodDynamics,
    SplitDynamics,
    LearntDynamics,
]


def save_model(model: BackboneModel, path: PathLike) -> None:
    """Write a model. The same model always gives the same bytes."""
    header, arrays = contents(**vars(instance("model", model, BackboneModel)))
    header.update(id=model.id, digest=digest(header, arrays))
    arrays = {"header": np.frombuffer(json.dumps(header).encode(), dtype=np.uint8), **arrays}
    with atomic_write(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in arrays.items():
            entry = zipfile.ZipInfo(f"{name}.npy")  # with a fixed date, unlike numpy.savez
            entry.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(entry, "w") as member:
                np.save(member, np.ascontiguousarray(array), allow_pickle=False)


def load_model(path: PathLike | None = None) -> BackboneModel:
    """Read a model file; without a path, the shipped model of the reference arm."""
    path = as_path(path, "resource/reference_arm.npz").expanduser()
    if not path.is_file():
        raise InputError(f"the model file {path} does not exist")
    try:
        return _build(*_read(path))
    except InputError as error:
        raise InputError(f"cannot use the model file {path}: {error}") from None


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    try:
        with open(path, "rb") as stream:
            if stream.read(2) != b"PK":
                raise InputError("it is not an .npz archive, so `softbot fit` did not write it")
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"it unpacks to more than the limit of {MAX_BYTES:,} bytes")
            if "header.npy" not in archive.namelist():
                raise InputError("it has no header, so `softbot fit` did not write it")
        with np.load(path, allow_pickle=False) as stored:
            arrays = {name: stored[name] for name in stored.files}
        header = json.loads(arrays.pop("header").tobytes())
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib and numpy raise a dozen kinds for damaged data
        raise InputError(f"it is cut short or damaged ({error})") from None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError("it is not a backbone model of softbot_models")
    version = integer("format_version", header.get("format_version"), least=1)
    if version > FORMAT_VERSION:
        raise InputError(
            f"its format {version} is newer than {FORMAT_VERSION}, the latest that this release "
            "reads; upgrade softbot_models"
        )
    return header, arrays


def _kind(name: object) -> type[Dynamics]:
    for kind in _KINDS:
        if kind.kind == name:
            return kind
    known = ", ".join(kind.kind for kind in _KINDS)
    raise InputError(
        f"its dynamics are {name!r:.40}, and this release knows {known}; upgrade softbot_models"
    )


def _thresholds(given: Any) -> Thresholds:
    own: Any = {name: number(name, given[name], above=0) for name in given if name != "others"}
    others = dict(given).get("others", {})
    return Thresholds(**own, others={names: _thresholds(others[names]) for names in others})


def _saved_id(header: dict[str, Any], arrays: dict[str, Array]) -> object:
    """Return a file's id. It comes from the file alone, so no change to the code can alter it."""
    found = digest(header, arrays)
    kept = header.get("id", found) if found == header.get("digest") else found
    return first_release_id(header, arrays) or kept


def _build(written: dict[str, Any], arrays: dict[str, Array]) -> BackboneModel:
    header = migrated(written)
    used: dict[str, Array] = {}

    def array(name: str, *shape: int | None) -> Array:
        value = arrays.get(name)
        if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
            raise InputError(f"the array '{name}' is missing or not of numbers")
        fits = all(want in (None, got) for want, got in zip(shape, value.shape, strict=False))
        if value.ndim != len(shape) or not fits or not np.isfinite(value).all():
            raise InputError(f"the array '{name}' has the wrong shape or is not finite")
        used[name] = value.astype(float)
        return used[name]

    try:
        arm = None if header["arm"] is None else Arm.from_dict(header["arm"])
        time_step = number("time_step", header["time_step"], least=1e-5, most=10)
        actuated = header["dynamics"] == ActuatedDynamics.kind
        kind = _kind(header["core" if actuated else "dynamics"])
        kind = LiftedArmDynamics if arm and kind is LiftedDynamics else kind
        system = core = kind.from_contents(header, array, arm and plain_arm(arm), time_step)
        if actuated:
            actuator = header["actuator"] and part_from_dict(header["actuator"], Actuator)
            drifts = instance("drifts", header.get("drifts", False), bool)
            system = ActuatedDynamics(core, actuator, time_step, drifts)
        offsets = array("marker_offsets", None, 3)
        capture = Capture(
            array("marker_arc_lengths", len(offsets) if arm else None),
            offsets,
            array("capture_from_base", 4, 4),
            number("lag", header["lag"], least=-10, most=10),
            instance("sampled_inputs", header["sampled_inputs"], bool),
            instance("lag_is_latency", header.get("lag_is_latency", True), bool),
        )
        errors = None
        if header["errors"] is not None:
            size, seen = len(array("error_transition", None, None)), offsets.size
            shapes = [(system.state_size, size), *[(size, size)] * 3, (size, seen), (seen, seen)]
            parts = [array(f"error_{n}", *s) for n, s in zip(ERROR_ARRAYS, shapes, strict=True)]
            numbers = [number(name, header["errors"][name], least=0) for name in ERROR_NUMBERS]
            errors = ErrorModel(*parts, *numbers)  # type: ignore[arg-type]
        model = BackboneModel(
            system,
            time_step,
            arm,
            capture,
            array("input_range", 2, system.input_size),
            array("tip_covariance", 3, 3),
            {**header["report"]},
            errors,
            instance("settled", header["settled"], bool),
            None if header["thresholds"] is None else _thresholds(header["thresholds"]),
            tuple(part_from_dict(each, Sensor) for each in header["sensors"]),
        )
    except InputError:
        raise
    except (KeyError, TypeError, IndexError, ValueError) as error:
        raise InputError(f"its header is incomplete or damaged ({error!r})") from None
    mismatched = arm is not None and len(arm.tendons) != core.input_size
    if mismatched or not len(offsets) or system.state_size < model.readout.layout.motion.stop:
        raise InputError("its dynamics do not fit its arm and markers")
    model.markers(np.zeros(system.state_size))  # refuses markers that are off the arm
    return model.with_id(instance("its id", _saved_id(written, used), str))

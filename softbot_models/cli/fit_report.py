"""What a fit's report says, as text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.backbone import BackboneModel
from softbot_models.backbone.identification.sensors.screening import group_name
from softbot_models.backbone.sensors import Imu, LoadCells, Orientations
from softbot_models.cli.output import table

_RANGE = "a bend of {:.2g} rad, changing at {:.3g} rad/s"
_FINAL_RUN = "{:.2f} mm RMS over all markers; a static linear map has {:.2f} mm"
_RUNS = {"final_run": "run on the recording", "synchronised_run": "less the clock offset"}
_NO_ARM = [
    ("frame and lag", "those of the recording; the model is in range only over these inputs")
]


def describe(model: BackboneModel) -> str:
    """Return what a fit's report says, as text."""
    if "refresh" in model.report:
        parts = [*_refresh(model), _sensors(model)]
    else:
        rows = [*_data(model), *(_arm(model) if model.mechanics else _NO_ARM)]
        parts = [
            table(rows),
            _servos(model),
            _sensors(model),
            _calibration(model.report.get("calibration", [])),
        ]
    return "\n\n".join(filter(None, [*parts, "\n".join(model.report.get("notes", []))]))


def _refresh(model: BackboneModel) -> list[str]:
    """Return a table of how a refresh went, and a list of what it found changed."""
    found = model.report["refresh"]
    data = f"{found['seconds']:.4g} s, {found['glitches']} glitches removed"
    before, after = (1e3 * found[key] for key in ("error_before", "error_after"))
    rows = [
        ("refreshed from", f"the model {found['from']}"),
        ("data", f"{found['rows']} settled poses" if model.settled else data),
        ("held-out tip error", f"{1e3 * model.held_out_error:.2f} mm RMS, noise included"),
        (
            _RUNS["final_run"],
            f"{after:.2f} mm RMS over all markers; the old model has {before:.2f}",
        ),
    ]
    changes = "".join(f"\n  {change}" for change in found["changes"])
    return [table(rows), changes and f"Since the old model's fit:{changes}"]


def _data(model: BackboneModel) -> list[tuple[str, str]]:
    report = model.report
    episodes = f"in {report['episodes']} episode{'s' * (report['episodes'] != 1)}"
    if model.settled:
        count = f"{report['rows']} " if "rows" in report else ""
        data, scored = f"{count}settled poses {episodes}", "on poses left out"
    else:
        data = f"{report['seconds']:.4g} s {episodes}, {report['glitches']} glitches removed"
        scored = "in a free run"
    error = f"{1e3 * model.held_out_error:.2f} mm RMS, {scored}, noise included"
    if (rod := report.get("rod_held_out_error")) is not None:
        error += f"; the calibrated rod alone has {1e3 * rod:.2f} mm"
    unit = f" {model.mechanics.arm.input_unit}" if model.mechanics else ""
    ranges = zip(*report["recorded_range"], strict=True)
    offsets = ", ".join(f"{offset:+.3f}" for offset in report.get("clock_offsets", ()))
    clocks = [("clock offset", f"{offsets} s of the markers' stamps, removed")] * bool(offsets)
    runs = [
        (title, _FINAL_RUN.format(1e3 * last["error"], 1e3 * last["linear_error"]))
        for key, title in _RUNS.items()
        if (last := report.get(key))
    ]
    return [
        ("method", report["method"]),
        ("data", data),
        *clocks,
        ("held-out tip error", error),
        *runs,
        ("recorded inputs", ", ".join(f"{low:.3g} to {high:.3g}" for low, high in ranges) + unit),
    ]


def _arm(model: BackboneModel) -> list[tuple[str, str]]:
    report, capture, rows = model.report, model.capture, []
    if "tension_coverage" in report:
        shares = ", ".join(f"{100 * share:.0f} %" for share in report["tension_coverage"])
        tip = f"{100 * report['workspace_coverage']:.0f} % of the tip's"
        rows.append(("range covered", f"{shares} of each input's; {tip}"))
    if model.settled:
        rows.append(("dynamics", "the drawing's: settled poses show no inertia and no damping"))
    else:
        held = "samples, interpolated" if capture.sampled_inputs else "held until the next"
        late = "sensors" if "unseen_error" in report else "markers"
        rows.append(("lag", f"{1e3 * capture.lag:.1f} ms by which the {late} trail the inputs"))
        rows.append(("inputs", held))
    turn = np.degrees(Rotation.from_matrix(capture.capture_from_base[:3, :3]).as_rotvec())
    shift = 1e3 * capture.capture_from_base[:3, 3]
    frame = (
        f"the base is at {_triple(shift)} mm in it, turned by the rotation vector"
        f" {_triple(turn)} deg"
    )
    offsets = " ".join(_triple(1e3 * offset) for offset in capture.offsets) + " mm"
    if "unseen_error" not in report:
        rows.append(("capture frame", frame if turn.any() or shift.any() else "the base frame"))
        rows.append(
            ("marker offsets", offsets if capture.offsets.any() else "none: on the backbone")
        )
    return [
        *rows,
        *([("Koopman terms", report["terms"])] if "terms" in report else []),
        *([("in range up to", _RANGE.format(*report["range"]))] if "range" in report else []),
        ("learnt term", _learnt(report)),
        *([("each part's gain", _gains(model))] if "drawing_held_out_error" in report else []),
    ]


def _learnt(report: dict[str, Any]) -> str:
    parts = [f"a force, with the penalty {report['penalty']:g}"] if report.get("penalty") else []
    if term := report.get("learnt_term"):
        ridges = f" and {term['ridges']} ridges" * bool(term["ridges"])
        kind = "a bend and a stretch" if term["stretches"] else "a bend"
        parts.append(f"{kind}, from {term['observables']} observables{ridges}")
    return "; ".join(parts) or "none"


def _gains(model: BackboneModel) -> str:
    report, term = model.report, model.report.get("learnt_term", {})
    errors = {
        "as drawn": report["drawing_held_out_error"],
        "calibrated" + " and with the learnt force" * bool(report.get("penalty")): term.get(
            "held_out_error_without", model.held_out_error
        ),
        **({"with the learnt bend": model.held_out_error} if term else {}),
    }
    if "data_held_out_error" in report:
        errors["from data alone"] = report["data_held_out_error"]
    return "held out, " + ", ".join(f"{1e3 * each:.2f} mm {name}" for name, each in errors.items())


def _servos(model: BackboneModel) -> str:
    """Return a table of the way from the commands to the inputs, if the recordings had both."""
    if model.servo is None:
        return ""
    loop, play = (vars(stage) for stage in model.servo.stages)
    motors = zip(loop["delay"], loop["lag"], loop["max_rate"], play["width"], strict=True)
    rows = [
        (f"motor {index}", *(_number(value) if value else "none" for value in values))
        for index, values in enumerate(motors, start=1)
    ]
    return table([("command to input", "delay (s)", "lag (s)", "max_rate", "backlash"), *rows])


def _sensors(model: BackboneModel) -> str:
    """Return a table of the load cells, and one of the orientations and IMUs."""
    cells: list[tuple[str, ...]] = []
    bodies: list[tuple[str, ...]] = []
    for sensor in model.sensors:
        latency = "" if model.settled else f"{1e3 * sensor.latency:.0f} ms"
        if isinstance(sensor, LoadCells):
            rows, unit, scale = cells, "N", 1.0
            found = [
                (_number(g), _number(z)) for g, z in zip(sensor.gains, sensor.zeros, strict=True)
            ]
        elif isinstance(sensor, Orientations | Imu):
            rows, unit, scale = bodies, "deg", 180 / np.pi
            mountings = [sensor.mounting] if isinstance(sensor, Imu) else sensor.mountings
            pairs = zip(sensor.arc_lengths, np.degrees(mountings), strict=True)
            found = [(_number(place), _triple(mounting)) for place, mounting in pairs]
        else:
            continue
        errors = model.report.get("sensor_errors", {}).get(sensor.name)
        for group, values in enumerate(found):
            missed = f"{scale * errors[group]:.2f} {unit} RMS" if errors else ""
            shown = (
                ("left out", "", "", "") if group in sensor.unused else (*values, latency, missed)
            )
            rows.append((group_name(sensor, group), *shown))
    tables = {("gain", "zero"): cells, ("at (m)", "mounting, as a rotation vector (deg)"): bodies}
    return "\n\n".join(
        table([("sensor", *head, "latency", "the free run misses it by"), *rows])
        for head, rows in tables.items()
        if rows
    )


def _calibration(values: list[dict[str, Any]]) -> str:
    """Return a table of the values that the data fixed, and one of those that it did not."""
    fixed = [
        (v["name"], *(_number(v[key]) for key in ("drawing", "value", "std")), v["unit"])
        for v in values
        if v["fixed_by_data"]
    ]
    free = [
        (v["name"], _number(v["drawing"]), _number(v["value"]), v["unit"])
        for v in values
        if not v["fixed_by_data"]
    ]
    tables: dict[tuple[str, ...], Sequence[tuple[str, ...]]] = {
        ("fixed by the data", "drawing", "calibrated", "std", ""): fixed,
        ("left at or near the drawing's", "drawing", "model", ""): free,
    }
    return "\n\n".join(table([head, *rows]) for head, rows in tables.items() if rows)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"


def _triple(values: np.ndarray) -> str:
    return "(" + ", ".join(f"{value:.2f}" for value in values) + ")"

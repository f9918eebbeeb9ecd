"""softbot fit"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.backbone import BackboneModel, save_model
from softbot_models.backbone.identification.fitting import METHODS, fit_model
from softbot_models.cli import arguments
from softbot_models.cli.output import Progress, table
from softbot_models.common import InputError
from softbot_models.rod import Arm, load_arm, save_arm


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    add("--arm", metavar="ARM.yaml", help="the arm's description; without it, fit from data alone")
    add(
        "--arc-lengths",
        nargs="+",
        type=float,
        metavar="S",
        help="of the markers in m (default: even)",
    )
    add("--method", choices=METHODS, help="(default: pi-edmdc with --arm, else filter-bank)")
    add("--seed", type=int, default=0, metavar="N")
    add("--no-calibration", action="store_true", help="take the description as it is")
    add("--no-learning", action="store_true", help="leave the learnt term out")
    add("--calibrated-arm", metavar="OUT.yaml", help="also write the calibrated description")
    arguments.add_recording(parser, several=True)


def run(options: Namespace) -> None:
    if options.calibrated_arm and not (options.arm and options.method in (None, "pi-edmdc")):
        raise InputError("--calibrated-arm needs --arm and pi-edmdc; no other fit calibrates one")
    for path in filter(None, (options.output, options.calibrated_arm)):
        arguments.check_output(path, [*options.recording, options.arm])
    drawing = load_arm(options.arm) if options.arm else None
    episodes = arguments.read_all(options)
    with Progress() as progress:
        model = fit_model(
            episodes,
            drawing,
            options.arc_lengths,
            options.method,
            options.seed,
            not options.no_calibration,
            not options.no_learning,
            progress,
        )
    save_model(model, options.output)
    print(table(_summary(model)))
    if drawing and model.arm:
        print("", table(_calibrated(drawing, model.arm)), sep="\n")
        print(
            "Motion shows only the ratios of stiffness, mass and offsets; their scale is the"
            " description's."
        )
        if options.calibrated_arm:
            save_arm(model.arm, options.calibrated_arm)
    print(f"\nwrote {options.output} (model id {model.id})")


def _summary(model: BackboneModel) -> list[tuple[str, str]]:
    report, capture = model.report, model.capture
    ranges = [
        f"{low:.3g} to {high:.3g}" for low, high in zip(*report["recorded_range"], strict=True)
    ]
    rows = [
        ("method", report["method"]),
        (
            "data",
            (
                f"{report['seconds']:.4g} s in {report['episodes']} episodes, {report['glitches']}"
                " glitches removed"
            ),
        ),
        (
            "held-out tip error",
            f"{1e3 * model.held_out_error:.2f} mm RMS, in a free run, noise included",
        ),
        ("recorded inputs", ", ".join(ranges)),
    ]
    if model.arm is None:
        return [
            *rows,
            (
                "frame and lag",
                "those of the recording; the model is in range only over these inputs",
            ),
        ]
    turn = np.degrees(Rotation.from_matrix(capture.capture_from_base[:3, :3]).as_rotvec())
    shift = 1e3 * capture.capture_from_base[:3, 3]
    frame = (
        f"the base is at {_triple(shift)} mm in it, turned by the rotation vector"
        f" {_triple(turn)} deg"
    )
    shares = ", ".join(f"{100 * share:.0f} %" for share in report["tension_coverage"])
    offsets = " ".join(_triple(1e3 * offset) for offset in capture.offsets) + " mm"
    return [
        *rows,
        (
            "range covered",
            f"{shares} of each tendon's; {100 * report['workspace_coverage']:.0f} % of the tip's",
        ),
        ("lag", f"{1e3 * capture.lag:.1f} ms by which the markers trail the inputs"),
        ("inputs", "samples, interpolated" if capture.sampled_inputs else "held until the next"),
        ("capture frame", frame if turn.any() or shift.any() else "the base frame"),
        ("marker offsets", offsets if capture.offsets.any() else "none: on the backbone"),
        ("learnt term", f"penalty {report['penalty']:g}" if report["penalty"] else "none"),
    ]


def _calibrated(drawing: Arm, arm: Arm) -> list[tuple[str, ...]]:
    units = {"youngs_modulus": "Pa", "shear_modulus": "Pa", "mass": "kg", "payload": "kg"}
    units.update(damping="N m^2 s", drag="kg/m^2")
    rows = [
        (name, getattr(drawing, name), getattr(arm, name), unit) for name, unit in units.items()
    ]
    for index, (before, after) in enumerate(
        zip(drawing.tendons, arm.tendons, strict=True), start=1
    ):
        rows.append((f"tendon {index} offset", before.offset, after.offset, "m"))
        rows.append((f"tendon {index} angle", before.angle_deg, after.angle_deg, "deg"))
    return [
        ("", "described", "calibrated", ""),
        *((n, f"{a:.4g}", f"{b:.4g}", u) for n, a, b, u in rows),
    ]


def _triple(values: np.ndarray) -> str:
    return "(" + ", ".join(f"{value:.2f}" for value in values) + ")"

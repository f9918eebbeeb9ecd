"""softbot strike"""

from __future__ import annotations

import math
from argparse import ArgumentParser, Namespace

from softbot_models.backbone import load_model, planning
from softbot_models.backbone.planning import IMPACT_DURATION
from softbot_models.cli import arguments, plans

_CARRIER = {
    "carrier_mass": ("M", "kg of a carrier that slides the base along the normal"),
    "carrier_speed": ("V", "m/s of that carrier towards the plate"),
    "drive_force": ("F", "N, the most with which it tries to keep its speed"),
}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--plate-pose",
        nargs=7,
        type=float,
        required=True,
        metavar=("X", "Y", "Z", "QX", "QY", "QZ", "QW"),
        help="in the base frame; its z axis is the plate's normal",
    )
    add("--stiffness", type=float, required=True, metavar="K", help="N/m of the plate")
    add("--touching", action="store_true", help="move the plate until it just touches the arm")
    arguments.add_model(parser)
    plans.add_start(parser, "default: at rest under zero inputs")
    plans.add_tensions(parser, "the start's")
    for name, (metavar, text) in _CARRIER.items():
        add("--" + name.replace("_", "-"), type=float, default=0.0, metavar=metavar, help=text)
    add(
        "--duration",
        type=float,
        default=IMPACT_DURATION,
        metavar="S",
        help="from the first contact on (default: %(default)s)",
    )
    add("--json", action="store_true", help="print JSON, with the force over time")


def run(options: Namespace) -> None:
    model = load_model(options.model)
    state = plans.start(model, options)
    impact = planning.simulate_impact(
        model,
        planning.rest_state(model, [0.0] * model.input_count) if state is None else state,
        options.plate_pose,
        options.stiffness,
        options.tensions,
        **{name: getattr(options, name) for name in ("touching", "duration", *_CARRIER)},
    )
    rows = [("distance at the start", f"{1e3 * impact.distance:.3f} mm")]
    if not math.isnan(impact.first_contact):
        rows.append(("first contact", f"{impact.first_contact:.4f} s"))
        rows.append(("time of the peak", f"{impact.times[impact.forces.argmax()]:.4f} s"))
    plans.show(impact._asdict(), [*rows, ("peak force", f"{impact.peak_force:.4g} N")], options)

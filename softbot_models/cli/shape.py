"""softbot shape"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from softbot_models.backbone import load_model, planning
from softbot_models.backbone.dynamics.actuated import last_inputs
from softbot_models.cli import arguments, plans
from softbot_models.common import InputError
from softbot_models.rod import Wrench, load_arm


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    arguments.add_model(parser)
    add("--arm", metavar="ARM.yaml", help="an arm file, instead of a model")
    plans.add_tensions(parser, "the start's, or zero")
    add("--payload", type=float, default=0.0, metavar="KG", help="at the tip, beyond the arm's")
    for name, unit in (("force", "N"), ("moment", "N m")):
        add(
            f"--{name}",
            nargs=4,
            type=float,
            action="append",
            default=[],
            metavar=tuple("SXYZ"),
            help=f"{unit} in the base frame, at the arc length S in m; may be repeated",
        )
    plans.add_start(parser, "for friction")
    add("--json", action="store_true", help="print JSON")


def run(options: Namespace) -> None:
    wrenches = [Wrench(place, force) for place, *force in options.force]
    wrenches += [Wrench(place, moment=moment) for place, *moment in options.moment]
    if options.arm:
        if options.model or options.state or options.start:
            raise InputError("--arm goes without --model, --state and --start")
        arm = load_arm(options.arm, strict=True)
        tensions = options.tensions or [0.0] * arm.input_count
        shape = planning.predict_loaded_shape(arm, tensions, options.payload, wrenches)
    else:
        model = load_model(options.model)
        state = plans.start(model, options)
        held = [0.0] * model.input_count if state is None else last_inputs(model.system, state)
        shape = planning.predict_loaded_shape(
            model, options.tensions or held, options.payload, wrenches, state
        )
    rows = [
        ("tip", plans.numbers(shape.positions[-1], "m")),
        ("its orientation", plans.numbers(shape.orientations[-1], "(x, y, z, w)")),
    ]
    for axis, row in zip("xyz", shape.tip_compliance, strict=True):
        rows.append((f"its compliance in {axis}", plans.numbers(row, "m/N")))
    plans.show(shape._asdict(), rows, options)

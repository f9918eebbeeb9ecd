"""softbot solve"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from softbot_models.backbone import load_model, planning
from softbot_models.backbone.planning import FRICTION_LEFT_OUT
from softbot_models.cli import arguments, plans

_NAMES = {"m": "pulls", "N": "tensions", "": "tensions"}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", nargs=3, type=float, required=True, metavar=tuple("XYZ"), help="m, of the tip")
    arguments.add_model(parser)
    for side in ("min", "max"):
        add(f"--{side}-tensions", nargs="+", type=float, metavar="U", help="one, or one each")
    plans.add_start(parser, "for friction and a motor drive")
    add("--json", action="store_true", help="print JSON")


def run(options: Namespace) -> None:
    model = load_model(options.model)
    state, limits = plans.start(model, options), (options.min_tensions, options.max_tensions)
    solution = planning.solve_tensions(model, options.target, *limits, state, options.start)
    notes = [FRICTION_LEFT_OUT] * (state is None and model.system.has_friction)
    unit = planning.input_unit(model)
    rows = [
        (_NAMES.get(unit, "inputs"), plans.numbers(solution.tensions, unit)),
        ("tip", plans.numbers(solution.tip, "m")),
        ("distance", f"{1e3 * solution.distance:.3f} mm"),
    ]
    plans.show({**solution._asdict(), "notes": notes}, rows, options)

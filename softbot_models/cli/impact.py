"""softbot impact"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace

import numpy as np

from softbot_models.cli import output
from softbot_models.common import InputError
from softbot_models.contact import BODY_REGIONS, Impact
from softbot_models.contact.impact import QUANTITIES

_FLAGS = {
    "contact_mass": ("M", "kg that moves"),
    "latch_stiffness": ("K", "N/m of the plate"),
    "speed": ("V", "m/s"),
    "force_limit": ("F", "N that the latch can take"),
    "payload_capacity": ("M", "kg, subtracted from the contact mass"),
    "carried_mass": ("M", "kg, added to the contact mass"),
    "guarded_speed": ("V", "m/s of the slow approach"),
    "penetration": ("D", "m that a simulator's penalty spring allows"),
    "arm_stiffness": ("K", "N/m in series with the plate"),
    "drive_force": ("F", "N that keeps pushing during contact"),
    "damping_ratio": ("Z", "of the contact"),
}
_UNITS = {
    **QUANTITIES,
    "chain_peak_force": "N",
    "peak_force": "N",
    "force_limit": "N",
    "safe_speed": "m/s",
}


def add_arguments(parser: ArgumentParser) -> None:
    for name, (metavar, text) in _FLAGS.items():
        needed = name in ("contact_mass", "speed")
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, type=float, metavar=metavar, help=text, required=needed)
    parser.add_argument(
        "--body-region",
        default="",
        metavar="NAME",
        help=f"instead of the latch: {', '.join(BODY_REGIONS)}",
    )
    parser.add_argument("--quasi-static", action="store_true", help="that body part is clamped")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--plot", metavar="FILE.png", help="draw force against speed and arm stiffness"
    )


def run(options: Namespace) -> None:
    values = {name: getattr(options, name) for name in _FLAGS if getattr(options, name) is not None}
    if not options.body_region and not {"latch_stiffness", "force_limit"} <= set(values):
        raise InputError("give --latch-stiffness and --force-limit, or --body-region")
    impact = Impact.from_request(options.body_region, options.quasi_static, **values)
    results = impact.to_dict()
    if options.plot:
        _plot(impact, options.plot)
    if options.json:
        output.print_json({**results, "notes": impact.notes()})
        return
    rows = [
        (name, "undefined" if results[name] is None else f"{results[name]:.6g} {unit}")
        for name, unit in _UNITS.items()
    ]
    verdict = "within the limit" if impact.within_limit else "OVER THE LIMIT"
    print(output.table(rows), f"\nThe peak force is {verdict}.", *impact.notes(), sep="\n")


def _plot(impact: Impact, path: str) -> None:
    picture = output.figure(10, 4)
    by_speed, by_arm = picture.subplots(1, 2)
    speeds = np.linspace(0, 1.5 * max(impact.speed, impact.safe_speed, 1e-3), 100)
    impacts = [replace(impact, speed=speed) for speed in speeds]
    by_speed.plot(speeds, [each.full_peak for each in impacts], label="plate alone")
    if impact.arm_stiffness:
        chain = [each.chain_peak_force(impact.arm_stiffness) for each in impacts]
        by_speed.plot(speeds, chain, label="arm in series")
    if impact.penalty_stiffness:
        soft = [each.peak_force(impact.penalty_stiffness) for each in impacts]
        by_speed.plot(speeds, soft, label="penalty spring")
    by_speed.plot(impact.speed, impact.full_peak, "ko")
    by_speed.set(xlabel="speed (m/s)", ylabel="peak force (N)")
    arms = np.clip(impact.latch_stiffness * np.logspace(-4, 2, 100), 1e-15, 1e15)
    by_arm.semilogx(
        arms, [impact.chain_peak_force(arm) for arm in arms], "C1", label="arm in series"
    )
    by_arm.axhline(impact.rigid_peak, color="C0", label="rigid arm")
    by_arm.set(xlabel="arm stiffness (N/m)", ylabel=f"peak force at {impact.speed:g} m/s (N)")
    for axes in (by_speed, by_arm):
        axes.axhline(impact.force_limit, color="C3", linestyle="--", label="limit")
        axes.legend()
    output.save_figure(picture, path)

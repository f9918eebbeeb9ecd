"""softbot deflect"""

from __future__ import annotations

import warnings
from argparse import ArgumentParser, Namespace

import numpy as np

from softbot_models.cli import output
from softbot_models.common import InputError
from softbot_models.deflection.cantilever import MAX_STATIONS, MODELS, Deflection, deflect
from softbot_models.deflection.curves import Solver
from softbot_models.deflection.linear import LOAD_TYPES
from softbot_models.values import integer, number

_BEAM = ("length", "rigidity", "tip_load", "uniform_load")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("one load, without units").add_argument
    add("--load-type", choices=LOAD_TYPES, help="(default: tip)")
    add("--load-parameter", type=float, metavar="X", help="P L^2 / EI, or q L^3 / EI")
    add = parser.add_argument_group(
        "or a beam in SI, with loads across the unloaded beam"
    ).add_argument
    add("--length", type=float, metavar="L", help="m")
    add("--rigidity", type=float, metavar="EI", help="N m^2")
    add("--tip-load", type=float, metavar="P", help="N")
    add("--uniform-load", type=float, metavar="Q", help="N/m")
    parser.add_argument("--model", choices=MODELS, default=MODELS[0], help="(default: elastica)")
    parser.add_argument("--stations", type=int, default=21, metavar="N", help="points of the curve")
    parser.add_argument("--json", action="store_true", help="print JSON, with the curve")
    parser.add_argument("--plot", metavar="FILE.png", help="draw the curve")


def run(options: Namespace) -> None:
    beam = _beam(options)
    length, unit = beam[0], "L" if options.length is None else "m"
    stations = np.linspace(
        0, 1, integer("--stations", options.stations, least=2, most=MAX_STATIONS)
    )
    result = deflect(*beam, stations, options.model)
    summary = {
        "model": options.model,
        "solver": Solver(result.solver[0]).name.lower(),
        "in_envelope": bool(result.in_envelope[0]),
        "tip_deflection": float(result.deflection[0, -1] / length),
        "tip_shortening": float(1 - result.axial[0, -1] / length),
        "tip_angle": float(result.tip_angle[0]),
        "tip_compliance": float(result.tip_compliance[0]),
    }
    if options.plot:
        _plot(result, deflect(*beam, stations, "euler-bernoulli"), options, unit)
    if not summary["in_envelope"] and options.model != "elastica":
        warnings.warn(f"the load is outside the envelope of {options.model}", stacklevel=1)
    if options.json:
        curve = {"axial": result.axial[0].tolist(), "deflection": result.deflection[0].tolist()}
        output.print_json({**summary, "length": length, "stations": stations.tolist(), **curve})
        return
    units = ["", "", "", "L", "L", "rad", "L^3/EI" if unit == "L" else "m/N"]
    rows = [
        (name.replace("_", " "), f"{value:.6g} {label}" if label else value)
        for (name, value), label in zip(summary.items(), units, strict=True)
    ]
    if unit == "m":
        rows.append(
            ("tip at", f"x = {result.axial[0, -1]:.6g} m, w = {result.deflection[0, -1]:.6g} m")
        )
    print(output.table(rows))


def _beam(options: Namespace) -> tuple[float, float, float, float]:
    length, rigidity, tip, uniform = given = [getattr(options, name) for name in _BEAM]
    if options.load_parameter is not None and given == [None] * 4:
        load = number("--load-parameter", options.load_parameter)
        return (1.0, 1.0, 0.0, load) if options.load_type == "uniform" else (1.0, 1.0, load, 0.0)
    unitless = options.load_parameter is not None or options.load_type
    if unitless or None in (length, rigidity) or (tip, uniform) == (None, None):
        raise InputError(
            "give either --load-type and --load-parameter, or --length and --rigidity with "
            "--tip-load or --uniform-load"
        )
    return length, rigidity, tip or 0.0, uniform or 0.0


def _plot(result: Deflection, linear: Deflection, options: Namespace, unit: str) -> None:
    picture = output.figure(6, 4.5)
    axes = picture.subplots()
    axes.plot(result.axial[0], result.deflection[0], linewidth=3, label=options.model)
    axes.set_aspect("equal", adjustable="datalim")
    if options.model != "euler-bernoulli":
        axes.plot(linear.axial[0], linear.deflection[0], "k--", label="euler-bernoulli")
    axes.set(xlabel=f"x ({unit})", ylabel=f"w ({unit})")
    axes.invert_yaxis()
    axes.legend()
    output.save_figure(picture, options.plot)

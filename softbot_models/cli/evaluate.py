"""softbot evaluate"""

from __future__ import annotations

import math
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np

from softbot_models.backbone import BackboneModel, load_model
from softbot_models.backbone.evaluation import PREDICTORS, SHORT, evaluate
from softbot_models.backbone.identification.clock_offset import warn_of_offsets
from softbot_models.backbone.identification.free_run import FreeRun
from softbot_models.backbone.identification.sensors.readings import Readings
from softbot_models.backbone.identification.sensors.screening import group_name
from softbot_models.backbone.sensors import Imu, LoadCells
from softbot_models.cli import arguments, output, report
from softbot_models.common import InputError
from softbot_models.files import atomic_write
from softbot_models.recordings import Episode
from softbot_models.recordings.input_check import checked_inputs

_BASELINES = (
    "Static is the model's shape at rest under the present inputs, without friction. Hold last "
    "keeps the markers where they were at the start."
)


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument("--report", metavar="FILE.html", help="write one page with plots")
    parser.add_argument("--json", action="store_true", help="print JSON, in m and s")
    arguments.add_settled(parser)
    arguments.add_recording(parser, several=True)


def run(options: Namespace) -> None:
    model = load_model(options.model)
    episodes = checked_inputs(arguments.read_all(options, model.motor_driven), options.settled)
    arguments.warn_if_not_settled(model.settled, options)
    if options.settled:
        episodes = [episode.as_poses() for episode in episodes]
    else:
        warn_of_offsets(episodes)
    if not any(np.isfinite(episode.markers).any() for episode in episodes):
        _without_markers(model, episodes, options)
        return
    result = evaluate(model, episodes, options.settled)
    notes = []
    if result.unscored:
        total = result.unscored + len(result.runs)
        notes.append(f"{result.unscored} of {total} episodes show no marker, and are left out.")
        warnings.warn(notes[0], stacklevel=1)
    if options.report:
        sources = f"{options.model or 'The reference model'} on {', '.join(options.recording)}"
        opening = [sources, _headline(result.summary), *notes]
        page = report.page(result, opening, _tables(result.summary), _BASELINES)
        with atomic_write(options.report) as scratch:
            scratch.write_text(page, encoding="utf-8", errors="replace")
    if options.json:
        output.print_json(result.summary)
        return
    print(_headline(result.summary))
    for title, rows in _tables(result.summary).items():
        print("", title, output.table(rows), sep="\n")
    print(f"\n{_BASELINES}")


def _without_markers(model: BackboneModel, episodes: Sequence[Episode], options: Namespace) -> None:
    """Print how far a free run is from each of the model's other sensors."""
    if options.settled != model.settled:
        raise InputError("without markers, --settled must be set as it was for the model's fit")
    for episode in episodes:
        model.check_inputs(episode.inputs)
    parts = episodes if model.settled else [p for e in episodes for p in e.split_at_gaps()]
    sensors = [sensor for sensor in model.sensors if isinstance(sensor, Imu | LoadCells)]
    errors: dict[str, dict[str, Any]] = {}
    for sensor in sensors:
        own = [e for e in parts if np.isfinite(e.measurements.get(sensor.name, ((), ()))[1]).any()]
        if not own:
            continue
        misses, unit = Readings(FreeRun(model, own), own, sensor.name).misses(sensor), "rad"
        if isinstance(sensor, LoadCells):
            misses, unit = misses / np.abs(sensor.gains), "N"
        for group in np.flatnonzero(np.isfinite(misses)).tolist():
            errors[group_name(sensor, group)] = {"rms": float(misses[group]), "unit": unit}
    if not errors:
        names = " or ".join(["markers", *(sensor.name for sensor in sensors)])
        raise InputError(f"the recordings have no {names} to compare with")
    if options.report:
        raise InputError("--report draws the markers, and the recordings have none; leave it out")
    if options.json:
        output.print_json({"model_id": model.id, "sensors": errors})
        return
    rows = [
        (name, f"{e['rms']:.2f} N" if e["unit"] == "N" else f"{math.degrees(e['rms']):.2f} deg")
        for name, e in errors.items()
    ]
    print("The recordings have no markers, so they do not show the tip's error.\n")
    print(output.table([("sensor", "a free run misses it by (RMS)"), *rows]))


def _headline(summary: dict[str, Any]) -> str:
    poses, run = f"{summary['samples']} settled poses", f"a free run of {summary['seconds']:.4g} s"
    in_range = (
        f"{100 * summary['in_range_fraction']:.1f} % of the samples are in the model's range."
    )
    if not summary["samples"]:
        return f"The tip was never seen, so only the other markers are scored. {in_range}"
    return (
        f"Tip error in {poses if summary['settled'] else run}: {1e3 * summary['tip_rms']:.2f} mm"
        f" RMS, {1e3 * summary['tip_max']:.2f} mm at most. {in_range}"
    )


def _millimetres(metres: float) -> str:
    return "-" if math.isnan(metres) else f"{1e3 * metres:.2f}"


def _tables(summary: dict[str, Any]) -> dict[str, list[list[str]]]:
    def rows(first: str, labels: list[str], data: dict[str, list[float]]) -> list[list[str]]:
        body = [
            [label, *(_millimetres(data[key][i]) for key in PREDICTORS)]
            for i, label in enumerate(labels)
        ]
        return [[first, *PREDICTORS.values()], *body]

    along, horizon = summary["along_arc"], summary["by_horizon"]
    places = [f"{s:.4g} m" for s in along["arc_lengths"]] or [
        str(i + 1) for i in range(len(along["model"]))
    ]
    tables = {"Along the arc, from inputs alone (mm RMS)": rows("marker", places, along)}
    if summary["settled"]:
        return tables
    pooled = {key: [*horizon[key], summary["short_horizons"][key]] for key in PREDICTORS}
    times = [*(f"{h:g} s" for h in horizon["horizons"]), f"all to {SHORT:g} s"]
    return {
        **tables,
        "The tip by horizon, with markers up to the start (mm RMS)": rows("horizon", times, pooled),
    }

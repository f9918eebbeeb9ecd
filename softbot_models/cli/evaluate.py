"""softbot evaluate"""

from __future__ import annotations

import base64
import html
import io
from argparse import ArgumentParser, Namespace
from typing import Any

import numpy as np

from softbot_models.backbone import load_model
from softbot_models.backbone.evaluation import SHORT, Evaluation, evaluate
from softbot_models.cli import arguments, output
from softbot_models.files import atomic_write

_COLUMNS = {"model": "model", "static": "static", "hold_last": "hold last"}
_BASELINES = (
    "Static is the model's shape at rest under the present inputs, without friction. Hold last "
    "keeps the markers where they were at the start."
)
_STYLE = (
    "body{font-family:sans-serif;max-width:60em;margin:2em auto}img{max-width:100%}"
    "td,th{padding:.2em 1em;text-align:right;border-bottom:1px solid #ddd}"
)


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument("--report", metavar="FILE.html", help="write one page with plots")
    parser.add_argument("--json", action="store_true", help="print JSON, in m and s")
    arguments.add_settled(parser)
    arguments.add_recording(parser, several=True)


def run(options: Namespace) -> None:
    if options.report:
        arguments.check_output(options.report, [*options.recording, options.model])
    model, episodes = load_model(options.model), arguments.read_all(options)
    arguments.warn_if_not_settled(model.settled, options)
    if options.settled:
        episodes = [episode.as_poses() for episode in episodes]
    result = evaluate(model, episodes, options.settled)
    if options.report:
        with atomic_write(options.report) as scratch:
            scratch.write_text(_page(result, options), encoding="utf-8", errors="replace")
    if options.json:
        output.print_json(result.summary)
        return
    print(_headline(result.summary))
    for title, rows in _tables(result.summary).items():
        print("", title, output.table(rows), sep="\n")
    print(f"\n{_BASELINES}")


def _headline(summary: dict[str, Any]) -> str:
    poses, run = f"{summary['samples']} settled poses", f"a free run of {summary['seconds']:.4g} s"
    return (
        f"Tip error in {poses if summary['settled'] else run}: {1e3 * summary['tip_rms']:.2f} mm"
        f" RMS, {1e3 * summary['tip_max']:.2f} mm at most. {100 * summary['in_range_fraction']:.1f}"
        " % of the samples are in the model's range."
    )


def _tables(summary: dict[str, Any]) -> dict[str, list[list[str]]]:
    def rows(first: str, labels: list[str], data: dict[str, list[float]]) -> list[list[str]]:
        body = [
            [label, *(f"{1e3 * data[key][i]:.2f}" for key in _COLUMNS)]
            for i, label in enumerate(labels)
        ]
        return [[first, *_COLUMNS.values()], *body]

    along, horizon = summary["along_arc"], summary["by_horizon"]
    places = [f"{s:.4g} m" for s in along["arc_lengths"]] or [
        str(i + 1) for i in range(len(along["model"]))
    ]
    tables = {"Along the arc, from inputs alone (mm RMS)": rows("marker", places, along)}
    if summary["settled"]:
        return tables
    pooled = {key: [*horizon[key], summary["short_horizons"][key]] for key in _COLUMNS}
    times = [*(f"{h:g} s" for h in horizon["horizons"]), f"all to {SHORT:g} s"]
    return {
        **tables,
        "The tip by horizon, with markers up to the start (mm RMS)": rows("horizon", times, pooled),
    }


def _page(result: Evaluation, options: Namespace) -> str:
    sources = f"{options.model or 'The reference model'} on {', '.join(options.recording)}"
    parts = [
        (
            "<!DOCTYPE html><html lang='en'><meta"
            f" charset='utf-8'><title>Evaluation</title><style>{_STYLE}</style>"
        ),
        f"<h1>Evaluation</h1><p>{html.escape(sources)}</p><p>{_headline(result.summary)}</p>",
        f"<img alt='Plots of the errors' src='data:image/png;base64,{_plots(result)}'>",
    ]
    for title, (head, *body) in _tables(result.summary).items():
        lines = [_row("th", head), *(_row("td", row) for row in body)]
        parts.append(f"<h2>{title}</h2><table>{''.join(lines)}</table>")
    return "\n".join([*parts, f"<p>{_BASELINES}</p></html>\n"])


def _row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"


def _plots(result: Evaluation) -> str:
    picture = output.figure(10, 7)
    axes = picture.subplot_mosaic([["run", "run"], ["arc", "tip"]])
    (_plot_poses if result.summary["settled"] else _plot_run)(result, axes["run"], axes["tip"])
    along = result.summary["along_arc"]
    places = along["arc_lengths"] or range(1, len(along["model"]) + 1)
    for key, label in _COLUMNS.items():
        axes["arc"].semilogy(places, [1e3 * v for v in along[key]], "o-", label=label)
    axes["arc"].set(xlabel="arc length (m)" if along["arc_lengths"] else "marker", ylabel="mm RMS")
    axes["arc"].legend()
    image = io.BytesIO()
    picture.savefig(image, format="png")
    return base64.b64encode(image.getvalue()).decode()


def _plot_run(result: Evaluation, tips: Any, errors: Any) -> None:
    measured = tips.plot(result.times, 1e3 * result.measured_tips, "k.", markersize=2)
    lines = tips.plot(result.times, 1e3 * result.predicted_tips, linewidth=1)
    tips.legend([*lines, measured[0]], ["x", "y", "z", "measured"], ncol=4)
    tips.set(xlabel="time (s)", ylabel="tip in a free run (mm)")
    horizon = result.summary["by_horizon"]
    for key in _COLUMNS:
        errors.loglog(horizon["horizons"], [1e3 * v for v in horizon[key]], "o-")
    errors.set(xlabel="horizon (s)", ylabel="tip, mm RMS")


def _plot_poses(result: Evaluation, tips: Any, errors: Any) -> None:
    poses = 1 + np.arange(len(result.times))
    size = 6 if len(poses) < 100 else 2
    points = tips.plot(poses, 1e3 * result.predicted_tips, "o", markersize=size)
    measured = tips.plot(poses, 1e3 * result.measured_tips, "k+", markersize=size)
    tips.legend([*points, measured[0]], ["x", "y", "z", "measured"], ncol=4)
    tips.set(xlabel="pose", ylabel="tip at rest (mm)")
    distances = np.linalg.norm(result.predicted_tips - result.measured_tips, axis=1)
    errors.plot(poses, 1e3 * distances, "o", markersize=size)
    errors.set(xlabel="pose", ylabel="tip error (mm)", ylim=(0, None))

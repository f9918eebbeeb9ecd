"""softbot evaluate"""

from __future__ import annotations

import base64
import html
import io
from argparse import ArgumentParser, Namespace
from typing import Any

from softbot_models.backbone import load_model
from softbot_models.backbone.evaluation import SHORT, Evaluation, evaluate
from softbot_models.cli import arguments, output
from softbot_models.files import atomic_write

_COLUMNS = {"model": "model", "static": "static", "hold_last": "hold last"}
_BASELINES = (
    "Static is the model's shape at rest under the present inputs. Hold last keeps the markers "
    "where they were at the start."
)
_STYLE = (
    "body{font-family:sans-serif;max-width:60em;margin:2em auto}img{max-width:100%}"
    "td,th{padding:.2em 1em;text-align:right;border-bottom:1px solid #ddd}"
)


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument("--report", metavar="FILE.html", help="write one page with plots")
    parser.add_argument("--json", action="store_true", help="print JSON, in m and s")
    arguments.add_recording(parser, several=True)


def run(options: Namespace) -> None:
    if options.report:
        arguments.check_output(options.report, [*options.recording, options.model])
    result = evaluate(load_model(options.model), arguments.read_all(options))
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
    return (
        f"Tip error in a free run of {summary['seconds']:.4g} s: {1e3 * summary['tip_rms']:.2f} mm"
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
    pooled = {key: [*horizon[key], summary["short_horizons"][key]] for key in _COLUMNS}
    times = [*(f"{h:g} s" for h in horizon["horizons"]), f"all to {SHORT:g} s"]
    return {
        "Along the arc, from inputs alone (mm RMS)": rows("marker", places, along),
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
    axes = picture.subplot_mosaic([["run", "run"], ["arc", "horizon"]])
    measured = axes["run"].plot(result.times, 1e3 * result.measured_tips, "k.", markersize=2)
    lines = axes["run"].plot(result.times, 1e3 * result.predicted_tips, linewidth=1)
    axes["run"].legend([*lines, measured[0]], ["x", "y", "z", "measured"], ncol=4)
    axes["run"].set(xlabel="time (s)", ylabel="tip in a free run (mm)")
    along, horizon = result.summary["along_arc"], result.summary["by_horizon"]
    places = along["arc_lengths"] or range(1, len(along["model"]) + 1)
    for key, label in _COLUMNS.items():
        axes["arc"].semilogy(places, [1e3 * v for v in along[key]], "o-", label=label)
        axes["horizon"].loglog(horizon["horizons"], [1e3 * v for v in horizon[key]], "o-")
    axes["arc"].set(xlabel="arc length (m)" if along["arc_lengths"] else "marker", ylabel="mm RMS")
    axes["arc"].legend()
    axes["horizon"].set(xlabel="horizon (s)", ylabel="tip, mm RMS")
    image = io.BytesIO()
    picture.savefig(image, format="png")
    return base64.b64encode(image.getvalue()).decode()

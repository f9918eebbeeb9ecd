"""The report of ``softbot evaluate``: one HTML page that needs no other file."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

from softbot_models.backbone.evaluation import Evaluation
from softbot_models.cli import output
from softbot_models.cli.report_errors import (
    MAX_POINTS,
    PREDICTED,
    ErrorHistory,
    Figure,
    error_over_time,
    path,
    scores,
)

Table = Sequence[Sequence[str]]  # the first row is the header

_MAX_EPISODES = 20
_STYLE = (
    "body{font-family:sans-serif;line-height:1.4;max-width:60em;margin:2em auto;padding:0 1em}"
    "img{max-width:100%}figure{margin:0}figcaption{color:#444}p,td{overflow-wrap:anywhere}"
    "table{border-collapse:collapse}td,th{padding:.2em 1em;text-align:right;"
    "border-bottom:1px solid #ddd}"
)


def page(
    result: Evaluation, opening: Sequence[str], tables: Mapping[str, Table], closing: str
) -> str:
    """Return the page. All text is plain, and is escaped here.

    Args:
        result: What the figures show.
        opening: The paragraphs above the figures.
        tables: The tables below them, by title.
        closing: The last paragraph.
    """
    line = ErrorHistory(result.runs, result.summary["settled"])
    figures = [error_over_time(line), path(line), shapes(line), scores(result.summary)]
    parts = [
        "<!DOCTYPE html><html lang='en'><meta charset='utf-8'>",
        "<meta name='viewport' content='width=device-width,initial-scale=1'>",
        f"<title>Evaluation</title><style>{_STYLE}</style><h1>Evaluation</h1>",
        *map(_paragraph, opening),
        *map(_figure, filter(None, figures)),
        *(_table(title, rows) for title, rows in tables.items()),
        _paragraph(closing),
        *([_episodes(line)] if len(line.runs) > 1 else []),
    ]
    return "\n".join([*parts, "</html>\n"])


def _episodes(line: ErrorHistory) -> str:
    errors = [1e3 * each for each in np.split(line.errors[:, line.marker], line.firsts[1:-1])]
    errors = [each[np.isfinite(each)] for each in errors]
    peaks = np.array([each.max(initial=-1) for each in errors])
    rows = [["episode", "name", "in the figures", "RMS", "largest"]]
    for index in sorted(np.argsort(-peaks)[:_MAX_EPISODES]):
        span = line.when(line.firsts[index], line.firsts[index + 1] - 1)
        cells = ["hidden"] * 2
        if len(errors[index]):
            cells = [f"{np.sqrt(np.mean(errors[index] ** 2)):.2f}", f"{peaks[index]:.2f}"]
        run = line.runs[index]
        rows.append([str(run.number), output.printable(run.name), span, *cells])
    table = _table(f"Error of {line.marker_name} by episode (mm)", rows)
    if len(errors) <= _MAX_EPISODES:
        return table
    return table + _paragraph(
        f"Only the {_MAX_EPISODES} of {len(errors)} episodes with the largest errors are listed."
    )


def _paragraph(text: str) -> str:
    return f"<p>{escape(text, quote=False)}</p>"


def _figure(figure: Figure) -> str:
    figure.picture.savefig(image := io.BytesIO(), format="png", bbox_inches="tight")
    data, title = base64.b64encode(image.getvalue()).decode(), escape(figure.title)
    return (
        f"<h2>{title}</h2><figure><img alt='{title}' src='data:image/png;base64,{data}'>"
        f"<figcaption>{escape(figure.caption, quote=False)}</figcaption></figure>"
    )


def _table(title: str, rows: Table) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    lines = [row("th", rows[0]), *(row("td", cells) for cells in rows[1:])]
    return f"<h2>{escape(title)}</h2><table>{''.join(lines)}</table>"


def shapes(line: ErrorHistory) -> Figure:
    """Draw the arm from two sides, at a few samples that are chosen by their error."""
    moments = choose_moments(line)
    tips = 1e3 * np.vstack([run.measured[:, line.marker] for run in line.runs])
    tips = tips[np.isfinite(tips[:, 0])]
    tips = tips[:: len(tips) // MAX_POINTS + 1]
    drawn = []
    for sample in moments:
        index, row = line.locate(sample)
        run = line.runs[index]
        drawn.append([1e3 * run.measured[row], 1e3 * run.predicted[row], 1e3 * run.backbone(row)])
    # Every panel has one scale, and the axis along which the arm mostly lies is upright.
    has_backbone = len(drawn[0][2]) > 0
    points = np.vstack([tips, *(each for moment in drawn for each in moment)])
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    spans = sum(np.ptp(shape if has_backbone else markers, axis=0) for _, markers, shape in drawn)
    up = int(np.argmax(spans)) if np.any(spans) else 2
    sides = [axis for axis in range(3) if axis != up]
    centre, half = (low + high) / 2, 0.55 * max(float((high - low).max()), 1.0)
    picture = output.figure(10, 5.9)
    grid = picture.subplots(2, len(moments), sharex="row", sharey=True, squeeze=False)
    for column, (sample, (measured, predicted, backbone)) in enumerate(
        zip(moments, drawn, strict=True)
    ):
        for axes, side in zip(grid[:, column], sides, strict=True):
            view = [side, up]
            axes.plot(*tips.T[view], ".", color="0.87", markersize=2)
            if has_backbone:
                axes.plot(*backbone.T[view], color=PREDICTED)
            axes.plot(
                *predicted.T[view], "o" if has_backbone else "o:", color=PREDICTED, mfc="none"
            )
            axes.plot(*measured.T[view], "k+", markersize=8)
            limits = centre[view, None] + [-half, half]
            axes.set(xlim=limits[0], ylim=limits[1], aspect=1, xlabel=f"{'xyz'[side]} (mm)")
            axes.tick_params(labelsize=8)
        error = f"{1e3 * line.errors[sample, line.marker]:.2f} mm"
        grid[0, column].set_title(f"{moments[sample]}\n{error} at {line.when(sample)}", fontsize=10)
    for axes in grid[:, 0]:
        axes.set(ylabel=f"{'xyz'[up]} (mm)")
    caption = (
        f"Only {len(moments)} of {np.isfinite(line.errors[:, line.marker]).sum():,} samples are"
        f" drawn, each from two sides, in the recording's frame, with the error of "
        f"{line.marker_name}. Grey dots are where it was at other times. Black crosses are the"
        " measured markers, and blue circles the predicted ones."
    )
    if has_backbone:
        caption += " The line is the predicted backbone."
    else:
        caption += " A model fitted from data alone predicts markers, and no backbone between them."
    if any(np.isnan(measured).any() for measured, _, _ in drawn):
        caption += " A circle without a cross is a marker that was hidden then."
    return Figure("Predicted and measured shapes", picture, caption)


def choose_moments(line: ErrorHistory) -> dict[int, str]:
    """Return up to four samples in which the scored marker was seen, and why each was chosen."""
    errors = line.errors[:, line.marker]
    ranked = np.argsort(errors)[: np.isfinite(errors).sum()]
    chosen = {
        int(ranked[len(ranked) // 2]): "median error",
        int(ranked[int(0.9 * (len(ranked) - 1))]): "90th percentile",
    }
    chosen.pop(line.worst, None)
    chosen[line.worst] = "largest error"
    tips = np.vstack([run.measured[:, line.marker] for run in line.runs])
    apart = np.min([np.linalg.norm(tips - tips[sample], axis=1) for sample in chosen], axis=0)
    chosen.setdefault(int(np.nanargmax(apart)), "the pose least like these")
    return chosen

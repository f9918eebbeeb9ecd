"""The report of ``softbot evaluate``: one HTML page that needs no other file."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

from softbot_models.backbone.evaluation import Evaluation
from softbot_models.cli import output
from softbot_models.cli.report_errors import Figure, Timeline, error_over_time, path, scores
from softbot_models.cli.report_shapes import shapes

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
    line = Timeline(result.runs, result.summary["settled"])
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


def _episodes(line: Timeline) -> str:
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

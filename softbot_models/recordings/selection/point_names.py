"""Telling from their names which of a file's points are the arm's markers."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from softbot_models.common import InputError
from softbot_models.recordings.csv.column_names import MAX_MARKERS, listing, matches, only
from softbot_models.recordings.options import ReadOptions
from softbot_models.recordings.selection.labels import base_to_tip

_UNLABELLED = re.compile(r"(.*:)?(\*\d*|new \d+|(unlabell?ed|unidentified|unnamed).*)|", re.I)
_NO_POSITION = re.compile(
    r"(?<![a-z])(quat|rot|orient|euler|ang|omega|gyr|vel|acc|linear|mag|force|torque|moment|grav)"
    r"|(^|[\W_])[qrvfw]$|^[qrvfw]\d+$|^[am]$"
)
_NOT_MEASURED = re.compile(r"target|desired|goal|setpoint|(?<![a-z])(cmd|ref|des|err|pred|plate)")


class Kind(IntEnum):
    """What a point is. Without names, the markers are the points of the first kind there is."""

    MARKER = 0
    BODY = 1
    UNLABELLED = 2
    OTHER = 3  # taken only by name: a marker of a rigid body, a model's output, a reflection


class Label(NamedTuple):
    """A point's name and kind."""

    name: str
    kind: Kind


def marker_label(name: str) -> Label:
    """Return the label of a marker, which a capture program may have left unlabelled."""
    return Label(name, Kind.UNLABELLED if _UNLABELLED.fullmatch(name) else Kind.MARKER)


def positions(columns: Mapping[str, int]) -> list[tuple[Label, list[int]]]:
    """Return the points among columns whose names differ only in x, y and z, with their places."""
    found = []
    for name in columns:
        for axis in reversed(list(re.finditer("x", name[:200]))):
            before, after = name[: axis.start()], name[axis.end() :]
            x, y, z, w = (before + letter + after for letter in "xyzw")
            if y in columns and z in columns:
                stem = (before + after.lstrip(" _.") if after else before).strip(" _.:/-") or "xyz"
                if w not in columns and not _NO_POSITION.search(stem):
                    other = _NOT_MEASURED.search(stem)
                    label = Label(stem, Kind.OTHER) if other else marker_label(stem)
                    found.append((label, [columns[x], columns[y], columns[z]]))
                break
    return found


def warn_of_stray_axes(path: Path, columns: Collection[str]) -> None:
    """Warn of columns that end like an axis of a position whose other axes are missing."""
    stray = [
        name
        for name in columns
        if re.search(r"[\W\d_][xyz]$", name)
        and not all(name[:-1] + axis in columns for axis in "xyz")
        and not _NO_POSITION.search(name[:-1].strip(" _.:/-"))
    ]
    if stray:
        text = f"left out {listing(stray)}, since a marker needs x, y and z"
        warnings.warn(f"{path}: {text}", stacklevel=2)


def choose_markers(path: Path, labels: Sequence[Label], options: ReadOptions) -> list[int]:
    """Return the places of the arm's markers from base to tip, and warn of the other points."""
    names = [label.name for label in labels]
    chosen = []
    for wanted in options.marker_names:
        found = matches(wanted, names)
        if len({names[index] for index in found}) == 1:  # both measured and solved, in Motive
            best = min(labels[index].kind for index in found)
            found = [index for index in found if labels[index].kind == best]
        chosen.append(only(wanted, found, names, "--marker-names"))
    if len(set(chosen)) < len(chosen):
        raise InputError("--marker-names names one marker twice")
    chosen = chosen or _likely_markers(path, labels)
    if len(chosen) > MAX_MARKERS:
        raise InputError(f"{len(chosen)} markers are over the limit of {MAX_MARKERS}")
    warn_left_out(path, [name for index, name in enumerate(names) if index not in chosen])
    return chosen


def check_unnamed(path: Path, count: int, options: ReadOptions) -> None:
    """Say that ``--marker-names`` cannot pick among markers that are only numbered."""
    if options.marker_names:
        text = f"its {count} markers have no names for --marker-names to pick from"
        if count != len(options.marker_names):
            raise InputError(text)
        warnings.warn(f"{path}: {text}, so they keep their order", stacklevel=2)


def warn_left_out(path: Path, names: Sequence[str]) -> None:
    """Warn of points that were not taken as markers."""
    if names:
        text = f"left out {listing(names)}; --marker-names picks the markers, from base to tip"
        warnings.warn(f"{path}: {text}", stacklevel=2)


def _likely_markers(path: Path, labels: Sequence[Label]) -> list[int]:
    kind = min((label.kind for label in labels), default=Kind.OTHER)
    if kind == Kind.OTHER:
        return []
    names = {index: label.name for index, label in enumerate(labels) if label.kind == kind}
    subjects = {re.sub(r":[^:]*$|\[\d+\].*|^[^:[]*$", "", name) for name in names.values()}
    if kind == Kind.MARKER and 1 < len(subjects) < len(names):
        raise InputError(
            f"it has markers of several subjects: {listing(list(names.values()), 40)}. Pick the"
            " arm's with --marker-names, from base to tip"
        )
    place = {name: index for index, name in names.items()}
    ordered = base_to_tip(place) if len(place) == len(names) and kind != Kind.UNLABELLED else []
    chosen = [place[name] for name in ordered] or list(names)
    if not ordered or kind == Kind.BODY:
        warnings.warn(
            f"{path}: took {listing([names[index] for index in chosen])} as the markers from base"
            " to tip; if that is wrong, set --marker-names",
            stacklevel=2,
        )
    return chosen

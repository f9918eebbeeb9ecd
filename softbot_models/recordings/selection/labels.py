"""What the names of topics, bodies and joints say: which is meant, and in what order."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from softbot_models.common import InputError
from softbot_models.recordings.csv.column_names import matches, natural

_PLACES = {
    **dict.fromkeys(("base", "root"), 0),
    "proximal": 1,
    **dict.fromkeys(("mid", "middle"), 3),
    "distal": 4,
    **dict.fromkeys(("tip", "end", "ee", "effector"), 5),
}
_NUMBERED = 2  # its place among those
_KINDS = ("pose", "point", "position", "odom", "transform", "pose_stamped", "point_stamped")
_REFERENCES = {"world", "map", "odom", "base", "camera", "cam"}
_MAX_LISTED = 30
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")


def stem(name: str) -> str:
    """Return a name without its numbers: ``disk#`` for ``disk12``."""
    return re.sub(r"\d+", "#", name)


def in_series(names: Iterable[str]) -> list[str]:
    """Return names that differ only in their numbers, sorted by those; for others, nothing."""
    names = list(names)
    return sorted(names, key=natural) if len(set(map(stem, names))) == 1 else []


def base_to_tip(names: Collection[str]) -> list[str]:
    """Return names such as disk1, disk2 and tip in order; nothing if they leave a doubt."""
    if len(names) == 1:
        return list(names)
    places = {name: place_of(name) for name in names}
    numbered = [name for name in names if places[name] == _NUMBERED]
    worded = [place for place in places.values() if place != _NUMBERED]
    if numbered and (not in_series(numbered) or "#" not in stem(numbered[0]) or 3 in worded):
        return []
    if len(set(worded)) < len(worded):
        return []
    return sorted(names, key=lambda name: (places[name], natural(name)))


def place_of(name: str) -> int:
    """Return 0 for a name that ends in ``base``, up to 5 for one that ends in ``tip``."""
    words = _WORD.findall(name)
    return _PLACES.get(words[-1].lower(), _NUMBERED) if words else _NUMBERED


def body_of(topic: str) -> str:
    """Return the body that a topic is about: ``tip`` for /vrpn_mocap/tip/pose or /tip_point."""
    steps = [step for step in topic.split("/") if step and step.lower() not in _KINDS]
    return re.sub(r"_(pose|point|position)$", "", steps[-1]) if steps else topic


@lru_cache(maxsize=256)
def names_body(frame: str, topic: str) -> bool:
    """Return whether a frame is named after a topic's body, as ``em_coil_1`` after /em/coil1."""
    body, words = (" ".join(_WORD.findall(name)).lower() for name in (body_of(topic), frame))
    return f" {body} " in f" {words} "


def frames_name_sensors(frames: Mapping[str, str]) -> bool:
    """Return whether the topics' frames are their sensors' own names, and no frames of reference.

    That is so if each topic has another, and none is named for a place or another topic's body.
    """
    names = list(frames.values())
    if len(names) < 2 or len(set(names) - {""}) < len(names):
        return False
    others = {topic: frame for topic, frame in frames.items() if not names_body(frame, topic)}
    words = {word.lower() for frame in others.values() for word in _WORD.findall(frame)}
    chained = any(names_body(frame, topic) for frame in others.values() for topic in frames)
    return not words & _REFERENCES and (bool(in_series(names)) or not chained)


def find_label(wanted: str, names: Iterable[str]) -> str | None:
    """Return the name that is meant, with or without a subject's prefix or a topic's path."""
    names, bodies = list(names), (wanted.rpartition(":")[2], wanted.replace(":", "_"))
    found = [names[index] for index in matches(wanted, names)]
    found = found or [name for name in names if ":" not in name and body_of(name) in bodies]
    if len(found) > 1:
        raise InputError(f"the marker '{wanted}' could be any of {listing(found)}")
    return found[0] if found else None


def listing(names: Sequence[str] | Collection[str]) -> str:
    """Return names for a message, cut short if there are very many."""
    shown = list(names)[:_MAX_LISTED]
    return (", ".join(shown) or "none") + ", ..." * (len(names) > len(shown))

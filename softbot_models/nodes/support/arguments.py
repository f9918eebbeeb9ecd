"""A node's command line, with its parameter files read by the reader that replay uses.

rcl drops a section that matches no node before the node can see it, and refuses ``[0, 0.5]``.
So each ``--params-file`` becomes ``-p`` arguments with the checked values, in the same place.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from softbot_models.pipeline.parameters.node_parameters import checked, select_sections
from softbot_models.pipeline.parameters.parameter_file import read_sections


def expand_parameter_files(arguments: Sequence[str], node: str) -> list[str]:
    """Return the command line of the executable ``node`` without parameter files."""
    options = list(_ros_options(arguments))
    rules = [value for _, option, value in options if option in ("-r", "--remap")]
    name = _remapped(rules, node, ("__node", "__name")) or node
    namespace = _remapped(rules, name, ("__ns",))
    files = {at: read_sections(path) for at, option, path in options if option == "--params-file"}
    sections = [section for file in files.values() for section in file]
    selected = select_sections(sections, node, namespace, name)
    result = list(arguments)
    for at in reversed(files):
        values = checked([section for section in files[at] if section in selected], node)
        result[at : at + 2] = [
            word for key, value in values.items() for word in ("-p", f"{key}:={_yaml(value)}")
        ]
    return result


def _ros_options(arguments: Sequence[str]) -> Iterator[tuple[int, str, str]]:
    """Yield the index of each word within ``--ros-args``, the word, and the one after it."""
    inside = False
    for at, word in enumerate(arguments[:-1]):
        inside = word == "--ros-args" or (inside and word != "--")
        if inside:
            yield at, word, arguments[at + 1]


def _remapped(rules: Sequence[str], node: str, targets: Sequence[str]) -> str:
    """Return what the first rule ``[node:]target:=value`` gives, or nothing."""
    for rule in rules:
        target, _, value = rule.partition(":=")
        if target.removeprefix(f"{node}:") in targets:
            return value
    return ""


def _yaml(value: object) -> str:
    """Write a value for rcl, which has no empty list and no list of several types."""
    if isinstance(value, tuple) and len(set(map(type, value))) != 1:
        value = [str(item) for item in value] or ""
    return json.dumps(value, ensure_ascii=False)

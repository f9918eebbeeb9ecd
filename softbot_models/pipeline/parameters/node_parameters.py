"""What parameter files give each node, live and offline."""

from __future__ import annotations

import difflib
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from softbot_models.common import InputError, unknown
from softbot_models.files import PathLike
from softbot_models.pipeline.controller.settings import ControllerSettings
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.parameters.parameter_file import NodeSection, absolute, read_sections
from softbot_models.pipeline.parameters.settings import Settings, flag
from softbot_models.pipeline.planner import PlannerSettings
from softbot_models.pipeline.predictor.predictor import PredictorSettings
from softbot_models.pipeline.simulator.simulated_arm import SimulatorSettings

NODE_SETTINGS: dict[str, type[Settings]] = {
    "backbone_predictor": PredictorSettings,
    "backbone_planner": PlannerSettings,
    "deflection_server": Settings,
    "contact_monitor": MonitorSettings,
    "tip_controller": ControllerSettings,
    "arm_simulator": SimulatorSettings,
}
_OF_ROS = ("use_sim_time", "start_type_description_service", "qos_overrides")
_WILDCARDS = ("*", "**")
# Names that a lab's own nodes often have too, and that do not show a section was meant for ours.
_COMMON = {"model", "reliability", "frame_id", "timeout", "watchdog", "hysteresis", "rate", "arm"}
_COMMON |= {"max_speed", "tolerance", "horizon"}


@dataclass(frozen=True)
class _OfRos:
    """The parameters that rclpy acts on. It applies no ``qos_overrides`` to our topics."""

    use_sim_time: bool = flag(False, "Follow /clock.")
    start_type_description_service: bool = flag(True, "Serve the descriptions of types.")


def check_names(names: Iterable[str], node: str, shared: bool = True) -> None:
    """Refuse a name that is not this node's; with ``shared``, one that is no node's of ours.

    A misspelt limit would otherwise leave the default in force, unnoticed.
    """
    own = NODE_SETTINGS[node].names()
    others = [name for settings in NODE_SETTINGS.values() for name in settings.names()]
    known = list(dict.fromkeys([*own, *(others if shared else ()), *_OF_ROS]))
    for name in names:
        if name not in known and not name.startswith("qos_overrides."):
            raise unknown("parameter", name, known)


def read_parameters(path: PathLike, node: str, namespace: str | None = None) -> dict[str, Any]:
    """Return the checked values that a ROS parameter file gives one node, as it takes them live.

    Args:
        path: The YAML file.
        node: One of ``NODE_SETTINGS``.
        namespace: The node's; ``""`` is the root. With None, the one that the file names.
    """
    sections = read_sections(path)
    namespaces = _namespaces(sections, node) if namespace is None else [namespace]
    results = [checked(select_sections(sections, node, each), node) for each in namespaces]
    if any(result != results[0] for result in results):
        listed = " and ".join(each or "/" for each in namespaces)
        raise InputError(f"{path} gives {node} different values in {listed}; give the namespace")
    try:
        NODE_SETTINGS[node]().changed(results[0])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return results[0]


def select_sections(
    sections: Sequence[NodeSection], node: str, namespace: str, name: str = ""
) -> list[NodeSection]:
    """Return the sections that hold for a node, and report others that seem meant for it.

    Sections match as in ROS. Beyond that, a plain ``name:`` holds in every namespace for which
    its file has no section with the node's full name.

    Args:
        sections: Those of all the node's files.
        node: One of ``NODE_SETTINGS``.
        namespace: Where the node runs.
        name: Its name there, if it was renamed.
    """
    name, namespace = name or node, absolute(namespace)
    full_name = f"{namespace}/{name}"
    # File by file, since launch_ros passes its arguments in a file that names the node exactly.
    exact = {each.path for each in sections if absolute(each.key) == full_name}
    selected = [
        s for s in sections if s.matches(full_name) or (s.key == name and s.path not in exact)
    ]
    named = any(each.name == name for each in selected)
    own = set(NODE_SETTINGS[node].names())
    given = own & {key for each in selected for key in each.values}
    # The file knows of this node, or of its namespace, so other sections may be for other arms.
    addressed = named or given - {"model"} or any(s.namespace == namespace != "" for s in sections)
    for section in sections:
        lost = sorted(own.intersection(section.values) - given)
        if section in selected or not lost:
            continue
        problem = (
            f"{section.path}: the section '{section.key}' does not apply to {full_name}, "
            f"which leaves {', '.join(lost)} at the default"
        )
        if section.name in (node, name, *_WILDCARDS):
            if not addressed:
                raise InputError(f"{problem}. Key it '/**/{name}', or add a section '{full_name}'")
        elif section.name not in NODE_SETTINGS and not (named and name != node):
            only_ours = set(section.values) <= {*own, *_OF_ROS} and set(lost) - _COMMON
            if _misspelt(section.name, node) or (only_ours and not named):
                raise InputError(f"{problem}: {unknown('node', section.name, NODE_SETTINGS)}")
        if section.name in (node, name) or set(lost) - _COMMON:
            logging.getLogger(__name__).warning(problem)
    return selected


def checked(sections: Iterable[NodeSection], node: str) -> dict[str, Any]:
    """Return the sections' values for a node, coerced. As in ROS, a later section wins."""
    entries = {entry.name: entry for entry in (*fields(NODE_SETTINGS[node]), *fields(_OfRos))}
    merged = {}
    values = {}
    try:
        for section in sections:
            path = section.path
            check_names(set(section.values) - {"model"}, node, section.name in _WILDCARDS)
            merged.update({key: (path, value) for key, value in section.values.items()})
        for key in filter(entries.__contains__, merged):
            (path, value), entry = merged[key], entries[key]
            empty = value is None and entry.default in ((), "")
            values[key] = entry.default if empty else entry.metadata["check"](key, value)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return values


def _namespaces(sections: Sequence[NodeSection], node: str) -> list[str]:
    """Return a namespace for each one that the sections for a node single out."""
    patterns = [s.namespace for s in sections if s.name == node or s.name in _WILDCARDS]
    plain_root = any(s.namespace == "" and s.name in (node, "*") for s in sections)
    found = {each.replace("/**", "").replace("*", "any") for each in patterns} - {""}
    return [""] * (plain_root or not found) + sorted(found)


def _misspelt(name: str, node: str) -> bool:
    """Whether a name is nearly the node's, and not a second one such as ``contact_monitor_2``."""
    second = name.startswith(f"{node}_") or name.endswith(f"_{node}")
    return not second and difflib.get_close_matches(name.lower(), NODE_SETTINGS, 1, 0.8) == [node]

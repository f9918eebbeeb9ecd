"""Parameter files, and names that belong to no node."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from softbot_models.common import InputError, unknown
from softbot_models.files import PathLike
from softbot_models.pipeline.monitor_settings import MonitorSettings
from softbot_models.pipeline.planner import PlannerSettings
from softbot_models.pipeline.predictor import PredictorSettings
from softbot_models.pipeline.settings import Settings
from softbot_models.pipeline.stand_in import SimulatorSettings
from softbot_models.values import load_yaml

NODE_SETTINGS: dict[str, type[Settings]] = {
    "backbone_predictor": PredictorSettings,
    "backbone_planner": PlannerSettings,
    "deflection_server": Settings,
    "contact_monitor": MonitorSettings,
    "arm_simulator": SimulatorSettings,
}
_OF_ROS = ("use_sim_time", "start_type_description_service", "qos_overrides")


def check_names(names: Iterable[str], node: str, shared: bool = True) -> None:
    """Refuse a name that is not this node's; with ``shared``, one that is no node's of ours.

    A misspelt limit would otherwise leave the default in force, unnoticed.
    """
    own = NODE_SETTINGS[node].names()
    others = [name for settings in NODE_SETTINGS.values() for name in settings.names()]
    known = list(dict.fromkeys([*own, *(others if shared else ()), *_OF_ROS]))
    for name in names:
        if str(name).partition(".")[0] not in known:
            raise unknown("parameter", name, known)


def read_parameters(path: PathLike, node: str) -> dict[str, Any]:
    """Return what a ROS parameter file gives one node, in whichever namespace it names."""
    data = load_yaml(path)
    shared: dict[str, Any] = {}
    own: dict[str, Any] = {}
    try:
        if not data:
            raise InputError("the file is empty, which would leave the default limits in force")
        for key, values in _sections("", data, 0):
            name = key.rstrip("/").rpartition("/")[2]
            if name in ("*", "**"):
                check_names(values, node)
                shared.update(values)
            elif name == node:
                check_names(values, node, shared=False)
                clash = [each for each in values if each in own and own[each] != values[each]]
                if clash:
                    raise InputError(f"two sections give {node} different values of {clash[0]}")
                own.update(values)
            elif name not in NODE_SETTINGS and set(values) & _DISTINCT:
                raise unknown("node", name, [*NODE_SETTINGS, "/**"])
        result = {**shared, **own}
        NODE_SETTINGS[node]().changed(result)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return result


# Parameters that show a section was meant for one of our nodes, and not for a lab's own.
_DISTINCT = {*MonitorSettings.names(), *PredictorSettings.names()} - {
    "model",
    "reliability",
    "frame_id",
    "timeout",
    "watchdog",
    "hysteresis",
}


def _sections(key: str, data: object, depth: int) -> Iterator[tuple[str, dict[str, Any]]]:
    if not isinstance(data, dict) or depth > 4:
        where = f"'{key.lstrip('/')}'" if key else "the file"
        raise InputError(
            f"{where} is not under a node and its ros__parameters; the form is "
            "'/**:', then 'ros__parameters:', then 'name: value', each indented further"
        )
    for name, value in data.items():
        if name != "ros__parameters":
            yield from _sections(f"{key}/{name}", value, depth + 1)
        elif not key or not isinstance(value or {}, dict):
            raise InputError("ros__parameters must stand under a node or '/**', and hold a mapping")
        else:
            yield key, value or {}

"""Describes the public surface as plain data.

test/formats/surface_1.json holds that of commit 5045f90, and surface_2.json that of d9c9cd6.
Neither is ever rebuilt.
"""

import dataclasses
import inspect
import re
from argparse import ArgumentParser
from contextlib import suppress
from functools import reduce
from importlib import import_module
from unittest.mock import patch

from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from softbot_models.cli.main import main

REQUIRED, OPTIONAL = "<required>", "<optional>"


def find(name):
    """Return the object of a name such as ``rod:Simulator.advance``."""
    module, path = name.split(":")
    return reduce(getattr, path.split("."), import_module(f"softbot_models.{module}"))


def signature(function):
    """Return each argument's name, kind and default; of an object, only that there is one."""

    def default(argument):
        if argument.default is argument.empty:
            return OPTIONAL if argument.kind.name.startswith("VAR_") else REQUIRED
        plain = isinstance(argument.default, (int, float, str, type(None)))
        return argument.default if plain else OPTIONAL

    return [
        [a.name, a.kind.name, default(a)] for a in inspect.signature(function).parameters.values()
    ]


def field_names(kind):
    if dataclasses.is_dataclass(kind):
        return [entry.name for entry in dataclasses.fields(kind)]
    return list(getattr(kind, "_fields", ()))


def flags(command):
    """Return a command's flags as its parser has them. Positional arguments go by their place."""
    with (
        patch.object(ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit) as parse,
        suppress(SystemExit),
    ):
        main([command])
    (commands,) = [a.choices for a in parse.call_args[0][0]._actions if isinstance(a.choices, dict)]
    actions = commands[command]._actions
    places = [action for action in actions if not action.option_strings]
    return {
        name: {
            "nargs": action.nargs,
            "required": action.required,
            "choices": list(action.choices or ()),
            "default": action.default if type(action.default) in (int, float) else None,
        }
        for action in actions
        for name in action.option_strings or [f"positional {places.index(action)}"]
    }


def interfaces(root):
    """Return the RIHS01 hash of each interface, and its constants and defaults.

    An action is described by its goal, result and feedback, from which ROS derives the rest.
    """
    store, texts = get_typestore(Stores.ROS2_JAZZY), {}

    def register(name, text):
        (definition,) = get_types_from_msg(text, "softbot_models/msg/Part").values()
        store.fielddefs[name] = definition

    # ROS hashes the `char` in this type as uint8, and rosbags does not.
    register(
        "service_msgs/msg/ServiceEventInfo",
        "uint8 event_type\nbuiltin_interfaces/Time stamp\n"
        "uint8[16] client_gid\nint64 sequence_number",
    )
    for path in [*root.glob("msg/*.msg"), *root.glob("srv/*.srv")]:
        name = f"softbot_models/{path.parent.name}/{path.stem}"
        texts[name] = text = re.sub(r" *#.*", "", path.read_text())
        if path.suffix == ".msg":
            register(name, text)
            continue
        request, response = text.split("---")
        register(f"{name}_Request", request)
        register(f"{name}_Response", response)
        # ROS describes a service as a message of these three, whose event holds the other two.
        info = ("info", (Nodetype.NAME, "service_msgs/msg/ServiceEventInfo"))
        parts = {
            p: (Nodetype.NAME, f"{name}_{p.title()}") for p in ("request", "response", "event")
        }
        held = [(p, (Nodetype.SEQUENCE, (parts[p], 1))) for p in ("request", "response")]
        store.fielddefs[f"{name}_Event"] = ([], [info, *held])
        store.fielddefs[name] = ([], [(f"{p}_message", kind) for p, kind in parts.items()])
    for path in root.glob("action/*.action"):
        parts = re.sub(r" *#.*", "", path.read_text()).split("---")
        for part, text in zip(("Goal", "Result", "Feedback"), parts, strict=True):
            name = f"softbot_models/action/{path.stem}_{part}"
            texts[name] = text
            register(name, text)
    return {
        name: {
            "hash": store.hash_rihs01(name),
            "values": dict(re.findall(r"^\S+ +(\w+)(?: *= *| +)(\S.*)$", text, re.MULTILINE)),
        }
        for name, text in sorted(texts.items())
    }


def reference(root):
    """Return the nodes' topics, services and parameters, and the launch files' arguments.

    They are read from the reference, which test_docs.py holds against the code and live nodes.
    """
    found = []
    for section in (root / "docs/reference.md").read_text().split("\n## ")[1:]:
        title, *lines = section.splitlines()
        if title == "Launch files":
            common = re.search(r"All take (.*?)\.\s", section, re.DOTALL)[1]
            found += [f"every launch file takes {name}" for name in _quoted(common)]
        column = ""
        for line in lines:
            cells = [cell.strip() for cell in line.split("|")[1:-1]]
            if not cells or not column:
                column = cells[0] if cells else ""
            elif cells[0].startswith("-"):
                continue
            elif column == "Role":
                found += [
                    f"{title} {cells[0]} {n} {_quoted(cells[2])[0]}" for n in _quoted(cells[1])
                ]
            elif column == "Parameter":
                name = _quoted(cells[0])[0]
                found.append(f"{title} has {name}={cells[1].strip('`')}")
                found += [f"{title} can set {name} live"] * (cells[2] == "yes")
            elif column == "File":
                pairs = re.findall(r"`(\w+)` \(((?:the )?[^ ,;)]*)", cells[2])
                found += [f"{_quoted(cells[0])[0]} takes {n} ({value})" for n, value in pairs]
    return found


def _quoted(text):
    return re.findall(r"`([^`]+)`", text)

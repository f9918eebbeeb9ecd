"""Message types for rosbags: from the bag itself, from .msg files, or the standard ones."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from softbot_models.common import InputError, require
from softbot_models.files import read_text, shipped

_MAX_BYTES = 1_000_000
_IDL_PART = re.compile(r"^={80}\nIDL: .*\n", re.MULTILINE)


@cache
def known_types() -> Any:
    """Return a type store with ROS 2's common messages and ours."""
    typesys = require("rosbags.typesys", "reading or writing a bag")
    store = typesys.get_typestore(typesys.Stores.ROS2_JAZZY)
    for path in sorted(shipped("msg").glob("*.msg")):
        store.register(
            typesys.get_types_from_msg(path.read_text(), f"softbot_models/msg/{path.stem}")
        )
    return store


def is_ros1(connection: Any) -> bool:
    """Return whether a connection is one of a ROS 1 bag."""
    return isinstance(
        connection.ext, require("rosbags.interfaces", "reading a bag").ConnectionExtRosbag1
    )


def types_for(connection: Any, msg_path: Sequence[str]) -> Any:
    """Return a type store that can read a connection's messages."""
    typesys = require("rosbags.typesys", "reading a bag")
    known = _ros1_types() if is_ros1(connection) else known_types()
    name, text = connection.msgtype, connection.msgdef.data
    try:
        if not text:
            types = {}
        elif connection.msgdef.format.name == "IDL":
            parts = filter(str.strip, _IDL_PART.split(text))
            types = {k: v for part in parts for k, v in typesys.get_types_from_idl(part).items()}
        else:
            types = typesys.get_types_from_msg(text, name)
        pending = [name]
        for needed in pending:
            if needed not in types:
                own = known.fielddefs.get(needed)
                types.update(
                    {needed: own}
                    if own
                    else typesys.get_types_from_msg(_find(needed, msg_path), needed)
                )
            pending += [each for each in _named_in(types[needed][1]) if each not in pending]
        store = typesys.get_typestore(typesys.Stores.EMPTY)
        store.register(types)
    except InputError:
        raise
    except Exception as error:  # the parser raises its own class, and others for odd definitions
        raise InputError(f"the definition of {name} cannot be used ({str(error)[:200]})") from None
    return store


@cache
def _ros1_types() -> Any:
    typesys = require("rosbags.typesys", "reading a bag")
    return typesys.get_typestore(typesys.Stores.ROS1_NOETIC)


def _named_in(fields: Sequence[Any]) -> list[str]:
    """Return the message types that fields hold, alone or in arrays."""
    nodes = [node[1][0] if node[0].name in ("ARRAY", "SEQUENCE") else node for _, node in fields]
    return [detail for kind, detail in nodes if kind.name == "NAME"]


def _find(name: str, msg_path: Sequence[str]) -> str:
    package, _, kind = name.rpartition("/")
    file = f"{kind}.msg"
    prefixes = [
        Path(p, "share") for p in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if p
    ]
    given = [Path(place) for place in msg_path]
    candidates = [place for place in given if place.name == file]
    candidates += [place / sub / file for place in given for sub in (package, "msg", "")]
    for candidate in [*candidates, *(prefix / package / file for prefix in prefixes)]:
        if candidate.is_file():
            return read_text(candidate, _MAX_BYTES)
    raise InputError(
        f"the bag has no definition of {name}, as Humble's bags have none. Source the workspace "
        f"that has it, or name {file} or its folder with --msg-path"
    )

"""The syntax of a ROS parameter file: its sections, and the nodes that each one matches."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from softbot_models.common import InputError
from softbot_models.files import PathLike
from softbot_models.values import MAX_YAML_BYTES, yaml_text

_MAX_DEPTH = 12
_TRUE = re.compile("[Yy]|[Yy]es|YES|[Tt]rue|TRUE|[Oo]n|ON")  # rcl's spellings
_FALSE = re.compile("[Nn]|[Nn]o|NO|[Ff]alse|FALSE|[Oo]ff|OFF")


@dataclass(frozen=True)
class NodeSection:
    """The parameters under one key of a file, such as ``/**/contact_monitor``."""

    path: PathLike
    key: str
    values: dict[str, Any]

    @property
    def name(self) -> str:
        """The last part of the key: a node's name, ``*`` or ``**``."""
        return self.key.rpartition("/")[2]

    @property
    def namespace(self) -> str:
        """The rest of the key, with a leading slash; empty for the root."""
        return absolute(self.key.rpartition("/")[0])

    def matches(self, full_name: str) -> bool:
        """Whether ROS gives the section to this node. ``*`` is one part, ``**`` any number."""
        wildcards = {"*": r"/\w+", "**": r"(/\w+)*"}
        parts = absolute(self.key).split("/")[1:]
        pattern = "".join(wildcards.get(part, "/" + re.escape(part)) for part in parts)
        return re.fullmatch(pattern, full_name) is not None


def absolute(name: str) -> str:
    """Return a name with one slash before each of its parts; empty for the root."""
    return "".join(f"/{part}" for part in name.split("/") if part)


def read_sections(path: PathLike) -> list[NodeSection]:
    """Return a file's sections in order. As in rcl, a repeated key extends its first section."""
    text = yaml_text(path)
    sections: dict[str, NodeSection] = {}
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        if root is None or not root.value:
            raise InputError("the file is empty, which would leave the default limits in force")
        for count, (key, name, value) in enumerate(_entries("", root, 0)):
            if count > MAX_YAML_BYTES:
                raise InputError("its aliases expand to too many parameters")
            values = sections.setdefault(key, NodeSection(path, key, {})).values
            if name is not None:
                if values.get(name, value) != value:
                    message = "%s: '%s' gives %s twice; the later value holds"
                    logging.getLogger(__name__).warning(message, path, key, name)
                values[name] = value
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return list(sections.values())


def _entries(key: str, node: yaml.Node, depth: int) -> Iterator[tuple[str, str | None, Any]]:
    """Yield (section key, parameter, value), and (key, None, None) where a section starts."""
    if not isinstance(node, yaml.MappingNode) or not node.value or depth > _MAX_DEPTH:
        where = f"'{key}'" if key else "the file"
        raise InputError(
            f"{where} is not under a node and its ros__parameters; the form is "
            "'/**:', then 'ros__parameters:', then 'name: value', each indented further"
        )
    for name, child in _items(node):
        if name != "ros__parameters":
            yield from _entries(absolute(f"{key}/{name}") if depth else name, child, depth + 1)
        elif not key or not (isinstance(child, yaml.MappingNode) or _value(child) is None):
            raise InputError("ros__parameters must stand under a node or '/**', and hold a mapping")
        else:
            yield key.rstrip("/"), None, None
            if isinstance(child, yaml.MappingNode):
                yield from ((key.rstrip("/"), each, _value(value)) for each, value in _items(child))


def _items(node: yaml.MappingNode) -> list[tuple[str, yaml.Node]]:
    yaml.constructor.SafeConstructor().flatten_mapping(node)  # expands `<<: *anchor`
    if not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
        raise InputError("a key must be a name, not a list or a mapping")
    return [(key.value, value) for key, value in node.value]


def _value(node: yaml.Node, in_list: bool = False) -> Any:
    """Return a scalar or a list of them. Deeper values, which no setting takes, become ``{}``."""
    if isinstance(node, yaml.SequenceNode) and not in_list:
        return [_value(item, True) for item in node.value]
    if not isinstance(node, yaml.ScalarNode):
        return {}
    text = node.value
    if node.style:  # quoted
        return text
    if node.tag.endswith(":null"):
        return None
    if _TRUE.fullmatch(text) or _FALSE.fullmatch(text):
        return bool(_TRUE.fullmatch(text))
    if re.fullmatch(r"[-+]?(\d+|0x[\da-fA-F]+)", text):
        return int(text, 16 if "x" in text else 10)
    return float(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text) else text

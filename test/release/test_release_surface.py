"""Programs written against release 0.1.0 keep working: the surface may grow, and loses nothing."""

import json
from pathlib import Path

import pytest
import release_surface as surface
from release_surface import OPTIONAL, REQUIRED
from support import ROOT

from softbot_models.common import InputError
from softbot_models.contact import BODY_REGIONS

RELEASED = json.loads((ROOT / "test/formats/surface_1.json").read_text())


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_a_call_keeps_its_arguments_and_gains_only_optional_ones(name):
    released, now = RELEASED["signatures"][name], surface.signature(surface.find(name))
    ordered = [argument for argument, kind, _ in released if kind == "POSITIONAL_OR_KEYWORD"]
    assert [a for a, kind, _ in now if kind == "POSITIONAL_OR_KEYWORD"][: len(ordered)] == ordered
    defaults = {argument: default for argument, _, default in now}
    for argument, _, default in released:
        found = defaults.pop(argument)
        assert default in (REQUIRED, found) or (default == OPTIONAL and found != REQUIRED), argument
    assert REQUIRED not in defaults.values()


@pytest.mark.parametrize("name", RELEASED["fields"])
def test_a_record_keeps_its_fields_in_order(name):
    kind, released = surface.find(name), RELEASED["fields"][name]
    found = surface.field_names(kind)
    # Programs unpack a named tuple, so it cannot grow.
    assert (found if issubclass(kind, tuple) else found[: len(released)]) == released


def test_properties_and_constants_stay():
    for name in RELEASED["properties"]:
        surface.find(name)
    assert issubclass(InputError, ValueError)
    for name, values in RELEASED["body_regions"].items():
        assert BODY_REGIONS[name]._asdict() == values


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_a_command_keeps_its_flags_and_gains_only_optional_ones(command):
    if command in ("demo", "play"):
        pytest.importorskip("rclpy", reason="ROS 2 is not installed")
    now = surface.flags(command)
    for name, released in RELEASED["flags"][command].items():
        flag = now.pop(name)
        wider = {None: ("?", "+", "*"), "+": ("*",), "?": ("*",)}.get(released["nargs"], ())
        assert flag["nargs"] in (released["nargs"], *wider), name
        assert flag["required"] <= released["required"], name
        assert not flag["choices"] or set(released["choices"]) <= set(flag["choices"]), name
        assert released["default"] in (None, flag["default"]), name
    assert not [name for name, flag in now.items() if flag["required"]]


def test_messages_and_services_keep_their_hashes_constants_and_defaults():
    now = surface.interfaces(ROOT)
    for name, released in RELEASED["interfaces"].items():
        assert now[name]["hash"] == released["hash"], name
        assert released["values"].items() <= now[name]["values"].items(), name


@pytest.mark.ros
def test_the_built_messages_and_services_have_those_hashes():
    messages = pytest.importorskip("softbot_models.msg", reason="the messages are not built")
    share = next(
        folder / "share"
        for folder in Path(messages.__file__).parents
        if (folder / "share/softbot_models/msg").is_dir()
    )
    for name, released in RELEASED["interfaces"].items():
        built = json.loads((share / f"{name}.json").read_text())["type_hashes"]
        assert {"type_name": name, "hash_string": released["hash"]} in built


def test_nodes_and_launch_files_keep_their_names_and_defaults():
    assert not set(RELEASED["reference"]) - set(surface.reference(ROOT))

"""Programs written against a release keep working: the surface may grow, and loses nothing."""

import json
import re
from pathlib import Path

import pytest
import release_surface as surface
from release_surface import OPTIONAL, REQUIRED
from support import ROOT

from softbot_models.common import InputError
from softbot_models.contact import BODY_REGIONS

RELEASES = {n: json.loads((ROOT / f"test/formats/surface_{n}.json").read_text()) for n in (1, 2)}
each_release = pytest.mark.parametrize("release", RELEASES)


def each_of(part):
    """Run a test on each entry of this part of each release's surface."""
    cases = [
        pytest.param(name, released, id=f"{release}-{name}")
        for release, parts in RELEASES.items()
        for name, released in parts[part].items()
    ]
    return pytest.mark.parametrize(("name", "released"), cases)


@each_of("signatures")
def test_a_call_keeps_its_arguments_and_gains_only_optional_ones(name, released):
    now = surface.signature(surface.find(name))
    ordered = [argument for argument, kind, _ in released if kind == "POSITIONAL_OR_KEYWORD"]
    assert [a for a, kind, _ in now if kind == "POSITIONAL_OR_KEYWORD"][: len(ordered)] == ordered
    defaults = {argument: default for argument, _, default in now}
    for argument, _, default in released:
        found = defaults.pop(argument)
        assert default in (REQUIRED, found) or (default == OPTIONAL and found != REQUIRED), argument
    assert REQUIRED not in defaults.values()


@each_of("fields")
def test_a_record_keeps_its_fields_in_order(name, released):
    kind = surface.find(name)
    found = surface.field_names(kind)
    # Programs unpack a named tuple, so it cannot grow.
    assert (found if issubclass(kind, tuple) else found[: len(released)]) == released


@each_release
def test_properties_and_constants_stay(release):
    for name in RELEASES[release]["properties"]:
        surface.find(name)
    assert issubclass(InputError, ValueError)
    for name, values in RELEASES[release]["body_regions"].items():
        assert BODY_REGIONS[name]._asdict() == values


@each_of("flags")
def test_a_command_keeps_its_flags_and_gains_only_optional_ones(name, released):
    if name in ("demo", "play"):
        pytest.importorskip("rclpy", reason="ROS 2 is not installed")
    now = surface.flags(name)
    for word, before in released.items():
        flag = now.pop(word)
        wider = {None: ("?", "+", "*"), "+": ("*",), "?": ("*",)}.get(before["nargs"], ())
        assert flag["nargs"] in (before["nargs"], *wider), word
        assert flag["required"] <= before["required"], word
        assert not flag["choices"] or set(before["choices"]) <= set(flag["choices"]), word
        assert before["default"] in (None, flag["default"]), word
    assert not [word for word, flag in now.items() if flag["required"]]


@each_release
def test_messages_and_services_keep_their_hashes_constants_and_defaults(release):
    now = surface.interfaces(ROOT)
    for name, released in RELEASES[release]["interfaces"].items():
        assert now[name]["hash"] == released["hash"], name
        assert released["values"].items() <= now[name]["values"].items(), name


@pytest.mark.ros
@each_release
def test_the_built_messages_and_services_have_those_hashes(release):
    messages = pytest.importorskip("softbot_models.msg", reason="the messages are not built")
    share = next(
        folder / "share"
        for folder in Path(messages.__file__).parents
        if (folder / "share/softbot_models/msg").is_dir()
    )
    for name, released in RELEASES[release]["interfaces"].items():
        file = share / f"{re.sub('_(Goal|Result|Feedback)$', '', name)}.json"
        built = json.loads(file.read_text())["type_hashes"]
        assert {"type_name": name, "hash_string": released["hash"]} in built


@each_release
def test_nodes_and_launch_files_keep_their_names_and_defaults(release):
    assert not set(RELEASES[release]["reference"]) - set(surface.reference(ROOT))

"""The package in a workspace: its dependencies, its executables and the Makefile's copy."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import ROOT

from softbot_models.common import InputError, require

FROM_PIP = "numba 'coverage>=7.6.1' 'rosbags>=0.11,<0.12' zstandard"


def test_package_xml_brings_what_the_launch_files_and_the_manual_use():
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("launch/*.py")]
    text = "".join(file.read_text() for file in files)
    verbs = re.findall(r'\bros2(?: |", ")(action|bag|launch|node|param|run|service|topic)\b', text)
    used = {f"ros2{verb}" for verb in verbs} | set(re.findall(r'package="(\w+)"', text))
    assert {"ros2bag", "rviz2"} <= used
    listed = {entry.text for entry in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")}
    assert used - {"softbot_models"} <= listed
    assert {"rosbag2_storage_mcap", "rosbag2_transport"} <= listed


def test_rosdep_is_asked_for_numba_only_where_apt_has_it():
    entries = ElementTree.parse(ROOT / "package.xml").iter("exec_depend")
    conditions = [entry.get("condition") for entry in entries if entry.text == "python3-numba"]
    assert conditions == ["$ROS_DISTRO == humble"]


def test_the_version_is_one_and_heads_the_changelog():
    version = ElementTree.parse(ROOT / "package.xml").findtext("version")
    assert f'\nversion = "{version}"\n' in (ROOT / "pyproject.toml").read_text()
    assert re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)[0] == version


def advice_without_rosbags(monkeypatch, prefix):
    monkeypatch.setitem(sys.modules, "rosbags.rosbag2", None)
    monkeypatch.setattr(sys, "executable", f"{prefix}/bin/python3")
    monkeypatch.setattr(sys, "prefix", prefix)
    monkeypatch.setattr(sys, "base_prefix", "/usr")
    with pytest.raises(InputError, match="reading a bag needs rosbags") as caught:
        require("rosbags.rosbag2", "reading a bag")
    return str(caught.value)


def test_the_systems_python_is_told_the_manuals_way_to_bag_support(monkeypatch):
    _, *commands = advice_without_rosbags(monkeypatch, "/usr").splitlines()
    assert len(commands) == 3
    assert "\n".join(map(str.strip, commands)) in (ROOT / "docs/install.md").read_text()


def test_a_virtual_environment_is_told_to_use_its_own_pip(monkeypatch):
    advice = advice_without_rosbags(monkeypatch, "/lab")
    assert advice.endswith(f"/lab/bin/python3 -m pip install {FROM_PIP}")


@pytest.mark.ros
def test_the_executables_ignore_another_python_on_the_path(tmp_path):
    messages = pytest.importorskip("softbot_models.msg", reason="the messages are not built")
    (tmp_path / "python3").write_text("#!/bin/sh\nexit 99\n")
    (tmp_path / "python3").chmod(0o755)
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    folders = (prefix / "lib/softbot_models" for prefix in Path(messages.__file__).parents)
    folder = next(folder for folder in folders if folder.is_dir())
    for name, flag, answer in [
        ("softbot", "--help", "usage"),
        ("contact_monitor", "--ros-args -p", "ROS refused its arguments"),
        ("follow_path.py", "--ros-args -p", "trailing -p flag"),
    ]:
        command = [f"{folder}/{name}", *flag.split()]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert answer in done.stdout + done.stderr


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
@pytest.mark.parametrize(
    "deleted", ["softbot_models/old.py", "softbot_models/gone/a.py", "launch/a.py", "config/a.yaml"]
)
def test_a_deletion_alone_takes_the_file_out_of_the_makefiles_copy(tmp_path, deleted):
    site, share = ".venv/lib/python3.11/site-packages", ".venv/share/softbot_models"
    kept = ["softbot_models/kept.py", "config/b", "examples/b", "launch/b", "resource/b"]
    generated = [
        f"{site}/softbot_models/{name}"
        for name in ("msg/_a.py", "srv/_a.py", "action/_a.py", "a.so")
    ]
    caches = ["softbot_models/gone/__pycache__/a.pyc"]
    for name in [deleted, *kept, *generated, *caches, f"{share}/package.xml", ".venv/built"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()

    def make():
        command = ["make", "-f", ROOT / "Makefile", "--old-file=.venv/built", ".venv/current"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    def copy(name):
        return tmp_path / (site if name.startswith("softbot_models") else share) / name

    make()
    assert copy(deleted).exists()
    for path in tmp_path.rglob("*"):
        os.utime(path, (1e9, 1e9))
    (tmp_path / deleted).unlink()
    make()
    assert not copy(deleted).exists() and not copy("softbot_models/gone").exists()
    assert all(copy(name).exists() for name in kept)
    assert all((tmp_path / name).exists() for name in generated)


@pytest.mark.ros
def test_the_transforms_message_has_upstreams_type_hash(graph):
    from rosbags.typesys import Stores, get_typestore
    from tf2_msgs.msg import TFMessage

    topic = graph.node.create_publisher(TFMessage, "transforms", 1).topic_name
    graph.until(lambda: graph.node.get_publishers_info_by_topic(topic))
    (writer,) = graph.node.get_publishers_info_by_topic(topic)
    assert writer.topic_type == "tf2_msgs/msg/TFMessage"
    if not hasattr(writer, "topic_type_hash"):
        pytest.skip("Humble has no type hashes")
    upstream = get_typestore(Stores.ROS2_JAZZY).hash_rihs01(writer.topic_type)
    assert str(writer.topic_type_hash) == upstream

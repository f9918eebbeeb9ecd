"""The command line for `ros2 bag play`, and the end of its process."""

import os
import signal
import subprocess
import sys
from itertools import takewhile

import bag_support as bags
import pytest
from support import SECOND

from softbot_models.common import InputError
from softbot_models.nodes.runner import PARENT_VARIABLE
from softbot_models.nodes.support.bag_player import (
    rosbag2_command,
    rosbag2_parameters,
    softbot_playback,
)
from softbot_models.nodes.support.tethered import tethered
from softbot_models.recordings import ReadOptions, TensionMap

PULL = bags.tensions(SECOND, [1, 2, 3])
MARKERS = bags.markers(SECOND, [[0, 0, 0.5]])
OTHERS = {
    "/clock": bags.make("rosgraph_msgs/Clock", bags.header(SECOND).stamp),
    "/tension_commands": PULL,
    "/arm1/tension_commands": PULL,
    "/cmd_vel": bags.twist(SECOND, 1.0),
}


def command(tmp_path, topics, namespace="", loop=False, **options):
    if not (bag := tmp_path / "bag").exists():
        bags.record(bag, [(name, SECOND, each) for name, each in (topics | OTHERS).items()])
    return rosbag2_command(bag, ReadOptions(**options), namespace, 1.0, loop)


def published(words):
    def values(flag):
        rest = words[words.index(flag) + 1 :] if flag in words else []
        return list(takewhile(lambda word: not word.startswith("--"), rest))

    rules = dict(rule.split(":=") for rule in values("--remap"))
    return {topic: rules.get(topic, topic) for topic in values("--topics")}


@pytest.mark.parametrize(("then", "now"), [("", ""), ("", "/arm1"), ("/a", ""), ("/a/b", "/arm1")])
def test_only_the_inputs_are_played_into_the_namespace(tmp_path, then, now):
    inputs = {"tendon_tensions": PULL, "markers": MARKERS, "carrier_twist": bags.twist(SECOND, 0.1)}
    words = command(tmp_path, {f"{then}/{name}": m for name, m in inputs.items()}, now.strip("/"))
    assert published(words) == {f"{then}/{name}": f"{now}/{name}" for name in inputs}
    assert "--clock" in words


def test_a_labs_own_names_become_ours(tmp_path):
    words = command(tmp_path, {"/load_cells": bags.floats([1, 2, 3]), "/mocap": MARKERS}, "arm1")
    assert published(words) == {"/load_cells": "/arm1/tendon_tensions", "/mocap": "/arm1/markers"}


def test_a_topic_for_each_cell_or_body_is_played_and_named_to_the_predictor(tmp_path):
    topics = {f"/cell_{i}": bags.wrench(SECOND, (0, 0, 1)) for i in (1, 2)}
    topics |= {f"/vrpn/{name}/pose": bags.body(SECOND, (0, 0, 1)) for name in ("tip", "mid")}
    names = published(command(tmp_path, topics, "a"))
    assert set(names) == set(topics) and names["/cell_1"] == "/a/tendon_tensions/cell_1"
    parameters = rosbag2_parameters(tmp_path / "bag", ReadOptions(), "a")
    assert parameters["tension_topics"] == f"{names['/cell_1']},{names['/cell_2']}"
    assert parameters["marker_topics"] == f"{names['/vrpn/mid/pose']},{names['/vrpn/tip/pose']}"


def test_markers_on_tf_stay_there(tmp_path):
    topics = {"/t": PULL, "/tf": bags.frames(SECOND, {"tip": (0, 0, 1)})}
    assert published(command(tmp_path, topics, "a", marker_names=["tip"]))["/tf"] == "/tf"
    parameters = rosbag2_parameters(tmp_path / "bag", ReadOptions(marker_names=["tip"]), "a")
    assert (parameters["marker_topics"], parameters["marker_names"]) == ("/tf", "[tip]")


def test_markers_that_would_be_lost_are_refused(tmp_path):
    topics = {f"/vrpn/{name}/pose": bags.body(SECOND, (0, 0, 1)) for name in ("red", "blue")}
    with pytest.raises(InputError, match=r"marker_names:=.*marker_topic:=none"):
        command(tmp_path, topics | {"/t": PULL})


def test_our_own_player_takes_over_the_names():
    options = ReadOptions(tensions=TensionMap("position", ["a", "b"]), marker_names=["tip"])
    flags, parameters = softbot_playback(options)
    assert " ".join(flags) == "--tension-field=position --marker-names tip --tendon-order a b"
    assert (parameters["tendon_order"], parameters["tension_field"]) == ("[]", "tensions")


def test_of_two_arms_the_namespace_or_an_argument_picks_one(tmp_path):
    arms = {"/a/tendon_tensions": PULL, "/b/tendon_tensions": PULL, "/a/markers": MARKERS}
    assert list(published(command(tmp_path, arms, "b"))) == ["/b/tendon_tensions"]
    with pytest.raises(InputError, match="choose with tension_topic:="):
        command(tmp_path, arms)
    words = command(tmp_path, arms, tension_topic="/a/tendon_tensions", marker_topic="none")
    assert published(words) == {"/a/tendon_tensions": "/tendon_tensions"}


@pytest.mark.parametrize("need_tensions", [True, False])
def test_a_bag_without_inputs_is_refused_and_not_played_whole(tmp_path, need_tensions):
    with pytest.raises(InputError, match="no topic"):
        command(tmp_path, {}, need_tensions=need_tensions)


def test_a_bag_without_metadata_names_the_remedy(tmp_path):
    command(tmp_path, {"/tendon_tensions": PULL})
    (tmp_path / "bag/metadata.yaml").write_text("[")
    with pytest.raises(InputError, match="reindex"):
        command(tmp_path, {})


def test_a_loop_does_not_repeat_the_delay(tmp_path):
    once, looped = (command(tmp_path, {"/t": PULL}, loop=loop) for loop in (False, True))
    assert "--delay" in once and "--loop" not in once
    assert "--delay" not in looped and "--loop" in looped


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_tethered_process_ends_with_its_parent(number):
    child = [sys.executable, "-c", "import time; print('up', flush=True); time.sleep(100)"]
    script = (
        f"import os, subprocess; os.environ[{PARENT_VARIABLE!r}] = str(os.getpid());"
        f"subprocess.run({tethered(child)!r})"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"up\n"
        os.kill(parent.pid, number)
        # The pipe closes when the last process that holds it has ended.
        assert parent.communicate(timeout=30)[0] == b""


def test_a_tethered_process_hands_on_its_exit_status():
    assert subprocess.run(tethered([sys.executable, "-c", "exit(7)"])).returncode == 7

"""ROS 1 bags, whole and damaged."""

import bz2
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from softbot_models.common import InputError
from softbot_models.recordings import ReadOptions, TensionMap, read_recording
from softbot_models.recordings.bags.bag import is_bag, is_ros1_bag, list_topics, open_bag

rosbag1 = pytest.importorskip("rosbags.rosbag1")
typesys = pytest.importorskip("rosbags.typesys")

START, STEP = 1_700_000_000 * 10**9, 10**7
STORE = typesys.get_typestore(typesys.Stores.ROS1_NOETIC)
for name, text in {
    "lab/msg/Cells": "Header header\ntime sampled\nfloat32[] force\n",
    "tf/msg/tfMessage": "geometry_msgs/TransformStamped[] transforms\n",
}.items():
    STORE.register(typesys.get_types_from_msg(text, name))


def make(kind, *values):
    return STORE.types[kind.replace("/", "/msg/")](*values)


def header(row, frame=""):
    stamp = make("builtin_interfaces/Time", *divmod(START + row * STEP, 10**9))
    return make("std_msgs/Header", row, stamp, frame)


UPRIGHT = make("geometry_msgs/Quaternion", 0, 0, 0, 1)


def arm_messages(rows):
    for row in rows:
        efforts, none = np.array([row, 2.0]), np.zeros(0)
        joints = make("sensor_msgs/JointState", header(row), ["a", "b"], none, none, efforts)
        pose = make("geometry_msgs/Pose", make("geometry_msgs/Point", row / 1e3, 0, 0.5), UPRIGHT)
        yield "/joint_states", row, joints
        yield "markers", row, make("geometry_msgs/PoseArray", header(row, "/world"), [pose])


def record(path, messages, compression="", chunk=3000, definitions=True):
    writer, connections = rosbag1.Writer(path), {}
    writer.chunk_threshold = chunk
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    with writer:
        for topic, row, message in messages:
            kind = message.__msgtype__
            if topic not in connections:
                text, digest = STORE.generate_msgdef(kind)
                connections[topic] = writer.add_connection(
                    topic, kind, msgdef=text * definitions, md5sum=digest
                )
            data = STORE.serialize_ros1(message, kind)
            writer.write(connections[topic], START + row * STEP + 1000, data)
    return path


def rows_of(path):
    """Return how many rows were read, after checking each against what was recorded."""
    (episode,) = read_recording(path)
    rows, samples = np.arange(len(episode.times)), np.arange(len(episode.markers))
    assert episode.origin == START and len(rows) - len(samples) in (0, 1)
    assert np.allclose(episode.times, rows / 100) and np.array_equal(episode.inputs[:, 0], rows)
    assert np.array_equal(episode.markers[:, 0, 0], samples / 1e3)
    return len(rows)


@pytest.mark.parametrize("compression", ["", "BZ2", "LZ4"])
def test_a_ros1_bag_is_read_under_any_name(tmp_path, compression):
    path = record(tmp_path / "run", arm_messages(range(50)), compression)
    assert is_bag(path) and is_ros1_bag(path) and rows_of(path) == 50
    assert [tuple(topic) for topic in list_topics(path).topics] == [
        ("/joint_states", "sensor_msgs/msg/JointState", 50),
        ("/markers", "geometry_msgs/msg/PoseArray", 50),
    ]


def test_standard_types_need_no_definition(tmp_path):
    assert rows_of(record(tmp_path / "a.bag", arm_messages(range(9)), definitions=False)) == 9


def test_a_folder_of_split_bags_is_one_recording(tmp_path):
    for name, first in {"run_9": 0, "run_9.orig": 0, "run_10": 20}.items():
        record(tmp_path / f"{name}.bag", arm_messages(range(first, first + 20)))
    assert is_ros1_bag(tmp_path) and rows_of(tmp_path) == 40
    (tmp_path / "converted.mcap").touch()
    assert not is_ros1_bag(tmp_path) and not is_ros1_bag(tmp_path / "converted.mcap")


def test_a_labs_own_type_is_read_from_the_bags_definition(tmp_path):
    cells = [
        ("/cells", k, make("lab/Cells", header(k), header(k).stamp, np.float32([k, 1])))
        for k in range(3)
    ]
    options = ReadOptions(tensions=TensionMap("force"))
    (episode,) = read_recording(record(tmp_path / "run.bag", cells), options)
    assert episode.inputs.tolist() == [[0, 1], [1, 1], [2, 1]]


def test_old_transforms_come_as_tf2s(tmp_path):
    shift = make("geometry_msgs/Transform", make("geometry_msgs/Vector3", 1, 2, 3), UPRIGHT)
    stamped = make("geometry_msgs/TransformStamped", header(0, "/world"), "/tip", shift)
    path = record(tmp_path / "run.bag", [("tf", 0, make("tf/tfMessage", [stamped]))])
    with open_bag(path) as bag:
        assert bag.topics == [("/tf", "tf2_msgs/msg/TFMessage", 1)]
        ((topic, _, message),) = bag.messages(bag.topics)
    (found,) = message.transforms
    assert (topic, found.header.frame_id, found.child_frame_id) == ("/tf", "world", "tip")
    assert found.transform.translation.z == 3


@pytest.mark.parametrize("compression", ["", "BZ2", "LZ4"])
def test_a_bag_that_is_cut_off_gives_what_is_there(tmp_path, compression):
    path = record(tmp_path / "run.bag", arm_messages(range(200)), compression)
    path.write_bytes(path.read_bytes()[: int(0.7 * path.stat().st_size)])
    with pytest.warns(UserWarning, match="cut off"):
        assert 100 < rows_of(path) < 200


@pytest.mark.parametrize("compression", ["", "BZ2"])
def test_the_open_chunk_of_a_killed_recorder_is_read(tmp_path, compression):
    """`rosbag record` writes the index's place and a chunk's length only as it closes them."""
    whole = record(tmp_path / "run.bag", arm_messages(range(50)), compression, chunk=10**6)
    data = bytearray(whole.read_bytes())
    place = data.index(b"index_pos=") + 10
    data[place : place + 8] = bytes(8)
    chunk = data.index(b"op=\x05") - 8
    length = chunk + 4 + struct.unpack_from("<I", data, chunk)[0]
    records = data[length + 4 : length + 4 + struct.unpack_from("<I", data, length)[0]]
    records = bz2.compress(bz2.decompress(records)[:-20]) if compression else records[:-20]
    (path := tmp_path / "run.bag.active").write_bytes(data[:length] + bytes(4) + records)
    with pytest.warns(UserWarning, match="cut off"):
        assert rows_of(path) == 50


@pytest.mark.parametrize(
    "data, cause",
    [(b"", "empty"), (b"#ROSBAG V1.2\n", "version 102"), (b"#ROSBAG V2.0\n", "no message")],
)
def test_a_bag_without_messages_is_refused_with_the_cause(tmp_path, data, cause):
    (tmp_path / "run.bag").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_recording(tmp_path / "run.bag")


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ros1")
    return {c: record(folder / f"{c}.bag", arm_messages(range(30)), c) for c in ("", "BZ2", "LZ4")}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=60)
@given(
    st.sampled_from(["", "BZ2", "LZ4"]),
    st.randoms(use_true_random=False),
    st.sampled_from([b"", b"\0", b"\xff" * 4, b"=", b"\x05"]) | st.binary(max_size=4),
    st.sampled_from([None, 0, 7, 10**9]),
)
def test_a_damaged_ros1_bag_gives_a_result_or_a_clear_error(bags, compression, random, piece, cut):
    data = bags[compression].read_bytes()
    at = random.choice([*range(100), *range(4100, len(data))])  # between them is padding
    path = bags[compression].with_name("damaged.bag")
    path.write_bytes(data[:at] + piece + data[at + (len(piece) if cut is None else cut) :])
    try:
        episodes = read_recording(path)
    except InputError as error:
        assert path.name in str(error)
    else:
        assert 0 < sum(len(episode.times) for episode in episodes) <= 30
        if compression == "BZ2":  # it has a checksum, so what is read is right
            for episode in episodes:
                rows = (episode.origin - START) / STEP + 100 * episode.times
                assert np.allclose(episode.inputs[:, 0], rows)


def test_a_labs_ros1_bag_gives_the_expected_reading(shared):
    (found,) = read_recording(shared / "lab_files/ros1_bag/run.bag")
    (expected,) = read_recording(shared / "lab_files/expected.csv")
    for name in ("times", "inputs", "marker_times", "markers"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-6)

import json
import shutil
import sqlite3
import sys
from pathlib import Path

import bag_support as bags
import numpy as np
import pytest
import yaml
from support import ROOT, SECOND, STEP

from softbot_models.common import InputError
from softbot_models.recordings import ReadOptions, TensionMap, read_recording, write_bag
from softbot_models.recordings.bags.bag import open_bag

START = 1_700_000_000 * SECOND
VALUES = np.arange(600.0).reshape(200, 3) / 16


def stream(make=bags.tensions, topic="/tendon_tensions", rows=range(200), delay=3_000_000):
    return [
        (topic, START + i * STEP + delay, make(START + i * STEP, VALUES[i % 200])) for i in rows
    ]


def inputs_of(path, **options):
    (episode,) = read_recording(path, ReadOptions(**options))
    assert episode.times == pytest.approx(np.arange(len(episode.times)) / 100)
    return episode.inputs


@pytest.mark.parametrize("lost_metadata", [False, True])
@pytest.mark.parametrize(
    ("storage", "compression"),
    [
        ("MCAP", "NONE"),
        ("MCAP", "STORAGE"),
        ("MCAP", "FILE"),
        ("SQLITE3", "NONE"),
        ("SQLITE3", "FILE"),
        ("SQLITE3", "MESSAGE"),
    ],
)
def test_every_storage_opens_as_a_folder_and_as_a_bare_file(
    tmp_path, storage, compression, lost_metadata
):
    path = bags.record(tmp_path / "bag", stream(), storage, compression).rename(
        tmp_path / "run #1?"
    )
    if lost_metadata:
        (path / "metadata.yaml").unlink()
    assert np.array_equal(inputs_of(path), VALUES)
    assert np.array_equal(inputs_of(next(path.glob("bag.*"))), VALUES)


def test_a_split_bag_is_read_in_the_order_of_its_numbers(tmp_path):
    (tmp_path / "bag").mkdir()
    for part in range(20):
        written = bags.record(
            tmp_path / f"bag_{part}", stream(rows=range(10 * part, 10 * part + 10))
        )
        shutil.move(written / f"bag_{part}.mcap", tmp_path / "bag")
    assert np.array_equal(inputs_of(tmp_path / "bag"), VALUES)


@pytest.mark.parametrize(
    ("make", "mapping"),
    [
        (lambda stamp, v: bags.floats(v), TensionMap()),
        (lambda stamp, v: bags.floats((v - 1) / 2, 32), TensionMap(scale=[2], offset=[1, 1, 1])),
        (
            lambda stamp, v: bags.joints(stamp, ["c", "wrist", "a", "b"], [v[2], 9, *v[:2]]),
            TensionMap(order=["a", "b", "c"]),
        ),
        (lambda stamp, v: bags.motors(stamp, v[::-1]), TensionMap("motors.force", order=[2, 1, 0])),
    ],
)
def test_tensions_come_from_whatever_a_lab_publishes(tmp_path, make, mapping):
    assert np.array_equal(
        inputs_of(bags.record(tmp_path / "bag", stream(make, "/cells")), tensions=mapping), VALUES
    )


def test_a_humble_bag_needs_only_a_labs_own_definition(tmp_path):
    ours = bags.as_humble(bags.record(tmp_path / "ours", stream(), "SQLITE3"))
    assert np.array_equal(inputs_of(ours), VALUES)
    theirs = bags.as_humble(bags.record(tmp_path / "theirs", stream(bags.motors), "SQLITE3"))
    with pytest.raises(InputError, match=r"no definition of lab_msgs/msg/Motors.*--msg-path"):
        inputs_of(theirs, tensions=TensionMap("motors.force"))
    (tmp_path / "Motor.msg").write_text(bags.MOTOR)
    (tmp_path / "Motors.msg").write_text(bags.MOTORS)
    assert np.array_equal(
        inputs_of(theirs, tensions=TensionMap("motors.force"), msg_path=[tmp_path]), VALUES
    )
    with pytest.raises(InputError, match="Did you mean 'force'"):
        inputs_of(theirs, tensions=TensionMap("motors.forse"), msg_path=[tmp_path])


def test_doubt_lists_the_topics_and_names_the_flag(tmp_path):
    two = [m for side in ("left", "right") for m in stream(topic=f"/{side}/tendon_tensions")]
    seen = stream(lambda stamp, v: bags.markers(stamp, [v + 1]), "/left/markers")
    path = bags.record(tmp_path / "bag", two + seen)
    with pytest.raises(
        InputError, match=r"(?s)--tension-topic.*/left/markers  geometry_msgs/msg/PoseArray"
    ):
        read_recording(path)
    left, right = (
        read_recording(path, ReadOptions(tension_topic=f"/{s}/tendon_tensions"))[0]
        for s in ("left", "right")
    )
    assert left.markers.shape == (200, 1, 3) and not right.markers.size


def test_streams_are_aligned_by_stamp_and_gaps_split_episodes(tmp_path):
    held = stream(rows=[*range(100), *range(300, 400)])
    seen = stream(
        lambda stamp, v: bags.markers(stamp, [1000 * (v + 1)]),
        "/poses",
        range(0, 400, 4),
        80_000_000,
    )
    broken = [
        ("/tendon_tensions", START + 5 * STEP, bags.tensions(START + 4 * STEP, v))
        for v in ([1], [np.nan] * 3)
    ]
    with pytest.warns(UserWarning, match="left out 1"):
        episodes = read_recording(
            bags.record(tmp_path / "bag", held + seen + broken), ReadOptions(length_unit="mm")
        )
    assert [len(episode.times) for episode in episodes] == [100, 100]
    for episode in episodes:
        assert episode.marker_times == pytest.approx(episode.times[::4])
        assert episode.markers[:, 0] == pytest.approx(episode.inputs[::4] + 1)


@pytest.mark.parametrize(
    ("storage", "compression"),
    [("MCAP", "NONE"), ("MCAP", "STORAGE"), ("SQLITE3", "NONE"), ("SQLITE3", "FILE")],
)
def test_a_bag_cut_in_mid_write_gives_what_can_be_read(tmp_path, storage, compression):
    path = bags.record(tmp_path / "bag", stream(rows=range(20_000)), storage, compression)
    (path / "metadata.yaml").unlink()
    (file,) = path.iterdir()
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 6 // 10 + 7])
    with pytest.warns(UserWarning, match="cut off"):
        inputs = inputs_of(path)
    assert 5000 < len(inputs) < 20_000
    assert np.array_equal(inputs, np.tile(VALUES, (100, 1))[: len(inputs)])


def test_rows_that_are_still_in_the_write_ahead_log_are_read(tmp_path):
    path = bags.record(tmp_path / "bag", stream(rows=range(100)), "SQLITE3")
    database = sqlite3.connect(path / "bag.db3")
    database.execute("PRAGMA journal_mode = WAL")
    for _, time, message in stream(rows=range(100, 200)):
        data = bytes(bags.STORE.serialize_cdr(message, message.__msgtype__))
        database.execute(
            "INSERT INTO messages (topic_id, timestamp, data) VALUES (1, ?, ?)", (time, data)
        )
    database.commit()
    with pytest.warns(UserWarning, match="cut off"):
        assert np.array_equal(inputs_of(path), VALUES)
    database.close()


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("mcap/talker", 20),
        ("sqlite3/talker", 20),
        ("mcap/wbag", 6074),
        ("sqlite3/wbag", 6074),
        ("empty_bag", 0),
    ],
)
def test_rosbag2s_own_bags_open_and_get_their_topics_listed(shared, softbot, name, count):
    with open_bag(shared / "bags" / name) as bag:
        assert sum(1 for _ in bag.messages(bag.topics)) == count
    status, _, err = softbot("replay", shared / "bags" / name)
    assert status == 2 and f"{count} messages on" in err and "--tension-topic" in err


def test_a_written_bag_comes_back_and_is_never_written_over(run, tmp_path):
    write_bag([run, run], tmp_path / "runs.mcap")
    for episode in read_recording(tmp_path / "runs.mcap"):
        assert np.array_equal(episode.inputs, run.inputs) and np.array_equal(
            episode.markers, run.markers
        )
    with pytest.raises(InputError, match="exists"):
        write_bag([run], tmp_path / "runs.mcap")
    assert [path.name for path in tmp_path.iterdir()] == ["runs.mcap"]


def test_bags_of_the_first_message_format_still_open():
    with open_bag(ROOT / "test/formats/outputs_1.mcap") as bag:
        assert sum(1 for _ in bag.messages(bag.topics)) == 2 * 51
    assert len(read_recording(ROOT / "resource/example_bag")[0].times) == 601


@pytest.mark.ros
def test_mcap_and_rclpy_read_our_bags_and_the_hashes_are_rosidls(softbot, tmp_path):
    serialization = pytest.importorskip("rclpy.serialization", reason="ROS 2 is not installed")
    from mcap.reader import make_reader

    from softbot_models import msg

    softbot("replay", ROOT / "resource/example_bag", "-o", "out")
    with open(tmp_path / "out/out.mcap", "rb") as stream:
        records = list(make_reader(stream).iter_messages())
    assert len(records) == 3 * 601
    for schema, _, record in records:
        assert schema.encoding == "ros2msg" and b"std_msgs/Header" in schema.data
        message = serialization.deserialize_message(
            record.data, getattr(msg, schema.name.split("/")[-1])
        )
        assert message.header.stamp.sec == record.log_time // SECOND
    for folder in (tmp_path / "out", ROOT / "resource/example_bag"):
        metadata = yaml.safe_load((folder / "metadata.yaml").read_text())[
            "rosbag2_bagfile_information"
        ]
        for topic in (entry["topic_metadata"] for entry in metadata["topics_with_message_count"]):
            description = Path(sys.prefix, "share", topic["type"] + ".json")
            if description.exists():
                hashes = json.loads(description.read_text())["type_hashes"]
                assert topic["type_description_hash"] == hashes[0]["hash_string"]

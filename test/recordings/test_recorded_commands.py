"""The commands that a recording holds beside its measured inputs."""

import warnings

import bag_support as bags
import numpy as np
import pytest
from numpy.testing import assert_allclose

from softbot_models.recordings import ReadOptions, TensionMap, read_recording, write_csv
from softbot_models.recordings.reading import read_samples

OTHERS = "tension1,tension2,qx1,qy1,qz1,qw1,imu1_qx,imu1_qy,imu1_qz,imu1_qw"


@pytest.mark.parametrize("markers", [0, 1])
def test_commands_are_read_and_written_and_no_optional_column_is_a_marker(tmp_path, markers):
    path, tail = tmp_path / "run.csv", ",0.1,0.2,0.3" * markers + ",7" * 10
    header = "t,command2,u1,u2,Command_1" + ",x1,y1,z1" * markers + f",{OTHERS}"
    path.write_text(f"{header}\n0,,1,2,{tail}\n0.1,6,1,2,5{tail}\n0.2,8,1,2,7{tail}\n")
    for _ in range(2):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            [episode] = read_recording(path)
        assert (episode.inputs.shape, episode.markers.shape) == ((3, 2), (3, markers, 3))
        assert_allclose(
            np.column_stack(episode.measurements["commands"]), [[0.1, 5, 6], [0.2, 7, 8]]
        )
        write_csv([episode], path)


def test_commands_that_do_not_match_the_inputs_are_left_out_aloud(tmp_path):
    (path := tmp_path / "run.csv").write_text("t,u1,u2,command1\n0,1,2,go\n")
    with pytest.warns(UserWarning, match="left out 'command1'"):
        assert not read_recording(path)[0].measurements


def test_columns_of_other_names_can_be_the_commands(tmp_path):
    (path := tmp_path / "run.csv").write_text("t,u1,goal\n0,1,2\n")
    options = ReadOptions({"command1": "goal"}, tensions=TensionMap(scale=[3]))
    assert read_recording(path, options)[0].measurements["commands"].values.tolist() == [[6]]


def recorded(path, topic, command):
    """Record inputs at 100 Hz that take 2 ms to arrive, and a command 5 ms after every second."""
    stamps = [10**12 + k * 10**7 for k in range(10)]
    messages = [("/arm/tendon_tensions", t + 2 * 10**6, bags.tensions(t, [1, 2])) for t in stamps]
    for k, stamp in enumerate(stamps[::2]):
        messages.append((topic, stamp + 7 * 10**6, command(stamp + 5 * 10**6, [k, 9])))
    return bags.record(path / "bag", messages)


@pytest.mark.parametrize("clock", [0, 10**11])
def test_a_bag_gives_its_commands_on_the_inputs_clock_and_never_plays_them(
    softbot, tmp_path, clock
):
    bag = recorded(tmp_path, "/arm/tension_commands", lambda t, u: bags.tensions(t - clock, u))
    times, values = read_recording(bag)[0].measurements["commands"]
    assert_allclose(times, 0.005 + 0.02 * np.arange(5))
    assert values[:, 0].tolist() == [0, 1, 2, 3, 4]
    assert {sample.topic for sample in read_samples(bag)} == {"tendon_tensions"}
    assert not read_recording(bag, ReadOptions(recorded_commands="none"))[0].measurements
    status, out, _ = softbot("convert", bag, "-o", "out.csv")
    assert status == 0 and "command2" in out
    held = read_recording("out.csv")[0].measurements["commands"].values[:, 0]
    assert held.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4]


def test_another_topic_gives_commands_only_if_it_is_named(tmp_path):
    bag = recorded(tmp_path, "/other/tension_commands", bags.tensions)
    assert not read_recording(bag)[0].measurements
    named = ReadOptions(recorded_commands="/other/tension_commands")
    assert len(read_recording(bag, named)[0].measurements["commands"].times) == 5


def test_a_drives_own_commands_are_mapped_as_its_readings_are(tmp_path):
    bag = recorded(tmp_path, "/drive/commands", lambda _, u: bags.floats(u))
    mapping = TensionMap(order=[1, 0], scale=[2])
    options = ReadOptions(tensions=mapping, recorded_commands="/drive/commands")
    times, values = read_recording(bag, options)[0].measurements["commands"]
    assert (times[1], values[1].tolist()) == (pytest.approx(0.025), [18, 2])

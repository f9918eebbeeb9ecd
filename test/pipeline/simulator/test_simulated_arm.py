import numpy as np
import pytest
from support import STEP

from softbot_models.files import shipped
from softbot_models.pipeline.simulator.simulated_arm import SimulatedArm, SimulatorSettings
from softbot_models.recordings import Episode, read_recording, write_csv
from softbot_models.rod import load_arm

FILE = shipped("config/two_sections.yaml")
STRAIGHT = [[0.018, 0, 0.12], [0, 0.018, 0.24], [-0.015, 0, 0.33], [0, 0, 0.42]]


def test_the_markers_are_the_arm_files_unless_even_ones_are_asked_for():
    ((_, _, own),) = SimulatedArm(load_arm(FILE), SimulatorSettings()).advance(0)
    assert own == pytest.approx(np.array(STRAIGHT), abs=1e-6)
    settings = SimulatorSettings(marker_count=2, use_arm_markers=False)
    ((_, _, even),) = SimulatedArm(load_arm(FILE), settings).advance(0)
    assert even == pytest.approx(np.array([[0, 0, 0.21], [0, 0, 0.42]]), abs=1e-6)


def test_motors_pay_out_and_keep_to_their_pull_range():
    arm = SimulatedArm(load_arm(FILE), SimulatorSettings())
    arm.command([0.002, -0.001, -0.001, -1, -0.01, -0.01])
    for step in range(30):
        ((_, pulls, markers),) = arm.advance(step * STEP)
    assert pulls.tolist() == [0.002, -0.001, -0.001, -0.028, -0.01, -0.01]
    assert 0.005 < markers[-1, 0] < 0.1
    assert "clipped" in str(arm.health(""))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], STRAIGHT),
        (["--markers", 10], [[0, 0, 0.042 * (i + 1)] for i in range(10)]),
        (["--arc-lengths", 0.1, 0.42], [[0, 0, 0.1], [0, 0, 0.42]]),
    ],
)
def test_simulate_takes_the_arm_files_markers_or_the_flags(softbot, flags, expected):
    write_csv([Episode.from_rows([0, 0.01], np.zeros((2, 6)))], "in.csv")
    assert softbot("simulate", "in.csv", "--arm", FILE, "-o", "out.csv", *flags)[0] == 0
    assert read_recording("out.csv")[0].markers[1] == pytest.approx(np.array(expected), abs=1e-6)


def test_a_push_bends_the_arm_until_it_times_out_or_is_ended():
    def sideways(*pushes):
        arm, path = SimulatedArm(load_arm(), SimulatorSettings()), []
        for step in range(30):
            for push in pushes:
                if push[0] == step:
                    arm.push(*push[1:])
            path += [markers[-1, 1] for _, _, markers in arm.advance(step * STEP)]
        return np.array(path), arm.health("")

    force = (0, 0.1, 0)
    timed, lasting = (sideways((5, force, 0.4, seconds))[0] for seconds in (0.1, 60))
    assert abs(timed[4]) < 1e-9 and timed[14] == lasting[14] > 0.005 and timed[15] < lasting[15]
    assert sideways((5, force, 0.4, 60), (15, force, 0.4, 0))[0] == pytest.approx(timed)
    for bad in [
        (force, 9, 1),
        (force, 0.4, np.inf),
        ((np.nan, 0, 0), 0.4, 1),
        ((0, 1e30, 0), 0.4, 1),
    ]:
        path, health = sideways((5, *bad))
        assert (
            len(path) == 30 and np.abs(path).max() < 1e-9 and "dropped 1 pushes" in health.message
        )


@pytest.mark.parametrize(
    ("drive", "expected"),
    [
        ({}, [1, 1, 1, 1]),
        ({"drive_delay": 0.02}, [0, 0, 1, 1]),
        ({"drive_delay": 0.0125}, [0, 0.75, 1, 1]),
        ({"drive_lag": 0.03}, 1 - np.exp(-np.arange(1, 5) / 3)),
        ({"drive_lag": 0.03, "drive_delay": 0.01}, 1 - np.exp(-np.arange(4) / 3)),
    ],
)
def test_the_inputs_that_act_follow_the_drives_delay_and_lag(drive, expected):
    arm, ideal = (SimulatedArm(load_arm(), SimulatorSettings(**each)) for each in (drive, {}))
    arm.command([8, 0, 0])
    for step, share in enumerate(expected):
        ((_, inputs, markers),) = arm.advance(step * STEP)
        ideal.command(inputs)
        assert inputs == pytest.approx([8 * share, 0, 0])
        assert markers == pytest.approx(next(ideal.advance(step * STEP))[2], abs=1e-12)

"""Faults of the drive and its sensors, with simulator, predictor, monitor and controller."""

import numpy as np
import pytest
from supervisor_support import Rig

from softbot_models.backbone import load_model
from softbot_models.common import InputError
from softbot_models.contact.alarm import Level
from softbot_models.pipeline.simulator.demo_scene import demo_scene

pytestmark = pytest.mark.slow

LEFT, RIGHT = np.array([-0.031, 0.08, 0.4902]), np.array([-0.031, -0.08, 0.4902])


class Drive:
    """Stands between a rig and its arm. ``acts`` changes commands, and ``reads`` the readings."""

    def __init__(self, rig):
        self.arm, rig.arm = rig.arm, self
        self.acts = self.reads = lambda inputs: inputs
        self.last, self.inputs, self.tips = None, None, []

    def command(self, inputs):
        self.last = np.array(inputs)

    def advance(self, now):
        if self.last is not None:
            self.arm.command(self.acts(self.last))
        for stamp, inputs, markers in self.arm.advance(now):
            self.inputs = inputs
            self.tips.append(markers[-1])
            yield stamp, self.reads(self.inputs), markers

    def top_speed(self, steps):
        return 100 * np.linalg.norm(np.diff(self.tips[-steps:], axis=0), axis=1).max()


def started(model, **settings):
    rig = Rig(model, {"marker_noise": 1e-4}, **settings)
    drive = Drive(rig)
    rig.run(3)
    rig.supervisor.enable(True)
    return rig, drive


def bent(model, **settings):
    rig, drive = started(model, **settings)
    outcomes = rig.send(LEFT)
    rig.run(120)
    assert outcomes[0].success
    return rig, drive


def stalled(drive, which=slice(None)):
    held = drive.inputs.copy()

    def acts(command):
        command = command.copy()
        command[which] = held[which]
        return command

    return acts


def ends_in_a_following_error_and_resumes_gently(rig, drive, target, fault, steps):
    drive.acts = fault
    outcomes = rig.send(target)
    rig.run(steps)
    assert not outcomes[0].success and "following error" in outcomes[0].message
    assert rig.health.level == Level.ERROR and "following error" in rig.health.message
    assert not rig.send(target)[0].success
    span = np.ptp(rig.supervisor.model.input_range, axis=0)
    assert np.all(np.abs(drive.last - drive.inputs) < 0.02 * span)
    drive.acts = lambda inputs: inputs
    rig.run(60)
    assert drive.top_speed(60) < 0.15 and "following error" in rig.health.message


@pytest.mark.parametrize(
    "fault",
    [
        lambda drive: lambda command: 0 * command,
        stalled,
        lambda drive: stalled(drive, 2),
        lambda drive: lambda command: command * [1, 0, 1],
    ],
    ids=["off", "stop button", "stall", "snapped"],
)
def test_a_drive_that_does_not_follow_ends_the_goal_and_power_back_moves_nothing(model, fault):
    rig, drive = bent(model)
    ends_in_a_following_error_and_resumes_gently(rig, drive, RIGHT, fault(drive), 500)
    rig.supervisor.enable(True)
    outcomes = rig.send(RIGHT)
    rig.run(200)
    assert outcomes[0].success and drive.top_speed(200) < 0.6


def test_a_small_move_on_a_stalled_drive_is_not_called_out_of_reach(model):
    rig, drive = bent(model)
    near = [-0.031, 0.075, 0.4912]
    ends_in_a_following_error_and_resumes_gently(rig, drive, near, stalled(drive), 300)


@pytest.fixture(scope="module")
def motor_model(tmp_path_factory):
    return load_model(demo_scene("two_sections", tmp_path_factory.mktemp("scene")).model)


@pytest.mark.parametrize("fault", ["stall", "backwards"])
def test_a_motor_that_stalls_or_runs_backwards_is_a_following_error(motor_model, fault):
    rig, drive = started(motor_model)
    rig.run(50)
    backwards = np.array([1, 1, 1, -1, 1, 1])
    acts = stalled(drive) if fault == "stall" else lambda command: command * backwards
    ends_in_a_following_error_and_resumes_gently(rig, drive, [0.1, 0, 0.39], acts, 300)
    assert drive.top_speed(360) < 0.6


def test_an_unplugged_load_cell_does_not_release_its_tendon(model):
    rig, drive = bent(model)
    held = drive.last
    drive.reads = lambda inputs: inputs * [1, 0, 1]
    rig.run(300)
    assert np.abs(drive.last - held).max() < 1 and drive.top_speed(300) < 0.6
    assert rig.health.level == Level.ERROR
    with pytest.raises(InputError, match="not enabled"):
        rig.supervisor.enable(True)


@pytest.mark.parametrize("markers", [True, False])
@pytest.mark.parametrize(
    "reads",
    [
        lambda inputs, _: inputs * [1, 0, 1],
        lambda inputs, _: inputs * np.nan,
        lambda inputs, _: inputs + np.array([60, 0, 0]),
        lambda inputs, step: inputs + np.array([20 * (step % 25 == 0), 0, 0]),
        lambda inputs, step: inputs + np.array([1000 * (step % 25 == 7), 0, 0]),
    ],
    ids=["unplugged", "nan", "far off", "spiking", "spiking out of range"],
)
def test_it_is_not_enabled_on_a_bad_reading(model, reads, markers):
    rig, drive = bent(model, max_inputs=[10])
    rig.predictor.settings = rig.predictor.settings.changed({"use_markers": markers})
    rig.supervisor.enable(False)
    drive.reads = lambda inputs: reads(inputs, len(drive.tips))
    for _ in range(4):
        for _ in range(100):
            rig.now += 10**7
            ((stamp, inputs, seen),) = drive.advance(rig.now)
            if state := rig.predictor.push(stamp, inputs):
                rig.predictor.observe(stamp, seen.ravel().tolist())
                assert rig.supervisor.on_state(state, stamp) is None
                rig.supervisor.on_status(rig.monitor.judge(stamp, state, stamp)[-1])
            assert rig.supervisor.on_tick(stamp) is None
        with pytest.raises(InputError, match="not enabled, because"):
            rig.supervisor.enable(True)


def test_it_stops_sending_beside_another_publisher(model):
    rig, _ = started(model)
    outcomes = rig.send(LEFT)
    last = rig.run(10)[-1]
    rig.supervisor.overhear(last + 0.1)
    assert "another publisher" in outcomes[0].message and not len(rig.run(60))
    assert rig.health.level == Level.ERROR
    rig.supervisor.enable(True)
    assert rig.run(1)[0] == pytest.approx(last + 0.1)

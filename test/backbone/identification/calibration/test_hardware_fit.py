"""The faults of hardware in a fit, and what a user can tell it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import free_run_error

from softbot_models.actuators import Servo
from softbot_models.backbone import load_model
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification import fit_model
from softbot_models.backbone.identification.calibration.arm_parameters import Scope
from softbot_models.backbone.identification.calibration.calibration import Calibration
from softbot_models.backbone.identification.calibration.hardware import (
    simplest,
    with_room_for_faults,
    with_usual_faults,
)
from softbot_models.backbone.identification.calibration.hypothesis import Hypothesis
from softbot_models.backbone.identification.calibration.level import SLOPE, is_level, with_slope
from softbot_models.backbone.identification.calibration.unknowns import Unknowns
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.backbone.identification.first_guess import Guess
from softbot_models.backbone.identification.least_squares import Fit, Noise, Problem
from softbot_models.backbone.identification.preparation import prepare
from softbot_models.backbone.sensors import Markers
from softbot_models.cli.main import main
from softbot_models.common import InputError
from softbot_models.recordings import Episode, read_recording
from softbot_models.rod import Arm, Marker, Motor, Section, Tendon, load_arm, save_arm
from softbot_models.rod.elements import Hysteresis

SOFT = Arm.of_sections(
    [Section(0.25, 0.01, 1e6, 3.5e5, 0.08)],
    (0, 0, 9.81),
    [Tendon(0.008, angle, 4) for angle in (0, 120, 240)],
    damping=2e-4,
    markers=(Marker(0.12), Marker(0.25)),
)


def model_of(arm):
    capture = Capture(arm.marker_arc_lengths, arm.marker_offsets)
    return rod_model(arm, capture, arm.input_range, np.eye(3), {}, 0.01, 4)


def motion(arm, seconds, seed, drive=lambda inputs: inputs):
    script = excitation(SOFT, seconds, seed=seed)
    markers = model_of(arm).predict(script.times, inputs := drive(script.inputs))
    return Episode.from_rows(script.times, inputs, np.random.default_rng(0).normal(markers, 5e-5))


def poses(arm, seed):
    times, inputs = 2.0 * np.arange(14), np.random.default_rng(seed).uniform(0, 4, (14, 3))
    return Episode.from_rows(times, inputs, model_of(arm).predict(times, inputs, settled=True))


def write(path, episode, commands=None):
    names = ["t", "u1", "u2", "u3", *(f"{axis}{i}" for i in (1, 2) for axis in "xyz")]
    columns = [episode.times, episode.inputs, episode.markers.reshape(-1, 6)]
    if commands is not None:
        names, columns = [*names, "command1", "command2", "command3"], [*columns, commands]
    np.savetxt(path, np.column_stack(columns), "%.7f", ",", header=",".join(names), comments="")
    return str(path)


def unknowns_with_faults(drawing):
    capture = Capture(drawing.marker_arc_lengths, drawing.marker_offsets, lag=0.1)
    guess = with_usual_faults(Guess(drawing, capture, 0.0, ()), [excitation(SOFT, 5)], True)
    markers = Markers(capture=guess.capture, noise_std=1.0)
    return Unknowns(with_room_for_faults(drawing), guess.arm, markers, scope=Scope(faults=True))


def calibration_with_faults(episode, lag=0.0, shift=0.0, drawing=SOFT):
    frame = np.eye(4)
    frame[0, 3] = shift
    capture = Capture(SOFT.marker_arc_lengths, SOFT.marker_offsets, frame, lag)
    guess = Guess(drawing, capture, 0.0, ())
    return Calibration(drawing, guess, [episode], False, scope=Scope(faults=True))


@pytest.mark.parametrize(("lag", "cameras"), [(0.3, 0.025), (0.1, 0.02), (-0.01, -0.025)])
def test_the_cameras_get_half_of_a_lag_and_at_most_25_ms(lag, cameras):
    calibration = calibration_with_faults(episode := motion(SOFT, 5, 1), lag)
    calibration.refine([episode], 0)
    for _ in range(2):
        calibration.settle_drive()
        motor = calibration.arm.motors[0]
        assert calibration.capture.lag == pytest.approx(cameras)
        assert motor.delay + motor.lag + cameras == pytest.approx(lag)


def test_a_lag_that_is_too_short_for_a_servo_leaves_the_latency_to_the_cameras():
    drawing, episode = replace(SOFT, motors=(Motor(lag=0.002),) * 3), motion(SOFT, 5, 1)
    calibration = calibration_with_faults(episode, 0.03, drawing=drawing)
    calibration.refine([episode], 0)
    calibration.settle_drive()
    assert (calibration.capture.lag, calibration.arm.motors[0].delay) == (0.03, 0)


@pytest.mark.parametrize("limited", [False, True])
def test_a_rate_limit_that_the_arm_has_once_outrun_is_dropped(limited):
    calibration = calibration_with_faults(motion(SOFT, 5, 1), 0.025)
    arm, script = calibration.arm, excitation(SOFT, 5, seed=1)
    free = replace(arm, motors=tuple(replace(motor, max_rate=None) for motor in arm.motors))
    times, inputs = script.times, script.inputs.copy()
    inputs[times > times[-1] - 0.3] = 4 * (inputs[times > times[-1] - 0.3][0] < 2)
    markers, quick = (
        model_of(each).predict(times, inputs, times - calibration.capture.lag)
        for each in (arm, free)
    )
    if not limited:
        markers[times > times[-1] - 0.3] = quick[times > times[-1] - 0.3]
    calibration.refine([Episode.from_rows(times, inputs, markers)], 0)
    calibration.settle_drive()
    assert calibration.arm.motors[0].max_rate == (arm.motors[0].max_rate if limited else None)


@pytest.mark.slow
@pytest.mark.parametrize(("shift", "found"), [(6e-4, 0.0), (3e-3, 3e-3)])
def test_a_faulty_arm_keeps_no_shift_that_the_rod_could_have_made_up(shift, found):
    episode = motion(SOFT, 5, 1)
    episode = replace(episode, markers=episode.markers + np.array([shift, 0, 0]))
    calibration = calibration_with_faults(episode, shift=shift)
    calibration.refine([episode], 3)
    calibration.prune()
    assert calibration.setup.capture.shift == pytest.approx((found, 0, 0), rel=0.1, abs=found / 10)


@pytest.mark.parametrize(("mounting", "level"), [(0, True), (-90, True), (30, False)])
def test_gravity_gives_the_tilt_of_the_base_in_a_level_capture_frame(mounting, level):
    frame = np.eye(4)
    frame[:3, :3] = Rotation.from_euler("x", mounting, degrees=True).as_matrix()
    capture = Capture(SOFT.marker_arc_lengths, SOFT.marker_offsets, frame)
    unknowns = Unknowns(SOFT, SOFT, Markers(capture=capture, noise_std=1.0))
    values, free = np.zeros(unknowns.size), unknowns.among("gravity", "capture.turn")
    assert is_level(unknowns.setup(values)) == level
    if level:
        down = 9.81 * Rotation.from_rotvec([-0.02, 0, 0]).apply([0, 0, 1])
        sag = Problem.differenced(lambda v: (unknowns.setup(v).arm.gravity - down)[None, None], 1.0)
        noises = [Noise(1e6, 0.01), SLOPE]
        fit = Fit(with_slope(sag, unknowns), values, free, 1 + values, noises).minimised(20)
        turn = unknowns.setup(fit.values).capture.turn
        assert turn == pytest.approx((np.radians(mounting) + 0.02, 0, 0), abs=1e-3)


def test_an_arm_whose_faults_are_all_dropped_is_as_plain_as_its_drawing():
    unknowns = unknowns_with_faults(SOFT)
    first = unknowns.setup(np.zeros(unknowns.size)).arm
    assert len(first.elements) == 3 and first.motors[2].max_rate and first.motors[2].backlash
    arm = simplest(unknowns.setup(unknowns.nominal).arm, SOFT)
    assert arm.plain and not arm.elements and arm.tendons == SOFT.tendons


def test_fixed_values_stay_whatever_the_others_do():
    fixed = ("creep", "hysteresis", "motors[1].lag", "gravity", "mass", "shear_modulus", "drag")
    drawing = replace(SOFT, motors=(Motor(lag=0.1),) * 3, fixed=fixed)
    unknowns = unknowns_with_faults(drawing)
    arm = simplest(unknowns.setup(np.where(unknowns.among("payload"), -1, 0.5)).arm, drawing)
    assert (arm.gravity, arm.mass, arm.shear_modulus, arm.drag) == ((0, 0, 9.81), 0.08, 3.5e5, 0)
    assert not arm.elements and arm.youngs_modulus != 1e6
    assert [motor.lag == 0.1 for motor in arm.motors] == [False, True, False]


@pytest.mark.slow
def test_a_servo_backlash_and_hysteresis_that_the_drawing_lacks_are_found():
    motors = (Motor(lag=0.12, backlash=0.15),) * 3
    true = replace(SOFT, motors=motors, elements=(Hysteresis(0.2, 0.5),))
    model = fit_model(
        [motion(true, 8, 1)], replace(SOFT, fixed=("creep", "friction")), method="rod"
    )
    for motor in model.arm.motors:
        assert (motor.lag, motor.backlash) == pytest.approx((0.12, 0.15), rel=0.15)
        assert motor.max_rate is None and motor.delay < 0.005
    assert [element.share for element in model.arm.elements] == [pytest.approx(0.2, rel=0.2)]
    names = {row["name"] for row in model.report["calibration"]}
    assert names >= {"motors[2].lag", "hysteresis[0].reach"}
    assert not names & {"creep[0].time", "motors[0].max_rate"}
    assert model.servo is None and free_run_error(model, motion(true, 4, 2)) < 0.5
    assert model.with_payload(0.01).arm.motors == model.arm.motors


@pytest.mark.slow
def test_commands_beside_measured_inputs_give_the_servo_once(tmp_path, capsys):
    servo = Servo((0.02,) * 3, (0.1,) * 3, (0.0,) * 3)
    episode = motion(SOFT, 5, 1, lambda commands: servo.response(commands, 0.01))
    run = write(tmp_path / "run.csv", episode, excitation(SOFT, 5, seed=1).inputs)
    save_arm(replace(SOFT, motors=(Motor(lag=0.15),) * 3), drawing := tmp_path / "arm.yaml")
    files = ["--arm", drawing, "-o", tmp_path / "m.npz", "--calibrated-arm", tmp_path / "out.yaml"]
    assert main(["fit", run, "--method", "rod", *map(str, files)]) == 0
    assert "command to input" in capsys.readouterr().out
    model = load_model(tmp_path / "m.npz")
    assert model.servo.stages[0].lag == pytest.approx(servo.lag, rel=0.02)
    assert not any(motor.lag for motor in model.arm.motors) and abs(model.capture.lag) < 0.002
    assert load_arm(tmp_path / "out.yaml").motors[0].lag == pytest.approx(0.1, rel=0.02)


@pytest.mark.slow
def test_known_payloads_give_the_scale_of_forces(tmp_path):
    true = replace(SOFT, youngs_modulus=1.4e6, mass=0.112)
    runs = [write(tmp_path / f"{m}.csv", poses(replace(true, payload=m), 1)) for m in (0.02, 0.1)]
    save_arm(replace(SOFT, fixed=("gravity", "payload")), drawing := tmp_path / "arm.yaml")
    files = ["--arm", str(drawing), "-o", str(tmp_path / "m.npz")]
    assert main(["fit", *runs, "--settled", "--payload", "0.02", "0.1", *files]) == 0
    model, bare = load_model(tmp_path / "m.npz"), poses(true, 2)
    assert model.arm.mass == pytest.approx(0.112, rel=0.05)
    assert (model.arm.payload, model.payload, model.arm.gravity) == (0, 0, SOFT.gravity)
    predicted = model.predict(bare.times, bare.inputs, settled=True)
    assert predicted == pytest.approx(bare.markers, abs=1e-3)


@pytest.mark.parametrize(
    ("arm", "payloads", "cause"),
    [(SOFT, [0, 1], "2 payloads for 1"), (SOFT, [-1], "payload"), (None, [0], "needs --arm")],
)
def test_payloads_that_do_not_suit_the_fit_are_refused(arm, payloads, cause):
    with pytest.raises(InputError, match=cause):
        fit_model([poses(SOFT, 0)], arm, settled=True, payloads=payloads)


@pytest.mark.slow
def test_the_measured_trunk_hangs_as_its_arm_file_says(shared):
    arm = load_arm(shared / "trunk" / "arm.yaml")
    episodes = prepare(read_recording(shared / "trunk" / "train.csv"))[0]
    capture = Capture(arm.marker_arc_lengths, arm.marker_offsets)
    guess = Hypothesis(arm, episodes, capture, False, True).guess
    assert guess.arm.gravity == arm.gravity and guess.error < 0.025

from dataclasses import replace

import numpy as np
import pytest
from support import MOTOR_ARM, free_run_error, smooth_pulls, smooth_tensions, tip_rms

from softbot_models.actuators import Lag
from softbot_models.backbone import save_model
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification import fit_model
from softbot_models.backbone.identification.calibration import stretches
from softbot_models.backbone.identification.calibration.learnt_force import LearntForce
from softbot_models.backbone.identification.calibration.shooting import Resolution, Shooting
from softbot_models.backbone.identification.calibration.unknowns import Unknowns
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.backbone.sensors import Markers
from softbot_models.recordings import Episode, read_recording
from softbot_models.rod import Arm, Marker, Rod, Section, Tendon, load_arm, simulate

pytestmark = pytest.mark.slow

TENTACLE = Arm.of_sections(
    [Section(0.25, 0.014, 4e5, 1.4e5, 0.11, end_radius=0.008)],
    (0, 0, 9.81),
    [Tendon(0.009, angle, 6, end_offset=0.004) for angle in (0, 120, 240)],
    markers=(Marker(0.12), Marker(0.25)),
)
SMOOTH = replace(MOTOR_ARM, friction=0.0)


def capture_of(arm):
    return Capture(arm.marker_arc_lengths, arm.marker_offsets)


def poses(arm, inputs, noise=0.0):
    model = rod_model(arm, capture_of(arm), arm.input_range, np.eye(3), {}, 0.01, 4)
    markers = model.markers(model.settle(inputs)[0])
    markers += np.random.default_rng(0).normal(0, noise, markers.shape)
    return Episode.from_rows(2.0 * np.arange(len(inputs)), inputs, markers)


def settled_error(model, episode):
    return tip_rms(model.predict(episode.times, episode.inputs, settled=True), episode.markers)


def tensions(count, seed):
    return np.random.default_rng(seed).uniform(-2, 6, (count, 3)).clip(0)


@pytest.mark.parametrize("settled", [False, True])
def test_the_jacobian_agrees_with_finite_differences(settled):
    times, capture = np.arange(60) / 100, capture_of(MOTOR_ARM)
    inputs = smooth_pulls(4 * times + 1)[:: 10 if settled else 1]
    episode = Episode.from_rows(times[: len(inputs)], inputs, np.zeros((len(inputs), 4, 3)))
    markers = Markers(capture=capture, noise_std=1.0)
    parts = (
        stretches.of_poses([episode], [markers], 100, 50)
        if settled
        else stretches.of_motion([episode], [markers], 0.005, 30, 2)
    )
    force = LearntForce(Rod(MOTOR_ARM, shapes=3), not settled)
    unknowns = Unknowns(MOTOR_ARM, MOTOR_ARM, markers, Lag((0.03,) * 6), (), force.size)
    problem = Shooting(unknowns, force, parts, Resolution(3, 0.005), settled)
    rng = np.random.default_rng(0)
    values = 0.05 * rng.normal(size=problem.size)
    (jacobian,) = problem.jacobians(values, np.ones(problem.size, dtype=bool))
    for direction in 1e-4 * rng.normal(size=(3, problem.size)):
        change = (problem.errors(values + direction)[0] - problem.errors(values - direction)[0]) / 2
        miss = jacobian @ direction - change
        assert np.linalg.norm(miss) < 0.03 * np.linalg.norm(change)


def test_a_few_poses_give_a_soft_arm_that_compresses_and_repeat_exactly(tmp_path):
    true = replace(TENTACLE, youngs_modulus=3.3e5, compression=1.0)
    train = poses(true, tensions(14, 0), 2e-4)
    for name in "ab":
        save_model(model := fit_model([train], TENTACLE, settled=True), tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert settled_error(model, poses(true, tensions(20, 1))) < 1
    fixed = {value["name"]: value["fixed_by_data"] for value in model.report["calibration"]}
    assert fixed["compression"] and not fixed["damping"] and model.report["method"] == "rod"


def test_a_level_arm_that_is_described_as_hanging_gets_its_gravity():
    drawing = replace(TENTACLE, youngs_modulus=3e6, shear_modulus=1e6)
    true = replace(drawing, gravity=(9.81, 0, 0))
    with pytest.warns(UserWarning, match="gravity"):
        model = fit_model([poses(true, tensions(24, 0), 2e-4)], drawing, settled=True)
    assert model.arm.gravity == pytest.approx(true.gravity, abs=0.5)
    assert settled_error(model, poses(true, tensions(20, 1))) < 1


def test_motors_that_let_out_opposite_tendons_are_found_and_reported():
    mirrored = [replace(t, angle_deg=t.angle_deg + 180, pull_scale=-1) for t in SMOOTH.tendons]
    true = replace(SMOOTH, tendons=tuple(mirrored))
    train, test = (poses(true, -smooth_pulls(np.arange(40.0), seed), 1e-4) for seed in (0, 1))
    with pytest.warns(UserWarning, match="pull_scale -1"):
        model = fit_model([train], SMOOTH, settled=True)
    assert settled_error(model, test) < 1


def test_friction_and_rest_curvature_are_found_in_motion(arm):
    drawing = replace(arm, sections=(replace(arm.sections[0], disks=5),))
    bent = replace(drawing.sections[0], rest_curvature=(0.05, 0.0))
    true, places = replace(drawing, sections=(bent,), friction=0.15), arm.even_arc_lengths(3)
    script = excitation(arm, 8, seed=1)
    train = script.with_markers(simulate(true, script.times, script.inputs, places))
    model = fit_model([train], drawing, method="rod")
    assert model.arm.friction == pytest.approx(0.15, rel=0.1)
    times = np.arange(500) / 100
    inputs = smooth_tensions(times, seed=3)
    assert (
        free_run_error(
            model, Episode.from_rows(times, inputs, simulate(true, times, inputs, places))
        )
        < 1.5
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("name", "limit"), [("tentacle", 12.0), ("three_sections", 9.0)])
def test_measured_robots(shared, name, limit):
    train, test = (read_recording(shared / name / f"{part}.csv") for part in ("train", "test"))
    model = fit_model(train, load_arm(shared / name / "arm.yaml"), settled=True)
    assert settled_error(model, test[0]) < limit

"""Drawn slips in a recording: each fit is as good as a clean one, or names the true cause."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support import MOTOR_ARM, smooth_pulls, tip_rms

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification import fit_model
from softbot_models.common import InputError
from softbot_models.recordings import Episode
from softbot_models.rod import Arm, Marker, Section, Tendon, load_arm

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

MARKERS = (Marker(0.1), Marker(0.18), Marker(0.25))
ARMS = {
    "level": replace(load_arm(), markers=(Marker(0.17), Marker(0.33), Marker(0.5))),
    "hanging": Arm.of_sections(
        [Section(0.25, 7e-4, 60e9, 23e9, 0.02)],
        (0, 0, 9.81),
        [Tendon(0.01, angle, 40, None, None, 4000, (-0.014, 0.016)) for angle in (0, 120, 240)],
        drive="displacement",
        markers=MARKERS,
    ),
    "two sections": replace(MOTOR_ARM, friction=0.0),
}


@cache
def poses(name, seed):
    """30 noisy poses of an arm that is a little softer than its drawing, with misplaced holes."""
    arm, rng = ARMS[name], np.random.default_rng(seed)
    if name == "two sections":
        inputs = smooth_pulls(np.arange(30.0), seed)
    elif arm.motor_driven:
        inputs = rng.uniform(-0.7, 0.7, (30, 2)) @ arm.holes.T + rng.uniform(-1e-3, 3e-3, (30, 1))
    else:
        inputs = rng.uniform(-3, 22, (30, 3)).clip(0)
    sections = [replace(s, youngs_modulus=0.93 * s.youngs_modulus) for s in arm.sections]
    tendons = [replace(t, angle_deg=t.angle_deg + 2 * (-1) ** i) for i, t in enumerate(arm.tendons)]
    true = replace(arm, sections=tuple(sections), tendons=tuple(tendons))
    capture = Capture(arm.marker_arc_lengths, arm.marker_offsets)
    model = rod_model(true, capture, true.input_range, np.eye(3), {}, 0.01, 4)
    markers = rng.normal(model.markers(model.settle(inputs)[0]), 3e-4)
    return Episode.from_rows(2.0 * np.arange(30), inputs, markers)


def fitted(name, slip):
    """Return the model of poses with a slip, and its error (mm) on others with the same slip."""
    model = fit_model([slip(poses(name, 0))], ARMS[name], settled=True, learn=False)
    test = slip(poses(name, 1))
    return model, tip_rms(model.predict(test.times, test.inputs, settled=True), test.markers)


@cache
def clean(name):
    return fitted(name, lambda episode: episode)


def of_inputs(change):
    return lambda episode: replace(episode, inputs=change(episode.inputs))


def drawn(kind, arm, rng):
    """Return a slip of this kind, and a pattern of the words that name it."""
    index = rng.integers(arm.input_count)
    own = np.arange(arm.input_count) == index
    size = np.exp(rng.choice([-1, 1]) * rng.uniform(0.3, 3))
    if kind == "sign":
        return of_inputs(lambda u: np.where(own, -u, u)), f"input {index + 1} has the wrong sign"
    if kind == "scale":
        return of_inputs(lambda u: np.where(own, size * u, u)), f"input {index + 1} .*multiply it"
    if kind == "unit":
        return of_inputs(lambda u: size**2 * u), "the inputs .*multiply them"
    if kind == "zero":
        zero = rng.choice([-0.15, 0.15]) * size * np.ptp(arm.input_range, axis=0) * own
        return of_inputs(lambda u: u + zero), f"^(the zero of )?input {index + 1}.*--tension-offset"
    if kind == "order":
        order = np.arange(arm.input_count)
        other = (index + rng.integers(1, arm.input_count)) % arm.input_count
        order[[index, other]] = other, index
        return of_inputs(lambda u: u[:, order]), "not in the order of the arm file's tendons"
    mirror = np.roll([-1, 1, 1], rng.integers(3))
    return lambda episode: episode.with_markers(mirror * episode.markers), "left-handed"


def check(name, kind, seed):
    slip, cause = drawn(kind, ARMS[name], np.random.default_rng([seed, len(name), len(kind)]))
    try:
        error = fitted(name, slip)[1]
    except InputError as refusal:
        assert re.search(cause, str(refusal))
    else:
        assert error < 2 * clean(name)[1]


@pytest.mark.parametrize("name", ARMS)
def test_a_clean_recording_is_taken_as_it_is(name):
    model, error = clean(name)
    assert error < 1.2 and model.report["notes"] == []


KINDS = ["sign", "scale", "unit", "zero", "order", "mirror"]


@pytest.mark.parametrize(("name", "kind"), list(zip([*ARMS] * 2, KINDS, strict=True)))
def test_a_drawn_slip_is_harmless_or_named(name, kind):
    check(name, kind, 0)


def test_motors_give_the_same_error_with_either_sign_and_no_wider_limits():
    name = "hanging"
    with pytest.warns(UserWarning, match="pull_scale -1"):
        model, error = fitted(name, of_inputs(np.negative))
    assert error == pytest.approx(clean(name)[1], rel=0.05)
    low, high = ARMS[name].input_range
    assert np.all(model.input_range >= low) and np.all(model.input_range <= high)


@pytest.mark.parametrize(
    ("name", "slip", "cause"),
    [
        ("level", of_inputs(lambda u: u / 9.80665e-3), "in gf, not N"),
        ("level", of_inputs(np.negative), "wrong sign .*by -1\\."),
        (
            "level",
            of_inputs(lambda u: u + 10 * np.eye(3)[1]),
            "zero of input 2 .*offset 0 -(9|10|11)",
        ),
        ("level", lambda e: e.with_markers(e.markers[:, [1, 2, 0]]), "base to tip.* 3, 1, 2"),
        ("hanging", of_inputs(lambda u: u / 0.005), r"by about 0\.00(4[6-9]|5[0-4]?), as fitted"),
        ("hanging", of_inputs(lambda u: u + 0.008), "--tension-offset"),
        ("two sections", of_inputs(lambda u: 1000 * u), "in mm, not m"),
        ("two sections", of_inputs(lambda u: u[:, [0, 3, 1, 4, 2, 5]]), "order 0 2 4 1 3 5"),
    ],
)
def test_the_advice_undoes_the_slip(name, slip, cause):
    with pytest.raises(InputError, match=cause):
        fitted(name, slip)


def test_radians_in_the_arm_file_are_named():
    arm = ARMS["level"]
    angles = np.radians([3, 116, 242])  # as measured, so the numbers alone do not show their unit
    tendons = tuple(replace(t, angle_deg=a) for t, a in zip(arm.tendons, angles, strict=True))
    with pytest.raises(InputError, match="radians in angle_deg: write 3, 116, 242"):
        fit_model([poses("level", 0)], replace(arm, tendons=tendons), settled=True)


def test_markers_of_another_run_are_blamed_on_no_slip():
    episode = poses("level", 0).with_markers(poses("level", 1).markers)
    with pytest.raises(InputError) as refusal:
        fit_model([episode], ARMS["level"], settled=True)
    assert "As it is" not in str(refusal.value)

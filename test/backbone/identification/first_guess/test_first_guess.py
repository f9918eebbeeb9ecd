"""The frame, lag, stiffness and gravity that static shapes give."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import smooth_tensions

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.first_guess import first_guesses
from softbot_models.recordings import Episode
from softbot_models.rod import Rod, equilibrium, load_arm, simulate

LEVEL = load_arm()
ROOM = np.eye(4)
ROOM[:3, :3], ROOM[:3, 3] = Rotation.from_rotvec([1.0, -2.0, 0.5]).as_matrix(), (1.2, -0.4, 0.9)


def capture_of(arm):
    return Capture.ideal(arm.even_arc_lengths(4))


@cache
def poses_of(drawing):
    """Inputs and noisy markers of 20 poses, of an arm that is a tenth softer than its drawing."""
    inputs = smooth_tensions(1 + 0.7 * np.arange(20))
    softer = [replace(s, youngs_modulus=0.9 * s.youngs_modulus) for s in drawing.sections]
    rod = Rod(replace(drawing, sections=softer), shapes=4)
    stations = rod.stations(capture_of(drawing).arc_lengths)
    markers = np.array([stations.positions(equilibrium(rod, row)) for row in inputs])
    return inputs, markers + np.random.default_rng(0).normal(0, 2e-4, markers.shape)


def arguments(drawing, inputs, markers):
    episode = Episode.from_rows(np.arange(len(inputs), dtype=float), inputs, markers)
    return drawing, [episode], capture_of(drawing), True


def test_an_arm_as_drawn_keeps_its_frame_and_gravity_and_shows_its_stiffness():
    (guess,) = first_guesses(*arguments(LEVEL, *poses_of(LEVEL)))
    assert guess.notes == () and guess.arm.gravity == LEVEL.gravity and guess.error < 1e-3
    assert np.array_equal(guess.capture.capture_from_base, np.eye(4)) and guess.capture.lag == 0
    assert guess.arm.youngs_modulus == pytest.approx(0.9 * LEVEL.youngs_modulus, rel=0.03)


@pytest.mark.parametrize("frame", [np.eye(4), ROOM], ids=["base", "room"])
def test_a_level_arm_described_as_hanging_is_proposed_as_a_rival(frame):
    inputs, markers = poses_of(LEVEL)
    hanging = replace(LEVEL, gravity=(0.0, 0.0, 9.81))
    stated, guess, *_ = first_guesses(
        *arguments(hanging, inputs, markers @ frame[:3, :3].T + frame[:3, 3])
    )
    assert stated.arm.gravity == hanging.gravity
    assert guess.arm.gravity == pytest.approx(LEVEL.gravity, abs=1.0)
    assert guess.capture.capture_from_base == pytest.approx(frame, abs=0.1)
    assert "the data shows gravity as" in guess.notes[0]


def test_the_frame_is_found_in_spite_of_outliers_and_hidden_markers():
    inputs, markers = poses_of(LEVEL)
    seen = markers @ ROOM[:3, :3].T + ROOM[:3, 3]
    seen[::3, 1], seen[[4, 11], [3, 0]] = np.nan, 0.0
    (guess,) = first_guesses(*arguments(LEVEL, inputs, seen))
    assert guess.capture.capture_from_base == pytest.approx(ROOM, abs=0.02)
    assert guess.error < 1e-3 and guess.arm.gravity == LEVEL.gravity
    assert len(guess.notes) == 1 and "the capture frame is 131 degrees" in guess.notes[0]


@pytest.mark.parametrize("lag", [-0.2, 0.3])
def test_the_lag_of_a_moving_arm_is_found(lag):
    times = np.arange(400) / 50
    inputs = smooth_tensions(times)
    markers = simulate(Rod(LEVEL, shapes=3), times, inputs, capture_of(LEVEL).arc_lengths)
    episode = Episode(times, inputs, times + lag, markers)
    (guess,) = first_guesses(LEVEL, [episode], capture_of(LEVEL), False)
    assert guess.capture.lag == pytest.approx(lag, abs=0.04)

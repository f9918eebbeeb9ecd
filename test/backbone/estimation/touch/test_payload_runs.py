"""Payloads, as free runs with different masses find and weigh them."""

from dataclasses import replace

import numpy as np
import pytest
from rod_support import tuned_model
from support import loads_seen, smooth_pulls

from softbot_models.backbone.error_model import Thresholds
from softbot_models.backbone.estimation.kalman.belief import Measurement, Transition
from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.backbone.estimation.touch.causes import carrying
from softbot_models.backbone.estimation.touch.payload_runs import PayloadRuns, fit_mass
from softbot_models.recordings import Episode

TIMES = np.arange(1800) / 100
PULLS = smooth_pulls(0.6 * TIMES, seed=4)
CLEAR = Load(watched=True, force=np.zeros(3), force_covariance=np.zeros((3, 3)))


@pytest.fixture(scope="module")
def hanging():
    return tuned_model("motor")


def states_with(model, mass, inputs=PULLS):
    system = model.with_payload(mass).system
    return system.rollout(system.rest(inputs[:1])[0], inputs)[0]


def amended(model, states, loads, inputs=PULLS, spoil=lambda markers: markers):
    """Return the loads that the runs make of the filter's, on an arm that has these states."""
    runs, result = PayloadRuns(model), []
    markers = spoil(np.random.default_rng(0).normal(model.markers(states[1:]), 2e-4))
    for row, load in enumerate(loads):
        move = Transition(row + 1, inputs[row], states[row], states[row + 1])
        runs.follow(move, Measurement(1.0, "markers", markers[row].ravel()), load)
        result.append(runs.amended(load, move.after))
    return result


@pytest.mark.parametrize("stiffening", [0.0, 4.0])
@pytest.mark.parametrize("mass", [0.01, 0.1, 0.4])
def test_a_mass_is_fitted_between_the_runs_and_beyond_them(mass, stiffening):
    masses, unit = np.array([mass, 0.05, 0.2]), np.random.default_rng(0).normal(size=(9, 1, 3, 3))
    samples = unit * (masses / (1 + stiffening * masses))[:, None, None]
    samples[:, 0] += 0.3
    samples[:4, :, 0] = samples[:, :, 2] = np.nan
    fit = fit_mass(samples, masses[1:], centred=True)
    assert fit.mass == pytest.approx(mass, rel=0.01) and fit.share > 0.999
    assert fit.size == pytest.approx(np.sqrt(samples[:, 0, 1].var(axis=0).sum()), rel=0.01)


def test_a_payload_that_the_filter_misses_is_found_and_ends_when_it_is_taken_off(hanging):
    states = np.vstack([states_with(hanging, 0.03)[:800], states_with(hanging, 0.0)[800:]])
    loads = amended(hanging, states, [CLEAR] * 1800)
    assert all(load.cause == Cause.PAYLOAD and load.touched for load in loads[750:800])
    assert loads[799].payload == pytest.approx(0.03, rel=0.1)
    assert loads[799].force == pytest.approx(loads[799].payload * np.array(hanging.arm.gravity))
    assert loads[-1].all_clear


@pytest.mark.parametrize(
    "spoil", [lambda x: x - 0.03, lambda x: np.roll(x, 10, axis=0)], ids=["moved", "late"]
)
def test_moved_cameras_and_late_markers_are_no_payload(hanging, spoil):
    loads = amended(hanging, states_with(hanging, 0.0), [CLEAR] * 1000, spoil=spoil)
    assert all(load.all_clear for load in loads)


def test_a_touch_is_not_weighed(hanging):
    touch = CLEAR._replace(touched=True, cause=Cause.TOUCH)
    loads = amended(hanging, states_with(hanging, 0.03), [touch] * 800 + [CLEAR] * 100)
    assert loads[799] is touch and loads[-1].all_clear


def test_the_mass_that_the_filter_names_is_corrected_only_in_motion(hanging):
    named, held = [carrying(CLEAR, 0.015)] * 300, np.tile(PULLS[200], (300, 1))
    moving = amended(hanging, states_with(hanging, 0.02), named)[-1]
    assert moving.payload == pytest.approx(0.02, rel=0.05)
    assert amended(hanging, states_with(hanging, 0.02, held), named, held)[-1].payload == 0.015


def test_a_stream_whose_filter_is_deaf_names_a_payload_and_none_once_it_is_known(hanging):
    deaf = replace(hanging, thresholds=Thresholds(1e30, 1e30))
    markers = hanging.markers(states_with(hanging, 0.03)[:850])
    episode = Episode.from_rows(TIMES[:850], PULLS[:850], markers)
    assert loads_seen(deaf, episode)[0][-1].payload == pytest.approx(0.03, rel=0.1)
    assert not any(load.touched for load in loads_seen(deaf.with_payload(0.03), episode)[0])

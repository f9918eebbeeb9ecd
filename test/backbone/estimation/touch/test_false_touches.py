"""What the watch must not take for a touch, and what it must not learn away."""

from dataclasses import replace

import numpy as np
import pytest
from actuator_support import behind
from rod_support import inputs_of, tuned_model
from support import loads_seen, smooth_tensions, spans_of

from softbot_models.actuators import Servo
from softbot_models.backbone.error_model import Thresholds
from softbot_models.backbone.estimation.ageing.drift import with_drift
from softbot_models.recordings import Episode
from softbot_models.rod import Rod, Simulator, Wrench

TIMES, PLACES = np.arange(600) / 100, np.linspace(0.1, 0.5, 5)


def drive(delay, lag):
    return Servo((delay,) * 3, (lag,) * 3, (0.0,) * 3, delay)


def markers_of(arm, tensions, forces):
    """Return the markers under a force (N) across the tip in each step."""
    simulator, markers = Simulator(Rod(arm), tensions[0]), []
    stations = simulator.rod.stations(PLACES)
    for held, force in zip(tensions, forces, strict=True):
        markers.append(stations.positions(simulator.q))
        simulator.push([Wrench(arm.length, (0, force, 0))])
        simulator.advance(held, 0.01)
    return np.array(markers)


def loads_of(model, inputs, markers):
    noisy = np.random.default_rng(0).normal(markers, 2e-4)
    return loads_seen(model, Episode.from_rows(np.arange(len(inputs)) / 100, inputs, noisy))[0]


@pytest.mark.parametrize(("delay", "lag"), [(0.01, 0.05), (0.01, 0.2), (0.03, 0.1)])
def test_a_drive_that_is_quicker_or_slower_than_at_the_fit_is_no_touch(model, arm, delay, lag):
    commands = smooth_tensions(TIMES, seed=4)
    markers = markers_of(arm, drive(delay, lag).response(commands, 0.01), 0.2 * (TIMES >= 5))
    loads = loads_of(behind(drive(0.01, 0.1), model.for_markers(5)), commands, markers)
    assert not any(load.cause for load in loads[:500])
    assert np.mean([load.touched for load in loads[515:]]) > 0.9


def test_the_doubt_about_a_drive_shrinks_as_it_moves(model, arm):
    commands, five = smooth_tensions(TIMES, seed=4), model.for_markers(5)
    tensions = drive(0.01, 0.1).response(commands, 0.01)
    markers = markers_of(arm, tensions, 0 * TIMES)
    commanded, measured = (
        np.array([load.least_force for load in loads_of(*case, markers)])
        for case in ((behind(drive(0.01, 0.1), five), commands), (five, tensions))
    )
    costs = commanded / measured
    assert np.median(costs[300:]) < min(2.5, np.nanmax(costs[:150]) / 2)


@pytest.mark.slow
def test_thresholds_rise_with_the_square_of_tensions_beyond_those_of_the_fit():
    model, pulls = tuned_model("motor with friction"), inputs_of("motor with friction")[:1]
    rest = model.system.rest(pulls)[0]
    tension, markers = model.readout.tensions(rest).sum(), np.array([model.markers(rest)] * 60)
    usual, as_fitted, twice = (
        loads_of(
            replace(model, thresholds=Thresholds(0.02, 0.01, tension=fitted)),
            np.tile(pulls, (60, 1)),
            markers,
        )[-1].least_force
        for fitted in (None, 1.2 * tension, 0.5 * tension)
    )
    assert as_fitted == usual and twice == pytest.approx(4 * usual, rel=0.25)


def test_a_touch_that_lasts_a_minute_is_not_learnt_away(model, arm):
    held = np.full((6300, 3), 2.0)
    first = markers_of(arm, held[:500], 0.03 * np.clip(TIMES[:500] - 2, 0, 1))
    markers = np.concatenate([first, np.tile(first[400:].mean(axis=0), (5800, 1, 1))])
    markers[np.arange(len(markers)) % 10 > 0] = np.nan
    loads = loads_of(with_drift(model.for_markers(5)), held, markers)
    ((start, end),) = spans_of([load.touched for load in loads])
    assert 200 < start < 300 and end == len(loads)
    early, late = np.reshape([load.disagreement for load in loads[300:]], (6, -1))[[0, -1]]
    assert np.median(late) == pytest.approx(np.median(early), rel=0.1)

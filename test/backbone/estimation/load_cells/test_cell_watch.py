"""What load cells show of an arm whose motors go by position."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from rod_support import plain_model
from support import loads_seen, smooth_pulls, spans_of

from softbot_models.backbone import load_model, save_model
from softbot_models.backbone.error_model import Thresholds
from softbot_models.backbone.estimation.ageing.drift import with_drift
from softbot_models.backbone.estimation.load import Cause
from softbot_models.backbone.estimation.load_cells.cell_faults import CellFaults, Fall
from softbot_models.backbone.estimation.load_cells.tension_balance import Misfit
from softbot_models.backbone.estimation.stream import CorrectedStream
from softbot_models.backbone.estimation.touch.sensor_sets import in_words, thresholds_for
from softbot_models.backbone.identification.tuning.disturbances import with_disturbances
from softbot_models.backbone.identification.tuning.thresholds import with_thresholds
from softbot_models.backbone.sensors import LoadCells
from softbot_models.recordings import Episode

TIMES = np.arange(251) / 100
PULLS = 0.3 * smooth_pulls(np.maximum(TIMES - 0.35, 0.0), 1) + 0.0008
CELLS = LoadCells(gains=np.linspace(0.95, 1.05, 6), zeros=np.linspace(-0.2, 0.2, 6), noise_std=0.15)
START = 100  # the step at which something happens
PUSH = np.array([0.0, 0.2, 0.0])


@cache
def watched_model():
    blind = Episode.from_rows(TIMES, PULLS, np.full((len(TIMES), 4, 3), np.nan))
    model = with_drift(with_disturbances(plain_model("motor"), [blind]))
    return replace(model, sensors=(CELLS,))


@cache
def true_run(event=""):
    """The arm's states, under a push of 0.8 s, a snap of tendon 2, or with longer tendons."""
    system = watched_model().system
    pulls = PULLS - 2e-4 * (event == "drift")
    pulls[START:, 1] -= 0.02 * (event == "snap")
    states = [system.rest(pulls[:1])[0]]
    for step, held in enumerate(pulls[:-1]):
        state = states[-1].copy()
        share = np.clip(min(step - START, START + 80 - step) / 10, 0, 1) * (event == "push")
        state[system.layout.forces][-3:] = share * PUSH
        states.append(system.step(state, held)[0])
    return np.array(states)


def recording(event="", spoil=None, markers=False):
    model, rng = watched_model(), np.random.default_rng(0)
    readings = rng.normal(CELLS.predict(model.readout, true_run(event)), 0.02)
    if spoil:
        spoil(readings[START:])
    seen = rng.normal(model.markers(true_run(event)), 1e-4) * (1 if markers else np.nan)
    episode = Episode.from_rows(TIMES, PULLS, seen)
    return replace(episode, measurements={CELLS.name: (TIMES, readings)})


def test_a_push_is_felt_without_markers_and_the_shape_follows_it():
    model = watched_model()
    loads, states = loads_seen(model, recording("push"))
    ((start, end),) = spans_of([load.touched for load in loads])
    assert START < start <= START + 15 and START + 75 < end < START + 140
    assert loads[START].all_clear and loads[START].least_force < PUSH[1]
    load = loads[START + 60]
    assert load.cause == Cause.TOUCH and load.force[1] == pytest.approx(PUSH[1], rel=0.3)
    found, true, free = (
        model.readout.tip(run[START + 60]) for run in (states, true_run("push"), true_run())
    )
    assert np.linalg.norm(found - true) < 0.3 * np.linalg.norm(free - true)


def test_longer_tendons_are_drift_and_no_touch_even_when_the_cells_come_late():
    model, episode = watched_model(), recording("drift")
    readings, stream = episode.measurements[CELLS.name][1], CorrectedStream(model, 0, PULLS[0])
    for step in range(1, 120):
        if step > 3:
            stream.measure(CELLS.name, (step - 3) * 10**7, readings[step - 3])
        stream.push(step * 10**7, PULLS[step])
        assert not stream.load.cause
    assert stream.load.watched and stream.correction_age == pytest.approx(0.03)
    assert stream.cell_watch.zeros.mean[:6] == pytest.approx(-2e-4, abs=7e-5)
    assert np.all(stream.drift < 0)


@pytest.mark.parametrize("markers", [False, True])
def test_a_snapped_tendon_is_named_in_a_tenth_of_a_second(markers):
    loads = loads_seen(watched_model(), recording("snap", markers=markers).during(0.0, 1.5))[0]
    assert not any(load.cause for load in loads[:START])
    assert {(load.cause, load.tendon) for load in loads[START + 10 :]} == {(Cause.TENDON, 1)}


@cache
def sound_load():
    return loads_seen(watched_model(), recording())[0][-1]


def test_a_tendon_that_takes_up_its_slack_later_than_the_model_has_not_snapped():
    faults, fall, measured = CellFaults(0.1), Fall(), np.array([0.0, 3.0])
    for predicted in (0.0, 0.0, 1.0, 1.5):
        misfit = Misfit(np.array([-1e-4 * predicted, 0.0]), 1e-8 * np.eye(2), measured > 0)
        fall = faults.fall(
            fall, measured, np.array([predicted, 3.0]), misfit, np.zeros((2, 2)), 0.01
        )
        assert not fall.certain


@pytest.mark.parametrize(("touched_for", "named_after"), [(0.0, 0.01), (1.0, 0.3)])
def test_a_tendon_that_goes_slack_in_a_swing_must_stay_so_to_have_snapped(touched_for, named_after):
    faults, fall, predicted, certain = CellFaults(0.1), Fall(), np.array([3.0, 3.0]), []
    for measured in (predicted, *[np.array([0.0, 3.0])] * 40):
        misfit = Misfit(1e-3 * (measured - predicted), 1e-8 * np.eye(2), measured > 0)
        fall = faults.fall(fall, measured, predicted, misfit, np.zeros((2, 2)), 0.01, touched_for)
        certain.append(fall.certain)
    assert certain.index(True) / 100 == pytest.approx(named_after, abs=0.011)


@pytest.mark.parametrize("drifted_zero", [0.0, 0.15])
def test_of_two_tendons_that_go_slack_the_one_that_lost_more_has_snapped(drifted_zero):
    faults, fall, predicted = CellFaults(0.1), Fall(), np.array([1.7, 4.9, 7.2])
    for measured in (predicted, np.array([0.0, drifted_zero, 5.5])):
        lengths = np.array([1.2e-3, 4e-4, 4e-4]) * (measured - predicted)  # the first is softer
        misfit = Misfit(lengths, 1e-8 * np.eye(3), measured > 0)
        fall = faults.fall(fall, measured, predicted, misfit, np.zeros((3, 3)), 0.01)
    assert fall.certain and fall.tendon == 1


def freeze(readings):
    readings[:, 1] = readings[0, 1]


def swap(readings):
    readings[:, [1, 4]] = readings[:, [4, 1]]


def silence(readings):
    readings[:, 1] = np.nan


@pytest.mark.parametrize(
    ("spoil", "words"),
    [(freeze, "cell 2 is frozen"), (swap, "2 and 5 are swapped"), (silence, "cell 2 is silent")],
)
def test_a_wrong_cell_is_named_and_the_others_watch_on_less_keenly(spoil, words):
    loads = loads_seen(watched_model(), recording(spoil=spoil))[0]
    assert not any(load.touched for load in loads)
    assert loads[-1].watched and loads[-1].cause == Cause.MARKERS and words in loads[-1].message
    assert loads[-1].least_force > sound_load().least_force


def test_a_cell_at_its_zero_is_no_snap_while_markers_show_no_move():
    def unplug(readings):
        readings[:, 1] = CELLS.zeros[1]

    loads = loads_seen(watched_model(), recording(spoil=unplug, markers=True).during(0.0, 1.6))[0]
    assert not any(load.touched for load in loads)
    assert "load cell 2 reads no tension" in loads[-1].message


def test_the_cells_thresholds_are_learnt_without_markers_and_saved(tmp_path):
    model = with_thresholds(watched_model(), [recording()])
    save_model(model, tmp_path / "model.npz")
    read = load_model(tmp_path / "model.npz")
    assert list(model.thresholds.others) == [CELLS.name] and read.id == model.id
    assert read.thresholds.to_dict() == model.thresholds.to_dict()


def test_a_set_of_sensors_that_the_fit_did_not_run_takes_the_highest_thresholds_near_it():
    others = {"imu1+imu2": Thresholds(5, 6), "imu1+imu2+markers": Thresholds(3, 1)}
    model = replace(plain_model("motor"), thresholds=Thresholds(1, 2, others=others))
    assert thresholds_for(model, ["imu2"]).limits[:2] == (5, 6)
    assert thresholds_for(model, ["markers", "imu1"]).limits[:2] == (3, 2)
    assert in_words(["imu1", "markers", "imu2"]) == "the markers and IMUs"

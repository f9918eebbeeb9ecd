"""Touches, payloads and tendons' faults, as the corrected stream names them."""

from dataclasses import replace

import numpy as np
import pytest
from rod_support import SHAPES, arm_of, inputs_of, tuned_model
from support import (
    ROOT,
    STEP,
    beginning,
    loads_seen,
    push_scores,
    smooth_tensions,
    spans_of,
    with_faults,
)

from softbot_models.backbone import CorrectedStream, load_model, save_model
from softbot_models.backbone.error_model import Thresholds
from softbot_models.backbone.estimation.kalman.belief import Measurement, Transition
from softbot_models.backbone.estimation.kalman.filter import Filter
from softbot_models.backbone.estimation.load import Cause
from softbot_models.backbone.estimation.touch.outside_load import LoadWatcher
from softbot_models.backbone.estimation.touch.weighing import Weighing
from softbot_models.backbone.identification import fit_model
from softbot_models.recordings import Episode, read_recording
from softbot_models.rod import Rod, Simulator, Wrench, load_arm, simulate

TIMES, PLACES = np.arange(350) / 100, np.linspace(0.1, 0.5, 5)
TENSIONS = smooth_tensions(TIMES, seed=4)
HELD = np.full(3, 2.0)


def seen(markers, inputs=TENSIONS):
    return Episode.from_rows(TIMES, inputs, np.random.default_rng(0).normal(markers, 2e-4))


@pytest.fixture(scope="module")
def five(model):
    return model.for_markers(5)


@pytest.fixture(scope="module")
def pushed(arm):
    """A push of 0.2 N at 0.35 m, from 1.5 s to 2.5 s."""
    simulator, markers = Simulator(Rod(arm), TENSIONS[0]), []
    stations = simulator.rod.stations(PLACES)
    for time, tensions in zip(TIMES, TENSIONS, strict=True):
        markers.append(stations.positions(simulator.q))
        simulator.push([Wrench(0.35, (0, 0.2, 0))] * bool(1.5 <= time < 2.5))
        simulator.advance(tensions, 0.01)
    return seen(np.array(markers))


def test_a_push_is_found_once_with_its_force_and_place(five, pushed):
    loads = loads_seen(five, pushed)[0]
    ((start, end),) = spans_of([load.touched for load in loads])
    assert 150 < start <= 155 and 250 < end < 290
    load = loads[220]
    assert load.cause == Cause.TOUCH and load.force[1] == pytest.approx(0.2, rel=0.15)
    assert load.arc_length == pytest.approx(0.35, abs=0.02)
    assert load.point == pytest.approx(pushed.markers[220, 2:4].mean(axis=0), abs=0.02)
    assert loads[100].watched and 0.002 < loads[100].least_force < 0.03 and not loads[0].watched


def test_a_released_model_finds_it_with_cautious_thresholds(five, pushed):
    released = load_model(ROOT / "test/formats/model_1.npz").for_markers(5)
    loads = loads_seen(released, pushed)[0]
    assert released.thresholds is None and len(spans_of([load.touched for load in loads])) == 1
    assert loads[220].force[1] == pytest.approx(0.2, rel=0.4)
    assert loads[100].least_force > loads_seen(five, pushed)[0][100].least_force


def test_a_model_keeps_its_thresholds_in_its_file(model, tmp_path):
    save_model(model, tmp_path / "model.npz")
    assert vars(load_model(tmp_path / "model.npz").thresholds) == vars(model.thresholds)


def test_glitches_and_hidden_markers_are_no_touch(model, run):
    markers = with_faults(run.markers, np.random.default_rng(0))
    assert not any(load.cause for load in loads_seen(model, run.with_markers(markers))[0])


@pytest.mark.parametrize(("swing", "pace"), [(4.5, 7.5), (2.5, 11.0), (2.0, 14.0)])  # N, rad/s
def test_a_steady_whirl_is_no_touch(five, arm, swing, pace):
    times = np.arange(2500) / 100
    waves = np.cos(pace * times[:, None] - np.radians([0, 120, 240]))
    tensions = 1 + swing * (1 + np.minimum(times / 2, 1)[:, None] * waves)
    markers = np.random.default_rng(0).normal(simulate(arm, times, tensions, PLACES), 2e-4)
    loads = loads_seen(five, Episode.from_rows(times, tensions, markers))[0]
    assert not any(load.cause for load in loads)


def test_jitter_of_the_markers_stamps_is_no_touch_and_does_not_shake_the_tip(five):
    five = replace(five, errors=replace(five.errors, most_jitter=0.003))
    waves = np.cos(7.5 * TIMES[:, None] - np.radians([0, 120, 240]))
    tensions = 1 + 4.5 * (1 + np.minimum(TIMES, 1)[:, None] * waves)
    markers = five.predict(TIMES, tensions)
    stamps = TIMES + np.random.default_rng(1).uniform(-0.003, 0.003, len(TIMES))
    loads, states = loads_seen(five, replace(seen(markers, tensions), marker_times=stamps))
    error = np.sqrt(np.square(five.readout.tip(states) - markers[:, -1]).sum(axis=1).mean())
    assert not any(load.cause for load in loads) and error < 1.2e-3


def test_glitches_of_most_markers_at_once_are_no_touch(five, run):
    markers = np.random.default_rng(0).normal(run.markers[:, 1::2], 2e-4)
    markers[195:210, [1, 3]] = np.nan
    markers[200, [0, 4]] += [[0.002, -0.003, 0], [-0.02, 0.02, 0]]
    assert not any(load.cause for load in loads_seen(five, run.with_markers(markers))[0])


@pytest.mark.parametrize("mass", [0.005, 0.03])
def test_a_payload_is_weighed_and_is_no_load_once_it_is_known(five, arm, mass):
    episode = seen(simulate(replace(arm, payload=mass), TIMES, TENSIONS, PLACES))
    load = loads_seen(five, episode)[0][200]
    assert load.cause == Cause.PAYLOAD and load.payload == pytest.approx(mass, abs=1e-3)
    assert not any(each.touched for each in loads_seen(five.with_payload(mass), episode)[0])


@pytest.mark.parametrize("tendon", range(3))
@pytest.mark.parametrize("snaps", [True, False])
def test_a_snapped_tendon_or_a_frozen_load_cell_is_named(five, arm, tendon, snaps):
    acting, read = TENSIONS.copy(), TENSIONS.copy()
    (acting if snaps else read)[150:, tendon] = 0 if snaps else read[150, tendon]
    loads = loads_seen(five, seen(simulate(arm, TIMES, acting, PLACES), read))[0]
    named = [(load.cause, load.tendon) == (Cause.TENDON, tendon) for load in loads if load.touched]
    assert np.mean(named) > 0.7 and not any(load.touched for load in loads[:150])


@pytest.mark.parametrize("name", ["snap", "shove"])
def test_the_tip_follows_the_markers_through_an_incident(five, shared, name):
    (episode,) = read_recording(shared / f"incidents/{name}.csv")
    loads, states = loads_seen(five, episode)
    assert 300 < [load.touched for load in loads].index(True) <= 303
    errors = five.readout.tip(states) - episode.markers[: len(states), -1]
    assert np.linalg.norm(errors[310:], axis=1).max() < 0.01


@pytest.mark.slow
def test_a_push_on_an_arm_that_friction_holds_is_found_once_and_its_force_fades():
    arm, model = arm_of("motor with friction"), tuned_model("motor with friction")
    times, pulls = np.arange(800) / 100, np.tile(inputs_of("motor with friction")[0], (800, 1))
    simulator, markers = Simulator(Rod(arm, shapes=SHAPES), pulls[0]), []
    stations = simulator.rod.stations(model.capture.arc_lengths)
    for time in times:
        markers.append(stations.carried(simulator.q, model.capture.offsets))
        simulator.push([Wrench(arm.length, (0, 0.6 * float(np.clip(2 - abs(time - 3), 0, 1)), 0))])
        simulator.advance(pulls[0], 0.01)
    markers = np.random.default_rng(0).normal(markers, 2e-4)
    loads = loads_seen(model, Episode.from_rows(times, pulls, markers))[0]
    ((start, end),) = spans_of([load.touched for load in loads])
    assert 100 < start < 200 and 400 < end < 550
    assert np.mean([load.disagreement for load in loads[-100:]]) < 5e-4


@pytest.mark.slow
def test_the_pushes_on_the_lab_arm_are_found(arm, shared):
    model = fit_model([beginning(shared / "lab_arm/train.csv", 2500)], arm)
    scores, invented = push_scores(model, shared / "lab_arm")
    assert len(scores) >= 13 and not invented
    assert np.all(np.median(scores, axis=0) <= (0.0601, 0.1, 0.015))


def test_a_weighed_payload_outlasts_a_jolt_and_ends_when_it_is_taken_off(five):
    stream, laden = CorrectedStream(five, 0, HELD), five.with_payload(0.01)
    watcher = LoadWatcher(Filter(five, five.errors, {}))
    markers, rest = laden.markers(laden.system.rest(HELD[None])[0]), five.system.rest(HELD[None])[0]
    for step in range(1, 300):
        stream.observe(step * STEP, markers)
        stream.push(step * STEP, HELD)
    (belief, watch, *_), causes = stream.estimate, []
    track = belief.tracks["markers"]
    assert watch.load.payload == pytest.approx(0.01, abs=1e-3)
    for step in range(300, 500):
        now = track._replace(outcome=track.outcome._replace(step=step))
        state = stream.state if step < 400 else rest
        jolted = watch._replace(agitation=watch.agitation._replace(jolt=1e3))
        move, seen = (
            Transition(step, HELD, state, state),
            [Measurement(1, "markers", markers.ravel())],
        )
        watch = watcher.update(jolted, belief._replace(tracks={"markers": now}), move, seen, state)
        causes.append(watch.load.cause)
    assert set(causes[:100]) == {Cause.PAYLOAD} and causes[-1] == Cause.NONE


def push_at_rest(model, arm, force, rise):
    """Return the loads under a force at the tip, which rises for a time (s) from 1 s on."""
    simulator, markers = Simulator(Rod(arm), HELD), []
    stations = simulator.rod.stations(PLACES)
    for time in TIMES:
        markers.append(stations.positions(simulator.q))
        simulator.push(
            [Wrench(arm.length, (0, force * float(np.clip((time - 1) / rise, 0, 1)), 0))]
        )
        simulator.advance(HELD, 0.01)
    return loads_seen(model, seen(np.array(markers), np.tile(HELD, (len(TIMES), 1))))[0]


def test_a_push_of_the_least_force_is_found_and_a_slow_error_of_that_size_is_not(five, arm):
    keen = replace(five, thresholds=Thresholds(0.02, 0.02, onset=0.002))
    for model in (five, keen):
        least = push_at_rest(model, arm, 0.0, 0.1)[99].least_force
        assert any(load.touched for load in push_at_rest(model, arm, least, 0.1)[100:160])
    assert not any(load.touched for load in push_at_rest(keen, arm, least, 2.0))


def test_weighing_takes_what_follows_the_pose_and_not_a_constant_error():
    laden = drifted = Weighing()
    for time in TIMES:
        unit, error = np.array([np.sin(3 * time), 1.0]), np.array([0.01, 0.02])
        laden = laden.after(unit, 0.3 * unit + error, 0.01)
        drifted = drifted.after(unit, error, 0.01)
    assert laden.mass == pytest.approx(0.3) and drifted.size == pytest.approx(0, abs=1e-12)


@pytest.mark.slow
def test_an_arm_that_friction_brings_to_rest_has_no_fault(shared):
    drawing = load_arm(shared / "rubbing_arm/true_arm.yaml")
    (train,) = read_recording(shared / "rubbing_arm/train.csv")
    start = replace(train, times=train.times[:1000], inputs=train.inputs[:1000])
    model = fit_model([start], drawing, calibrate=False, learn=False)
    (episode,) = read_recording(shared / "input_faults/false_tendon_fault/run.csv")
    assert not any(load.cause for load in loads_seen(model, episode)[0])

"""A model that runs a rod, in the predictor, the monitor, the planner and a replay."""

import json

import numpy as np
import pytest
from rod_support import (
    inputs_of,
    payload_of,
    plain_model,
    poses_of,
    run_of,
    samples_of,
    tuned_model,
)
from support import SECOND, STEP

from softbot_models.backbone import save_model
from softbot_models.backbone.estimation.load import NO_MARKERS, Cause, Load
from softbot_models.contact.alarm import Level
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.planner import Planner, PlannerSettings
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.pipeline.replay.replay import Replay
from softbot_models.pipeline.state import Mode, State
from softbot_models.pipeline.status import Status
from softbot_models.recordings import write_csv

RUBBING = ["tension with friction", "motor with friction"]


@pytest.mark.parametrize("kind", RUBBING)
def test_the_message_rate_does_not_change_the_result(kind):
    inputs, tips = inputs_of(kind)[::4][:30], []
    for repeats in (1, 4, 7):
        predictor = Predictor(plain_model(kind))
        states = [
            predictor.push(SECOND + 4 * STEP * index // repeats, held)
            for index, held in enumerate(np.repeat(inputs, repeats, axis=0))
        ]
        assert all(state.in_range for state in states)
        tips.append([state.positions[-1] for state in states[::repeats]])
    assert np.ptp(tips, axis=0).max() < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("settled", [False, True])
@pytest.mark.parametrize("kind", RUBBING)
def test_markers_correct_a_payload_that_the_model_lacks(kind, settled):
    episode, errors = (poses_of if settled else run_of)(kind, 0.7 * payload_of(kind)), []
    for use_markers in (False, True):
        replay = Replay(tuned_model(kind, settled), {"use_markers": use_markers})
        outputs = [output.message for output in replay.run(samples_of(episode))]
        states = [message for message in outputs if isinstance(message, State)]
        assert len(states) == len(episode.times) and states[-1].reset_count == 0
        assert (states[-1].mode == Mode.CORRECTED) == use_markers
        assert Level.STALE not in {each.level for each in outputs if isinstance(each, Status)}
        errors.append(replay.tip_error.published_summary()["tip_rms"])
    assert errors[1] < errors[0] / 2


@pytest.mark.parametrize("kind", RUBBING)
def test_settled_poses_keep_their_history_and_raise_no_alarm(kind):
    model, poses = plain_model(kind, True), poses_of(kind)
    predictor, monitor = Predictor(model), Monitor(model, MonitorSettings(start_at_rest=True))
    for time, inputs, markers in zip(poses.times, poses.inputs, poses.markers, strict=True):
        state = predictor.push(stamp := round(time * SECOND), inputs)
        assert model.markers(state.state) == pytest.approx(markers, abs=1e-6)
        (status,) = monitor.judge(stamp, state, stamp)
        assert status.level == Level.OK and status.forces.bound_force < 1
    assert predictor.reset_count == 0


def test_the_bound_counts_the_stretch_of_tendons_whose_motors_hold():
    model = plain_model("motor")
    taut, predictor, monitor = (
        np.full(6, 0.001),
        Predictor(model),
        Monitor(model, MonitorSettings(start_at_rest=True)),
    )
    assert monitor.judge(0, predictor.push(0, taut), 0)[-1].forces.free_energy < 1e-9
    pulls = taut + np.array([0.0004, -0.0002, -0.0002, 0, 0, 0])
    free = monitor.judge(STEP, predictor.push(STEP, pulls), STEP)[-1].forces.free_energy
    # The rod has not moved yet, so all of it is in the tendons, and it cannot exceed their stretch.
    stretch = 0.5 * model.arm.tendon_stiffnesses @ (pulls - taut) ** 2
    assert 0.3 * stretch < free / 1.5 < stretch
    swing = [predictor.push(STEP * row, pulls).state for row in range(2, 50)]
    assert 0 < model.system.rod.kinetic_energy(np.array(swing)).max() < free


def test_negative_pulls_are_in_range_and_slack_tendons_store_nothing():
    model = plain_model("motor with friction")
    predictor, monitor = Predictor(model), Monitor(model, MonitorSettings(start_at_rest=True))
    for row, pull in enumerate([-0.004, -0.007, -0.005]):
        state = predictor.push(row * STEP, [pull] * 6)
        (status,) = monitor.judge(row * STEP, state, row * STEP)
        assert state.in_range and status.level == Level.OK and status.forces.free_energy < 1e-9


@pytest.mark.slow
@pytest.mark.parametrize("kind", RUBBING)
def test_estimated_forces_store_energy_unless_markers_show_that_nothing_acts(kind):
    model, held = tuned_model(kind), inputs_of(kind)[100]
    state = Predictor(model).push(0, held)._replace(mode=Mode.CORRECTED)
    forces = state.state[model.readout.layout.forces]
    forces[:] = 3 * np.sqrt(model.errors.process_noise.diagonal()[-len(forces) :])
    state = state._replace(state=model.system.settle(state.state, held[None])[0])
    loads = Load(True), Load(True, True, Cause.TOUCH), Load(True, False, Cause.UNKNOWN), NO_MARKERS

    def energies(measure):
        return [
            Monitor(model).judge(0, state._replace(load=load), 0, measure)[-1].forces.free_energy
            for load in loads
        ]

    clear, *others = energies(None)
    assert clear < 1e-9 < 1e-6 < others[0] == others[1] == others[2]
    # A live monitor measures a backlog of states before their loads have joined them.
    (early,) = Monitor(model).measure([state], trusted=False)
    assert energies(early) == pytest.approx([clear, *others])


def test_without_a_sticking_rest_the_frictionless_one_bounds_the_energy(monkeypatch):
    model, pulls = plain_model("motor with friction"), inputs_of("motor with friction")
    held = model.system.settle(model.system.rest(pulls[:1])[0], pulls[::20])[-1], pulls[::20][-1]
    stuck = model.energy.free_energy(*held)
    monkeypatch.setattr(model.energy._release, "_rests", lambda states, *_: np.nan * states)
    assert stuck < model.energy.free_energy(*held) < np.inf


@pytest.mark.parametrize("kind", RUBBING)
def test_absurd_inputs_and_states_are_never_ok_and_the_stream_recovers(kind):
    model, calm = plain_model(kind), inputs_of(kind)[0]
    predictor, monitor = Predictor(model), Monitor(model, MonitorSettings(start_at_rest=True))
    absurd = np.eye(len(calm))[0] * 90 * model.input_range[1]
    for row, inputs in enumerate([calm, absurd, absurd]):
        state = predictor.push(row * STEP, inputs)
        assert np.isfinite(state.positions).all()
        assert (monitor.judge(row * STEP, state, row * STEP)[-1].level == Level.OK) == (row == 0)
    predictor.push(3 * STEP, calm)
    for row in range(1, 4 + round(model.settling_time / 0.2)):
        state = predictor.push(row * 20 * STEP, calm)
    assert state.in_range
    broken = state._replace(state=state.state + 1e9)
    assert Monitor(model).judge(state.stamp, broken, state.stamp)[-1].level >= Level.ERROR


def test_the_planner_says_when_it_leaves_friction_out():
    model = plain_model("tension with friction")
    planner, target = Planner(model, PlannerSettings(timeout=100)), [0.02, 0.01, 0.499]
    blind, note = planner.solve(0, target, [], [])
    assert "friction is left out" in note
    planner.update(Predictor(model).push(0, [0, 0, 0]))
    solution, note = planner.solve(0, target, [], [])
    assert not note and solution.tensions.max() > blind.tensions.max()


@pytest.mark.slow
@pytest.mark.parametrize("settled", [False, True])
def test_the_commands_take_a_saved_rod_model(softbot, settled):
    kind, flags = "motor with friction", ["--settled"] * settled
    save_model(tuned_model(kind, settled), "rod.npz")
    episode = (poses_of if settled else run_of)(kind)
    write_csv([episode], "run.csv")
    assert softbot("predict", "run.csv", "--model", "rod.npz", "-o", "out.csv", *flags)[0] == 0
    status, out, _ = softbot("evaluate", "run.csv", "--model", "rod.npz", "--json", *flags)
    assert status == 0 and json.loads(out)["tip_rms"] < 5e-4
    status, out, _ = softbot("replay", "run.csv", "--model", "rod.npz", "--json")
    assert status in (0, 1) and json.loads(out)["prediction_error"]["tip_rms"] < 5e-4
    assert "STALE" not in {entry["level"] for entry in json.loads(out)["timeline"]}

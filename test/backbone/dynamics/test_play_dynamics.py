"""A fit from data alone remembers from which side its inputs came."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.signal

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.play import PlayDynamics
from softbot_models.backbone.identification.data_only import features
from softbot_models.backbone.identification.data_only.filter_bank import FilterBank
from softbot_models.backbone.identification.data_only.ridge_net import RidgeNet
from softbot_models.backbone.identification.fitting import fit_model
from softbot_models.backbone.io.model_file import load_model, save_model
from softbot_models.backbone.model import BackboneModel
from softbot_models.backbone.planning import linearize, solve_tensions
from softbot_models.backbone.stream import Stream
from softbot_models.common import InputError
from softbot_models.recordings import Episode

BANK = FilterBank(0.02, 0.04, ((2.0, 0.3),))
CENTRE, SCALE = np.array([1.0, 2.0]), np.array([0.5, 2.0])


def random_net():
    rng = np.random.default_rng(0)
    shapes = [(27, 3), (27, 5), (27, 4), (5, 4), (5, 3), (4, 3)]
    return RidgeNet(*(0.2 * rng.normal(size=shape) for shape in shapes)).scaled(0.05, np.ones(3))


def wandering(steps, seed=1):
    noise = np.random.default_rng(seed).normal(size=(steps, 2))
    smooth = scipy.signal.filtfilt(*scipy.signal.butter(2, 0.03), noise, axis=0, padtype="even")
    return smooth / smooth.std(axis=0)


@pytest.fixture(scope="module")
def played():
    return BackboneModel(
        features.assemble(BANK, random_net(), CENTRE, SCALE),
        BANK.step,
        None,
        Capture(np.empty(0), np.zeros((1, 3))),
        np.array([CENTRE - 3 * SCALE, CENTRE + 3 * SCALE]),
        1e-6 * np.eye(3),
    )


def test_the_dynamics_compute_what_the_net_was_trained_on(played):
    scaled = wandering(300)
    markers = played.predict(BANK.step * np.arange(300), CENTRE + SCALE * scaled)
    assert markers[:, 0] == pytest.approx(random_net()(features.run_features(BANK, scaled)))


def test_settling_is_a_slow_run_and_depends_on_the_way(played):
    rows = CENTRE + SCALE * np.array([[0, 0], [2, -1], [0, 0], [-2, 0.2], [0, 0]])
    settled = played.settle(rows)[0]
    ran = played.system.rollout(settled[0], np.repeat(rows, 800, axis=0))[0][800::800]
    assert settled == pytest.approx(ran, abs=1e-8)
    assert played.system.has_friction
    assert np.linalg.norm(played.markers(settled[2]) - played.markers(settled[4])) > 1e-3


def test_jacobians_match_differences(played):
    system, inputs = played.system, CENTRE + SCALE * wandering(80)
    state, held = played.run(BANK.step * np.arange(80), inputs)[0][-1], inputs[-1]
    probes = np.append(state, held) + 1e-7 * np.eye(len(state) + 2)
    moved = system.step_many(probes[:, :-2], probes[:, -2:])[0] - system.step(state, held)[0]
    assert np.hstack(linearize(played, state, held)[:2]) == pytest.approx(moved.T / 1e-7, abs=1e-5)
    rest = system.rest(held[None])[0]
    moved = system.rest(held + 1e-6 * np.eye(2)) - rest
    assert system.rest_jacobian(rest, held) == pytest.approx(moved.T / 1e-6, abs=1e-5)


def test_it_comes_to_rest_after_violent_inputs(played):
    violent = np.random.default_rng(0).uniform(-500, 500, (500, 2))
    inputs = np.vstack([violent, np.tile(CENTRE, (1500, 1))])
    states = played.system.rollout(played.system.rest(inputs[:1])[0], inputs)[0]
    assert states[-1] == pytest.approx(played.system.settle(states[-1], inputs[-1:])[0], abs=1e-8)


def test_the_message_rate_changes_nothing(played):
    inputs, ends = CENTRE + SCALE * wandering(200)[::10], []
    for repeats in (1, 8):
        stream = Stream(played, 0, inputs[0])
        for index, row in enumerate(np.repeat(inputs, repeats, axis=0)):
            stream.push(index * 104_000_000 // repeats, row)
        ends.append(stream.push(len(inputs) * 104_000_000, inputs[-1]))
    assert ends[0] == pytest.approx(ends[1])


def test_the_file_holds_the_plays(played, tmp_path):
    save_model(played, tmp_path / "model.npz")
    loaded, rows = load_model(tmp_path / "model.npz"), CENTRE + SCALE * wandering(50)
    assert loaded.id == played.id
    assert np.array_equal(loaded.settle(rows)[0], played.settle(rows)[0])
    system = played.system
    wider = PlayDynamics(
        system.lifted, system.arguments, 2 * system.radii, system.plays, system.hidden
    )
    assert replace(played, system=wider).id != played.id
    with pytest.raises(InputError, match="not in the state"):
        PlayDynamics(system.lifted, system.arguments, system.radii, (999,), system.hidden)


@pytest.mark.slow
def test_a_fit_learns_backlash_and_plans_against_it():
    inputs, backlash = wandering(1000), 0.3
    followed = inputs.copy()
    for row in range(1, len(inputs)):
        followed[row] = np.clip(followed[row - 1], inputs[row] - backlash, inputs[row] + backlash)
    lagged = scipy.signal.lfilter([0, 0.2], [1, -0.8], followed - followed[0], axis=0) + followed[0]
    tips = np.column_stack([0.03 * lagged, np.full(len(inputs), 0.3)])
    model = fit_model([Episode.from_rows(0.02 * np.arange(1000), inputs, tips[:, None])])
    assert model.system.has_friction
    states = model.settle(np.array([[0, 0], [1.2, 1.2], [0, 0], [-1.2, -1.2], [0, 0]]))[0]
    width = (model.readout.tip(states[2]) - model.readout.tip(states[4]))[:2]
    assert width == pytest.approx(2 * 0.03 * backlash, rel=0.3)
    goal = model.readout.tip(model.system.settle(states[4], np.array([[0.8, -0.7]]))[0])
    solution = solve_tensions(model, goal, state=states[4])
    reached = model.system.settle(states[4], solution.tensions[None])[0]
    assert model.readout.tip(reached) == pytest.approx(goal, abs=5e-4)

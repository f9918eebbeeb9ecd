"""The learnt term: what it gains, where it fades, and that every use of a model sees it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from control_support import ClosedLoop, rms
from rod_support import plain_model
from support import tip_rms

from softbot_models import differences
from softbot_models.backbone import CorrectedStream, load_model, save_model
from softbot_models.backbone.dynamics.learnt import LearntDynamics
from softbot_models.backbone.identification.checks.held_out import held_out_errors, second_moment
from softbot_models.backbone.identification.koopman_terms.learnt_term import (
    Choice,
    Misses,
    with_learnt_term,
)
from softbot_models.backbone.identification.refresh.weights import with_new_weights
from softbot_models.backbone.identification.tuning.disturbances import with_disturbances
from softbot_models.backbone.planning import linearize, solve_tensions
from softbot_models.common import InputError
from softbot_models.recordings import Episode
from softbot_models.rod.elements import Creep, Hysteresis

TIMES = np.arange(2000) / 100
PHASES = np.radians([0, 120, 240])
MATERIAL = Creep(0.2, 0.5), Hysteresis(0.3, 0.2)
CIRCLE = 5 + 4 * np.cos(TIMES[:, None] - PHASES)


def wandering(seed, kind="tension"):
    rng, (least, most) = np.random.default_rng(seed), plain_model(kind).input_range
    rates, phases = rng.uniform(0.3, 5, (2, 5, len(most)))
    waves = np.sin(TIMES[:, None, None] * rates + phases).mean(axis=1)
    return least + (most - least) * (
        0.2 + 0.2 * waves if kind == "tension" else 0.55 + 0.15 * waves
    )


def recorded(inputs, kind="tension", elements=MATERIAL):
    true = replace(plain_model(kind), arm=replace(plain_model(kind).arm, elements=elements))
    markers = true.predict(TIMES, inputs)
    markers += np.random.default_rng(0).normal(0, 1e-4, markers.shape)
    return Episode.from_rows(TIMES, inputs, markers)


def learnt_from(episode):
    plain = plain_model("tension")
    plain = replace(plain, tip_covariance=second_moment(held_out_errors(plain, [episode])))
    return with_learnt_term(plain, [episode], plain, [episode], np.random.default_rng(0))


@cache
def learnt(kind="tension", decay=None):
    misses = Misses(plain_model(kind), [recorded(wandering(0, kind), kind)])
    return misses.corrected(Choice(1e-3, decay), np.random.default_rng(0))


def error(model, episode):
    return tip_rms(model.predict(episode.times, episode.inputs), episode.markers)


def test_it_learns_a_material_that_the_rod_lacks():
    model, test = learnt_from(recorded(wandering(0))), recorded(wandering(1))
    assert error(model, test) < error(plain_model("tension"), test) / 2
    assert model.held_out_error < model.report["learnt_term"]["held_out_error_without"] / 2


def test_a_refresh_moves_its_weights_only_if_the_material_has_changed():
    old, rng, aged = learnt(), np.random.default_rng(0), (Creep(0.4, 0.5), MATERIAL[1])
    run, test = (recorded(wandering(seed), elements=aged) for seed in (1, 2))
    rows = np.arange(len(TIMES)) % 4 == 0
    assert error(with_new_weights(old, [run], rows, rng), test) < error(old, test) / 2
    same = old.predict(TIMES, run.inputs) + rng.normal(0, 1e-4, run.markers.shape)
    assert with_new_weights(old, [replace(run, markers=same)], rows, rng) is old


def test_an_ideal_arm_gets_none():
    assert learnt_from(recorded(wandering(0), elements=())).system.kind == "rod"


def test_what_a_slow_circle_taught_does_not_spoil_other_motion():
    model, plain = learnt_from(recorded(CIRCLE)), plain_model("tension")
    sweep = recorded(5 + 4 * np.outer(np.sin(4 * TIMES), np.cos(PHASES)))
    assert isinstance(model.system, LearntDynamics)
    assert error(model, sweep) < 1.02 * error(plain, sweep)


@pytest.mark.parametrize("decay", [None, 1e-3])
def test_steps_runs_and_the_regression_agree(decay):
    system, inputs = learnt(decay=decay).system, wandering(1)[:50]
    states = system.rollout(system.rest(inputs[:1])[0], inputs)[0]
    assert system.step(states[-2], inputs[-1])[0] == pytest.approx(states[-1], abs=1e-9)
    bends = system.term.outputs(states[1:, system.layout["observables"]]) @ system.term.basis.T
    known = system.known.rollout(system.known.rest(inputs[:1])[0], inputs)[0]
    assert states[1:, : len(bends.T)] == pytest.approx(known[1:, : len(bends.T)] + bends, abs=1e-6)
    assert np.abs(bends).max() > 1e-3


def test_it_rests_where_the_model_says_and_has_no_energy_there():
    model, held = learnt(), wandering(1)[0]
    rest = model.system.rest(held[None])[0]
    assert model.system.step(rest, held)[0] == pytest.approx(rest, abs=1e-5)
    inputs = np.vstack([wandering(2)[:200], np.tile(held, (3000, 1))])
    state = model.system.rollout(rest, inputs)[0][-1]
    assert np.abs(model.readout.shape(state).velocities).max() < 1e-5
    assert model.system.settle(state, held[None])[0] == pytest.approx(state, abs=1e-4)
    assert model.energy.free_energy(state, held) < 1e-8


def test_velocities_are_those_of_the_corrected_shape():
    model, inputs = learnt(), wandering(1)[:300]
    states = model.run(TIMES[:300], inputs)[0]
    shape, bare = model.readout.shape(states), model.readout.shape(model.system.uncorrected(states))
    moves = np.gradient(shape.positions, 0.01, axis=0)
    assert tip_rms(moves, shape.velocities) < 0.3 * tip_rms(moves, bare.velocities)
    assert np.abs(shape.positions[:, 0]).max() < 1e-12


def test_its_linearisation_is_its_derivative():
    model, inputs = learnt(), wandering(1)[:80]
    system, state = model.system, model.run(TIMES[:80], inputs)[0][-1]
    linear, change = linearize(model, state, inputs[-1]), np.array([1e-3, -2e-3, 1e-3])
    moved = system.step(state, inputs[-1] + change)[0]
    after = system.step(state, inputs[-1])[0]
    assert moved - after == pytest.approx(linear[1] @ change, abs=0.01 * abs(moved - after).max())
    second = system.step(moved, inputs[-1])[0] - system.step(after, inputs[-1])[0]
    expected = linearize(model, after, inputs[-1])[0] @ (moved - after)
    assert second == pytest.approx(expected, abs=0.02 * abs(second).max())
    gain = system.rest_jacobian(system.rest(inputs[:1])[0], inputs[0])
    assert gain == pytest.approx(differences.jacobian(system.rest, inputs[0], 1e3), abs=1e-4)


@pytest.mark.parametrize("kind", ["tension", "motor"])
def test_solved_inputs_reach_the_corrected_tip(kind):
    model, inputs = learnt(kind), wandering(1, kind)
    start, goal = model.system.rest(inputs[[0, 150]])
    target = model.readout.tip(goal)
    for state in (None, start):
        assert solve_tensions(model, target, state=state, present=inputs[0]).distance < 2e-4


def test_tensions_are_the_rods_and_a_payload_keeps_the_term():
    model, plain, inputs = learnt("motor"), plain_model("motor"), wandering(1, "motor")[:1]
    tensions = [each.readout.tensions(each.system.rest(inputs)) for each in (model, plain)]
    assert tensions[0] == pytest.approx(tensions[1], abs=1e-9)
    loaded = model.with_payload(0.01)
    state = loaded.system.rest(inputs)[0]
    assert model.for_state(state).payload == 0.01 and loaded.system.term is model.system.term
    bare = plain.with_payload(0.01).system.rest(inputs)[0]
    assert loaded.system.uncorrected(state) == pytest.approx(bare, abs=1e-9)


def test_it_is_filtered_and_saved(tmp_path):
    true = recorded(wandering(1))
    model = with_disturbances(
        learnt(), [Episode.from_rows(TIMES[:150], true.inputs[:150], true.markers[:150])]
    )
    save_model(model, tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    assert loaded.id == model.id and error(loaded, true) == pytest.approx(error(model, true))
    stream, seen = CorrectedStream(loaded, 0, true.inputs[0]), []
    for step in range(1, 300):
        stream.observe(step * 10_000_000, true.markers[step])
        seen.append(loaded.markers(stream.push(step * 10_000_000, true.inputs[step])))
    assert tip_rms(np.array(seen), true.markers[1:300]) < 0.5


def test_an_unstable_memory_is_refused():
    term = learnt().system.term
    with pytest.raises(InputError, match="not stable"):
        replace(term, filters=2 * term.filters)


def test_it_learns_that_the_backbone_shrinks():
    def shrunk(seed):
        episode = recorded(wandering(seed), elements=())
        lost = 0.004 * episode.inputs[np.maximum(np.arange(len(TIMES)) - 3, 0), :1, None]
        return episode.with_markers(episode.markers * (1 - lost))

    model, test = learnt_from(shrunk(0)), shrunk(1)
    assert error(model, test) < error(plain_model("tension"), test) / 5
    states = model.run(TIMES[:300], test.inputs[:300])[0]
    shape = model.readout.shape(states)
    assert shape.positions[:, -1] == pytest.approx(model.readout.tip(states), abs=1e-12)
    assert model.markers(states[-1]) == pytest.approx(model.markers(states)[-1], abs=1e-12)
    assert tip_rms(np.gradient(shape.positions, 0.01, axis=0), shape.velocities) < 10
    linear = linearize(model, states[-1], test.inputs[299])
    change = 1e-3 * (states[-1] - states[-2])
    moved = model.readout.tip(states[-1] + change) - model.readout.tip(states[-1])
    assert linear[2] @ change == pytest.approx(moved, abs=1e-9)


@pytest.mark.parametrize(("noise", "most"), [(2e-4, 1.0), (None, 10.0)])
def test_the_controller_stays_calm_with_a_term_that_shifts_the_resonance(noise, most):
    model, true = learnt(), recorded(wandering(1))
    short = Episode.from_rows(TIMES[:150], true.inputs[:150], true.markers[:150])
    arm = replace(model.arm, elements=MATERIAL)
    loop = ClosedLoop(arm, with_disturbances(model, [short]), 6.0, noise=noise)
    loop.controller.go_to(loop.rest_tip(np.array([9.0, 5, 5]))[0])
    record = loop.run(2.5)
    assert rms(record, -30) < most and np.ptp(record.tips[-30:], axis=0).max() < 2e-3


def test_states_without_friction_are_read_alike():
    model, inputs = learnt("motor with friction"), wandering(1, "motor")[:1]
    rests = [each.rest(inputs) for each in (model.system, model.mechanics.frictionless)]
    assert rests[0].shape != rests[1].shape
    for read in (model.readout.tip, model.readout.tensions, model.mechanics.strains):
        assert read(rests[0]) == pytest.approx(read(rests[1]), abs=1e-6)

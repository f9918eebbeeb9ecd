"""predict_loaded_shape against beam theory, the models' own rests and SoRoSim."""

from dataclasses import replace

import numpy as np
import pytest
from rod_support import KINDS, inputs_of, plain_model
from sorosim_support import SOROSIM, sorosim_cases
from support import ROOT

from softbot_models.backbone import load_model
from softbot_models.backbone.planning import predict_loaded_shape, rest_state, simulate_impact
from softbot_models.common import InputError
from softbot_models.deflection import deflect
from softbot_models.rod import Wrench, load_arm

BEAM = replace(load_arm(), gravity=(0, 0, 0))
LENGTH, RIGIDITY, SLACK = BEAM.length, BEAM.bending_stiffness, [0, 0, 0]
EULER = np.pi**2 * RIGIDITY / (2 * LENGTH) ** 2


def pushed(force, place=LENGTH):
    return predict_loaded_shape(BEAM, SLACK, wrenches=[Wrench(place, force)])


@pytest.mark.parametrize("parameter", [0.1, 3, 60])
def test_a_force_across_a_beam_gives_the_elastica_and_its_compliance(parameter):
    force = parameter * RIGIDITY / LENGTH**2
    shape, exact = pushed([force, 0, 0]), deflect(LENGTH, RIGIDITY, force)
    assert shape.positions[:, 0] == pytest.approx(exact.deflection[0], abs=1e-4)
    assert shape.tip_compliance[0, 0] == pytest.approx(exact.tip_compliance[0], rel=0.01)
    assert not shape.buckled and not shape.notes


def test_a_moment_halfway_bends_an_arc_and_leaves_the_rest_straight():
    wrench = Wrench(LENGTH / 2, moment=[0, np.pi * RIGIDITY / LENGTH, 0])
    shape, radius = predict_loaded_shape(BEAM, SLACK, wrenches=[wrench]), LENGTH / np.pi
    assert shape.positions[-1] == pytest.approx([radius + LENGTH / 2, 0, radius], abs=1e-6)
    assert shape.orientations[-1] == pytest.approx([0, 0.5**0.5, 0, 0.5**0.5], abs=1e-6)


def test_many_small_forces_act_as_a_uniform_load():
    load = 2 * RIGIDITY / LENGTH**3
    parts = [Wrench(LENGTH * (k + 0.5) / 50, [load * LENGTH / 50, 0, 0]) for k in range(50)]
    expected = deflect(LENGTH, RIGIDITY, 0.0, load).deflection[0, -1]
    tip = predict_loaded_shape(BEAM, SLACK, wrenches=parts).positions[-1]
    assert tip[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("aside", [0, 1e-3])
def test_a_column_buckles_from_eulers_load_on(aside):
    assert not pushed([aside * EULER, 0, -0.9 * EULER]).buckled
    shape = pushed([aside * EULER, 0, -1.152 * EULER])
    assert shape.buckled and "86.8 %" in shape.notes[0]
    # The elastica whose tip has turned by 60 degrees.
    tip = np.hypot(*shape.positions[-1, :2]), shape.positions[-1, 2]
    assert tip == pytest.approx([0.593 * LENGTH, 0.741 * LENGTH], abs=2e-3)


@pytest.mark.parametrize("kind", [*KINDS, "shipped", "format 1"])
def test_a_model_rests_where_it_does_itself_and_yields_as_its_compliance_says(kind):
    files = {"shipped": None, "format 1": ROOT / "test/formats/model_1.npz"}
    model = load_model(files[kind]) if kind in files else plain_model(kind)
    inputs = [20, 3, 8] if kind in files else inputs_of(kind)[150]
    free, force = predict_loaded_shape(model, inputs), np.array([1e-3, -2e-3, 1e-3])
    assert free.positions == pytest.approx(
        model.readout.positions(rest_state(model, inputs)), abs=2e-5
    )
    assert bool(free.notes) == model.system.has_friction
    ahead, behind = (
        predict_loaded_shape(model, inputs, wrenches=[Wrench(model.arm.length, sign * force)])
        for sign in (1, -1)
    )
    moved = (ahead.positions[-1] - behind.positions[-1]) / 2
    assert free.tip_compliance @ force == pytest.approx(moved, abs=0.05 * np.abs(moved).max())


def test_a_payload_adds_to_that_of_the_state(model):
    carrying, tensions = model.with_payload(0.02), [20, 3, 8]
    shape = predict_loaded_shape(model, tensions, 0.03, state=rest_state(carrying, tensions))
    tip = model.readout.tip(rest_state(model.with_payload(0.05), tensions))
    assert shape.positions[-1] == pytest.approx(tip, abs=2e-5)


def test_from_a_state_friction_holds_the_arm_back():
    model, tensions = plain_model("tension with friction"), [25, 10, 10]
    start = rest_state(model, [10, 10, 10])
    rubbing = predict_loaded_shape(model, tensions, state=start)
    settled = model.readout.tip(model.system.settle(start, np.array([tensions], float))[0])
    assert rubbing.positions[-1] == pytest.approx(settled, abs=2e-5) and not rubbing.notes
    assert rubbing.positions[-1, 0] < predict_loaded_shape(model, tensions).positions[-1, 0] - 2e-4


@pytest.mark.parametrize("name", SOROSIM)
@pytest.mark.slow
def test_the_tips_of_sorosim_are_met(shared, name):
    for arm, wrenches, expected in sorosim_cases(shared, name):
        tip = predict_loaded_shape(arm, [], wrenches=wrenches).positions[-1]
        assert np.linalg.norm(tip - expected) < 5e-4


def test_a_model_from_data_alone_is_refused(data_model):
    state = rest_state(data_model, [9] * 4)
    with pytest.raises(InputError, match="from data alone"):
        predict_loaded_shape(data_model, [9] * 4)
    with pytest.raises(InputError, match="from data alone"):
        simulate_impact(data_model, state, [0, 0, 1, 0, 0, 0, 1], 1e5)


def test_bad_requests_name_the_cause(model):
    for call, cause in [
        (lambda: pushed([1, 0, 0], 2 * LENGTH), "arc_length must be at most"),
        (lambda: predict_loaded_shape(model, SLACK, -1), "payload"),
        (lambda: predict_loaded_shape(BEAM, [1, 2]), "3 finite tensions"),
        (lambda: predict_loaded_shape(BEAM, SLACK, state=np.zeros(3)), "belongs to a model"),
        (
            lambda: predict_loaded_shape(BEAM, SLACK, 0, [Wrench(LENGTH, moment=[1e6] * 3)]),
            "no rest",
        ),
    ]:
        with pytest.raises(InputError, match=cause):
            call()

"""simulate_impact: from a model's state to the force on a plate."""

import math
from dataclasses import replace

import numpy as np
import pytest
from rod_support import TIMES, inputs_of, plain_model
from scipy.spatial.transform import Rotation
from support import ROOT

from softbot_models.backbone import load_model
from softbot_models.backbone.planning import predict_trajectory, rest_state, simulate_impact
from softbot_models.common import InputError
from softbot_models.rod import Rod, Simulator, encounter, impact
from softbot_models.rod.elements import Plate

SLACK, PULLED = [0.0, 0.0, 0.0], [20.0, 0.0, 0.0]


def beside(x):
    """The pose of a plate across the x axis."""
    return [x, 0, 0, 0, 0.5**0.5, 0, 0.5**0.5]


def ahead(model, gap):
    return [0, 0, model.arm.length + gap, 0, 0, 0, 1]


@pytest.mark.parametrize("kind", ["shipped", "format 1", "motor"])
def test_the_peak_from_a_predicted_swing_is_the_simulated_arms(kind):
    files = {"shipped": None, "format 1": ROOT / "test/formats/model_1.npz"}
    model = load_model(files[kind]) if kind in files else plain_model(kind)
    inputs = inputs_of("tension" if kind in files else kind)[:80]
    simulator = Simulator(rod := Rod(model.arm), inputs[0])
    simulator.follow(inputs[:-1], np.full(79, 0.01))
    points, _, speeds = rod.stations(model.arm.even_arc_lengths(40)).shape(
        simulator.q, simulator.rates
    )
    normal = -speeds[-1] / np.linalg.norm(speeds[-1]) - 0.3 * points[-1] / model.arm.length
    normal /= np.linalg.norm(normal)
    plate = Plate(normal, (points @ normal).min() - 1e-4, 1e5)
    true = impact.simulate_impact(
        rod, simulator.state, plate, inputs[-1], duration=0.03, shapes=12, tolerance=0.01
    )
    pose = [*plate.offset * normal, *Rotation.align_vectors([normal], [[0, 0, 1]])[0].as_quat()]
    state = model.run(TIMES[:80], inputs)[0][-1]
    result = simulate_impact(model, state, pose, 1e5, inputs[-1], duration=0.03)
    assert true.peak > 0.2 and result.complete
    assert result.peak_force == result.forces.max() == pytest.approx(true.peak, rel=0.1)


def test_the_arm_swings_on_until_it_meets_a_distant_plate(model):
    start = rest_state(model, SLACK)
    tips = predict_trajectory(model, start, np.tile(PULLED, (1, 50, 1)), True).positions[0, :, 0]
    result = simulate_impact(model, start, beside(0.05), 1e5, PULLED, duration=0.05)
    reached = model.time_step * (1 + np.argmax(tips[:, 0] > 0.05))
    assert reached - model.time_step <= result.first_contact <= reached
    assert result.distance == pytest.approx(0.05, abs=1e-4) and result.peak_force > 1
    assert result.times[0] == 0 and np.all(np.diff(result.times) > 0)
    assert result.times[-1] >= result.first_contact + 0.05
    assert not result.forces[result.times < result.first_contact].any()


@pytest.mark.parametrize("gap", [-0.01, 0, 0.02, 3.0])
def test_a_carrier_gives_the_peak_of_a_mass_on_a_spring_from_any_distance(gap):
    model = plain_model("tension")
    model = replace(model, arm=replace(model.arm, gravity=(0, 0, 0)))  # straight, it cannot buckle
    carrier = {"carrier_mass": 2, "carrier_speed": 0.01, "duration": 0.02}
    result = simulate_impact(model, rest_state(model, SLACK), ahead(model, gap), 1e5, **carrier)
    assert result.peak_force == pytest.approx(
        0.01 * math.sqrt(1e5 * (2 + model.arm.mass)), rel=0.02
    )
    assert result.first_contact == pytest.approx(max(gap, 0) / 0.01, abs=1e-3)
    assert result.distance == pytest.approx(gap, abs=1e-6)
    assert ["10 mm inside" in note for note in result.notes] == [True] * (gap < 0)


def test_a_plate_out_of_reach_is_met_only_if_it_is_brought_to_the_arm(model):
    start = rest_state(model, SLACK)
    missed = simulate_impact(model, start, beside(0.4), 1e5, PULLED)
    assert missed.peak_force == 0 and math.isnan(missed.first_contact)
    assert "does not strike" in missed.notes[0]
    met = simulate_impact(model, start, beside(0.4), 1e5, PULLED, touching=True, duration=0.02)
    assert met.peak_force > 0.1 and met.first_contact < 0.02


@pytest.mark.parametrize("name", ["model_1.npz", None])
def test_an_arm_at_rest_does_not_push_on_a_plate_that_touches_it(name):
    model = load_model(name and ROOT / "test/formats" / name)
    state = rest_state(model, PULLED)
    assert simulate_impact(model, state, beside(1), 4e5, touching=True).peak_force < 0.02


def test_a_run_that_the_limit_on_work_ends_says_so(model, monkeypatch):
    monkeypatch.setattr(encounter, "CPU_LIMIT", 0.0)
    result = simulate_impact(model, rest_state(model, SLACK), beside(0.05), 1e5, PULLED, duration=5)
    assert not result.complete and "a later peak may be higher" in result.notes[0]


def test_bad_requests_name_the_cause(model):
    state = rest_state(model, SLACK)
    for change, cause in [
        ({"stiffness": 0}, "stiffness"),
        ({"plate_pose": [0] * 7}, "unit quaternion"),
        ({"carrier_speed": 0.1}, "carrier_mass"),
        ({"duration": 1e3}, "duration"),
        ({"state": 1e9 + state, "tensions": SLACK}, "payload|converge"),
    ]:
        given = {"model": model, "state": state, "plate_pose": beside(0.1), "stiffness": 1e5}
        with pytest.raises(InputError, match=cause):
            simulate_impact(**{**given, **change})

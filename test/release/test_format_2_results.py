"""Files that commit d9c9cd6 saved keep their ids and their results."""

import json

import format_2_results as results
import numpy as np
import pytest
from format_2_results import ARMS, MODELS
from release_results import FORMATS, compare_with

from softbot_models.backbone import load_model, save_model
from softbot_models.rod import Marker, Section, Tendon, load_arm, save_arm

with np.load(FORMATS / "results_2.npz") as stored:
    RELEASED = dict(stored)
compare = compare_with(RELEASED)
SAME = 1e-6  # m. A rod's step is iterated to 1e-6 rad, and compiled loops round by the processor.


@pytest.fixture(params=MODELS)
def name(request):
    return request.param


@pytest.fixture
def saved(name):
    return load_model(FORMATS / f"{name}.npz")


def test_the_file_is_of_the_kind_that_it_stands_for(name):
    with np.load(FORMATS / f"{name}.npz") as arrays:
        header = json.loads(arrays["header"].tobytes())
    assert (header["format_version"], header["dynamics"]) == (2, MODELS[name])


def test_a_model_keeps_its_id_and_its_run_also_when_saved_again(name, saved, tmp_path):
    save_model(saved, tmp_path / "again.npz")
    for each in (saved, load_model(tmp_path / "again.npz")):
        assert each.id == str(RELEASED[f"{name}/id"])
        compare(f"{name}/free_run", results.free_run(each), atol=SAME)
    if saved.arm:
        assert saved.with_even_markers(2).with_payload(0.01).id == saved.id


def test_saved_states_mean_what_they_did(name, saved):
    states = RELEASED[f"{name}/states"]
    compare(f"{name}/from_states", results.from_states(saved, states), atol=SAME)
    np.testing.assert_allclose(results.states(saved), states, rtol=1e-3, atol=1e-3)


def test_a_model_rests_where_it_did(name, saved):
    compare(f"{name}/rests", results.rests(saved), atol=1e-5)


def test_markers_correct_a_model_as_they_did(name, saved):
    """The filter is no part of a saved model, so this only holds it near the release's."""
    compare(f"{name}/corrected", results.corrected(saved), atol=1e-3)


@pytest.mark.parametrize("arm", ARMS)
def test_an_arm_file_moves_as_it_did_with_any_integrator(arm):
    found = results.rod(arm)
    compare(arm, found, atol=1e-3)  # with friction, the step's size shows
    assert np.abs(found["equilibrium"] - RELEASED[f"{arm}/equilibrium"]).max() < 5e-5


def test_an_arm_file_keeps_its_values_also_when_saved_again(tmp_path):
    motor, soft = (load_arm(FORMATS / f"{arm}.yaml") for arm in ARMS)
    assert (motor.drive, motor.friction, motor.payload) == ("displacement", 0.12, 0.002)
    assert (motor.damping, motor.drag, motor.gravity) == (3e-4, 0.02, (1, -2, 9.5))
    assert motor.sections == (
        Section(0.16, 9e-4, 55e9, 21e9, 0.02, inner_radius=4e-4, disks=5, rest_curvature=(0.2, 0)),
        Section(0.14, 7e-4, 55e9, 21e9, 0.012, end_radius=5e-4, damping=1e-4),
    )
    assert motor.tendons[0] == Tendon(0.009, 0, 40, 0.16, None, 5000, (-0.008, 0.01))
    assert motor.tendons[4] == Tendon(
        0.009, 180, 40, None, 0.006, 3000, (-0.012, 0.014), pull_offset=8e-4, pull_scale=1.04
    )
    assert motor.markers[1] == Marker(0.16, (0.004, 0, 0))
    assert (soft.drive, soft.friction, soft.compression) == ("tension", 0.08, 0.9)
    for arm in (motor, soft):
        save_arm(arm, tmp_path / "again.yaml")
        assert load_arm(tmp_path / "again.yaml") == arm

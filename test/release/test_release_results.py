"""Files that commit 5045f90 saved keep their ids and their results."""

from dataclasses import replace

import numpy as np
import pytest
import release_results as results
from release_results import FORMATS, MODELS, compare_with

from softbot_models.backbone import load_model, save_model
from softbot_models.rod import Tendon, load_arm, save_arm

with np.load(FORMATS / "results_1.npz") as stored:
    RELEASED = dict(stored)
compare = compare_with(RELEASED)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_keeps_its_id_and_its_run_also_when_saved_again(name, tmp_path):
    model = load_model(FORMATS / f"{name}.npz")
    save_model(model, tmp_path / "again.npz")
    for each in (model, load_model(tmp_path / "again.npz")):
        assert each.id == each.with_even_markers(3).id == str(RELEASED[f"{name}/id"])
        compare(f"{name}/free_run", results.free_run(each), atol=1e-8, rtol=1e-7)


@pytest.mark.parametrize("name", MODELS)
def test_markers_correct_a_model_as_they_did(name):
    """The filter is no part of a saved model, so this only holds it near the release's."""
    compare(f"{name}/corrected", results.corrected(load_model(FORMATS / f"{name}.npz")), atol=5e-4)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_the_plans_that_it_did(name):
    model = load_model(FORMATS / f"{name}.npz")
    compare(f"{name}/plans", results.plans(model), atol=1e-6, rtol=1e-6)
    found = results.solution(model)
    compare(f"{name}/solution", found, atol=0.01)  # N
    assert np.abs(found["tip"] - RELEASED[f"{name}/solution/tip"]).max() < 1e-5


# Not the model with a lag, for which the release published the state of another time.
@pytest.mark.parametrize("name", [name for name in MODELS if name != "model_1_pi_edmdc"])
def test_the_monitor_finds_the_forces_that_it_did(name, tmp_path):
    compare(f"{name}/monitor", results.monitor(name, tmp_path), atol=1e-9, rtol=1e-4)


def test_an_arm_file_moves_as_it_did_with_any_integrator():
    compare("arm_1", results.rod(), atol=5e-5)


def test_an_arm_file_keeps_its_values_also_when_saved_again(tmp_path):
    arm = load_arm(FORMATS / "arm_1.yaml")
    assert (arm.length, arm.radius, arm.mass, arm.payload) == (0.4, 0.0009, 0.03, 0.008)
    assert (arm.youngs_modulus, arm.shear_modulus) == (200e9, 77e9)
    assert (arm.damping, arm.drag, arm.gravity) == (4e-4, 0.02, (-6, 2, 7.5))
    assert arm.tendons[1] == Tendon(0.014, 125, 33)
    assert replace(arm.tendons[1], offset=0.01) == Tendon(0.01, 125, 33)
    assert replace(replace(arm, length=0.5), length=0.4) == arm
    save_arm(arm, tmp_path / "again.yaml")
    assert load_arm(tmp_path / "again.yaml") == arm

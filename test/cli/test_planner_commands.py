"""softbot solve, shape and strike."""

import json

import numpy as np
import pytest
from support import ROOT

from softbot_models.backbone import planning
from softbot_models.rod import Wrench, load_arm

PLATE = ["--plate-pose", 0.05, 0, 0, 0, 0.7071, 0, 0.7071, "--stiffness", 1e5]


def test_solve_gives_the_tensions_of_the_call(softbot, model):
    words = "solve", "--target", 0.03, -0.02, 0.495, "--min-tensions", 1
    expected = planning.solve_tensions(model, [0.03, -0.02, 0.495], 1)
    assert json.loads(softbot(*words, "--json")[1])["tensions"] == pytest.approx(expected.tensions)
    assert f"{expected.tensions[0]:.6g}" in softbot(*words)[1]


def test_shape_takes_a_model_or_an_arm_file(softbot, model):
    loads = "--payload", 0.01, "--force", 0.2, 0, -0.3, 0, "--moment", 0.1, 0, 0, 0.01, "--json"
    wrenches = [Wrench(0.2, [0, -0.3, 0]), Wrench(0.1, moment=[0, 0, 0.01])]
    file = ROOT / "config/two_sections.yaml"
    for words, source, inputs in [
        (["--start", 9, 1, 2], model, [9, 1, 2]),
        (["--arm", file], load_arm(file), [0] * 6),
    ]:
        shape = planning.predict_loaded_shape(source, inputs, 0.01, wrenches)
        found = json.loads(softbot("shape", *words, *loads)[1])
        assert shape.positions == pytest.approx(np.array(found["positions"]), abs=1e-6)
    assert "Note: the arm buckles" in softbot("shape", "--force", 0.5, 0, 0, -5)[1]


def test_strike_starts_from_a_rest_or_a_state_file(softbot, model, tmp_path):
    (tmp_path / "state.json").write_text(json.dumps(planning.rest_state(model, [1, 1, 1]).tolist()))
    words = "strike", *PLATE, "--tensions", 20, 0, 0, "--duration", 0.02
    found = json.loads(softbot(*words, "--state", "state.json", "--json")[1])
    assert found["peak_force"] == max(found["forces"]) > 1
    assert f"{found['peak_force']:.4g} N" in softbot(*words, "--start", 1, 1, 1)[1]
    assert json.loads(softbot("strike", *PLATE, "--json")[1])["first_contact"] is None


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["solve", "--target", 0, 0, "nan"], "target"),
        (["shape", "--tensions", 1, 2], "takes 3 inputs"),
        (["shape", "--arm", "a.yaml", "--model", "m.npz"], "--arm goes without"),
        (["strike", *PLATE, "--state", ROOT / "config/demo.yaml"], "the state in"),
    ],
)
def test_bad_input_names_its_cause(softbot, words, cause):
    status, _, errors = softbot(*words)
    assert status == 2 and cause in errors

"""A model's id covers all that it computes, and outlives changes to the code."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import ROOT

from softbot_models.backbone import load_model, save_model
from softbot_models.koopman import Monomials
from softbot_models.koopman.system import LiftedSystem
from softbot_models.rod import Arm

OLD = ROOT / "test/formats/model_1_pi_edmdc.npz"


def changed(record, path, change):
    """Return a copy of nested dataclasses, with ``change`` applied at a dotted path."""
    name, _, rest = path.partition(".")
    value = getattr(record, name)
    value = changed(value, rest, change) if rest else change(value)
    if isinstance(record, LiftedSystem):
        return type(record)(**{"operator": record.operator, "lift": record.lift, name: value})
    return replace(record, **{name: value})


def variants(model):
    scaled = ["time_step", "input_range", "tip_covariance", "arm.mass", "system.lift.reach"]
    scaled += ["system.operator", "system.lift.projection"]
    scaled += [f"capture.{n}" for n in ("lag", "offsets", "arc_lengths", "capture_from_base")]
    terms = model.system.lift.dictionary.terms
    others = Monomials(
        model.system.lift.dictionary.variables, [*terms[:-1], terms[-2] + terms[-2][-1:]]
    )
    return [
        *(changed(model, path, lambda value: 0.999 * value) for path in scaled),
        *(changed(model, f"errors.{name}", lambda v: v + 1e-9) for name in vars(model.errors)),
        changed(model, "system.lift.speed", lambda speed: speed[1:]),
        changed(model, "system.lift.dictionary", lambda _: others),
        replace(model, errors=None),
    ]


def test_models_that_differ_in_anything_have_their_own_ids_and_keep_them(tmp_path):
    old = load_model(OLD)
    models = [old, replace(old), *variants(old)]
    assert len({model.id for model in models}) == len(models)
    for model in models:
        save_model(model, tmp_path / "model.npz")
        assert load_model(tmp_path / "model.npz").id == model.with_even_markers(7).id == model.id


def test_the_report_is_no_part_of_the_id(model):
    assert replace(model, report={"note": "refitted"}).id == replace(model).id


@pytest.mark.parametrize("derive", [lambda model: model, replace], ids=["old", "new"])
def test_a_field_added_to_the_arm_leaves_saved_ids_alone(derive, tmp_path, monkeypatch):
    model = derive(load_model(OLD))
    save_model(model, tmp_path / "before.npz")
    to_dict, from_dict = Arm.to_dict, Arm.from_dict
    monkeypatch.setattr(Arm, "to_dict", lambda arm: {**to_dict(arm), "added": 0.0})
    monkeypatch.setattr(
        Arm, "from_dict", lambda data: from_dict({k: v for k, v in data.items() if k != "added"})
    )
    save_model(load_model(tmp_path / "before.npz"), tmp_path / "after.npz")
    assert load_model(tmp_path / "after.npz").id == model.id
    assert load_model(OLD).id == "8b17c23b42d15350"


def test_an_edited_file_does_not_keep_its_id(model, tmp_path):
    path = tmp_path / "model.npz"
    save_model(model, path)
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())
    header["lag"] += 0.01
    np.savez(path, **{**arrays, "header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    assert load_model(path).id != model.id

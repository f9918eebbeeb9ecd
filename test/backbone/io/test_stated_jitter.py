"""The greatest jitter of stamps that counts, as a model's file states or implies it."""

from dataclasses import replace
from pathlib import Path

import pytest

from softbot_models.backbone import load_model, save_model
from softbot_models.backbone.io.migration import migrated

FORMATS = Path(__file__).parents[2] / "formats"


def test_an_older_format_takes_stamps_as_exact_also_once_it_is_saved_again(tmp_path):
    model = load_model(FORMATS / "model_2_split.npz")
    save_model(model, tmp_path / "again.npz")
    again = load_model(tmp_path / "again.npz")
    assert model.errors.most_jitter == again.errors.most_jitter == 0 and again.id == model.id


def test_a_stated_jitter_is_kept_whoever_has_the_lag(tmp_path):
    model = load_model()
    save_model(replace(model, errors=replace(model.errors, most_jitter=0.002)), tmp_path / "m.npz")
    assert load_model(tmp_path / "m.npz").errors.most_jitter == 0.002


@pytest.mark.parametrize(("latency", "most"), [(True, 0.003), (False, 0.0)])
def test_a_file_that_states_none_has_jitter_if_it_has_a_latency(latency, most):
    header = {"format_version": 3, "errors": {}, "lag_is_latency": latency}
    assert migrated(header)["errors"] == {"most_jitter": most}

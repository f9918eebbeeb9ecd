"""A model that runs a rod: its predictions, its file and its correction by markers."""

import numpy as np
import pytest
from rod_support import KINDS, TIMES, inputs_of, plain_model, run_of, tuned_model
from support import STEP, free_run_error

from softbot_models.backbone import Stream, load_model, save_model


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_and_a_stream_follow_the_simulated_arm(kind):
    model, inputs = plain_model(kind), inputs_of(kind)
    assert free_run_error(model, run_of(kind)) < 0.4
    stream = Stream(model, 0, inputs[0])
    states = np.array([stream.push(row * STEP, held) for row, held in enumerate(inputs)])
    assert model.markers(states) == pytest.approx(model.predict(TIMES, inputs), abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("settled", [False, True])
@pytest.mark.parametrize("kind", ["tension", "learnt force"])
def test_a_saved_model_keeps_its_id_and_predictions(kind, settled, tmp_path):
    model, inputs = tuned_model(kind, settled), inputs_of(kind)
    save_model(model, tmp_path / "rod.npz")
    loaded = load_model(tmp_path / "rod.npz")
    assert (loaded.id, loaded.arm, loaded.settled) == (model.id, model.arm, settled)
    assert np.array_equal(loaded.predict(TIMES, inputs), model.predict(TIMES, inputs))
    free = plain_model(kind, settled).predict(TIMES, inputs)
    assert loaded.predict(TIMES, inputs) == pytest.approx(free, abs=1e-9)
    save_model(loaded, tmp_path / "again.npz")
    assert (tmp_path / "again.npz").read_bytes() == (tmp_path / "rod.npz").read_bytes()

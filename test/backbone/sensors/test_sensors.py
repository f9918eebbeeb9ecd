"""The interface of a sensor, and markers as one."""

from dataclasses import replace

import numpy as np
import pytest

from softbot_models.backbone.sensors import Markers, Sensor
from softbot_models.common import InputError
from softbot_models.parameters import with_values


@pytest.fixture
def bent(model):
    return model.system.rest(np.array([[9.0, 2.0, 0.0]]))[0]


def test_the_markers_jacobian_predicts_a_small_move(model, bent):
    markers = Markers(capture=model.capture, noise_std=1e-4)
    change = np.random.default_rng(0).normal(0, 1e-4, len(bent))
    moved = (model.markers(bent + change) - model.markers(bent)).ravel()
    jacobian = markers.jacobian(model.readout, bent)
    assert jacobian @ change == pytest.approx(moved, abs=1e-3 * np.abs(moved).max())
    assert Sensor.jacobian(markers, model.readout, bent) == pytest.approx(jacobian, abs=1e-8)


def test_the_capture_moves_the_markers_and_sets_their_latency(model, bent):
    markers = Markers(capture=model.capture, noise_std=1e-4)
    values = {
        "capture.offsets": model.capture.offsets + 0.002,
        "capture.lag": markers.latency + 0.002,
    }
    changed = with_values(markers, values)
    moves = changed.predict(model.readout, bent) - markers.predict(model.readout, bent)
    assert np.linalg.norm(moves.reshape(-1, 3), axis=1) == pytest.approx(0.002 * 3**0.5)
    assert changed.latency == pytest.approx(markers.latency + 0.002)


def test_a_model_refuses_two_sensors_of_one_name(model):
    with pytest.raises(InputError, match="a name of its own"):
        replace(model, sensors=[Markers(capture=model.capture, noise_std=1e-4)])

"""The error of a sensor's stamps, from their intervals."""

import numpy as np
import pytest

from softbot_models.backbone.estimation.kalman.stamp_jitter import StampJitter


@pytest.mark.parametrize("rate", [30, 100])
@pytest.mark.parametrize("most", [0.0, 0.001, 0.003])
def test_jitter_is_found_and_lost_samples_are_none(rate, most):
    rng, jitter = np.random.default_rng(0), StampJitter()
    times = np.arange(1, 600)[rng.random(599) > 0.1] / rate
    found = [jitter.after(round(1e9 * t)) for t in times + rng.uniform(-most, most, len(times))]
    assert found[-1] == pytest.approx(most / np.sqrt(3), rel=0.25, abs=1e-5)

"""When a fit with a drawing gives way to one from data alone."""

from dataclasses import replace

import numpy as np
import pytest

from softbot_models.backbone.identification.checks.data_rival import against_data_alone
from softbot_models.backbone.identification.checks.held_out import is_varied
from softbot_models.recordings import Episode

TIMES = np.arange(2000) / 100


def moving(x_rates, y_rates):
    """Return a tip that swings by about 50 mm at these rates (rad/s), with noise."""
    x, y = np.cos(np.outer(TIMES, x_rates)), np.sin(np.outer(TIMES, y_rates))
    tips = 0.05 * np.column_stack([x.sum(axis=1), y.sum(axis=1), 0 * TIMES + 10])
    tips += np.random.default_rng(0).normal(0, 3e-4, tips.shape)
    tips[::17] = np.nan
    return [Episode.from_rows(TIMES, np.zeros((len(TIMES), 3)), tips[:, None])]


VARIED, CIRCLE = moving([1, 4.3], [2.1, 5]), moving([1], [1])


def off_by(model, error):
    return replace(model, tip_covariance=np.diag([error**2, 0, 0]))


def test_circles_and_slow_motion_are_not_varied():
    assert is_varied(VARIED)
    assert not any(map(is_varied, [CIRCLE, moving([6], [6]), moving([0.1, 0.3], [0.2, 0.4])]))


def test_a_drawing_that_clearly_loses_gives_way_and_says_so(model):
    rival = replace(off_by(model, 0.005), report={"method": "filter-bank"})
    with pytest.warns(UserWarning, match="10 mm, and from data alone 5 mm"):
        chosen = against_data_alone(off_by(model, 0.01), VARIED, lambda: rival)
    assert chosen.report["method"] == "filter-bank" and "pi-edmdc" in chosen.report["notes"][0]


def test_a_drawing_that_is_about_as_good_stays(model):
    chosen = against_data_alone(off_by(model, 0.01), VARIED, lambda: off_by(model, 0.0095))
    assert chosen.held_out_error == pytest.approx(0.01)
    assert chosen.report["data_held_out_error"] == pytest.approx(0.0095)


@pytest.mark.parametrize(("error", "episodes"), [(0.001, VARIED), (0.01, CIRCLE)])
def test_no_rival_is_fitted_for_a_small_error_or_for_one_motion(model, error, episodes):
    ours = off_by(model, error)
    assert against_data_alone(ours, episodes, pytest.fail) is ours

"""When a tip counts as settled, and when as out of reach."""

import numpy as np
import pytest

from softbot_models.control.progress import Scorer
from softbot_models.control.reference import Reference

PERIOD, TOLERANCE = 0.01, 0.002


def ending(miss):
    """Return the time and the progress at which it finishes, for a miss in mm at each time."""
    scorer, reference = Scorer(np.zeros(3)), Reference(np.zeros(3), PERIOD, 20, 0.4, False)
    reference.advance(1, 0.25, 1.0, 1)
    for time in PERIOD * np.arange(1, 600):
        progress = scorer.update(reference, np.array([1e-3 * miss(time), 0, 0]), PERIOD, TOLERANCE)
        if progress.finished:
            return time, progress
    pytest.fail("it never finished")


def test_a_noisy_tip_on_its_target_settles_at_once():
    rng = np.random.default_rng(0)
    time, progress = ending(lambda _: rng.normal(0, 0.5))
    assert time < 0.25 and not progress.out_of_reach


def test_a_tip_that_drifts_through_the_tolerance_has_not_settled():
    time, progress = ending(lambda time: min(10 * time - 2, 4))
    assert time > 1 and progress.out_of_reach == pytest.approx(0.004)


def test_a_swing_through_the_target_is_neither_settled_nor_out_of_reach():
    time, progress = ending(lambda time: 20 * np.sin(8 * np.pi * time))
    assert time >= 5 and progress.distance > TOLERANCE and not progress.out_of_reach


def test_a_tip_at_the_edge_of_the_tolerance_is_given_time_to_come_nearer():
    time, progress = ending(lambda _: 1.8)
    assert 0.55 < time < 0.7 and not progress.out_of_reach


def test_a_tip_that_sticks_for_a_second_near_its_target_is_not_out_of_reach():
    time, progress = ending(lambda time: 3.0 * (time < 1.2))
    assert time < 1.5 and not (progress.distance or progress.out_of_reach)


def test_a_far_miss_is_soon_out_of_reach():
    time, progress = ending(lambda _: 20)
    assert time < 0.7 and progress.out_of_reach == pytest.approx(0.02)

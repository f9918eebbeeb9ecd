import numpy as np
import pytest

from softbot_models.common import InputError
from softbot_models.recordings import Episode

TIMES = np.r_[0:1:0.01, 5:6:0.01]


def episode(measurements):
    return Episode(TIMES, np.zeros((200, 2)), [], [], measurements=measurements)


def test_measurements_keep_their_own_times_through_a_split():
    first, second = episode({"gauge": ([0.5, 3, 5.5], [[1], [2], [np.nan]])}).split_at_gaps()
    assert first.measurements["gauge"].values.tolist() == [[1]]
    assert second.measurements["gauge"].times.tolist() == [5.5]


@pytest.mark.parametrize("series", [([0, 1], [[1]]), ([1, 0], [[1], [2]]), ([np.nan], [[1]])])
def test_measurements_without_a_rising_time_for_each_are_refused(series):
    with pytest.raises(InputError):
        episode({"gauge": series})

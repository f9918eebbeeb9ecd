"""The blocks of a state."""

import numpy as np
import pytest

from softbot_models.layout import Block, moving


def test_appended_blocks_leave_the_others_in_place():
    short = moving(2, 3)
    long = short.appended(Block("lag", 3, scale=0.1), Block("drift", 1, estimated=True))
    assert (long.motion, long.inputs) == (short.motion, short.inputs) == (slice(0, 4), slice(4, 7))
    assert long["lag"] == slice(7, 10) and long.size == 11
    assert long.estimated.tolist() == [0, 1, 2, 3, 10]
    assert long.scales[long["lag"]].tolist() == [0.1] * 3
    assert np.ones(long.size)[long["absent"]].size == 0


def test_a_name_stands_once():
    with pytest.raises(ValueError, match="share a name"):
        moving(2).appended(Block("rates", 1))

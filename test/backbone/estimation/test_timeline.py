"""Late measurements redo their steps, and give what they would have given on time."""

import numpy as np
import pytest

from softbot_models.backbone import CorrectedStream, load_model
from softbot_models.backbone.estimation.kalman.repeated_steps import RepeatedSteps

STEP = 10_000_000
INPUTS = 2 + np.sin(0.1 * np.arange(80)[:, None] + np.arange(3))


def last_state(model, markers, delay):
    stream = CorrectedStream(model, 0, INPUTS[0])
    for index, inputs in enumerate(INPUTS):
        if 0 < index - delay < len(markers):
            stream.observe((index - delay) * STEP, markers[index - delay])
        state = stream.push(index * STEP, inputs)
    return state, stream.tip_covariance


@pytest.mark.parametrize("delay", [1, 7])
def test_late_markers_give_the_state_of_prompt_ones(delay):
    model = load_model()
    markers = model.predict(np.arange(70) / 100, 1.02 * INPUTS[:70])
    prompt, late = (last_state(model, markers, each) for each in (0, delay))
    assert all(map(np.array_equal, prompt, late))
    assert not np.allclose(prompt[0], last_state(model, markers[:0], 0)[0])


def test_a_repeated_step_is_taken_once_and_may_be_changed_by_its_caller():
    class Doubling:
        calls = 0

        def step(self, state, inputs):
            self.calls += 1
            return 2 * state + inputs, True

    system, state = Doubling(), np.ones(2)
    step = RepeatedSteps(system, kept=2)
    step(state, np.zeros(2))[0][:] = np.nan
    assert step(state.copy(), np.zeros(2))[0].tolist() == [2, 2] and system.calls == 1
    assert [step(state, np.full(2, each))[0][0] for each in (1.0, 2.0, 0.0)] == [3, 4, 2]
    assert system.calls == 4

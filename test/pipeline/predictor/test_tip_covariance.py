"""What the published covariance holds beyond the filter's, and a filter that has diverged."""

from dataclasses import replace

import numpy as np
from rod_support import inputs_of, run_of, tuned_model
from support import SECOND, STEP

from softbot_models.backbone import CorrectedStream
from softbot_models.backbone.estimation.kalman.belief import Measurement
from softbot_models.backbone.estimation.unseen import UnseenError
from softbot_models.pipeline.predictor.predictor import Predictor


def test_the_ellipsoid_holds_a_tip_whose_cameras_are_late(model, run):
    capture, held_out = replace(model.capture, lag=0.02), 0.5e-3**2 * np.eye(3)
    late = replace(model, capture=capture, tip_covariance=held_out)
    predictor, squares = Predictor(late), []
    for index in range(300):
        state = predictor.push(SECOND + index * STEP, run.inputs[index].tolist())
        error = state.positions[-1] - run.markers[index, -1]
        squares.append(
            [error @ np.linalg.solve(c, error) for c in (state.tip_covariance, late.tip_covariance)]
        )
    published, of_the_fit = np.mean(np.array(squares) < 7.81, axis=0)
    assert published > 0.9 and of_the_fit < 0.5


def test_a_turned_base_counts_across_the_tips_place_and_only_for_real_markers(model):
    tip, still = np.array([[0.3, 0.0, 0.0]]), np.zeros((1, 3))
    assert UnseenError(model.capture).covariance(tip, still) == 0
    real = replace(model.capture, offsets=model.capture.offsets + 1e-3)
    along, around, _ = np.sqrt(UnseenError(real).covariance(tip, still).diagonal())
    assert along < 0.5e-3 and 3e-3 < around < 3.1e-3


def test_a_diverged_state_goes_back_to_the_rest_and_a_sound_one_stays():
    model, held = tuned_model("tension"), inputs_of("tension")[0]
    stream, markers = CorrectedStream(model, 0, held), run_of("tension").markers[0]
    stream.observe(STEP, markers)
    sound, belief = stream.push(STEP, held), stream.estimate.belief._replace(process_scale=1e8)
    seen, thrown = [Measurement(1.0, "markers", markers.ravel())], sound.copy()
    thrown[model.readout.layout.coordinates] += 1.0
    assert stream._filter.recovered(sound, belief, seen)[0] is sound
    state, fresh = stream._filter.recovered(thrown, belief, seen)
    assert np.abs(model.markers(state) - markers).max() < 1e-3 and fresh.process_scale == 1

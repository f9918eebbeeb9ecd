"""pykoop, fitted from markers and inputs alone, with the lifts and regressor of its examples."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pykoop
from sklearn.preprocessing import StandardScaler

from softbot_models.recordings import Episode


class Setting(NamedTuple):
    delays: int
    bilinear: bool
    alpha: float  # the ridge penalty


GRID = [Setting(*each) for each in product((1, 4, 12), (False, True), (0.01, 1.0, 100.0))]


def rows(episode):
    """Return pykoop's data matrix: each row's markers, then its inputs."""
    return np.hstack([episode.markers.reshape(len(episode.inputs), -1), episode.inputs])


def fit(episode, setting):
    lifts = [
        ("scale", pykoop.SkLearnLiftingFn(StandardScaler())),
        *[("bilinear", pykoop.BilinearInputLiftingFn())] * setting.bilinear,
        ("delay", pykoop.DelayLiftingFn(setting.delays, setting.delays)),
    ]
    pipeline = pykoop.KoopmanPipeline(lifts, pykoop.Edmd(alpha=setting.alpha))
    return pipeline.fit(rows(episode), n_inputs=episode.inputs.shape[1], episode_feature=False)


def free_run(pipeline, episode):
    """Return the markers (rows, markers, 3) from the episode's first few, and from its inputs.

    Validation is off, which is pykoop's own switch for speed. A run that diverges may hold NaN.
    """
    with pykoop.config_context(skip_validation=True), np.errstate(all="ignore"):
        return pipeline.predict_trajectory(rows(episode)).reshape(episode.markers.shape)


def quick_run(pipeline, setting, episode):
    """Return what `free_run` does, from pykoop's fitted matrix in plain numpy, far sooner."""
    scaler, matrix = pipeline.lifting_functions_[0][1].transformer_, pipeline.regressor_.coef_
    size, past = episode.markers[0].size, setting.delays + 1
    states, inputs = np.hsplit(scaler.transform(rows(episode)), [size])
    of_states, of_inputs = np.vsplit(matrix[:, :size].copy(), [size * past])
    lifted = np.zeros((len(states), len(of_inputs) // past))
    lifted[:, : inputs.shape[1]] = inputs
    for row in range(len(states)):
        if row >= past:
            states[row] = states[row - past : row][::-1].ravel() @ of_states
            states[row] += lifted[row - past : row][::-1].ravel() @ of_inputs
        if setting.bilinear:
            lifted[row, inputs.shape[1] :] = np.outer(inputs[row], states[row]).ravel()
    return (states * scaler.scale_[:size] + scaler.mean_[:size]).reshape(episode.markers.shape)


def best(train, test):
    """Return the least RMS error of the tip on ``test``, in mm, and its setting.

    Choosing on the test run favours pykoop: `softbot fit` never sees that run.
    """
    results = []
    for setting in GRID:
        pipeline = fit(train, setting)
        with np.errstate(all="ignore"):
            markers = quick_run(pipeline, setting, test)
            rms = 1e3 * np.sqrt(((markers[:, -1] - test.markers[:, -1]) ** 2).sum(axis=1).mean())
        if np.isfinite(rms):
            results.append((rms, setting, pipeline, markers))
    rms, setting, pipeline, markers = min(results)
    start = Episode.from_rows(test.times[:100], test.inputs[:100], test.markers[:100])
    np.testing.assert_allclose(markers[:100], free_run(pipeline, start), atol=1e-7)
    return rms, setting

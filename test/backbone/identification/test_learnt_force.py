from dataclasses import replace

import numpy as np
from support import free_run_error, smooth_tensions

from softbot_models.backbone.identification.learnt_force import LearntForce
from softbot_models.backbone.identification.split import with_learnt_force
from softbot_models.recordings import Episode


def test_a_split_model_learns_a_force_that_it_lacks(model):
    model, force = model.with_even_markers(2), LearntForce(model.system.rod, True)
    lacking = force.matrix(0.03 * np.random.default_rng(0).normal(size=force.size))
    true = replace(model, system=replace(model.system, learnt=lacking))
    times = np.arange(400) / 100
    train, test = (
        Episode.from_rows(times, inputs, true.predict(times, inputs))
        for inputs in (smooth_tensions(times, seed=seed) for seed in (1, 2))
    )
    learnt = replace(model, system=with_learnt_force(model.system, model, [train])[0])
    assert free_run_error(learnt, test) < free_run_error(model, test) / 3

"""A known arm with every kind of sensor, and the messages that those send."""

from dataclasses import replace
from functools import cache

import numpy as np
from rod_support import tuned_model
from support import SECOND, STEP, smooth_pulls

from softbot_models.backbone.sensors import Imu, LoadCells, Orientations
from softbot_models.backbone.stream import Stream
from softbot_models.recordings.samples import MARKERS, TENSIONS, Sample

ALL = (MARKERS, "orientations", "load_cells", "imu1", "imu2")
EVERY = {"load_cells": 2, "imu1": 3}  # steps between two samples; 1 for the others
NOISE = {MARKERS: 1e-4, "load_cells": 0.01}  # 3e-4 for a quaternion's parts


@cache
def sensed_model():
    model = tuned_model("motor")
    sensors = [
        Orientations(arc_lengths=model.capture.arc_lengths, mountings=np.full((4, 3), 0.2)),
        LoadCells(gains=np.ones(6), zeros=np.zeros(6)),
        Imu(name="imu1", arc_length=0.16, mounting=(0.1, 0.0, 0.3)),
        Imu(name="imu2", arc_length=0.3),
    ]
    return replace(model, sensors=tuple(s.placed(model.arm, model.capture) for s in sensors))


class SensedArm:
    """Moves as the model does. Each step gives the samples of some sensors, then the inputs."""

    def __init__(self):
        self.model, self.stamp, self._rng = sensed_model(), SECOND, np.random.default_rng(0)
        self._pulls = 0.3 * smooth_pulls(np.arange(1000) / 100, 1)
        self._stream = Stream(self.model, self.stamp, self._pulls[0])

    def step(self, names=ALL, inputs=None):
        self.stamp += STEP
        index, model = (self.stamp - SECOND) // STEP, self.model
        inputs = self._pulls[index] if inputs is None else inputs
        state = self._stream.push(self.stamp, inputs)
        read = {MARKERS: model.markers(state).ravel()}
        read |= {each.name: each.predict(model.readout, state) for each in model.sensors}
        noisy = {name: self._rng.normal(read[name], NOISE.get(name, 3e-4)) for name in ALL}
        due = [name for name in ALL if name in names and index % EVERY.get(name, 1) == 0]
        rows = [*((name, noisy[name]) for name in due), (TENSIONS, inputs)]
        return [Sample(name, self.stamp, self.stamp, values.tolist()) for name, values in rows]

    def samples(self, seconds, names=ALL):
        return [sample for _ in range(round(100 * seconds)) for sample in self.step(names)]

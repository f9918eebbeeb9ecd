"""Rod models of known arms, and runs of those arms."""

from dataclasses import replace
from functools import cache

import numpy as np
from support import MOTOR_ARM, smooth_pulls, smooth_tensions

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification.tuning.disturbances import with_disturbances
from softbot_models.recordings import Episode
from softbot_models.recordings.samples import MARKERS, TENSIONS, Sample
from softbot_models.rod import Rod, load_arm, simulate

ARMS = {
    "tension": load_arm(),
    "tension with friction": replace(load_arm(), friction=0.1),
    "motor": replace(MOTOR_ARM, friction=0.0),
    "motor with friction": MOTOR_ARM,
}
KINDS = [*ARMS, "learnt force"]
SHAPES = 3
TIMES = np.arange(201) / 100


def arm_of(kind):
    return ARMS.get(kind, MOTOR_ARM)


def inputs_of(kind, seed=1):
    return (smooth_pulls if arm_of(kind).motor_driven else smooth_tensions)(TIMES, seed)


def capture_of(arm):
    offsets = np.zeros((4, 3))
    offsets[1, 0] = 0.004
    return Capture(arm.even_arc_lengths(4), offsets)


def learnt_of(kind):
    """A force that softens the rod by a twentieth, and bends it by itself."""
    if kind != "learnt force":
        return None
    rod = Rod(MOTOR_ARM, shapes=SHAPES)
    learnt = np.zeros((rod.size, 2 * rod.size + rod.tendon_count + 1))
    learnt[:, : rod.size] = 0.05 * rod.elastic_stiffness
    learnt[:, -1] = 0.2 * rod.elastic_stiffness @ rod.modes()[1][:, 0]
    return learnt


@cache
def plain_model(kind, settled=False):
    """The model of an arm, which markers cannot correct."""
    arm = arm_of(kind)
    known = arm, capture_of(arm), arm.input_range, 1e-6 * np.eye(3), {}
    return rod_model(*known, 0.01, SHAPES, learnt=learnt_of(kind), settled=settled)


@cache
def run_of(kind, payload=0.0):
    """Two seconds of the simulated arm, with a further payload (kg) and 0.1 mm of noise."""
    arm, inputs = arm_of(kind), inputs_of(kind)
    rod = Rod(replace(arm, payload=arm.payload + payload), shapes=SHAPES, learnt=learnt_of(kind))
    capture = capture_of(arm)
    markers = simulate(rod, TIMES, inputs, capture.arc_lengths, offsets=capture.offsets)
    markers += np.random.default_rng(0).normal(0, 1e-4, markers.shape)
    return Episode.from_rows(TIMES, inputs, markers)


@cache
def poses_of(kind, payload=0.0):
    """Ten poses at rest, 3 s apart, of the arm with a further payload (kg)."""
    model, inputs = plain_model(kind, True), inputs_of(kind)[20::20]
    true = replace(model, arm=replace(model.arm, payload=model.arm.payload + payload))
    times = 1.0 + 3 * np.arange(len(inputs))
    return Episode.from_rows(times, inputs, true.predict(times, inputs, settled=True))


def payload_of(kind):
    """A payload (kg) that moves the tip by a few millimetres."""
    return 0.3 * arm_of(kind).mass


@cache
def tuned_model(kind, settled=False):
    """The model of an arm, tuned on that arm with a payload that the model lacks."""
    episode = (poses_of if settled else run_of)(kind, payload_of(kind))
    return with_disturbances(plain_model(kind, settled), [episode])


def samples_of(episode):
    """The episode as a replay takes it, with each time's markers before its inputs."""
    stamps = np.rint(episode.times * 1e9).astype(int).tolist()
    for stamp, inputs, markers in zip(stamps, episode.inputs, episode.markers, strict=True):
        yield Sample(MARKERS, stamp, stamp, markers.ravel().tolist())
        yield Sample(TENSIONS, stamp, stamp, inputs.tolist())

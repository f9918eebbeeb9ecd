"""What the files of commit d9c9cd6 compute, asked through the public surface alone.

test/formats/results_2.npz holds that commit's own answers to these functions. It is never rebuilt.
"""

import numpy as np
from release_results import FORMATS, STAMPS, TIMES

from softbot_models.backbone import CorrectedStream, Stream, planning
from softbot_models.rod import Rod, Wrench, equilibrium, load_arm, simulate

# arm_2 has motors, friction, a payload and two sections. arm_2_soft is tapered, has a tension
# drive with friction, and is compressed by its tendons.
ARMS = ["arm_2", "arm_2_soft"]
# The fits had 12 s or 30 poses of a simulated arm, with 0.1 mm of noise.
MODELS = {
    "model_2_split": "split",  # the reference arm's, as shipped, with a learnt force
    "model_2_split_motor": "split",  # of arm_2, whose markers were late and in a turned frame
    "model_2_rod_motor": "rod",  # the same
    "model_2_rod": "rod",  # arm_2_soft itself, with a random learnt force and sampled inputs
    "model_2_play": "play",  # of arm_2_soft, from data alone
    "model_2_settled_rod": "rod",  # of arm_2 at rest
    "model_2_settled": "lifted",  # the same, from data alone
}
PAYLOAD = 0.006  # kg


def inputs_in(least, most):
    """Return inputs (TIMES, inputs) that swing about the middle of a range, and turn back."""
    index = np.arange(len(least))
    waves = np.sin(TIMES[:, None] * (5.0 + index % 3) + 2.1 * index)
    return (least + most) / 2 + 0.2 * (most - least) * waves


def free_run(model):
    inputs = inputs_in(*model.input_range)
    beyond = np.where(TIMES[:, None] > 0.5, model.input_range[1] * 1.3, inputs)
    stream = Stream(model, STAMPS[0], inputs[0])
    pushed = [stream.push(*row).copy() for row in zip(STAMPS, inputs, strict=True)]
    poses = 2.0 * np.arange(5), inputs[::16]
    found = {
        "facts": np.r_[
            model.time_step, model.held_out_error, model.settled, model.input_range.ravel()
        ],
        "predict": model.predict(TIMES, inputs)[::8],
        "predict_at": model.predict(TIMES, inputs, at=np.array([0.0, 0.333, 1.2])),
        "slow_rows": model.predict(poses[0] / 4, poses[1]),
        "poses": model.predict(*poses, settled=True),
        "in_range": np.r_[model.run(TIMES, inputs)[1], model.run(TIMES, beyond)[1]],
        "stream": model.markers(np.array(pushed))[::8],
    }
    if model.arm:
        found["even_markers"] = model.with_even_markers(2).predict(TIMES, inputs)[::20]
        found["payload"] = model.with_payload(PAYLOAD).predict(TIMES, inputs)[::20]
    return found


def states(model):
    """Bags hold states, which must go on meaning the same under the same id."""
    return model.run(TIMES, inputs_in(*model.input_range))[0][[30, -1]]


def from_states(model, saved):
    inputs = inputs_in(*model.input_range)
    rollout = planning.predict_trajectory(model, saved[0], np.array([inputs[30:42], inputs[25:37]]))
    return {"markers": model.markers(saved), "shapes": rollout.positions[:, -1]}


def corrected(model):
    """Markers come two inputs late from an arm that is pulled harder; some are hidden."""
    inputs = inputs_in(*model.input_range)
    seen = model.predict(TIMES, inputs * np.linspace(1.02, 0.99, inputs.shape[1]))
    seen[30:34, 0] = np.nan
    stream, found = CorrectedStream(model, STAMPS[0], inputs[0]), []
    for row in range(2, len(TIMES)):
        stream.observe(STAMPS[row - 2], seen[row - 2])
        found.append(stream.push(STAMPS[row], inputs[row]).copy())
    return {"markers": model.markers(np.array(found))[5::8]}


def rests(model):
    inputs = inputs_in(*model.input_range)[20]
    found = {"rest": model.markers(planning.rest_state(model, inputs))}
    if model.arm:
        push = Wrench(0.7 * model.arm.length, force=(0.02, -0.03, 0.0))
        found["loaded"] = planning.predict_loaded_shape(model, inputs, PAYLOAD, [push]).positions
    return found


def rod(name):
    arm = load_arm(FORMATS / f"{name}.yaml")
    inputs, places = inputs_in(*arm.input_range), arm.length * np.array([0.3, 0.7, 1.0])
    loaded = Rod(arm, [Wrench(places[1], force=(0.02, 0.03, 0.0), moment=(0.0, 0.002, 0.001))])
    return {
        "simulate": simulate(arm, TIMES[:40], inputs[:40], places)[::4],
        "equilibrium": loaded.stations(places).positions(equilibrium(loaded, inputs[::30])),
    }

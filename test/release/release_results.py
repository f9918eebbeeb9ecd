"""What the files of commit 5045f90 compute, asked through the public surface alone.

test/formats/results_1.npz holds the release's own answers to these functions. It is never rebuilt.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from rosbags.highlevel import AnyReader

from softbot_models.backbone import CorrectedStream, Stream, planning
from softbot_models.cli.main import main
from softbot_models.recordings import Episode, write_csv
from softbot_models.rod import Rod, Simulator, Wrench, equilibrium, load_arm, simulate

FORMATS = Path(__file__).resolve().parents[1] / "formats"
# model_1 is the reference arm's, as shipped. The rest were fitted on 16 s of arm_1.yaml, simulated
# with three markers off the backbone in a turned frame; for pi-edmdc they were 30 ms late.
MODELS = ["model_1", *(f"model_1_{m}" for m in ("pi_edmdc", "filter_bank", "linear", "bilinear"))]
TIMES = np.cumsum(np.tile([0.01, 0.007, 0.013, 0.02], 20))  # on and off the models' steps
STAMPS = [round(time * 1e9) for time in TIMES]
TENSIONS = 14 + 10 * np.sin(TIMES[:, None] * [5.0, 3.0, 7.0] + [0.0, 2.0, 4.0])
FORCES = ("bound_force", "series_force", "kinetic_energy", "free_energy", "tip_speed")


def compare_with(released):
    """Return a function that holds results against a group of a release's own."""

    def compare(group, found, atol, rtol=0.0):
        wanted = {k.split("/")[-1]: v for k, v in released.items() if k.startswith(f"{group}/")}
        assert wanted
        for key, value in wanted.items():
            assert np.shape(found[key]) == value.shape, key
            np.testing.assert_allclose(
                np.asarray(found[key], float), value, rtol, atol, err_msg=key
            )

    return compare


def free_run(model):
    states, in_range = model.run(TIMES, TENSIONS)
    stream = Stream(model, STAMPS[0], TENSIONS[0])
    pushed = [stream.push(*row).copy() for row in zip(STAMPS, TENSIONS, strict=True)]
    far_states, far_in_range = model.run(TIMES, TENSIONS * np.where(TIMES > 0.5, 4, 1)[:, None])
    even = model.with_even_markers(2) if model.arm else model
    return {
        "facts": np.r_[model.time_step, model.held_out_error, model.input_range.ravel()],
        "predict": model.predict(TIMES, TENSIONS)[::8],
        "predict_at": model.predict(TIMES, TENSIONS, at=np.array([0.0, 0.333, 1.2])),
        "even_markers": even.predict(TIMES, TENSIONS)[::20],
        "state": states[-1],
        "in_range": np.r_[in_range, far_in_range],
        "beyond_range": model.markers(far_states)[::8],
        "stream": model.markers(np.array(pushed))[::8],
    }


def corrected(model):
    """Markers come two inputs late from an arm that is pulled harder; some are hidden."""
    seen = model.predict(TIMES, TENSIONS * [1.03, 1.0, 0.98])
    seen[30:34, 0] = np.nan
    stream, states = CorrectedStream(model, STAMPS[0], TENSIONS[0]), []
    for row in range(2, len(TIMES)):
        stream.observe(STAMPS[row - 2], seen[row - 2])
        states.append(stream.push(STAMPS[row], TENSIONS[row]).copy())
    return {"markers": model.markers(np.array(states))[5::8]}


def plans(model):
    rest = planning.rest_state(model, TENSIONS[0])
    candidates = np.array([TENSIONS[:12], TENSIONS[20:32]])
    rollout = planning.predict_trajectory(model, rest, candidates)
    tips = planning.predict_trajectory(model, rest, candidates, tip_only=True).positions
    linear = planning.linearize(model, rollout.final_states[1], TENSIONS[32])
    mix = np.cos(np.arange(len(rest)))
    return {
        "rest": rest,
        "shapes": rollout.positions[:, -1],
        "tips": tips,
        "final_states": rollout.final_states,
        "in_range": rollout.in_range,
        "a": linear.a @ mix,
        **{name: getattr(linear, name) for name in ("b", "c", "state_offset", "output_offset")},
    }


def solution(model):
    rest = planning.rest_state(model, [18.0, 9.0, 12.0])
    held = np.array([[[18.0, 9.0, 12.0]]])
    target = planning.predict_trajectory(model, rest, held, tip_only=True).positions[0, 0, 0]
    return planning.solve_tensions(model, target, min_tensions=9.0)._asdict()


def monitor(name, folder):
    write_csv([Episode.from_rows(TIMES, TENSIONS)], folder / "run.csv")
    (folder / "run.yaml").write_text("/**:\n  ros__parameters:\n    arm_mass: 0.04\n")
    flags = ["--model", FORMATS / f"{name}.npz", "--params", folder / "run.yaml"]
    main([str(word) for word in ["replay", folder / "run.csv", *flags, "-o", folder / "out"]])
    with AnyReader([folder / "out"]) as bag:
        topic = [each for each in bag.connections if each.topic == "/contact_status"]
        statuses = [bag.deserialize(data, c.msgtype) for c, _, data in bag.messages(topic)]
    by_stamp = {s.header.stamp.sec * 10**9 + s.header.stamp.nanosec: s for s in statuses}
    return {key: [getattr(by_stamp[stamp], key) for stamp in STAMPS[10::16]] for key in FORCES}


def rod():
    arm, places = load_arm(FORMATS / "arm_1.yaml"), [0.13, 0.3, 0.4]
    loaded = Rod(arm, [Wrench(0.2, force=(0.1, 0.2, 0.0), moment=(0.0, 0.01, 0.005))])
    longer = Rod(replace(arm, length=0.5))
    simulator = Simulator(loaded, TENSIONS[0])
    simulator.advance(TENSIONS[10], 0.1)
    return {
        "simulate": simulate(arm, TIMES[:40], TENSIONS[:40], places)[::4],
        "equilibrium": loaded.stations(places).positions(equilibrium(loaded, TENSIONS[::30])),
        "longer": longer.stations([0.5]).positions(equilibrium(longer, TENSIONS[0])),
        "advance": loaded.stations(places).positions(simulator.q),
    }

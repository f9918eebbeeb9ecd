"""Faults drawn on clean inputs are mended, and clean inputs are left alone."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest
from support import smooth_tensions

from softbot_models.backbone.identification.fitting import fit_model
from softbot_models.common import InputError
from softbot_models.recordings import Episode, read_recording, write_csv
from softbot_models.recordings.input_check import checked_inputs

TIMES = np.arange(1000) / 100
RECORDED = ["hardware_motors", "hardware_tension", "trunk", "two_sections"]


def checked(episode, settled=False):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        (result,) = checked_inputs([episode], settled)
    return result, " ".join(str(each.message) for each in caught)


@pytest.fixture(scope="module", params=["smooth", "noisy", *RECORDED])
def clean(request):
    if request.param in RECORDED:
        path = request.getfixturevalue("shared") / request.param / "test.csv"
        return Episode.from_rows(TIMES, read_recording(path)[0].inputs[500:1500])
    noise = np.random.default_rng(0).normal(0, 0.03 * (request.param == "noisy"), (1000, 3))
    return Episode.from_rows(TIMES, smooth_tensions(TIMES, seed=2) + noise + 1)


@pytest.mark.parametrize("seed", range(5))
def test_spikes_of_any_size_are_replaced(clean, seed):
    rng, inputs, span = np.random.default_rng(seed), clean.inputs.copy(), np.ptp(clean.inputs)
    for row in rng.choice(np.arange(10, 990, 20), 6, replace=False):
        size = rng.choice([-1, 1]) * span * 10 ** rng.uniform(-0.4, 4)
        inputs[row : row + rng.integers(1, 4), rng.integers(inputs.shape[1])] += size
    mended, said = checked(replace(clean, inputs=inputs))
    assert "spikes" in said and np.abs(mended.inputs - clean.inputs).max() < 0.02 * span


@pytest.mark.parametrize("seed", range(5))
def test_wraps_are_undone_up_to_a_whole_turn(clean, seed):
    rng, inputs = np.random.default_rng(seed), clean.inputs.copy()
    values = inputs[:, rng.integers(inputs.shape[1])]
    turn, seam = np.ptp(values) * rng.uniform(1.1, 5), np.quantile(values, rng.uniform(0.1, 0.9))
    values[values < seam] += turn
    mended, said = checked(replace(clean, inputs=inputs))
    error = mended.inputs - clean.inputs
    assert "wraps were undone" in said and np.ptp(error, axis=0).max() < 0.01 * turn


@pytest.mark.parametrize("rate", [3, 30, 100, 400])
@pytest.mark.parametrize("zeros", [True, False])
def test_a_second_publisher_is_left_out(clean, rate, zeros):
    rng = np.random.default_rng(rate)
    others = np.arange(rng.uniform(0.001, 0.002), 9.99, 1 / rate)
    sizes = 10 ** rng.uniform(-1, 3, clean.inputs.shape[1])
    row = clean.inputs.max() + np.ptp(clean.inputs) * sizes
    times = np.append(TIMES, others)
    inputs = np.vstack([clean.inputs, np.tile(0 * row if zeros else row, (len(others), 1))])
    order = np.argsort(times)
    mended, said = checked(Episode.from_rows(times[order], inputs[order]))
    assert "second publisher" in said and np.array_equal(mended.inputs, clean.inputs)


@pytest.mark.parametrize(
    "tick", [0.013, 0.1, 1.0, *10 ** np.random.default_rng(0).uniform(-1.9, 0, 5)]
)
def test_rows_that_share_a_stamp_are_spread(clean, tick):
    mended, said = checked(Episode.from_rows(np.floor(TIMES / tick + 1e-9) * tick, clean.inputs))
    assert "share their time" in said and np.ptp(mended.times - TIMES) < 0.002
    assert np.array_equal(mended.marker_times, mended.times)


def test_what_is_not_certain_is_named_and_kept():
    two = smooth_tensions(TIMES, seed=2)
    two[::2] = smooth_tensions(TIMES, seed=3)[::2] + 40
    poses = np.random.default_rng(0).uniform(0, 10, (1000, 3))
    poses[7, 1] = 900
    for inputs, settled, words in (
        (two, False, "two publishers"),
        (TIMES[:, None] % 3, False, "sawtooth"),
        (poses, True, "far from all other values"),
    ):
        result, said = checked(episode := Episode.from_rows(TIMES, inputs), settled)
        assert words in said and result is episode


def test_scripts_with_steps_and_pulses_are_left_alone():
    rng = np.random.default_rng(0)
    square, pulses = 20.0 * (TIMES[:, None] % 2 > 1), np.full((1000, 3), 5.0)
    pulses[100:102, 0], pulses[300:303, 1], pulses[500:510, 2] = 30, 0, 20
    scripts = [square, square + rng.normal(0, 0.05, (1000, 1)), pulses]
    scripts += [np.repeat(rng.uniform(0, 30, (1000 // n, 3)), n, axis=0) for n in (1, 2, 5, 50)]
    scripts += [np.repeat(20.0 * rng.integers(0, 2, (200, n)), 5, axis=0) for n in (1, 3)]
    episodes = [Episode.from_rows(TIMES, inputs) for inputs in scripts]
    twice = np.repeat(TIMES, 2), np.repeat(smooth_tensions(TIMES, seed=2), 2, axis=0)
    for number, episode in enumerate([*episodes, Episode.from_rows(*twice)]):
        result, said = checked(episode)
        assert result is episode and not said, (number, said)


def test_no_clean_recording_is_changed(shared):
    paths = [*shared.glob("*/train.csv"), *shared.glob("incidents/*.csv")]
    assert paths
    for path in paths:
        (episode,) = read_recording(path)
        result, said = checked(episode)
        assert result is episode and not said, path


def test_the_fit_checks_episodes_given_in_python():
    inputs = smooth_tensions(TIMES, seed=2)
    inputs[200, 0] = 1303
    with pytest.warns(UserWarning, match="input 1 has spikes"), pytest.raises(InputError):
        fit_model([Episode.from_rows(TIMES, inputs)])  # which has no markers


@pytest.mark.parametrize(
    ("case", "words"),
    [("spike_once", "spikes"), ("wrap_one_turn", "wraps"), ("time_coarse", "share their time")],
)
def test_convert_writes_the_mended_inputs(shared, softbot, case, words):
    status, _, errors = softbot(
        "convert", shared / "input_faults" / case / "run.csv", "-o", "a.csv"
    )
    assert status == 0 and words in errors
    assert not checked(read_recording("a.csv")[0])[1]


@pytest.mark.parametrize("command", ["evaluate", "predict", "simulate", "align"])
def test_each_command_that_runs_a_recording_mends_it(model, softbot, command):
    times = TIMES[:200]
    inputs = smooth_tensions(times, seed=2)
    markers = model.predict(times, inputs)
    inputs[50, 1] = 1303
    write_csv([Episode.from_rows(times, inputs, markers)], "run.csv")
    flags = ["--json"] if command == "evaluate" else ["-o", "out.csv"]
    status, out, errors = softbot(command, "run.csv", *flags)
    assert status == 0 and "input 2 has spikes" in errors
    if command == "evaluate":
        assert json.loads(out)["tip_max"] < 1e-3
    elif command != "align":
        assert np.abs(read_recording("out.csv")[0].markers[:, -1] - markers[:, -1]).max() < 5e-3

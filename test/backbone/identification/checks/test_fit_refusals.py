"""Inputs with a wrong zero or unit, and the run that has the last word on a model."""

from dataclasses import replace

import numpy as np
import pytest
from support import MOTOR_ARM, smooth_pulls, smooth_tensions

from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification import fit_model
from softbot_models.backbone.identification.calibration.hypothesis import Hypothesis
from softbot_models.backbone.identification.checks import final_run
from softbot_models.backbone.identification.checks.final_run import check_run, check_stated_clock
from softbot_models.common import InputError
from softbot_models.recordings import Episode


@pytest.fixture
def recording(model):
    times = np.arange(600) / 100
    inputs = smooth_tensions(times)
    return Episode.from_rows(times, inputs, model.for_markers(3).predict(times, inputs))


def test_a_load_cell_that_reads_below_zero_is_named(arm, recording):
    tared = recording.inputs - [0, recording.inputs[:, 1].min() + 3, 0]
    with pytest.raises(InputError, match=r"^input 2 runs [^;]*slack.*--tension-offset"):
        fit_model([replace(recording, inputs=tared)], arm)


def test_a_tension_a_little_below_zero_gives_a_warning(arm, recording):
    tared, capture = recording.inputs - 0.8 * np.eye(3)[1], Capture.ideal(arm.even_arc_lengths(3))
    with pytest.warns(UserWarning, match=r"^input 2 runs [^;]*--tension-offset"):
        Hypothesis(arm, [replace(recording, inputs=tared)], capture, False, True)


@pytest.mark.parametrize("turn", [-0.0314, 0.0314])
def test_a_motor_that_counts_from_another_turn_is_named(recording, turn):
    pulls = smooth_pulls(recording.times) + turn * np.eye(6)[3]
    with pytest.raises(InputError, match=r"^input 4 runs [^;]*taut.*--tension-offset"):
        fit_model([replace(recording, inputs=pulls)], MOTOR_ARM, [0.1, 0.2, 0.3])


def test_inputs_beyond_the_arm_file_do_not_widen_its_limits(arm, recording):
    weak = replace(arm, tendons=tuple(replace(t, max_tension=12.0) for t in arm.tendons))
    capture = Capture.ideal(arm.even_arc_lengths(3))
    with pytest.warns(UserWarning, match="keeps the arm file's limits"):
        hypothesis = Hypothesis(weak, [recording], capture, False, True)
    assert np.array_equal(hypothesis.guess.arm.input_range, weak.input_range)


def test_the_true_model_passes_the_final_run(model, recording):
    run = check_run(model.for_markers(3), [recording])
    assert run["error"] < 1e-6 < run["linear_error"]


def test_a_model_that_a_linear_map_beats_is_refused_with_the_place(model, recording):
    markers, second = recording.markers.copy(), recording.inputs[:, 1]
    markers[:, 0, 1] += 0.02 * second
    with pytest.raises(InputError, match=r"input 2 most closely.* marker 1 .* s into episode 1"):
        check_run(model.for_markers(3), [recording.with_markers(markers)])


def test_a_model_that_fits_a_sweep_only_half_a_period_later_is_refused(model):
    times, model = np.arange(800) / 100, model.for_markers(3)
    swing = 8 * np.sin(np.pi / 2 * times[:, None] + [0, 2.1, 4.2])
    mirrored = Episode.from_rows(times, 10 + swing, model.predict(times, 10 - swing))
    with pytest.raises(InputError, match=r"static linear map.*shifted in time"):
        check_stated_clock(model, [mirrored])


def test_a_true_clock_offset_is_not_refused_and_its_error_is_given(model):
    times, model = np.arange(3000) / 100, model.for_markers(3)
    inputs = smooth_tensions(times)
    markers = model.predict(times, inputs)
    for offset in (0.3, 2.5, 7.0):
        run = check_stated_clock(model, [Episode(times, inputs, times + offset, markers)])
        assert run["error"] > 0.01
    assert check_stated_clock(model, [Episode(times, inputs, times + 99, markers)]) == {}


def test_a_fit_from_data_alone_is_judged_too(recording, monkeypatch):
    assert fit_model([recording], method="linear").report["final_run"]["error"] < 0.05
    monkeypatch.setattr(final_run, "_CLEARLY_WORSE", 0.0)
    monkeypatch.setattr(final_run, "_SMALL", 0.0)
    with pytest.raises(InputError, match=r"static linear map.*another --method"):
        fit_model([recording], method="linear")

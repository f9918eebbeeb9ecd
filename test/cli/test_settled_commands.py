import json
from dataclasses import replace

import numpy as np
import pytest
from support import tip_rms

from softbot_models.cli.fit_report import describe
from softbot_models.recordings import Episode, read_recording, write_csv


@pytest.fixture
def poses(model, tmp_path):
    """Writes train.csv and test.csv: poses at rest, with a long pause among them."""
    for seed, (name, count) in enumerate([("train", 40), ("test", 9)]):
        inputs = np.random.default_rng(seed).uniform(2 * seed, 15 - 2 * seed, (count, 3))
        times = 0.6 * np.arange(count) + 7200 * (np.arange(count) > 4)
        markers = model.with_even_markers(2).predict(times, inputs, settled=True)
        write_csv([Episode.from_rows(times, inputs, markers)], tmp_path / f"{name}.csv")
    return Episode.from_rows(times, inputs, markers)


@pytest.mark.slow
def test_settled_poses_go_through_fit_predict_and_evaluate(softbot, poses, tmp_path):
    status, out, _ = softbot("fit", "train.csv", "--settled", "-o", "m.npz")
    assert status == 0 and "40 settled poses" in out and "show no dynamics" in out
    flags = ["test.csv", "--model", "m.npz", "--settled"]
    assert softbot("predict", *flags, "-o", "out.csv")[::2] == (0, "")
    lines = (tmp_path / "out.csv").read_text().splitlines()[1:]
    predicted = np.array([line.split(",")[4:] for line in lines], float).reshape(9, 2, 3)
    summary = json.loads(softbot("evaluate", *flags, "--json")[1])
    assert summary["samples"] == 9 and summary["tip_rms"] < 1e-3
    assert 1e3 * summary["tip_rms"] == pytest.approx(tip_rms(predicted, poses.markers), abs=1e-4)
    status, out, _ = softbot("evaluate", *flags, "--report", "page.html")
    for text in (out, (tmp_path / "page.html").read_text()):
        assert status == 0 and "in 9 settled poses" in text and "by horizon" not in text


def test_a_forgotten_flag_is_named(softbot, poses, tmp_path):
    write_csv([Episode.from_rows(np.arange(9.0), poses.inputs, poses.markers)], tmp_path / "a.csv")
    status, _, err = softbot("fit", "a.csv", "-o", "m.npz")
    assert status == 2 and "--settled" in err
    assert softbot("fit", "train.csv", "--settled", "-o", "m.npz")[0] == 0
    for words in (["predict", "-o", "out.csv"], ["evaluate"]):
        status, _, err = softbot(*words, "a.csv", "--model", "m.npz")
        assert status == 0 and "set --settled" in err
    assert len(read_recording("out.csv")[0].times) == 9


def test_the_printout_says_what_the_data_fixed_and_whose_the_dynamics_are(model):
    keys = ("name", "unit", "drawing", "value", "std", "fixed_by_data")
    values = [("friction", "", 0.0, 0.21, 0.01, True), ("drag", "kg/m^2", 0.01, 0.01, 1.0, False)]
    report = {
        "method": "rod",
        "episodes": 1,
        "recorded_range": [[0, 0, 0], [9, 9, 9]],
        "calibration": [dict(zip(keys, value, strict=True)) for value in values],
        "notes": ["Gravity was turned by 90 deg."],
        "rod_held_out_error": 0.0123,
    }
    summary, fixed, free, notes = describe(replace(model, report=report, settled=True)).split(
        "\n\n"
    )
    assert "the drawing's" in summary and "12.30 mm" in summary and "0 to 9 N" in summary
    assert fixed.splitlines()[1].split() == ["friction", "0", "0.21", "0.01"]
    assert "drag" in free and notes == report["notes"][0]

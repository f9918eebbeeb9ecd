"""softbot replay on recordings with load cells, orientations and IMUs."""

import json

import numpy as np
import pytest
from rod_support import tuned_model
from sensed_arm import ALL, SensedArm, sensed_model

from softbot_models.backbone import save_model
from softbot_models.pipeline.replay.replay import Replay
from softbot_models.recordings.samples import MARKERS, TENSIONS

COLUMNS = {
    TENSIONS: [f"u{i}" for i in range(1, 7)],
    MARKERS: [f"{axis}{i}" for i in range(1, 5) for axis in "xyz"],
    "orientations": [f"q{axis}{i}" for i in range(1, 5) for axis in "xyzw"],
    "load_cells": [f"tension{i}" for i in range(1, 7)],
    **{name: [f"{name}_q{axis}" for axis in "xyzw"] for name in ("imu1", "imu2")},
}


@pytest.fixture
def replay(softbot, tmp_path):
    def run(names, *flags, model=None, recording="run.csv", scale=1.0, **parameters):
        arm, topics = SensedArm(), (TENSIONS, *names)
        lines = [",".join(["t", *(column for topic in topics for column in COLUMNS[topic])])]
        for _ in range(60):
            row = {sample.topic: sample.values for sample in arm.step(names)}
            row[MARKERS] = scale * np.array(row.get(MARKERS, ()))
            cells = [v for topic in topics for v in row.get(topic, [""] * len(COLUMNS[topic]))]
            lines.append(",".join(map(str, [arm.stamp / 1e9, *cells])))
        (tmp_path / "run.csv").write_text("\n".join(lines))
        if recording != "run.csv":
            assert softbot("convert", "run.csv", "-o", recording)[0] == 0
        save_model(model or sensed_model(), tmp_path / "model.npz")
        nodes = {"backbone_predictor": parameters, "contact_monitor": {"force_limit": 1e4}}
        file = {name: {"ros__parameters": values} for name, values in nodes.items() if values}
        (tmp_path / "p.yaml").write_text(json.dumps(file))
        words = recording, "--model", "model.npz", "--params", "p.yaml", "--json", *flags
        return json.loads(softbot("replay", *words)[1])

    return run


def used(report):
    return {name for name, sensor in report["sensors"].items() if sensor["states"] > 50}


@pytest.mark.parametrize("recording", ["run.csv", "bag"])
def test_a_recording_needs_no_markers(replay, recording):
    report = replay(ALL[2:], recording=recording)
    assert report["passed"] and used(report) == set(ALL[2:]) and not report["ignored"]
    assert report["published_error"] is None and report["blind_spots"]


def test_markers_that_are_off_still_score_the_others(replay):
    report = replay(ALL, use_markers=False, sensors_off=["load_cells"])
    assert report["passed"] and used(report) == {"imu1", "imu2"}
    assert {entry["stream"] for entry in report["ignored"]} == set(ALL[:3])
    assert report["published_error"]["tip_rms"] < 2e-3


def test_leaving_the_markers_out_keeps_the_others(replay):
    assert used(replay(ALL, "--marker-topic", "none")) == set(ALL[2:])


def test_other_sensors_do_not_hide_that_the_markers_fit_nothing(replay):
    report = replay((MARKERS, "imu2"), scale=-1.0)
    assert used(report) == {"imu2"} and "markers were ignored" in report["failures"][0]


def test_sensors_that_the_model_lacks_are_listed(replay):
    report = replay(ALL, model=tuned_model("motor"))
    assert report["passed"] and {entry["stream"] for entry in report["ignored"]} == set(ALL[1:])


def test_the_free_run_is_scored_without_what_sensors_did_before_the_first_markers():
    errors = []
    for early in ((), ("imu2",)):
        arm, replay = SensedArm(), Replay(sensed_model())
        list(replay.run([*arm.samples(0.3, early), *arm.samples(0.2, [MARKERS])]))
        errors.append(replay.tip_error.summary()["tip_rms"])
    assert errors[1] == pytest.approx(errors[0], rel=1e-3)

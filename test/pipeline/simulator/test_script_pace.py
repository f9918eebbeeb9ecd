"""The default script of `softbot excite` under the default monitor."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from rod_support import capture_of
from support import ROOT

from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.contact.alarm import Level
from softbot_models.pipeline.replay.replay import Replay
from softbot_models.pipeline.simulator import script_pace
from softbot_models.pipeline.simulator.script_pace import paced_script
from softbot_models.pipeline.status import Status
from softbot_models.recordings import ReadOptions, read_recording
from softbot_models.recordings.samples import episode_samples
from softbot_models.rod import load_arm

pytestmark = pytest.mark.slow


def model_of(arm):
    return rod_model(arm, capture_of(arm), arm.input_range, 1e-6 * np.eye(3), {}, 0.01, 4)


def written():
    return read_recording("script.csv", ReadOptions(markers=False))[0]


def assert_quiet(model, script):
    outputs = [each.message for each in Replay(model).run(episode_samples([script]))]
    statuses = [each for each in outputs if isinstance(each, Status)]
    assert len(statuses) == len(script.times)
    assert max(status.level for status in statuses) < Level.ERROR
    assert not script.inputs[[0, -1]].any()
    assert 25 < max(status.forces.bound_force for status in statuses) < 85


@pytest.mark.parametrize("seed", range(3))
def test_the_readmes_line_raises_no_alarm_and_keeps_its_amplitude(softbot, model, seed):
    arm = ROOT / "config/reference_arm.yaml"
    status, out, err = softbot("excite", "-o", "script.csv", "--arm", arm, "--seed", seed)
    assert status == 0 and "N of 100 N" in out and "alarm" not in err
    assert_quiet(model, script := written())
    assert script.duration == 60 and script.inputs.max(axis=0).min() > 28


def test_nor_does_it_on_two_sections_with_friction():
    arm = load_arm(ROOT / "config/two_sections.yaml")
    assert_quiet(model_of(arm), paced_script(arm, 15, None, None, 1)[0])


def test_strong_friction_makes_the_moves_smaller(arm):
    rubbing = replace(arm, friction=0.25)
    assert_quiet(model_of(rubbing), script := paced_script(rubbing, 15, None, None, 0)[0])
    assert 26 < script.inputs.max() < excitation(rubbing, 15, seed=0).inputs.max()


@pytest.mark.parametrize("kind", "AB")
def test_nor_on_the_drawings_of_the_hardware_arms(softbot, shared, kind):
    pytest.importorskip("mujoco")
    plant = shared.parent / "plant/hardware_arm.py"
    subprocess.run([sys.executable, plant, "--kind", kind, "--drawing", "arm.yaml"], check=True)
    assert softbot("excite", "-o", "script.csv", "--arm", "arm.yaml", "--duration", 20)[0] == 0
    assert_quiet(model_of(load_arm("arm.yaml")), written())


def test_a_given_rate_is_kept_and_warned_of(softbot):
    status, out, err = softbot("excite", "-o", "script.csv", "--rate-limit", 70)
    assert status == 0 and "up to 70 N/s" in out and "may raise the monitor's alarm" in err


def test_a_search_that_fails_writes_no_script(softbot, monkeypatch, tmp_path):
    monkeypatch.setattr(script_pace, "_TRIES", 1)
    status, _, err = softbot("excite", "-o", "script.csv")
    assert status == 2 and "smaller --amplitude" in err and not (tmp_path / "script.csv").exists()

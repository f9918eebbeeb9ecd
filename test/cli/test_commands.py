import json
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, tip_rms

from softbot_models.backbone import save_model
from softbot_models.recordings import Episode, read_recording, write_csv

IMPACT = (
    "impact --contact-mass 12 --payload-capacity 3 --latch-stiffness 4e5 --speed 0.1"
    " --force-limit 100"
)


def test_excite_simulate_and_predict_make_one_row_for_each_row(softbot):
    assert softbot("excite", "-o", "script.csv", "--duration", 3)[0] == 0
    assert softbot("simulate", "script.csv", "-o", "true.csv", "--markers", 4)[0] == 0
    assert softbot("predict", "true.csv", "-o", "predicted.csv", "--markers", 4)[0] == 0
    (true,), (predicted,) = read_recording("true.csv"), read_recording("predicted.csv")
    assert true.markers.shape == predicted.markers.shape == (301, 4, 3)
    assert tip_rms(true.markers, predicted.markers) < 1


def test_predict_writes_a_fitted_models_own_markers_and_warns_out_of_range(
    softbot, data_model, tmp_path
):
    save_model(data_model, tmp_path / "model.npz")
    write_csv([Episode.from_rows(np.arange(5.0), np.full((5, 4), 60.0))], tmp_path / "in.csv")
    status, _, err = softbot("predict", "in.csv", "-o", "out.csv", "--model", "model.npz")
    assert status == 0 and "5 of 5 rows are outside" in err
    assert read_recording("out.csv")[0].markers.shape == (5, 3, 3)


@pytest.mark.slow
def test_evaluate_writes_text_json_and_one_page_in_which_names_stay_text(softbot, run, tmp_path):
    write_csv([run], tmp_path / "<b>run.csv")
    status, out, _ = softbot("evaluate", "<b>run.csv", "--report", "report.html")
    page = (tmp_path / "report.html").read_text()
    assert status == 0 and "by horizon" in out and "hold last" in out
    assert (
        "&lt;b&gt;run.csv" in page
        and "data:image/png" in page
        and "http" not in page.split("base64")[0]
    )
    summary = json.loads(softbot("evaluate", "<b>run.csv", "--json")[1])
    assert summary["tip_rms"] < summary["baselines"]["static"] < summary["baselines"]["hold_last"]
    assert len(summary["along_arc"]["model"]) == 10 and len(summary["by_horizon"]["static"]) == 8


def test_deflect_takes_a_load_parameter_or_a_beam(softbot, tmp_path):
    plain = json.loads(
        softbot("deflect", "--load-type", "tip", "--load-parameter", "-1e0", "--json")[1]
    )
    found = [plain[name] for name in ("tip_deflection", "tip_shortening", "tip_angle")]
    assert found == pytest.approx([-0.30172, 0.05643, -0.46135], abs=1e-5) and plain["in_envelope"]
    beam = ["deflect", "--length", 2, "--rigidity", 8, "--tip-load", -2]
    assert json.loads(softbot(*beam, "--json")[1])["tip_deflection"] == plain["tip_deflection"]
    assert (
        softbot(*beam, "--plot", "beam.png")[0] == 0
        and (tmp_path / "beam.png").stat().st_size > 5000
    )


def test_impact_gives_a_table_json_and_a_plot(softbot, tmp_path):
    result = json.loads(softbot(*IMPACT.split(), "--arm-stiffness", 1e4, "--json")[1])
    assert (result["rigid_peak"], result["chain_peak_force"]) == pytest.approx((189.7367, 29.63189))
    assert result["simulated_peak"] is None
    status, out, _ = softbot(*IMPACT.split(), "--penetration", 0.0024, "--plot", "impact.svg")
    assert status == 0 and "times softer" in out and "<svg" in (tmp_path / "impact.svg").read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("predict missing.csv -o out.csv", "cannot read missing.csv"),
        ("predict in.csv -o in.csv", "would replace the input"),
        ("predict in.csv -o out.csv", "takes 3 inputs, got 2"),
        ("simulate in.csv -o out.csv", "has 2 inputs"),
        ("simulate in.csv -o nowhere/out.csv", "does not exist"),
        ("simulate in.csv -o out.csv --arc-lengths 0.2 0.1", "must rise"),
        ("simulate in.csv -o out.csv --arc-lengths 100", "at most 0.5"),
        ("fit in.csv -o out.csv", "no markers"),
        ("fit in.csv -o out.csv --calibrated-arm arm.yaml", "needs --arm"),
        ("evaluate in.csv --model in.csv", "not an .npz"),
        ("replay in.csv", "takes 3 inputs, got 2"),
        ("excite -o out.csv --amplitude 50", "max_tension"),
        ("deflect --load-parameter nan", "must be finite"),
        ("deflect --length 1", "give either"),
        (IMPACT + " --speed nan", "speed must be finite"),
        ("impact --contact-mass 1 --speed 1 --body-region hnad", "Did you mean 'hand'"),
    ],
)
def test_bad_input_exits_with_2_names_the_cause_and_writes_nothing(softbot, tmp_path, words, cause):
    (tmp_path / "in.csv").write_text("t,u1,u2\n0,1,2\n1,1,2\n")
    status, _, err = softbot(*words.split())
    assert status == 2 and cause in err
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.slow
def test_the_commands_run_without_rclpy_and_without_torch(tmp_path):
    script = f"""
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in ('rclpy', 'torch'):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
sys.path[:] = {sys.path!r}
from softbot_models.cli.main import main
from support import brief_training
brief_training().start()
commands = [
    "excite -o a.csv --duration 8 --amplitude 10 --rate-limit 10",
    "simulate a.csv -o b.csv --markers 2",
    "fit b.csv -o m.npz", "predict a.csv -o c.csv", "evaluate b.csv", "replay b.csv",
    "deflect --load-parameter 0.2 --model deform-mlp", {IMPACT!r},
    "play a.csv", "train deform-mlp -o net",
]
print([main(command.split()) for command in commands])
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.splitlines()[-1] == str([0] * 8 + [2, 2]), done.stderr
    assert "ROS 2 or this package's messages are not available" in done.stderr
    assert "pip install torch" in done.stderr


@pytest.mark.slow
def test_the_example_bag_is_what_its_command_makes(softbot):
    softbot("simulate", ROOT / "config/demo_tensions.csv", "--markers", 3, "--bag", "-o", "bag")
    made, kept = (read_recording(path)[0] for path in ("bag", ROOT / "resource/example_bag"))
    assert made.markers == pytest.approx(kept.markers, abs=1e-6)

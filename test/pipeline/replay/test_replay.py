import json
import random
import tracemalloc

import bag_support as bags
import numpy as np
import pytest
from support import ROOT, SECOND, STEP

from softbot_models.backbone import load_model
from softbot_models.pipeline.merger import Merger
from softbot_models.pipeline.monitor.replay_clock import ReplayClock
from softbot_models.pipeline.replay.replay import Replay
from softbot_models.recordings import Episode, write_csv
from softbot_models.recordings.samples import MARKERS, TENSIONS, Sample
from softbot_models.rod import simulate

EXAMPLE = ROOT / "resource/example_bag"


def parameters(tmp_path, node="/**", **values):
    lines = "".join(f"    {name}: {value}\n" for name, value in values.items())
    (tmp_path / "params.yaml").write_text(f"{node}:\n  ros__parameters:\n{lines}")
    return "--params", "params.yaml"


def verdicts(out):
    return [(entry["level"], entry["reason"]) for entry in json.loads(out)["timeline"]]


def test_the_example_fails_on_its_alarm_and_repeats_exactly(softbot, tmp_path):
    first, second = (
        softbot("replay", EXAMPLE, "--json", "-o", name) for name in ("a.mcap", "b.mcap")
    )
    assert first == second and first[0] == 1
    assert (tmp_path / "a.mcap").read_bytes() == (tmp_path / "b.mcap").read_bytes()
    assert [level for level, _ in verdicts(first[1])] == ["OK", "ERROR", "WARN", "OK"]
    assert 0 < json.loads(first[1])["prediction_error"]["tip_rms"] < 1e-3


def test_with_an_expected_bag_only_a_mismatch_fails(softbot, tmp_path):
    softbot("replay", EXAMPLE, "-o", "then")
    assert softbot("replay", EXAMPLE, "--expect", "then")[0] == 0
    status, out, _ = softbot(
        "replay", EXAMPLE, "--expect", "then", *parameters(tmp_path, force_limit="1e5")
    )
    assert status == 1 and "force_limit is 100000 N, but expected 100" in out
    scaled = ["--tension-scale", 1.001, "--force-tolerance", 10]
    status, out, _ = softbot("replay", EXAMPLE, "--expect", "then", *scaled)
    assert status == 1 and "mm from the expected one" in out
    assert (
        softbot("replay", EXAMPLE, *parameters(tmp_path, "contact_monitor", force_limit=500))[0]
        == 0
    )
    assert softbot("replay", EXAMPLE, "--expect", EXAMPLE)[0] == 2


def test_an_expected_bag_of_another_model_than_the_shipped_one_needs_that_model(softbot, tmp_path):
    formats = ROOT / "test/formats"
    replay = ["replay", formats / "model_1.csv", "--marker-topic", "none"]
    first = [*replay, "--expect", formats / "outputs_1.mcap"]
    assert softbot(*first)[0] == 2 and softbot(*first, "--model", formats / "model_1.npz")[0] == 0

    own = formats / "model_1_pi_edmdc.npz"
    softbot(*replay, "--model", own, "-o", "own")
    flags = [*replay, "--expect", "own"]
    status, _, err = softbot(*flags)
    assert status == 2 and load_model(own).id in err and "--model" in err
    assert softbot(*flags, "--model", own)[0] == 0
    assert softbot(*flags, *parameters(tmp_path, model=own))[0] == 0


@pytest.mark.parametrize(
    ("node", "values", "cause"),
    [
        ("/**", {"force_limt": 50}, "Did you mean 'force_limit'"),
        ("contact_moniter", {"force_limit": 50}, "Did you mean 'contact_monitor'"),
        ("/arm/contact_monitor", {"force_limit": -1}, "force_limit must be at least"),
    ],
)
def test_a_bad_parameter_file_names_the_cause(softbot, tmp_path, node, values, cause):
    status, _, err = softbot("replay", EXAMPLE, *parameters(tmp_path, node, **values), "-o", "out")
    assert status == 2 and cause in err and not (tmp_path / "out").exists()


def test_an_empty_parameter_file_is_not_taken_for_the_defaults(softbot, tmp_path):
    (tmp_path / "empty.yaml").touch()
    status, _, err = softbot("replay", EXAMPLE, "--params", "empty.yaml")
    assert status == 2 and "empty.yaml: the file is empty" in err


def test_a_gap_is_stale_and_bad_messages_are_dropped(softbot, tmp_path):
    stamps = [SECOND + i * STEP for i in [*range(50), *range(200, 250)]]
    messages = [("/t", stamp, bags.tensions(stamp, [1, 2, 3])) for stamp in stamps]
    messages += [
        ("/t", stamps[9], bags.tensions(s, v))
        for s, v in [(stamps[9], [1]), (stamps[2], [1, 2, 3]), (0, [1, 2, 3])]
    ]
    status, out, err = softbot("replay", bags.record(tmp_path / "bag", messages), "--json")
    assert status == 0 and "dropped 2" in err
    assert verdicts(out) == [("OK", "NONE"), ("STALE", "OLD_INPUT"), ("WARN", "RESTARTED")]


def test_a_bag_of_the_carrier_alone_gives_the_scenario(softbot, tmp_path):
    twists = [
        ("/carrier_twist", i * STEP, bags.twist(i * STEP, 0.03 + 0.07 * (i > 150)))
        for i in range(100, 200)
    ]
    given = parameters(tmp_path, include_arm="false", carrier_mass=9)
    status, out, _ = softbot("replay", bags.record(tmp_path / "bag", twists), "--json", *given)
    assert status == 1
    assert [entry["bound_force"] for entry in json.loads(out)["timeline"]] == pytest.approx(
        [56.92, 189.74], abs=0.01
    )


def test_a_csv_file_gives_the_error_of_evaluate_and_suspects_mm(softbot, arm, run, tmp_path):
    pulled = Episode.from_rows(run.times, run.inputs + np.array([9.0, 0, 0]))
    pulled = pulled.with_markers(simulate(arm, run.times, pulled.inputs, arm.even_arc_lengths(10)))
    write_csv([run, pulled], tmp_path / "run.csv")
    replayed = json.loads(softbot("replay", "run.csv", "--json")[1])
    assert replayed["states"] == 2 * len(run.times)
    evaluated = json.loads(softbot("evaluate", "run.csv", "--json")[1])
    assert replayed["prediction_error"]["tip_rms"] == pytest.approx(evaluated["tip_rms"], rel=0.01)
    write_csv([run.with_markers(1000 * run.markers)], tmp_path / "mm.csv")
    assert "--length-unit mm" in softbot("replay", "mm.csv")[2]


def test_a_replay_keeps_nothing_of_the_samples_that_have_passed(model):
    tip = model.readout.tip(model.system.rest(np.zeros((1, 3))))[0].tolist()

    def samples():
        for index in range(1, 4097):
            if index == 1:
                tracemalloc.start()
            if index % 1024 == 0:
                kept.append(tracemalloc.get_traced_memory()[0])
            yield Sample(MARKERS, index * STEP, index * STEP, [*tip])
            yield Sample(TENSIONS, index * STEP, index * STEP, [0.0, 0.0, 0.0])

    replay, kept = Replay(model), []
    outputs = sum(1 for _ in replay.run(samples()))
    tracemalloc.stop()
    # A state alone takes 500 bytes. A leak shows in each stretch, a table that is resized in one.
    assert outputs == 2 * 4096 and np.diff(kept).min() < 1024 * 50


@pytest.mark.parametrize("seed", range(10))
def test_merging_gives_one_order_however_the_topics_are_delivered(seed):
    rng = random.Random(seed)
    passes = [(turn, i) for turn in range(3) for i in range(100, 200)]
    sent = [("lead", *each) for each in passes] + [
        ("side", *each) for each in passes if each[1] % 3 == 0
    ]
    skew = rng.uniform(-12, 12)
    merger, released = Merger("lead", ["side"], 0.2), []
    for item in sorted(sent, key=lambda m: 100 * m[1] + m[2] + skew * (m[0] == "side")):
        merger.add(item[0], item[2] * STEP, item)
        released += merger.release(["side"])
    released += merger.release([])
    assert released == sorted(sent, key=lambda m: (m[1], m[2], m[0] == "lead"))


def test_a_replay_clock_allows_for_speed_and_for_a_loop_but_not_for_old_input():
    clock = ReplayClock()
    assert clock.time_for(0, 0.5) is None
    for tick in range(20):
        clock.update(100 * SECOND + tick * SECOND // 4, tick / 20)
    assert clock.time_for(103 * SECOND, 0.5) and not clock.time_for(101 * SECOND, 0.5)
    clock.update(50 * SECOND, 1.0)
    assert clock.time_for(50 * SECOND, 0.5) and clock.time_for(104 * SECOND, 0.5)
    clock.update(52 * SECOND, 3.0)
    assert clock.time_for(104 * SECOND, 0.5) is None

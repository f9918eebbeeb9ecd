"""`softbot replay` passes only what it judged, and reports what it ignored."""

import json
from dataclasses import replace

import bag_support as bags
import numpy as np
import pytest
from support import SECOND, STEP

from softbot_models.pipeline.replay.scoring import TipError
from softbot_models.pipeline.state import State
from softbot_models.recordings.samples import MARKERS, Sample

STAMPS = [SECOND + i * STEP for i in range(100)]
PULL = [1.0, 2.0, 3.0]
TENSIONS = [("/tendon_tensions", stamp, bags.tensions(stamp, PULL)) for stamp in STAMPS]


@pytest.fixture
def replay(softbot, tmp_path):
    """Replays a file or a list of messages, and checks that text, JSON and status agree."""

    def call(recording, *flags, **parameters):
        if isinstance(recording, list):
            recording = bags.record(tmp_path / "bag", recording)
        if parameters:
            (tmp_path / "p.yaml").write_text(json.dumps({"/**": {"ros__parameters": parameters}}))
            flags += ("--params", "p.yaml")
        status, out, _ = softbot("replay", recording, "--json", *flags)
        result, text = json.loads(out), softbot("replay", recording, *flags)[1]
        assert status == (not result["passed"]) == bool(result["failures"])
        assert text.splitlines()[-1] == ("FAILED" if status else "passed")
        assert all(failure in text for failure in result["failures"])
        assert all(entry["reason"] in text for entry in result["ignored"])
        return result

    return call


@pytest.fixture
def points(model):
    return model.markers(model.system.rest(np.array([PULL]))[0])


def markers(points, topic="/markers", delay=0):
    return [(topic, stamp, bags.markers(stamp + delay, points)) for stamp in STAMPS]


def table(tmp_path, times):
    (tmp_path / "run.csv").write_text("t,u1,u2,u3\n" + "".join(f"{t},1,2,3\n" for t in times))
    return "run.csv"


def test_a_good_run_passes_with_nothing_ignored(replay, points):
    result = replay(TENSIONS + markers(points))
    assert result["passed"] and (result["judged"], result["ignored"]) == (99, [])
    assert result["published_error"]["tip_rms"] < 1e-5
    assert result["published_error"]["coverage_95"] == 1


def test_marker_names_are_those_of_a_second_file_and_not_of_the_bag(replay, model, tmp_path):
    tip = model.markers(model.system.rest(np.array([PULL]))[0])[-1]
    rows = "".join(f"{k / 100},{','.join(map(str, tip + 1e-7 * k))}\n" for k in range(100))
    (tmp_path / "take.csv").write_text(f"t,tip_x,tip_y,tip_z\n{rows}")
    flags = "--marker-file", "take.csv", "--marker-names", "tip", "--marker-delay", 0
    result = replay(TENSIONS, *flags)
    assert result["passed"] and result["published_error"]["tip_rms"] < 1e-4


@pytest.mark.parametrize("parameters", [{}, {"timeout": 60}, {"max_gap": 60}])
def test_time_in_ms_fails_with_the_flag_that_mends_it(replay, tmp_path, parameters):
    recording = table(tmp_path, range(0, 200, 10))
    result = replay(recording, **parameters)
    assert result["judged"] == 0 and "--time-unit" in result["failures"][0]
    assert replay(recording, "--time-unit", "ms", **parameters)["passed"]


def test_a_run_of_stale_statuses_fails_even_against_itself(replay, softbot, tmp_path):
    assert "twist is missing" in replay(TENSIONS, carrier_mass=9)["failures"][0]
    softbot("replay", "bag", "--params", "p.yaml", "-o", "then")
    result = replay("bag", "--expect", "then", carrier_mass=9)
    assert not result["passed"] and result["expect"]["mismatches"] == 0


def test_a_mostly_blind_run_fails_but_can_be_compared(replay, softbot):
    twists = [("/carrier_twist", stamp, bags.twist(stamp, 0.0)) for stamp in STAMPS[:25]]
    settings = {"carrier_mass": 9, "timeout": 0.05}
    assert "29 of 100" in replay(TENSIONS + twists, **settings)["failures"][0]
    softbot("replay", "bag", "--params", "p.yaml", "-o", "then")
    assert replay("bag", "--expect", "then", **settings)["passed"]


@pytest.mark.parametrize(
    ("stamps", "values", "cause"),
    [
        (STAMPS[:1], lambda _: PULL, "too short"),
        (STAMPS, lambda i: PULL if i < 5 else [np.nan] * 3, "dropped 95"),
        ([SECOND] * 100, lambda _: PULL, "--receive-time"),
    ],
)
def test_next_to_no_usable_tensions_fail(replay, stamps, values, cause):
    messages = [("/t", STAMPS[i], bags.tensions(s, values(i))) for i, s in enumerate(stamps)]
    assert cause in replay(messages)["failures"][0]


@pytest.mark.parametrize(
    ("spoil", "delay", "cause"),
    [
        (lambda points: points + 3.0, 0, "fit no shape"),
        (lambda points: points * np.nan, 0, "hidden"),
        (lambda points: points, 500 * SECOND, "stamp"),
    ],
)
def test_markers_that_were_never_used_fail_unless_that_was_asked(
    replay, points, spoil, delay, cause
):
    result = replay(TENSIONS + markers(spoil(points), delay=delay))
    assert "markers were ignored" in result["failures"][0] and cause in result["failures"][0]
    assert {entry["stream"] for entry in result["ignored"]} == {"markers"}
    for asked in (replay("bag", "--marker-topic", "none"), replay("bag", use_markers=False)):
        assert asked["passed"] and [entry["messages"] for entry in asked["ignored"]] == [100]


def test_the_markers_of_a_csv_file_can_be_left_out(replay, tmp_path):
    rows = "".join(f"{i / 100},1,2,3,3,3,3\n" for i in range(50))
    (tmp_path / "run.csv").write_text("t,u1,u2,u3,x1,y1,z1\n" + rows)
    assert not replay("run.csv")["passed"]
    assert replay("run.csv", "--marker-topic", "none")["passed"]


def test_topics_that_were_not_chosen_are_reported(replay, points):
    others = [(name, SECOND, bags.twist(SECOND, 0.1)) for name in ("/base/vel", "/carrier/vel")]
    commands = [("/tension_commands", SECOND, bags.tensions(SECOND, PULL))]
    result = replay(TENSIONS + markers(points) + markers(points, "/raw") + others + commands)
    ignored = {entry["stream"]: entry["reason"] for entry in result["ignored"]}
    assert result["passed"] and set(ignored) == {"/raw", "/base/vel", "/carrier/vel"}
    assert "--twist-topic" in ignored["/base/vel"] and "--marker-topic" in ignored["/raw"]


def test_markers_of_a_type_that_cannot_be_read_fail(replay):
    own = ("/markers", SECOND, bags.motors(SECOND, [0, 0, 0.5]))
    assert "--marker-field" in replay([*TENSIONS, own])["failures"][0]


@pytest.mark.parametrize("marker_delay", [0, STEP // 3])
def test_the_published_score_is_in_the_capture_frame_and_at_the_states_own_stamp(
    model, marker_delay
):
    turned = np.array([[0, 0, 1, 1.0], [1, 0, 0, 2], [0, 1, 0, 3], [0, 0, 0, 1]])
    model = replace(model, capture=replace(model.capture, capture_from_base=turned, lag=0.08))
    rest = model.system.rest(np.array([PULL]))[0]
    score, covariance = TipError(model, 1.0), np.diag([1e-6, 1e-10, 1e-10])
    for run in range(2):  # the stamps repeat, as in a loop
        states = []
        for index in range(300):
            stamp, miss = SECOND + index * STEP, [1e-3, 0, 0] if run else [0, 1e-3, 0]
            seen = model.markers(rest) + turned[:3, :3] @ miss
            if index:
                score.observe(Sample(MARKERS, stamp - marker_delay, stamp, seen.ravel().tolist()))
            shape = model.readout.shape(rest)
            states.append(State(stamp, "", "", run, 1, True, *shape, PULL, rest, covariance))
            score.follow(states[-1])
        for state in states:
            score.published(state)
    assert score.published_summary() == pytest.approx(
        {"samples": 598, "tip_rms": 1e-3, "tip_max": 1e-3, "coverage_95": 0.5}, rel=1e-3
    )


def test_the_namespace_picks_an_arms_section_of_the_parameter_file(softbot, tmp_path):
    sections = {
        f"/{arm}/contact_monitor": {"ros__parameters": {"carrier_mass": mass}}
        for arm, mass in (("a", 9.0), ("b", 0.0))
    }
    (tmp_path / "p.yaml").write_text(json.dumps(sections))
    words = ("replay", table(tmp_path, np.arange(20) / 100), "--params", "p.yaml")
    flags = ([], ["--namespace", "a"], ["--namespace", "b"])
    assert [softbot(*words, *each)[0] for each in flags] == [2, 1, 0]


def test_the_parameter_receive_time_acts_as_the_flag_does(replay):
    assert not replay([("/t", stamp, bags.tensions(SECOND, PULL)) for stamp in STAMPS])["passed"]
    assert replay("bag", receive_time=True) == replay("bag", "--receive-time")
    assert replay("bag", receive_time=True)["judged"] == 99

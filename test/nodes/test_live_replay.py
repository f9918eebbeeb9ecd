"""Recordings played to live nodes under simulated time."""

import itertools
import signal

import bag_support as bags
import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from rcl_interfaces.srv import GetParameters
from ros_support import PATIENCE, clock_message
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Float64MultiArray
from support import ROOT, SECOND, STEP

from softbot_models.msg import BackboneState, ContactStatus, TendonTensions
from softbot_models.nodes import conversions
from softbot_models.pipeline.replay.replay import Replay
from softbot_models.pipeline.state import State
from softbot_models.recordings import read_recording
from softbot_models.recordings.messages.fields import header_stamp
from softbot_models.recordings.reading import read_samples

LIVE_ONLY = (ContactStatus.REASON_NO_INPUT, ContactStatus.REASON_WATCHDOG)


def record_incident(path, gap):
    """A step with late, noisy markers; then a duplicate, a late message, a NaN and a gap (s)."""
    (example,), rng = read_recording(ROOT / "resource/example_bag"), np.random.default_rng(0)
    messages = []
    for row in [*range(50, 140), *range(180, 200)]:
        stamp = 100 * SECOND + 2 * row * STEP + (row > 140) * round((gap - 0.8) * SECOND)
        messages.append(
            ("/tendon_tensions", stamp + 10**6, bags.tensions(stamp, example.inputs[row]))
        )
        if row % 2 and row > 60:
            seen = example.markers[row] + rng.normal(0, 1e-4, (3, 3))
            messages.append(("/markers", stamp + 3 * STEP, bags.markers(stamp, seen)))
    for stamp, values in [(10_200, [15, 0, 2]), (10_190, [15, 0, 2]), (10_200, [np.nan] * 3)]:
        messages.append(("/tendon_tensions", 10_201 * STEP, bags.tensions(stamp * STEP, values)))
    return bags.record(path, messages)


def changes(verdicts):
    kept = (verdict for verdict in verdicts if verdict[2] not in LIVE_ONLY)
    return [next(group) for _, group in itertools.groupby(kept, key=lambda verdict: verdict[1:])]


def start_both(graph, watchdog=30, **monitor):
    # On a busy machine one topic may be delivered well after the other.
    graph.start("backbone_predictor", use_sim_time=True, merge_window=2)
    graph.start("contact_monitor", use_sim_time=True, watchdog=watchdog, **monitor)
    heard = (
        graph.listen(BackboneState, "backbone_state"),
        graph.listen(ContactStatus, "contact_status"),
    )
    graph.until(lambda: heard[1] and graph.health("backbone_predictor")[1])
    graph.meet()
    return heard


@pytest.mark.parametrize(("rate", "passes"), [(0.5, 1), (1, 1), (5, 3)])
def test_live_replay_gives_the_offline_states_and_alarms(graph, tmp_path, model, rate, passes):
    # Nodes that fall further behind the player than this on the wall clock are rightly STALE.
    timeout = 4.0 * min(rate, 1)
    incident = record_incident(tmp_path / "bag", gap=timeout + 0.3)
    replay = Replay(model, monitor={"timeout": timeout})
    outputs = [output.message for output in replay.run(read_samples(incident))]
    expected = [output for output in outputs if isinstance(output, State)]
    alarms = changes((s.stamp, s.level, s.reason) for s in outputs if not isinstance(s, State))
    assert {level for _, level, _ in alarms} == {0, 1, 2, 3}
    states, statuses = start_both(graph, timeout=timeout)
    graph.softbot("play", incident, "--rate", rate, *["--loop"] * (passes > 1))

    def judged():
        return [
            index for index, status in enumerate(statuses) if status.level != ContactStatus.STALE
        ]

    graph.until(lambda: min(len(states), len(judged())) >= passes * len(expected))
    rows = judged()
    for turn in range(passes):
        first, last = turn * len(expected), (turn + 1) * len(expected) - 1
        for live, offline in zip(states[first : last + 1], expected, strict=True):
            assert (header_stamp(live), live.mode) == (offline.stamp, offline.mode)
            # A process that compiled the inner loops rounds otherwise than one that loaded them.
            assert np.abs(np.array(live.state) - offline.state).max() < 1e-7
            assert np.abs(np.array(live.positions) - offline.positions.ravel()).max() < 1e-9
        assert (
            changes(
                (header_stamp(s), s.level, s.reason) for s in statuses[rows[first] : rows[last] + 1]
            )
            == alarms
        )


def test_the_nodes_survive_a_late_slow_clock_a_pause_a_seek_and_zero_stamps(graph):
    states, statuses = start_both(graph, watchdog=1)
    clock = graph.publisher(Clock, "/clock")
    publisher = graph.publisher(TendonTensions, "tendon_tensions")

    def play(start, stamped=True, with_clock=True):
        """Return what sends the next tick of a 40 Hz clock, and its five samples."""
        ticks = itertools.count(start * SECOND, 5 * STEP // 2)

        def send():
            tick = next(ticks)
            if with_clock:
                clock.publish(clock_message(tick))
            for now in range(tick, tick + 5 * STEP // 2, STEP // 2):
                publisher.publish(conversions.tensions_message(now * stamped, [3, 0, 0]))
            graph.call(GetParameters, "backbone_predictor/get_parameters")  # not ahead of the nodes
            graph.call(GetParameters, "contact_monitor/get_parameters")

        return send

    def pause():
        graph.until(lambda: statuses[-1].reason == ContactStatus.REASON_WATCHDOG)

    def heard():  # the monitor may find the predictor only after many states
        return (
            len(states) >= 100 and statuses and statuses[-1].reason != statuses[0].REASON_NO_INPUT
        )

    graph.until(heard, play(50, with_clock=False))
    pause()
    assert {status.level for status in statuses} == {ContactStatus.STALE}
    for start, stamped in [(100, True), (500, True), (20, True), (900, False)]:
        statuses.clear()
        graph.until(
            lambda: sum(status.level == ContactStatus.OK for status in statuses) > 80,
            play(start, stamped),
        )
        pause()
    assert states[-1].reset_count >= 3


def test_unstamped_arrays_replay_at_their_receive_time(graph):
    states, _ = start_both(graph)
    clock, publisher = (
        graph.publisher(Clock, "/clock"),
        graph.publisher(Float64MultiArray, "tendon_tensions"),
    )

    def send():
        clock.publish(clock_message(7 * SECOND))
        publisher.publish(Float64MultiArray(data=[1.0, 2.0, 3.0]))

    graph.until(lambda: states and header_stamp(states[-1]) == 7 * SECOND, send)
    assert list(states[-1].inputs) == [1, 2, 3]


def test_commands_ramp_down_on_ctrl_c(graph, tmp_path):
    (tmp_path / "script.csv").write_text("t,u1,u2\n0,20,10\n60,20,10\n")
    commands = graph.listen(TendonTensions, "tension_commands")
    player = graph.softbot("play", "script.csv", "--commands")
    graph.until(lambda: commands and commands[-1].tensions[0] == 20)
    assert commands[0].tensions[0] < 0.1  # without readings, it ramps up from zero
    del commands[:-1]
    player.send_signal(signal.SIGINT)
    graph.until(lambda: not any(commands[-1].tensions))
    drops = -np.diff([command.tensions[0] for command in commands])
    assert player.wait(PATIENCE) == 0 and drops.min() >= 0 and drops.max() < 0.5

"""A touch's way from the simulator to the monitor's status, over real DDS."""

import itertools

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from geometry_msgs.msg import PoseArray, Vector3
from ros_support import PATIENCE, clock_message
from rosgraph_msgs.msg import Clock
from support import SECOND, STEP
from visualization_msgs.msg import Marker, MarkerArray

from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.contact.alarm import Level
from softbot_models.msg import BackboneState, ContactStatus, ExternalLoad, Push
from softbot_models.nodes import conversions
from softbot_models.nodes.support.drawing import drawing
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.pipeline.state import Mode
from softbot_models.pipeline.status import Reason
from softbot_models.recordings.messages.fields import header_stamp, marker_values

pytestmark = pytest.mark.ros
SNAPPED = Load(True, True, Cause.TENDON, 1, message="check tendon 2")


def test_the_messages_constants_are_the_codes():
    assert all(getattr(ExternalLoad, f"CAUSE_{cause.name}") == cause for cause in Cause)
    assert all(getattr(ContactStatus, f"REASON_{reason.name}") == reason for reason in Reason)


def test_a_load_survives_its_message_and_is_drawn_while_it_acts(model):
    rest = Predictor(model).push(STEP, [0, 0, 0])
    force, place = np.array([0, 0.25, 0]), np.array([0, 0, 0.3])
    load = Load(True, True, Cause.TOUCH, -1, force, np.eye(3), 0.3, 0.01, place, 2, 3, 4, "there")
    pushed = rest._replace(load=load)
    read = conversions.read_load(conversions.fill_load(ExternalLoad(), pushed))
    assert all(map(np.array_equal, read, load))
    arrow = drawing(pushed).markers[1]
    assert arrow.action == Marker.ADD
    assert [(p.y, p.z) for p in arrow.points] == [(-0.1, 0.3), (0, 0.3)]
    assert drawing(rest).markers[1].action == Marker.DELETE


@pytest.mark.slow
def test_a_load_that_does_not_come_never_leaves_the_monitor_ok(graph, model):
    graph.start("contact_monitor", timeout=60, watchdog=60, release_time=0)
    statuses = graph.listen(ContactStatus, "contact_status")
    states = graph.publisher(BackboneState, "backbone_state")
    loads = graph.publisher(ExternalLoad, "external_load")
    state = Predictor(model).push(graph.now(), [0, 0, 0])._replace(mode=Mode.CORRECTED)

    def verdict(load):
        nonlocal state
        state = state._replace(stamp=state.stamp + STEP)
        if load:
            loads.publish(conversions.fill_load(ExternalLoad(), state._replace(load=load)))
            graph.meet()
        states.publish(conversions.fill_state(BackboneState(), state))
        graph.until(lambda: statuses and header_stamp(statuses[-1]) == state.stamp)
        return statuses[-1].level, statuses[-1].reason

    assert verdict(None) == (Level.WARN, Reason.NO_LOAD)
    assert verdict(Load(watched=True)) == (Level.OK, Reason.NONE)
    assert verdict(None) == (Level.WARN, Reason.NO_LOAD)
    assert verdict(SNAPPED) == verdict(None) == (Level.ERROR, Reason.TENDON_FAULT)
    assert "check tendon 2" in statuses[-1].message
    assert verdict(Load(watched=True)) == (Level.OK, Reason.NONE)


@pytest.mark.slow
def test_a_push_on_the_simulator_is_found_drawn_and_judged_as_offline(graph, model):
    clock = {"use_sim_time": True}
    graph.start("arm_simulator", **clock, marker_noise=1e-4)
    graph.start("backbone_predictor", **clock, merge_window=5)
    graph.start("contact_monitor", **clock, watchdog=PATIENCE)
    markers, loads = graph.listen(PoseArray, "markers"), graph.listen(ExternalLoad, "external_load")
    statuses = graph.listen(ContactStatus, "contact_status")
    drawings = graph.listen(MarkerArray, "backbone_markers")
    graph.until(lambda: graph.node.count_publishers(f"{graph.namespace}/external_load"))
    ticks, pushes = graph.publisher(Clock, "/clock"), graph.publisher(Push, "push")
    stamps = itertools.count(SECOND, STEP)

    def tick():
        """Once all three have begun, wait for them, so that a busy machine loses no stamp."""
        begun = markers and loads and any(status.level != Level.STALE for status in statuses)
        ticks.publish(clock_message(now := next(stamps)))
        if begun:
            heard = markers, loads, statuses
            graph.until(lambda: min(header_stamp(each[-1]) for each in heard) >= now - 10 * STEP)

    def run(count):
        goal = len(loads) + count
        graph.until(lambda: len(loads) >= goal, tick)

    run(100)
    assert loads[-1].watched and not any(load.touched for load in loads)
    pushes.publish(Push(force=Vector3(y=0.15), arc_length=0.3, duration=60.0))
    run(150)
    load = loads[-1]
    assert (load.touched, load.cause) == (True, Cause.TOUCH)
    assert load.force.y == pytest.approx(0.15, rel=0.2)
    assert load.arc_length == pytest.approx(0.3, abs=0.03)
    graph.until(lambda: header_stamp(statuses[-1]) >= header_stamp(load))
    assert drawings[-1].markers[1].action == Marker.ADD

    judged = {header_stamp(status): status for status in statuses if status.level != Level.STALE}
    predictor, monitor, offline = (
        Predictor(model),
        Monitor(model, MonitorSettings(start_at_rest=True)),
        {},
    )
    for seen in markers:
        stamp = header_stamp(seen)
        predictor.observe(stamp, marker_values(seen))
        offline[stamp] = monitor.judge(stamp, predictor.push(stamp, [0, 0, 0]), stamp)[-1]
    for each in loads[-20:-5]:
        live, expected = judged[header_stamp(each)], offline[header_stamp(each)]
        assert (live.level, live.reason) == (expected.level, Reason.TOUCH)
        assert live.speed_scale == pytest.approx(expected.forces.speed_scale, abs=0.02)

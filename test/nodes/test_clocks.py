"""Stamps and clocks that stand still or disagree, over real DDS."""

import time

import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from rosgraph_msgs.msg import Clock

from softbot_models.contact.alarm import Level
from softbot_models.msg import BackboneState, ContactStatus, TendonTensions
from softbot_models.nodes.conversions import tensions_message

PREDICTOR = "backbone_predictor"


def start(graph, stamp, **parameters):
    """Return the statuses, and what sends one message of tensions."""
    for name in (PREDICTOR, "contact_monitor"):
        graph.start(name, **parameters)
    statuses = graph.listen(ContactStatus, "contact_status")
    publisher = graph.publisher(TendonTensions, "tendon_tensions")
    return statuses, lambda: publisher.publish(tensions_message(stamp(), [1.0, 1.0, 1.0]))


def says(graph, name, words):
    return lambda: graph.health(name)[0] not in (None, Level.OK) and words in graph.health(name)[1]


def test_unstamped_tensions_without_a_running_clock_give_no_state_and_say_why(graph):
    states = graph.listen(BackboneState, "backbone_state")
    statuses, send = start(graph, lambda: 0, use_sim_time=True)
    graph.until(says(graph, PREDICTOR, "nothing arrives on /clock"), send)
    graph.until(lambda: statuses, send)
    assert not states and {status.level for status in statuses} == {Level.STALE}
    clock, stopped = graph.publisher(Clock, "/clock"), Clock()
    stopped.clock.sec = 5

    def send_both():
        clock.publish(stopped)
        send()

    graph.until(says(graph, PREDICTOR, "/clock has stopped"), send_both)
    graph.until(lambda: states and statuses[-1].level == Level.STALE, send_both)


@pytest.mark.parametrize(
    ("stamp", "cause"), [(time.monotonic_ns, "since boot"), (lambda: 5 * 10**9, "repeats")]
)
def test_stamps_that_are_not_the_clocks_are_named_and_receive_time_mends_them(graph, stamp, cause):
    statuses, send = start(graph, stamp)
    graph.until(says(graph, PREDICTOR, cause), send)
    graph.until(says(graph, "contact_monitor", ""), send)
    assert "receive_time" in graph.health(PREDICTOR)[1]
    assert Level.OK not in {status.level for status in statuses}
    if cause == "since boot":
        graph.until(says(graph, "contact_monitor", "messages arrive"), send)
    assert graph.set(PREDICTOR, "receive_time", True).successful
    graph.until(lambda: statuses[-1].level != Level.STALE, send)
    graph.until(lambda: graph.health(PREDICTOR)[0] == Level.OK, send)

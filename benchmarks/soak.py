"""Predictor and monitor at 1 kHz for 600 s, or the seconds given, with calls and bad messages.

Markers come at 100 Hz, unless a second argument is `free`.
"""

import math
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import rclpy
from common import resident_megabytes, show
from geometry_msgs.msg import PoseArray
from ros_support import Graph

from softbot_models.backbone import load_model
from softbot_models.msg import BackboneState, ContactStatus, TendonTensions
from softbot_models.nodes.conversions import markers_message, tensions_message
from softbot_models.recordings.messages.fields import header_stamp
from softbot_models.srv import EvaluateImpact, PredictDeflection

BAD = ([math.nan, 0, 0], [1.0], [], [1e30, 0, 0])
CALLS = {
    "evaluate_impact": EvaluateImpact.Request(
        contact_mass=9.0, latch_stiffness=4e5, speed=0.1, force_limit=100.0
    ),
    "predict_deflection": PredictDeflection.Request(length=[1.0], rigidity=[1.0], tip_load=[2.0]),
}


def tensions_at(seconds):
    return [15 + 12 * math.sin(seconds + i) for i in (0, 2, 4)]


def soak(graph, seconds, with_markers):
    times = np.arange(100 * seconds) / 100
    model = load_model().with_even_markers(5)
    markers = model.predict(times, np.array([tensions_at(each + 0.005) for each in times]))
    markers += np.random.default_rng(0).normal(0, 1e-4, markers.shape)
    nodes = {name: graph.start(name) for name in ("backbone_predictor", "contact_monitor")}
    graph.start("deflection_server")
    counts, memory, ages = Counter(), {}, []

    # These are polled, since an executor would take a third of a two-core machine from the nodes.
    reader = rclpy.create_node("reader", namespace=graph.namespace)
    states = reader.create_subscription(BackboneState, "backbone_state", print, 2000)
    statuses = reader.create_subscription(ContactStatus, "contact_status", print, 2000)

    def poll():
        graph.executor.spin_once(0)
        while states.handle.take_message(BackboneState, True):
            counts["states"] += 1
        while taken := statuses.handle.take_message(ContactStatus, False):
            if taken[0].level != ContactStatus.STALE:
                counts["statuses"] += 1
                counts["statuses without their load"] += (
                    taken[0].reason == ContactStatus.REASON_NO_LOAD
                )
                ages.append((graph.now() - header_stamp(taken[0])) / 1e6)
            elif 0 < counts["statuses"] < 1000 * seconds:
                counts["STALE statuses"] += 1

    clients = [
        graph.node.create_client(kind, name)
        for kind, name in zip((EvaluateImpact, PredictDeflection), CALLS, strict=True)
    ]
    publisher = graph.publisher(TendonTensions, "tendon_tensions")
    capture = graph.publisher(PoseArray, "markers")
    graph.until(lambda: all(client.service_is_ready() for client in clients))
    graph.spin(2)
    start = time.monotonic()
    for index in range(1000 * seconds):
        if index % 10 == 0:
            poll()
        time.sleep(max(start + index / 1000 - time.monotonic(), 0))
        publisher.publish(tensions_message(now := graph.now(), tensions_at(index / 1000)))
        if with_markers and index % 10 == 0:
            capture.publish(markers_message(now, "base_link", markers[index // 10]))
        counts["valid sent"] += 1
        if index % 100 == 50:
            publisher.publish(tensions_message(graph.now(), BAD[index // 100 % len(BAD)]))
            client = clients[index // 100 % 2]
            request = CALLS[client.srv_name]
            future = client.call_async(request if index % 700 != 50 else type(request)())
            future.add_done_callback(lambda _: counts.update(["answers"]))
            counts.update(["bad sent", "calls"])
        if index in (100 * seconds, 500 * seconds, 1000 * seconds - 1):
            memory[f"at {index / 1000:.0f} s"] = [
                f"{resident_megabytes(p.pid):.1f} MB" for p in nodes.values()
            ]
            graph.diagnostics.clear()
    rate = 1000 * seconds / (time.monotonic() - start)
    for _ in range(200):
        time.sleep(0.01)
        poll()
    show(f"Messages, sent at {rate:.0f} Hz", sorted(counts.items()))
    print(f"The oldest status was read {max(ages):.0f} ms after its tensions were sent.")
    show("Memory", [("", *nodes), *((when, *sizes) for when, sizes in memory.items())])
    return (
        counts["valid sent"] == counts["states"] == counts["statuses"]
        and counts["calls"] == counts["answers"]
        and not counts["statuses without their load"]
    )


if __name__ == "__main__":
    rclpy.init(args=[])
    with tempfile.TemporaryDirectory() as folder, Graph(Path(folder)) as made:
        whole = soak(made, int(sys.argv[1]) if sys.argv[1:] else 600, sys.argv[2:] != ["free"])
    sys.exit(0 if whole else "messages were lost")

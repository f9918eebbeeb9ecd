"""Predictor and monitor at 1 kHz for 600 s, or the seconds given, with calls and bad messages."""

import math
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import rclpy
from common import resident_megabytes, show
from ros_support import Graph

from softbot_models.msg import BackboneState, ContactStatus, TendonTensions
from softbot_models.nodes.conversions import tensions_message
from softbot_models.srv import EvaluateImpact, PredictDeflection

BAD = ([math.nan, 0, 0], [1.0], [], [1e30, 0, 0])
CALLS = {
    "evaluate_impact": EvaluateImpact.Request(
        contact_mass=9.0, latch_stiffness=4e5, speed=0.1, force_limit=100.0
    ),
    "predict_deflection": PredictDeflection.Request(length=[1.0], rigidity=[1.0], tip_load=[2.0]),
}


def soak(graph, seconds):
    nodes = {name: graph.start(name) for name in ("backbone_predictor", "contact_monitor")}
    graph.start("deflection_server")
    counts, memory = Counter(), {}

    def judged(status):
        if status.level != ContactStatus.STALE or counts["statuses"] < counts["valid sent"] > 1000:
            counts["statuses" if status.level != ContactStatus.STALE else "STALE statuses"] += 1

    graph.node.create_subscription(
        BackboneState, "backbone_state", lambda _: counts.update(["states"]), 2000, raw=True
    )
    graph.node.create_subscription(ContactStatus, "contact_status", judged, 2000)
    clients = [
        graph.node.create_client(kind, name)
        for kind, name in zip((EvaluateImpact, PredictDeflection), CALLS, strict=True)
    ]
    publisher = graph.publisher(TendonTensions, "tendon_tensions")
    graph.until(lambda: all(client.service_is_ready() for client in clients))
    graph.spin(2)
    start = time.monotonic()
    for index in range(1000 * seconds):
        while time.monotonic() < start + index / 1000:
            graph.executor.spin_once(max(start + index / 1000 - time.monotonic(), 0))
        publisher.publish(
            tensions_message(graph.now(), [15 + 12 * math.sin(index / 1000 + i) for i in (0, 2, 4)])
        )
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
    graph.spin(2)
    show(f"Messages, sent at {rate:.0f} Hz", sorted(counts.items()))
    show("Memory", [("", *nodes), *((when, *sizes) for when, sizes in memory.items())])
    return (
        counts["valid sent"] == counts["states"] == counts["statuses"]
        and counts["calls"] == counts["answers"]
    )


if __name__ == "__main__":
    rclpy.init(args=[])
    with tempfile.TemporaryDirectory() as folder, Graph(Path(folder)) as made:
        whole = soak(made, int(sys.argv[1]) if sys.argv[1:] else 600)
    sys.exit(0 if whole else "messages were lost")

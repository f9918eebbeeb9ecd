"""Each piece of work beside its peer, in one run. Name some of the parts to run only those."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import ROOT, alternate, resident_megabytes, show

from softbot_models.backbone import load_model
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.backbone.planning import predict_trajectory, rest_state
from softbot_models.pipeline.parameters import NODE_SETTINGS
from softbot_models.pipeline.predictor import Predictor
from softbot_models.recordings import Episode
from softbot_models.rod import load_arm

MODEL, ARM = load_model(), load_arm()
SCRIPT = excitation(ARM, 20)


def step():
    from peers import pykoop

    run = SCRIPT.with_markers(MODEL.with_even_markers(5).predict(SCRIPT.times, SCRIPT.inputs))
    short = Episode.from_rows(run.times[:502], run.inputs[:502], run.markers[:502])
    peer = pykoop.fit(run, pykoop.Setting(delays=1, bilinear=True, alpha=1.0))
    inputs = SCRIPT.inputs.tolist()

    def ours():
        predictor = Predictor(MODEL)
        for index, held in enumerate(inputs):
            predictor.push(10**7 * (index + 1), held)

    mine, theirs = alternate(ours, lambda: pykoop.free_run(peer, short)) / [len(inputs), 500]
    return [
        (
            "predictor step, whole backbone",
            f"{1e6 * mine:.0f} us",
            f"{1e6 * theirs:.0f} us",
            f"{theirs / mine:.1f} x faster",
        )
    ]


def batch():
    state, rows = rest_state(MODEL, [5, 5, 5]), []
    tensions = np.random.default_rng(0).uniform(0, 12, (256, 50, 3))
    for name, tip_only in (("tips", True), ("backbones", False)):
        together, singly = alternate(
            lambda only=tip_only: [
                predict_trajectory(MODEL, state, tensions, only) for _ in range(5)
            ],
            lambda only=tip_only: [
                predict_trajectory(MODEL, state, each[None], only) for each in tensions
            ],
        ) / [5, 1]
        rows.append(
            (
                f"256 x 50 steps, {name}",
                f"{1e3 * together:.1f} ms",
                f"{1e3 * singly:.0f} ms",
                f"{singly / together:.1f} x faster",
            )
        )
    return rows


def start_up(graph):
    started = []
    for name in NODE_SETTINGS:
        start, process = time.perf_counter(), graph.start(name, "/alone")
        graph.until(lambda log=process.log: "ready" in log.read_text())
        started.append(
            (
                name,
                f"{time.perf_counter() - start:.2f} s",
                f"{resident_megabytes(process.pid, 'VmHWM'):.0f} MB",
            )
        )
        process.terminate()
        process.wait()
    show("From the start of a node until it logs that it is ready, and its memory", started)


def ros():
    import rclpy
    from ros_support import Graph
    from std_srvs.srv import Empty

    from softbot_models.msg import BackboneState, TendonTensions
    from softbot_models.nodes.conversions import tensions_message
    from softbot_models.srv import PredictDeflection

    rclpy.init(args=[])
    with tempfile.TemporaryDirectory() as folder, Graph(Path(folder)) as graph:
        graph.start("backbone_predictor")
        graph.start("deflection_server")
        graph.spawn(
            sys.executable,
            ROOT / "benchmarks/bare_node.py",
            "--ros-args",
            "-r",
            f"__ns:={graph.namespace}/bare",
        )
        request = PredictDeflection.Request(length=[0.3], rigidity=[0.1], tip_load=[2.0])

        def trip(prefix):
            heard = graph.listen(BackboneState, prefix + "backbone_state")
            publisher, sent = (
                graph.publisher(TendonTensions, prefix + "tendon_tensions"),
                iter(range(1, 10**9)),
            )

            def once():
                index = next(sent)
                message = tensions_message(index * 10**7, SCRIPT.inputs[index % 2000])
                start = time.perf_counter()
                publisher.publish(message)
                while not heard:
                    graph.executor.spin_once()
                heard.clear()
                return time.perf_counter() - start

            return once

        def call(service_type, name, content):
            client = graph.node.create_client(service_type, name)
            graph.until(client.service_is_ready)
            graph.spin(0.5)

            def once():
                start, future = time.perf_counter(), client.call_async(content)
                while not future.done():
                    graph.executor.spin_once()
                return time.perf_counter() - start

            return once

        rows = []
        for name, make in (
            ("tensions to backbone_state", lambda: (trip(""), trip("bare/"))),
            (
                "predict_deflection",
                lambda: (
                    call(PredictDeflection, "predict_deflection", request),
                    call(Empty, "bare/empty", Empty.Request()),
                ),
            ),
        ):
            pair = make()
            # Blocks take turns, at about a kilohertz.
            times = np.array(
                [
                    [[(time.sleep(5e-4), once())[1] for _ in range(200)] for once in pair]
                    for _ in range(20)
                ]
            )
            median, p99 = 1e6 * np.percentile(times, [50, 99], axis=(0, 2))
            texts = [
                f"{median[i]:.0f} us (p99 {p99[i]:.0f}, first {1e6 * times[0, i, 0]:.0f})"
                for i in (0, 1)
            ]
            rows.append((name, *texts, f"{median[0] / median[1]:.2f} x as long"))
        start_up(graph)
    rclpy.shutdown()
    return rows


if __name__ == "__main__":
    parts = [globals()[name] for name in sys.argv[1:]] or [step, batch, ros]
    show("Speed", [("work", "ours", "peer", "ratio"), *(row for part in parts for row in part())])

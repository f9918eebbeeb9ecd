"""Each piece of work beside its peer, in one run. Name some of the parts to run only those.

The parts ``rod``, ``layers`` and ``ros`` take the shipped model, and each .npz file of a
``pi-edmdc`` model that is named too.
"""

import json
import sys
import tempfile
import time
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
from common import ROOT, alternate, resident_megabytes, show

from softbot_models.actuators import Backlash, Chain, Servo, Transmission
from softbot_models.backbone import load_model
from softbot_models.backbone.dynamics.actuated import ActuatedDynamics
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.backbone.planning import predict_trajectory, rest_state
from softbot_models.pipeline.parameters.node_parameters import NODE_SETTINGS
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.recordings import Episode
from softbot_models.rod import load_arm

MODEL, ARM = load_model(), load_arm()
SCRIPT = excitation(ARM, 20)
FILES = [word for word in sys.argv[1:] if word.endswith(".npz")]
MODELS = {"shipped": "", **{Path(file).stem: str(Path(file).resolve()) for file in FILES}}


def moves(model):
    """Return 20 s of smooth inputs at 100 Hz, from zero and back to it."""
    return excitation(model.arm, 20).inputs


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

    peers = {
        "pykoop's defaults": lambda: peer.predict_trajectory(pykoop.rows(short)),
        "its validation off": lambda: pykoop.free_run(peer, short),
    }
    mine, *others = alternate(ours, *peers.values()) / [len(inputs), 500, 500]
    for name, theirs in zip(peers, others, strict=True):
        times = f"{1e6 * mine:.1f} us", f"{1e6 * theirs:.0f} us"
        yield f"predictor step, whole backbone; {name}", *times, f"{theirs / mine:.1f} x faster"


def one_by_one(system, state, inputs):
    for held in inputs:
        state = system.step(state, held)[0]


def layers_of(model):
    """Return a model's dynamics by name, from the split outwards, each with its start and inputs.

    A model without a drive gets one of every stage.
    """
    inputs = moves(model)[(np.arange(0, 20, model.time_step) * 100).round().astype(int)]
    whole, step = model.system, model.time_step
    if not getattr(whole, "actuator", None):
        ones, spans = np.ones(model.input_count), np.ptp(model.input_range, axis=0)
        stages = Servo(0.01 * ones, 0.04 * ones, 10 * spans), Backlash(0.01 * spans)
        pulleys = Transmission(tuple(range(len(ones))), ones, 0 * ones)
        core = getattr(whole, "core", whole)
        whole = ActuatedDynamics(core, Chain((*stages, pulleys)), step)
    core, acting = whole.core, whole.actuator.response(inputs, step)
    found = {"split": (getattr(core, "known", core), acting)}
    if hasattr(core, "known"):
        found["with the learnt term"] = core, acting
    found["with the drive"] = whole, inputs
    return {name: (system, system.rest(u[:1])[0], u) for name, (system, u) in found.items()}


def layers():
    """What each part adds to a step, beside the step of the shipped model."""
    peer = partial(one_by_one, *(start := layers_of(MODEL)["split"]))
    for name, path in MODELS.items():
        found = layers_of(load_model(path))
        runs = [partial(one_by_one, *each) for each in found.values()]
        steps = [len(each[2]) for each in (start, *found.values())]
        theirs, *ours = alternate(peer, *runs) / steps
        for layer, mine in zip(found, ours, strict=True):
            times = f"{1e6 * mine:.1f} us", f"{1e6 * theirs:.1f} us"
            yield f"{name}: {layer}", *times, f"{mine / theirs:.1f} x as long"


def rod():
    """A split model beside its own rod, for each 10 ms of the same moves."""
    for name, path in MODELS.items():
        split, start, inputs = layers_of(load_model(path))["split"]
        starts = (split, start, inputs), (own := split.as_rod(), own.rest(inputs[:1])[0], inputs)
        for work, run in (("step", one_by_one), ("rollout", lambda s, *given: s.rollout(*given))):
            mine, theirs = alternate(*(partial(run, *each) for each in starts), rounds=5) / 2000
            times = f"{1e6 * mine:.1f} us", f"{1e6 * theirs:.0f} us"
            yield f"{name}: {work}", *times, f"{theirs / mine:.1f} x faster"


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
            clock=time.perf_counter,  # a batch runs on all cores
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


def in_turns(name, pair):
    """Return the row for two timed round trips. Blocks take turns, at about a kilohertz."""
    times = np.array(
        [[[(time.sleep(5e-4), once())[1] for _ in range(200)] for once in pair] for _ in range(20)]
    )
    median, p99 = 1e6 * np.percentile(times, [50, 99], axis=(0, 2))
    texts = [
        f"{median[i]:.0f} us (p99 {p99[i]:.0f}, first {1e6 * times[0, i, 0]:.0f})" for i in (0, 1)
    ]
    return name, *texts, f"{median[0] / median[1]:.2f} x as long"


def start_bare_node(graph, model):
    """Start a node below ``bare`` whose states are as large as the model's."""
    state = Predictor(model).push(1, model.input_range.mean(axis=0))._asdict()
    sizes = {name: value.size for name, value in state.items() if isinstance(value, np.ndarray)}
    sizes["arc_lengths"] = len(model.readout.arc_lengths)
    ros = ["--ros-args", "-r", f"__ns:={graph.namespace}/bare"]
    graph.spawn(sys.executable, ROOT / "benchmarks/bare_node.py", json.dumps(sizes), *ros)


def state_trip(graph, prefix, inputs):
    from softbot_models.msg import BackboneState, TendonTensions
    from softbot_models.nodes.conversions import tensions_message

    heard = graph.listen(BackboneState, prefix + "backbone_state")
    publisher, sent = graph.publisher(TendonTensions, prefix + "tendon_tensions"), count(1)
    graph.until(lambda: graph.node.count_publishers(f"{graph.namespace}/{prefix}backbone_state"))
    graph.spin(0.5)

    def once():
        index = next(sent)
        message = tensions_message(index * 10**7, inputs[index % len(inputs)])
        start = time.perf_counter()
        publisher.publish(message)
        while not heard:
            graph.executor.spin_once()
        heard.clear()
        return time.perf_counter() - start

    return once


def service_trip(graph, service_type, name, request):
    client = graph.node.create_client(service_type, name)
    graph.until(client.service_is_ready)
    graph.spin(0.5)

    def once():
        start, future = time.perf_counter(), client.call_async(request)
        while not future.done():
            graph.executor.spin_once()
        return time.perf_counter() - start

    return once


def ros():
    import rclpy
    from ros_support import Graph
    from std_srvs.srv import Empty

    from softbot_models.srv import PredictDeflection

    rclpy.init(args=[])
    for name, path in MODELS.items():
        model = load_model(path)
        with tempfile.TemporaryDirectory() as folder, Graph(Path(folder)) as graph:
            graph.start("backbone_predictor", model=path)
            start_bare_node(graph, model)
            pair = [state_trip(graph, prefix, moves(model)) for prefix in ("", "bare/")]
            yield in_turns(f"{name}: tensions to backbone_state", pair)
    with tempfile.TemporaryDirectory() as folder, Graph(Path(folder)) as graph:
        graph.start("deflection_server")
        start_bare_node(graph, MODEL)
        request = PredictDeflection.Request(length=[0.3], rigidity=[0.1], tip_load=[2.0])
        pair = [
            service_trip(graph, PredictDeflection, "predict_deflection", request),
            service_trip(graph, Empty, "bare/empty", Empty.Request()),
        ]
        yield in_turns("predict_deflection", pair)
        start_up(graph)
    rclpy.shutdown()


if __name__ == "__main__":
    parts = [globals()[word] for word in sys.argv[1:] if word not in FILES]
    rows = [row for part in parts or [step, rod, layers, batch, ros] for row in part()]
    show("Speed", [("work", "ours", "peer", "ratio"), *rows])

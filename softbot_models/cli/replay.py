"""softbot replay"""

from __future__ import annotations

import math
import warnings
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from softbot_models.backbone import load_model
from softbot_models.backbone.sensors.blind_spots import blind_spots
from softbot_models.cli import arguments, output
from softbot_models.common import InputError
from softbot_models.contact.alarm import Level
from softbot_models.pipeline.frames.own_frames import frame_prefix
from softbot_models.pipeline.parameters.node_parameters import read_parameters
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.pipeline.replay.audit import MOST, NEXT_TO_NOTHING, Audit
from softbot_models.pipeline.replay.events import Timeline, Touches
from softbot_models.pipeline.replay.outputs import Expectation, check_model, write_output
from softbot_models.pipeline.replay.replay import Replay
from softbot_models.pipeline.status import Status
from softbot_models.recordings import ReadOptions
from softbot_models.recordings.bags.bag import is_bag
from softbot_models.recordings.bags.writer import new_bag
from softbot_models.recordings.marker_file import without_markers
from softbot_models.recordings.reading import read_samples
from softbot_models.recordings.selection.topics import survey
from softbot_models.values import number

_CSV_TIME = "if the time is not in seconds, give --time-unit"
_BAG_TIME = "if the stamps are wrong, give --receive-time"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    arguments.add_model(parser)
    add("--params", metavar="FILE.yaml", help="the nodes' parameter file")
    add("--namespace", metavar="NS", help="the nodes', if that file is for several arms")
    add("-o", "--output", metavar="BAG", help="write the nodes' outputs as a new bag")
    add("--expect", type=Path, metavar="BAG", help="compare them with an earlier bag")
    add("--tolerance", type=float, default=1e-6, metavar="M", help="of positions (default: 1e-6)")
    add("--force-tolerance", type=float, default=0.01, metavar="N", help="(default: 0.01)")
    add("--json", action="store_true", help="print JSON")
    arguments.add_recording(parser)


def run(options: Namespace) -> int:
    replay, timeline, touches = _nodes(options), Timeline(), Touches()
    tolerances = [
        number(name, getattr(options, name), least=0) for name in ("tolerance", "force_tolerance")
    ]
    arc_lengths = replay.predictor.model.readout.arc_lengths
    path, audit, reading = Path(options.recording), Audit(replay), _reading(options, replay)
    samples = read_samples(path, reading)
    if not is_bag(path) and replay.predictor.settings.capture_frame:  # a table names no frame
        samples = (sample._replace(frame_id="") for sample in samples)
    with ExitStack() as stack:
        bag = stack.enter_context(new_bag(options.output)) if options.output else None
        expected = Expectation(options.expect, stack, *tolerances) if options.expect else None
        for each in replay.run(audit.counted(samples)):
            audit.add(each.message)
            if isinstance(each.message, Status):
                timeline.add(each.message)
            else:
                touches.add(each.message)
            if bag:
                write_output(bag, each, arc_lengths)
            if expected:
                expected.check(each.message)
        error = replay.tip_error.summary()
        if not timeline.changes:
            why = replay.predictor.tensions.reason or "it has no input for the monitor"
            raise InputError(f"{options.recording}: nothing could be judged, because {why}")
        if expected:
            expected.finish()
        if is_bag(path):
            of_bag = without_markers(reading) if reading.marker_file else reading
            audit.set_topics(*survey(path, of_bag))
    _warn(replay.predictor)
    # An incident in which the monitor was mostly blind is still worth comparing.
    least = NEXT_TO_NOTHING if expected else MOST
    failures = audit.failures(least, _BAG_TIME if is_bag(path) else _CSV_TIME)
    for failure in failures:
        warnings.warn(failure, stacklevel=1)
    if expected and expected.count:
        failures.append(f"{expected.count} outputs differ from the expected bag")
    elif not expected and timeline.counts[Level.ERROR]:
        failures.append(f"{timeline.counts[Level.ERROR]} statuses are ERROR")
    summary = {
        "passed": not failures,
        "failures": failures,
        "model_id": replay.predictor.model.id,
        "states": replay.predictor.tensions.accepted,
        "dropped": replay.predictor.tensions.refused,
        "input_faults": replay.predictor.guard.counts,
        "inputs": audit.inputs,
        "judged": audit.judged,
        "sensors": _sensors(replay.predictor),
        "blind_spots": blind_spots(replay.predictor.model, list(replay.predictor.sensors.states)),
        "ignored": [entry._asdict() for entry in audit.ignored()],
        "levels": {level.name: count for level, count in timeline.counts.items()},
        "peak_bound_force": timeline.peak,
        "changes": timeline.changes,
        "timeline": timeline.entries,
        "touches": touches.entries(timeline.origin),
        "prediction_error": error,
        "published_error": replay.tip_error.published_summary(),
        "expect": expected and {"mismatches": expected.count, "first": expected.mismatches},
    }
    output.print_json(summary) if options.json else _print(summary)
    return int(bool(failures))


def _sensors(predictor: Predictor) -> dict[str, dict[str, object]]:
    use = predictor.sensors
    return {
        name: {"states": use.states[name], "status": status, "fault": use.last_fault.get(name, "")}
        for name, status in predictor.sensor_statuses().items()
    }


def _warn(predictor: Predictor) -> None:
    """Say what the predictor dropped, and what it assumed about frames."""
    transforms = predictor.transforms.tally
    tallies = [predictor.tensions, predictor.doubts, predictor.markers, transforms]
    tallies += (intake.tally for intake in predictor.intakes.values())
    texts = [tally.sentence() for tally in tallies if tally.refused]
    texts.append(predictor.frame_warning)
    if transforms.accepted and not predictor.settings.capture_frame:
        note = predictor.marker_frames.note
        texts.append(note and f"{note}; the parameter capture_frame would settle that")
    for text in filter(None, texts):
        warnings.warn(text, stacklevel=1)


def _nodes(options: Namespace) -> Replay:
    names = ("backbone_predictor", "contact_monitor")
    predictor, monitor = (
        read_parameters(options.params, name, options.namespace) if options.params else {}
        for name in names
    )
    if not options.model and predictor.get("model", "") != monitor.get("model", ""):
        raise InputError(f"{options.params} gives the predictor and the monitor different models")
    if options.length_unit:
        predictor["marker_scale"] = 1.0
    predictor["tf_prefix"] = frame_prefix(predictor.get("tf_prefix", ""), options.namespace or "")
    named = options.model or predictor.get("model")
    model = load_model(named)
    if options.expect and not named:
        check_model(options.expect, model.id)
    return Replay(model, predictor, monitor)


def _reading(options: Namespace, replay: Replay) -> ReadOptions:
    """Return how to read the recording: by the flags, or else as the node would."""
    flags = arguments.read_options(options, motor_driven=replay.predictor.model.motor_driven)
    bag = is_bag(Path(options.recording))
    flags = replay.predictor.settings.reading(flags, bag, options.namespace or "")
    with_arm = replay.monitor.settings.include_arm
    return replace(flags, markers=True, need_tensions=with_arm, transforms=True)


def _touch_row(touch: dict[str, Any]) -> tuple[str, ...]:
    force, place = math.hypot(*touch["force"]), touch["arc_length"]
    parts = ", ".join(f"{part:.3f}" for part in touch["force"])
    return (
        f"{touch['start']:9.3f} s to {touch['end']:.3f} s",
        touch["cause"],
        f"{force:.3f} N ({parts})" if math.isfinite(force) else "force not known",
        f"at {place:.3f} m" if math.isfinite(place) else "",
    )


def _print(summary: dict[str, Any]) -> None:
    rows = [
        (
            f"{e['time']:9.3f} s",
            e["level"],
            "" if e["level"] == "STALE" else f"{e['bound_force']:7.1f} N",
            e["message"],
        )
        for e in summary["timeline"]
    ]
    print(output.table(rows))
    if summary["changes"] > len(rows):
        print(f"... and {summary['changes'] - len(rows)} more changes")
    if summary["touches"]:
        print("\nTouches:", output.table([_touch_row(t) for t in summary["touches"]]), sep="\n")
    levels = ", ".join(f"{count} {name}" for name, count in summary["levels"].items())
    print(
        f"\n{summary['states']} states; {levels}; the bound reached"
        f" {summary['peak_bound_force']:.1f} N"
    )
    if error := summary["prediction_error"]:
        print(
            f"Prediction error of the tip, from inputs alone: {1e3 * error['tip_rms']:.2f} mm RMS, "
            f"{1e3 * error['tip_max']:.2f} mm at most, over {error['samples']} samples"
        )
    if error := summary["published_error"]:
        print(
            f"Error of the published tip: {1e3 * error['tip_rms']:.2f} mm RMS, "
            f"{1e3 * error['tip_max']:.2f} mm at most, over {error['samples']} samples; "
            f"its 95 % interval covers {100 * error['coverage_95']:.1f} %"
        )
    print(f"Judged {summary['judged']} of {summary['inputs']} inputs")
    for name, sensor in summary["sensors"].items() if len(summary["sensors"]) > 1 else ():
        earlier = sensor["fault"] not in sensor["status"]
        print(
            f"Sensor {name} corrected {sensor['states']} states; at the end: {sensor['status']}"
            + f"; before that: {sensor['fault']}" * earlier
        )
    for sentence in summary["blind_spots"]:
        print(f"Blind spot: {sentence}")
    for kind, count in summary["input_faults"].items():
        if count:
            print(f"Among the inputs, {kind.replace('_', ' ')}: {count}")
    for entry in summary["ignored"]:
        print(f"Ignored {entry['messages']} messages of {entry['stream']}: {entry['reason']}")
    if expect := summary["expect"]:
        print(
            f"{expect['mismatches']} mismatches with the expected bag", *expect["first"], sep="\n  "
        )
    for failure in summary["failures"]:
        print(f"Failure: {failure}")
    print("passed" if summary["passed"] else "FAILED")

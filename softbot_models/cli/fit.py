"""softbot fit"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from softbot_models.backbone import BackboneModel, load_model, save_model
from softbot_models.backbone.identification.fitting import METHODS, fit_model
from softbot_models.backbone.identification.refresh.parts import described_arm
from softbot_models.backbone.identification.refresh.procedure import refresh_model
from softbot_models.backbone.identification.servo import with_servos
from softbot_models.cli import arguments
from softbot_models.cli.fit_report import describe
from softbot_models.cli.output import ProgressBar
from softbot_models.common import InputError
from softbot_models.recordings import Episode
from softbot_models.rod import load_arm, save_arm

_FROM_THE_OLD_MODEL = ("arm", "arc_lengths", "method", "no_calibration", "no_learning")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="MODEL", help="the model file to write")
    add(
        "--from",
        dest="old_model",
        metavar="MODEL",
        help="refresh this model from a short run, also after the cameras moved",
    )
    add("--arm", metavar="ARM.yaml", help="the arm's description; without it, fit from data alone")
    add(
        "--arc-lengths",
        nargs="+",
        type=float,
        metavar="S",
        help="of the markers in m (default: the arm file's, or even)",
    )
    add(
        "--method",
        choices=METHODS,
        help="(default: filter-bank without --arm; with it pi-edmdc, or rod for --settled)",
    )
    add(
        "--payload",
        nargs="+",
        type=float,
        metavar="KG",
        help="each recording's known mass at the tip, beyond the arm file's; the model has none",
    )
    arguments.add_settled(parser)
    add("--seed", type=int, default=0, metavar="N")
    add("--no-calibration", action="store_true", help="take the description as it is")
    add("--no-learning", action="store_true", help="leave the learnt term out")
    add("--calibrated-arm", metavar="OUT.yaml", help="also write the calibrated description")
    arguments.add_recording(parser, several=True)


def run(options: Namespace) -> None:
    model = _fitted(options) if options.old_model is None else _refreshed(options)
    save_model(model, options.output)
    if options.calibrated_arm:
        arm = described_arm(model)
        save_arm(with_servos(arm, model.servo) if model.servo else arm, options.calibrated_arm)
    print(describe(model))
    print(f"\nwrote {options.output} (model id {model.id})")


def _refreshed(options: Namespace) -> BackboneModel:
    for name in _FROM_THE_OLD_MODEL:
        if getattr(options, name):
            raise InputError(
                f"--{name.replace('_', '-')} does not go with --from, which takes the arm, its"
                " markers and the method from the old model; leave one of the two out"
            )
    if any(options.payload or ()):
        raise InputError("--payload does not go with --from; record the run without that mass")
    old = load_model(options.old_model)
    if options.settled != old.settled:
        raise InputError(
            "the old model was fitted on settled poses, so give it such poses, and set --settled"
            if old.settled
            else "the old model was fitted on motion, so give it a run in motion, without --settled"
        )
    if options.calibrated_arm and old.mechanics is None:
        raise InputError("--calibrated-arm needs a model with an arm; this one is from data alone")
    episodes = arguments.read_all(options, old.motor_driven)
    with ProgressBar() as progress:
        return refresh_model(old, episodes, options.seed, progress)


def _fitted(options: Namespace) -> BackboneModel:
    if options.calibrated_arm and not (options.arm and options.method in (None, "pi-edmdc", "rod")):
        raise InputError("--calibrated-arm needs --arm, and pi-edmdc or rod as the method")
    drawing = load_arm(options.arm, strict=True) if options.arm else None
    episodes, payloads = _episodes(options, bool(drawing and drawing.motor_driven))
    keeps_arm = options.calibrated_arm and not options.settled
    with ProgressBar() as progress:
        return fit_model(
            episodes,
            drawing,
            options.arc_lengths,
            options.method or ("pi-edmdc" if keeps_arm else None),
            options.seed,
            not options.no_calibration,
            not options.no_learning,
            progress,
            settled=options.settled,
            payloads=payloads,
        )


def _episodes(options: Namespace, motor_driven: bool) -> tuple[list[Episode], list[float] | None]:
    """Return the recordings' episodes, and the payload of each if any is given."""
    if options.payload is None:
        return arguments.read_all(options, motor_driven), None
    if len(options.payload) != len(options.recording):
        raise InputError(
            f"--payload needs one mass for each of the {len(options.recording)} recordings, got"
            f" {len(options.payload)}"
        )
    paths = options.recording
    if len(paths) > 1 and arguments.read_options(options).marker_file:
        return arguments.read_all(options), None  # which refuses it
    read = [
        arguments.read_all(Namespace(**{**vars(options), "recording": [p]}), motor_driven)
        for p in paths
    ]
    masses = [mass for mass, own in zip(options.payload, read, strict=True) for _ in own]
    return [episode for own in read for episode in own], masses

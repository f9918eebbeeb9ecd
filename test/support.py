"""What several test files use."""

import os
from pathlib import Path
from unittest import mock

import numpy as np

from softbot_models.backbone.evaluation import corrected_states
from softbot_models.backbone.identification.data_only import ridge_net
from softbot_models.recordings import Episode, read_recording
from softbot_models.rod import Arm, Marker, Section, Tendon

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("SOFTBOT_DATA", ROOT.parent / "shared" / "data"))
SECOND = 10**9
STEP = SECOND // 100

# All that a description can hold: disks and a channel, a tube, a taper, converging tendons.
MOTOR_ARM = Arm.of_sections(
    [
        Section(0.16, 9e-4, 55e9, 21e9, 0.02, inner_radius=4e-4, disks=5, rest_curvature=(0.2, 0)),
        Section(0.14, 7e-4, 55e9, 21e9, 0.012, end_radius=5e-4, damping=1e-4),
    ],
    (1.0, -2.0, 9.5),
    [
        *(Tendon(0.009, a, 40, 0.16, None, 5000, (-0.008, 0.01)) for a in (0, 120, 240)),
        *(Tendon(0.009, a, 40, None, 0.006, 3000, (-0.012, 0.014)) for a in (60, 180, 300)),
    ],
    damping=3e-4,
    drag=0.02,
    payload=0.002,
    drive="displacement",
    friction=0.12,
    markers=(Marker(0.08), Marker(0.16, (0.004, 0, 0)), Marker(0.23), Marker(0.3)),
)


def smooth_pulls(times, seed=0):
    """Pulls (m) for MOTOR_ARM that bend both sections, with some pretension and some slack."""
    waves = (smooth_tensions(times + 1, seed, 10) - 16) / 16
    waves = (waves - waves[0]) * np.minimum(times, 1)[:, None]
    holes = MOTOR_ARM.holes
    bends = np.hstack([waves[:, :2] @ holes[:3].T, (waves[:, :2] + waves[:, 2:4]) @ holes[3:].T])
    return 0.7 * bends + 0.001 * (1 + waves[:, 4:])


def smooth_tensions(times, seed=0, count=3):
    """Sums of sines from 0 to 32 N, which start from no tension."""
    rng = np.random.default_rng(seed)
    rates, phases = rng.uniform(0.7, 7, (count, 3)), rng.uniform(0, 7, (count, 3))
    waves = np.sin(times[:, None, None] * rates + phases).mean(axis=2)
    return 16 * (1 + waves) * np.sin(np.pi / 2 * np.minimum(times, 1))[:, None] ** 2


def tip_rms(first, second):
    """The RMS distance between the last markers of two runs, in mm."""
    return 1e3 * np.sqrt(np.nanmean(((first[:, -1] - second[:, -1]) ** 2).sum(axis=-1)))


def free_run_error(model, episode):
    return tip_rms(
        model.predict(episode.times, episode.inputs, episode.marker_times), episode.markers
    )


def loads_seen(model, episode):
    """Return what the corrected stream says of outside loads after each step, and its states."""
    loads = []
    return loads, corrected_states(model, episode, lambda stream: loads.append(stream.load))[2]


def beginning(path, rows):
    """Return the first rows of a recording's inputs and markers."""
    (run,) = read_recording(path)
    return Episode.from_rows(run.times[:rows], run.inputs[:rows], run.markers[:rows])


def brief_training():
    """Return a context in which a fit from data alone is quick, and less accurate."""
    return mock.patch.object(ridge_net, "_ITERATIONS", 80)


def spans_of(flags):
    """Return the first and the after-last index of each run of true values."""
    return np.flatnonzero(np.diff(np.r_[0, flags, 0])).reshape(-1, 2)


def push_scores(model, folder):
    """Return each found push's delay (s), error across the rod (share) and place (m); and the rest.

    The rest is the number of touches that no push explains.
    """
    run = read_recording(folder / "touched.csv")[0]
    (loads, states), truth = loads_seen(model, run), true_pushes(folder, run.times, model)
    touches, scores = spans_of([load.touched for load in loads]), []
    for first, end in spans_of(truth[:, 2:].any(axis=1)):
        for start, stop in touches[(touches[:, 0] >= first) & (touches[:, 0] < end)][:1]:
            place, *force = truth[(first + end) // 2, 1:]
            along = model.readout.frames(states[first:end], np.array([place]))[:, 0, :, 2].mean(0)
            across = np.eye(3) - np.outer(along, along) / along.dot(along)
            found = np.nanmedian([[one.arc_length, *one.force] for one in loads[start:stop]], 0)
            error = np.linalg.norm(across @ (found[1:] - force)) / np.linalg.norm(across @ force)
            scores.append((truth[start, 0] - truth[first - 1, 0], error, abs(found[0] - place)))
    return np.array(scores), len(touches) - len(scores)


def true_pushes(folder, times, model):
    """Return rows of time, arc length and force, from such a table or from pushes at the tip."""
    if (table := folder / "touched_truth.csv").exists():
        return np.loadtxt(table, delimiter=",", skiprows=1)
    rows = np.column_stack([times, 0 * times + model.readout.length, np.zeros((len(times), 3))])
    for start, end, *force in np.loadtxt(folder / "pushes.csv", delimiter=",", skiprows=1):
        rows[(times > start) & (times < end), 2:] = force
    return rows


def with_faults(markers, rng):
    """Return markers with 0.2 mm of noise, of which some glitch and some are hidden for a while."""
    markers = rng.normal(markers, 2e-4)
    glitches = rng.random(markers.shape[:2]) < 0.003
    markers[glitches] += rng.normal(0, 0.02, (glitches.sum(), 3))
    for first in rng.integers(len(markers), size=len(markers) // 150):
        markers[first : first + rng.integers(1, 40), rng.integers(markers.shape[1])] = np.nan
    return markers


def spring_at(rod, arc_length, stiffness, stretch):
    """Return a spring along the vector ``stiffness`` (N/m), stretched (m) at a straight rod."""
    station, size = rod.stations([arc_length]), np.linalg.norm(stiffness)
    direction = stiffness / size

    def load(q, configuration, rates, tensions):
        place = (station.integral @ configuration.tangents)[..., 0, :]
        moved = (place - (0, 0, arc_length)) @ direction
        lever = direction @ station.linear_jacobian(configuration)[..., 0, :, :]
        return size * (stretch - moved)[..., None] * lever

    return load

"""One small run, written as each program writes it."""

import io

import numpy as np
import pytest
from scipy.io import savemat

NAMES = ["disk1", "disk2", "tip"]
TIMES = np.arange(6) / 100
INPUTS = np.arange(12).reshape(6, 2) + 0.5
MARKERS = (np.arange(54).reshape(6, 3, 3) + 1.5) / 1000
MARKERS[2, 1] = np.nan
EPOCH = 1_741_080_600  # 2025-03-04 09:30 UTC


def text(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\r\n" for row in rows)


def cells(row, scale=1000, hidden=""):
    return [hidden if np.isnan(x) else f"{x * scale:.6g}" for x in MARKERS[row].ravel()]


def thrice(names):
    return [name for name in names for _ in range(3)]


def tension_log(start=0):
    return text(
        [["t", "u1", "u2"], *([f"{start + t:.2f}", *u] for t, u in zip(TIMES, INPUTS, strict=True))]
    )


def motive(unit="Millimeters", scale=1000, kind="Marker", start="2025-03-04 09.30.00.000 AM"):
    """A rigid body with one solved marker, the arm, and a reflection in one frame."""
    names = [f"Arm:{name}" if kind == "Marker" else name for name in NAMES]
    body = ["Rotation"] * 4 + ["Position"] * 3 + ["Mean Marker Error"]
    base = "Rigid Body" if kind == "Marker" else "Bone Marker"
    rows = [
        ["Format Version", 1.23, "Capture Start Time", start, "Length Units", unit],
        [],
        ["", "Type", *[base] * 8, *thrice(["Rigid Body Marker", *[kind] * 3, "Marker"])],
        ["", "Name", *["Base"] * 8, *thrice(["Base:Marker1", *names, "Unlabeled 1007"])],
        ["", "ID", *['"9E20"'] * 23],
        ["", "", *body, *["Position"] * 15],
        ["Frame", "Time (Seconds)", *"XYZWXYZ", "", *"XYZ" * 5],
    ]
    for row, time in enumerate(TIMES):
        reflection = [7 if row == 1 else ""] * 3
        rows.append([row, time, 0, 0, 0, 1, 1, 2, 3, 0.1, 4, 5, 6, *cells(row, scale), *reflection])
    return text(rows)


def vicon(first=1, subject="Arm"):
    """Events, load cells and a force plate, trajectories with velocities, a model's output."""
    rows = [["Events"], [100], ["Subject", "Context", "Name"], ["Arm", "General", "Go"], []]
    rows += [["Devices"], [200], ["", "", "Plate - Force", "Cells - Force", ""]]
    rows += [["Frame", "Sub Frame", "Fz", "T1", "T2"], ["", "", "N", "N", "N"]]
    rows += [[first + row, sub, 99, *INPUTS[row]] for row in range(6) for sub in range(2)]
    groups = [f"Arm:{NAMES[0]}", f"Arm:{NAMES[1]}", f"{subject}:{NAMES[2]}", "*4"]
    rows += [[], ["Trajectories"], [100], ["", "", *(c for g in groups for c in [g, *[""] * 5])]]
    rows += [["Frame", "Sub Frame", *["X", "Y", "Z", "X'", "Y'", "Z'"] * 4]]
    rows += [["", "", *thrice(["mm", "mm/s"]) * 4]]
    for row in range(6):
        seen = cells(row)
        rows.append(
            [first + row, 0, *(c for at in (0, 3, 6) for c in [*seen[at : at + 3], 9, 9, 9])]
        )
    rows += [[], ["Model Outputs"], [100], ["", "", "Arm:Bend"], ["Frame", "Sub Frame", *"XYZ"]]
    return text([*rows, ["", "", "deg", "deg", "deg"], [first, 0, 1, 2, 3]])


def qualisys(timed=True, named=True, keys=True, hidden="0.000"):
    rows = [
        ["NO_OF_FRAMES", 6],
        ["NO_OF_MARKERS", 3],
        ["FREQUENCY", 100],
        ["DESCRIPTION", "--"],
        ["TIME_STAMP", "2025-03-04, 09:30:00.000", 5400.0],
        ["DATA_INCLUDED", "3D"],
        ["EVENT", "Go", 2, 0.01],
        ["MARKER_NAMES", *NAMES],
    ] * keys
    axes = [f"{name} {axis}" for name in NAMES for axis in "XYZ"]
    rows += [["Frame", "Time"] * timed + axes + [""]] * named
    rows += [[row + 1, TIMES[row]] * timed + cells(row, hidden=hidden) for row in range(6)]
    return text(rows, "\t")


def plotjuggler():
    """Joints and an array of poses, each in rows of its own, and a series that is neither."""
    joints = [f"/joint_states/{name}/{field}" for name in "ab" for field in ("effort", "position")]
    poses = [f"/markers/poses[{i}]/position/{axis}" for i in range(3) for axis in "xyz"]
    turn = [f"/markers/poses[0]/orientation/{axis}" for axis in "wxyz"]
    rows = [["__time", *joints, "/markers/header/stamp", *poses, *turn, ""]]
    for row, time in enumerate(EPOCH + TIMES):
        rows.append([f"{time:.6f}", INPUTS[row, 0], 7, INPUTS[row, 1], 8, *[""] * 15])
        rows.append(
            [f"{time + 0.004:.6f}", *[""] * 4, f"{time:.6f}", *cells(row, 1), 1, 0, 0, 0, ""]
        )
    return text(rows)


def c3d_file(scale=-1.0, unit="mm", per_metre=1000):
    """Floats for a negative scale, and else integers. The cells are sampled twice a frame."""
    c3d = pytest.importorskip("c3d")
    writer = c3d.Writer(point_rate=100.0, analog_rate=200.0, point_scale=scale, point_units=unit)
    for markers, inputs in zip(MARKERS, INPUTS, strict=True):
        points = np.zeros((4, 5), np.float32)
        points[:3, :3] = np.nan_to_num(markers * per_metre, nan=5.0)
        points[:, 3] = [*np.where(np.isnan(markers[:, 0]), -1, 0), -1]
        frame = np.empty((1, 2), object)
        frame[0] = points, np.repeat(inputs[:, None], 2, axis=1)
        writer.add_frames(frame)
    writer.set_point_labels([*NAMES, "*3"])
    writer.set_analog_labels(["Force.T1", "Force.T2"])
    writer.set_analog_scales([0.5, 0.25])
    writer.analog_group.add_str("UNITS", "", "NN", 1, 2)
    writer.write(stream := io.BytesIO())
    return stream.getvalue()


def mat_file(compressed=True, **variables):
    variables = variables or {"t": TIMES[:, None], "u": INPUTS, "y": MARKERS.reshape(6, 9)}
    savemat(stream := io.BytesIO(), variables, do_compression=compressed)
    return stream.getvalue()

"""Time and memory of reading each format: ten minutes at 100 Hz, or those given, and a tenth.

Each file has three inputs and five markers. Memory is the peak that reading allocates.
"""

import io
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import c3d
import numpy as np
from common import show
from scipy.io import savemat

from softbot_models.recordings import ReadOptions, read_recording

NAMES = [f"disk{index}" for index in range(1, 6)]
AXES = [axis for _ in NAMES for axis in "XYZ"]
THRICE = [name for name in NAMES for _ in range(3)]


def text(header, *columns, delimiter=","):
    stream = io.StringIO()
    stream.writelines(delimiter.join(row) + "\n" for row in header)
    np.savetxt(stream, np.column_stack(columns), "%.9g", delimiter)
    return stream.getvalue().replace("nan", "").encode()


def plain(t, u, y):
    markers = [f"{axis}{index}" for index in range(1, 6) for axis in "xyz"]
    return text([["t", "u1", "u2", "u3", *markers]], t, u, y)


def motive(t, u, y):
    header = [["Format Version", "1.23", "Length Units", "Meters"]]
    header += [["", "", *cells] for cells in (["Marker"] * 15, THRICE, THRICE, ["Position"] * 15)]
    return text([*header, ["Frame", "Time (Seconds)", *AXES]], np.arange(len(t)), t, y)


def vicon(t, u, y):
    frames, lead = (np.arange(len(t)) + 1, 0 * t), ["Frame", "Sub Frame"]
    devices = [["Devices"], ["100"], ["", "", "Cells"], [*lead, *"ABC"], ["", "", *"NNN"]]
    markers = [["Trajectories"], ["100"], ["", "", *THRICE], [*lead, *AXES]]
    return text(devices, *frames, u) + text(markers, *frames, 1000 * y)


def qualisys(t, u, y):
    return text([["FREQUENCY", "100"], ["MARKER_NAMES", *NAMES]], 1000 * y, delimiter="\t")


def plotjuggler(t, u, y):
    names = [f"/tendon_tensions/tensions[{index}]" for index in range(3)]
    names += [f"/markers/poses[{index}]/position/{axis}" for index in range(5) for axis in "xyz"]
    rows = np.full((2 * len(t), 19), np.nan)
    rows[::2, :4], rows[1::2, 0], rows[1::2, 4:] = np.column_stack([t, u]), t + 0.002, y
    return text([["__time", *names]], rows)


def c3d_file(t, u, y):
    writer, frames = c3d.Writer(100.0, 100.0), np.empty((len(t), 2), object)
    for row in range(len(t)):
        frames[row] = np.pad(1000 * y[row].reshape(5, 3), ((0, 0), (0, 2))), u[row, :, None]
    writer.add_frames(frames)
    writer.set_point_labels(NAMES)
    writer.set_analog_labels(["u1", "u2", "u3"])
    writer.write(stream := io.BytesIO())
    return stream.getvalue()


def mat_file(t, u, y):
    savemat(stream := io.BytesIO(), {"t": t, "u": u, "y": y})
    return stream.getvalue()


def measure(folder, write, count):
    """Return the seconds and the MB of reading a file with so many samples."""
    random = np.random.default_rng(0)
    t, u, y = np.arange(count) / 100, random.random((count, 3)), random.random((count, 15))
    path, options = folder / "run", None
    path.write_bytes(write(t, u, y))
    if write in (motive, qualisys):
        path, options = folder / "tensions.csv", ReadOptions(marker_file=path)
        path.write_bytes(text([["t", "u1", "u2", "u3"]], t, u))
    tracemalloc.start()
    (episode,) = read_recording(path, options)
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    np.testing.assert_allclose(episode.markers.reshape(y.shape), y, atol=1e-6)
    start = time.perf_counter()
    read_recording(path, options)
    return time.perf_counter() - start, megabytes


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    samples = round(6000 * float(sys.argv[1] if sys.argv[1:] else 10))
    rows = [("format", "time, a tenth", "time, all", "memory, a tenth", "memory, all")]
    with tempfile.TemporaryDirectory() as scratch:
        for write in (plain, motive, vicon, qualisys, plotjuggler, c3d_file, mat_file):
            measure(Path(scratch), write, 10)  # imports the libraries
            pairs = [measure(Path(scratch), write, count) for count in (samples // 10, samples)]
            times = [f"{seconds:.3f} s" for seconds, _ in pairs]
            rows.append((write.__name__, *times, *(f"{size:.1f} MB" for _, size in pairs)))
    show(f"Reading {samples:,} samples", rows)

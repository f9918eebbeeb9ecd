"""`softbot replay` on an hour at 100 Hz, or the minutes given, beside real time.

Its memory stands beside that for a tenth of the recording. With a second argument, the folder of
another source tree of this package, it instead compares their CPU times on a CSV with markers.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import ROOT, run_softbot, show

from softbot_models.backbone import load_model
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.recordings import Episode, write_bag, write_csv

# The first replay of a process loads the compiled code, and is not timed.
TIMED = """
import sys, time
from softbot_models.cli.main import main
main(["replay", sys.argv[1]])
start = time.process_time()
assert main(["replay", sys.argv[2]]) == 0
print(time.process_time() - start)
"""


def cpu_seconds(tree, *recordings):
    command, environment = [sys.executable, "-c", TIMED, *recordings], {"PYTHONPATH": str(tree)}
    output = subprocess.check_output(command, cwd=os.sep, env={**os.environ, **environment})
    return float(output.split()[-1])


def compare(other, episode, rounds=3):
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "start.csv"), Path(folder, "run.csv")
        start = Episode.from_rows(episode.times[:50], episode.inputs[:50], episode.markers[:50])
        for path, each in zip(paths, (start, episode), strict=True):
            write_csv([each], path)
        times = [[cpu_seconds(tree, *paths) for tree in (ROOT, other)] for _ in range(rounds)]
    ours, theirs = 1e6 * np.median(times, axis=0) / len(episode.times)
    figures = f"{ours:.0f} us", f"{theirs:.0f} us", f"{ours / theirs:.2f}"
    show("CPU time for a row with 5 markers", [("this tree", other, "ratio"), figures])


if __name__ == "__main__":
    duration = 60 * int(sys.argv[1] if sys.argv[1:] else 60)
    model = load_model().with_even_markers(5)
    script = excitation(model.arm, duration, rate_limit=20)
    markers = np.concatenate(
        [
            model.markers(part)
            for part in np.array_split(model.run(script.times, script.inputs)[0], 100)
        ]
    )
    markers += np.random.default_rng(0).normal(0, 1e-4, markers.shape)
    if sys.argv[2:]:
        compare(
            Path(sys.argv[2]).resolve(), Episode.from_rows(script.times, script.inputs, markers)
        )
        sys.exit()
    rows = [("recording", "times real time", "without start-up", "memory, a tenth", "memory, all")]
    for name, write, seen in (
        ("CSV", write_csv, 0),
        ("CSV, 5 markers", write_csv, 5),
        ("bag", write_bag, 0),
        ("bag, 5 markers", write_bag, 5),
    ):
        memory, times = [], []
        for count in (10 * duration, 100 * duration):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "run")
                write(
                    [
                        Episode.from_rows(
                            script.times[:count], script.inputs[:count], markers[:count, :seen]
                        )
                    ],
                    path,
                )
                seconds, megabytes = run_softbot("replay", path)
                times.append(seconds)
                memory.append(f"{megabytes:.0f} MB")
        rates = duration / times[1], 0.9 * duration / (times[1] - times[0])
        rows.append((name, *(f"{rate:.0f}" for rate in rates), *memory))
        print(rows[-1], file=sys.stderr)
    show("Offline replay", rows)

"""`softbot replay` on an hour at 100 Hz beside real time, and its memory beside six minutes'."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import run_softbot, show

from softbot_models.backbone import load_model
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.recordings import Episode, write_bag, write_csv

if __name__ == "__main__":
    model = load_model().with_even_markers(5)
    script = excitation(model.arm, 3600, rate_limit=20)
    markers = np.concatenate(
        [
            model.markers(part)
            for part in np.array_split(model.run(script.times, script.inputs)[0], 100)
        ]
    )
    markers += np.random.default_rng(0).normal(0, 1e-4, markers.shape)
    rows = [("recording", "times real time", "memory, 6 min", "memory, 1 h")]
    for name, write, seen in (
        ("CSV", write_csv, 0),
        ("CSV, 5 markers", write_csv, 5),
        ("bag", write_bag, 0),
        ("bag, 5 markers", write_bag, 5),
    ):
        memory = []
        for count in (36_000, 360_000):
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
                memory.append(f"{megabytes:.0f} MB")
        rows.append((name, f"{3600 / seconds:.0f}", *memory))
        print(rows[-1], file=sys.stderr)
    show("Offline replay", rows)

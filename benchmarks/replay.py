"""`softbot replay` on an hour at 100 Hz, or the minutes given, beside real time.

Its memory stands beside that for a tenth of the recording.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import run_softbot, show

from softbot_models.backbone import load_model
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.recordings import Episode, write_bag, write_csv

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

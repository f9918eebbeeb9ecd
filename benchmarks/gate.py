"""False following errors on the test arm with the faults of hardware, under random scripts."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))

from plant_support import drawing_of, hardware_arm, play_on, random_script


def main():
    print("| Kind | Seed | Script | Seconds for 120 s of it | Following error |")
    print("|---|---|---|---|---|")
    for kind in "AB":
        for seed in range(5):
            plant, steps = hardware_arm().Plant(seed, kind, age=120 * seed), bool(seed % 2)
            with tempfile.TemporaryDirectory() as folder:
                arm = drawing_of(plant, Path(folder))
            fault, took = play_on(plant, arm, random_script(arm, 120, seed, steps))
            script = "steps" if steps else "excite"
            print(f"| {kind} | {seed} | {script} | {took:.1f} | {fault or 'none'} |", flush=True)


if __name__ == "__main__":
    main()

"""What limits a large node, by a model that is checked on this machine's cores.

    wall time = start + max(work / cores, writing)

Linux copies into one local file on one thread at a time, so `writing` is not shared out.
Usage: node.py BUILD_DIRECTORY
"""

import tempfile
from pathlib import Path

import timing
from timing import BUILD, CORES, REVIS, run

LINK_BYTES_S, SECOND_BYTES = 12.5e9, 327.68e6
JOBS = [("1s", 4, 1), ("50ms", 4, 1), ("50ms", 1, 1), ("1ms", 1, 0.02)]


def measure(sky, step, average, duration_s):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        out = Path(folder, "out.uvh5")
        job = ["correlate", sky, "-o", out, "--device=cpu", "-q", "--summary=-", "--raw"]
        job += ["-t", step, "-c", average, f"--duration={duration_s}s"]

        def wall_s(cores, *more):
            done = run(REVIS, *job, *more, cores=cores)
            out.unlink(missing_ok=True)
            return done.wall_s

        n_bytes = timing.facts_of(run(REVIS, *job, "--dry-run"))["output_bytes"]
        s = timing.best_s(
            {
                "start": lambda: wall_s(CORES, "--dry-run"),
                "one": lambda: wall_s(CORES[:1]),
                "all": lambda: wall_s(CORES),
                "writing": lambda: timing.io_floor_s([], n_bytes, folder),
            }
        )
    work_s = s["one"] - s["start"]
    predicted_s = s["start"] + max(work_s / len(CORES), s["writing"])
    link_s = max(duration_s * SECOND_BYTES, n_bytes) / LINK_BYTES_S
    print(
        f"{step:>5}, {average} averaged: work {work_s:.2f} s, writing {s['writing']:.3f} s; "
        f"{len(CORES)} cores {s['all']:.2f} s, predicted {predicted_s:.2f} s; "
        f"one file keeps {work_s / s['writing']:.0f} cores busy, "
        f"a 100 Gb/s link {work_s / link_s:.0f}",
        flush=True,
    )


with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
    run(REVIS, "simulate", "mwa", "-o", scratch, cores=CORES)
    for shape in JOBS:
        measure(scratch, *shape)

"""Measures a VLBI job beside FFTW. Usage: vlbi.py BUILD_DIRECTORY"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import timing
from timing import BUILD, CORES, REVIS, floor_s, row, run

POINTS, N_INPUTS, RATE = 8192, 12, 1024e6
TIMED_S, LONG_S = 0.25, 2
PAIRS = 21  # of short runs, since the machine drifts by more than phase-cal costs


def main():
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        band, summary = Path(scratch, "band"), Path(scratch, "summary.json")
        job = [band, "--setup", band / "band.ini", "--nchan=4096", "-t1s", "--device=cpu"]
        job += ["-o", Path(scratch, "out.idifits"), "--overwrite", "--summary", summary]

        def write(seconds):
            run(sys.executable, Path(__file__).with_name("wide_band.py"), band, seconds)

        def correlate_s(*options):
            """For each second of samples that were read."""
            cpu_s = run(REVIS, "correlate", *job, *options).cpu_s
            n_samples = json.loads(summary.read_text())["losses"]["total_samples"]
            return cpu_s * N_INPUTS * RATE / n_samples

        write(TIMED_S)
        kernel = timing.vector_kernel(*job)
        count = round(TIMED_S * N_INPUTS * RATE / POINTS)
        s = timing.best_s(
            {
                "FFTW": lambda: floor_s("fft", POINTS, count) / TIMED_S,
                "correlate --pcal": lambda: correlate_s("--pcal"),
                "the same, 4000 channels": lambda: correlate_s("--nchan=4000"),
            }
        )
        part = ["--start=20ms", "--duration=50ms"]
        costs = [correlate_s(*part, "--pcal") / correlate_s(*part) for _ in range(PAIRS)]
        short_mib = run(REVIS, "correlate", *job, "--pcal", cores=CORES[:2]).peak_mib
        write(LONG_S)
        long_mib = run(REVIS, "correlate", *job, "--pcal", cores=CORES[:2]).peak_mib
    timing.print_seconds(kernel, s)
    row("correlate --pcal / FFTW", s["correlate --pcal"] / s["FFTW"], "at most 1.0")
    row("phase-cal adds, %", 100 * (statistics.median(costs) - 1), "at most 10")
    row(f"peak memory for {TIMED_S} s, MiB", short_mib, "under 1024")
    row(f"peak memory for {LONG_S} s, MiB", long_mib, "under 1024")


main()

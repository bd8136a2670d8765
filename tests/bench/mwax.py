"""Measures an MWAX job beside its floors. Usage: mwax.py BUILD_DIRECTORY"""

import tempfile
from pathlib import Path

import timing
from timing import BUILD, CORES, REVIS, floor_s, row, run

SECONDS, SECOND_BYTES = 2, 256 * 1_280_000 * 2
MULTIPLY_ADDS = 4 * (256 * 257 // 2) * 1_280_000


def main():
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        sky = Path(scratch, "sky")
        run(REVIS, "simulate", "mwax", "-o", sky, "--antennas=128", "--track-delays", cores=CORES)
        job = [
            sky,
            "-o",
            Path(scratch, "out.uvh5"),
            "-t1s",
            "-f40kHz",
            "--device=cpu",
            "--overwrite",
        ]
        kernel, [sub] = timing.vector_kernel(*job), sky.glob("*.sub")
        s = timing.best_s(
            {
                "FFTW": lambda: floor_s("fft", 6400, 256 * 200),
                "multiply floor": lambda: floor_s("multiply", kernel, MULTIPLY_ADDS),
                "I/O floor": lambda: floor_s("read", sub, SECONDS * SECOND_BYTES) / SECONDS,
                "correlate": lambda: (
                    run(REVIS, "correlate", *job, f"--duration={SECONDS}s").cpu_s / SECONDS
                ),
            }
        )
        peak_mib = run(REVIS, "correlate", *job, cores=CORES[:2]).peak_mib
    timing.print_seconds(kernel, s)
    floors = s["FFTW"] + 2 * s["multiply floor"] + s["I/O floor"]
    row(
        "correlate / (FFTW + 2 x multiply floor + I/O floor)",
        s["correlate"] / floors,
        "at most 1.5",
    )
    row("peak memory for the whole file, MiB", peak_mib, "under 1024")


main()

"""Measures an MWA job beside its floors and baselines. Usage: mwa.py BUILD_DIRECTORY"""

import re
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import timing
from timing import BUILD, CORES, FLOORS, REVIS, floor_s, row, run, start

JOB = ["-t", "50ms", "-f", "40kHz", "--device", "cpu"]
MULTIPLY_ADDS = 4 * (256 * 257 // 2) * 128 * 10000
OUTPUT_BYTES = 8256 * 4 * 32 * 20 * 8
PAIRS = 11


def correlate(sky, scratch, *options, cores=CORES[:1]):
    with tempfile.TemporaryDirectory(dir=scratch) as directory:
        out = Path(directory) / ("fits" if "--format" in options else "out.uvh5")
        return run(REVIS, "correlate", sky, "-o", out, *JOB, *options, cores=cores)


def kernel_s(kernel):
    text = run(REVIS, "selftest", "--bench", "--runs", "1", "--kernel", kernel).text
    return float(re.search(r"4\+4-bit, across inputs +ok +([\d.]+) s", text)[1])


def floor_pair_s(kernel):
    """Wall time of the multiply floor on two cores at once: whether they are really two."""
    began = time.monotonic()
    for child in [start([FLOORS, "multiply", kernel, MULTIPLY_ADDS], [core]) for core in CORES[:2]]:
        child.communicate()
    return time.monotonic() - began


def ten_seconds_of(sky):
    """The same second under ten names."""
    longer = sky.with_name("longer")
    longer.mkdir()
    shutil.copy(next(sky.glob("*.metafits")), longer)
    first = next(sky.glob("*.dat"))
    for name in timing.names_of_seconds(first, 10):
        (longer / name).symlink_to(first)
    return longer


def checkpoint_percent(longer, scratch, *options):
    """In CPU and in wall time. Runs are paired, since the machine drifts by more than this."""
    cpu, wall = [], []
    for number in range(PAIRS):
        order = [["--resume"], []][:: 1 if number % 2 else -1]
        done = {bool(more): correlate(longer, scratch, *options, *more) for more in order}
        cpu.append(done[True].cpu_s / done[False].cpu_s)
        wall.append(done[True].wall_s / done[False].wall_s)
    return [100 * (statistics.median(ratios) - 1) for ratios in (cpu, wall)]


def measure(sky, scratch, kernel):
    trials = {
        "multiply floor": lambda: floor_s("multiply", kernel, MULTIPLY_ADDS),
        "I/O floor": lambda: timing.io_floor_s(sky.glob("*.dat"), OUTPUT_BYTES, scratch),
        "kernel": lambda: kernel_s(kernel),
        "to MWAX FITS": lambda: correlate(sky, scratch, "--format", "mwax-fits").cpu_s,
        "to UVH5": lambda: correlate(sky, scratch, "--raw").cpu_s,
        "to UVH5, corrected": lambda: correlate(sky, scratch).cpu_s,
    }
    if kernel in ("vnni", "avx512", "avx2"):
        trials["to UVH5, AVX2"] = lambda: correlate(sky, scratch, "--raw", "--kernel=avx2").cpu_s
        trials["cherk, AVX2"] = lambda: floor_s("cherk")
    if len(CORES) > 1:
        trials["wall, one core"] = lambda: correlate(sky, "/dev/shm").wall_s
        trials["wall, two cores"] = lambda: correlate(sky, "/dev/shm", cores=CORES[:2]).wall_s
        trials["wall, two floors at once"] = lambda: floor_pair_s(kernel)
    return timing.best_s(trials)


def report(s, peak_mib, longer_peak_mib):
    floors = s["multiply floor"] + s["I/O floor"]
    row("kernel / multiply floor", s["kernel"] / s["multiply floor"], "under 0.9")
    for name in ("to MWAX FITS", "to UVH5"):
        row(f"whole command {name} / both floors", s[name] / floors, "at most 1.15")
    row("default corrections / --raw", s["to UVH5, corrected"] / s["to UVH5"], "at most 1.3")
    if "cherk, AVX2" in s:
        row("cherk / whole command, AVX2", s["cherk, AVX2"] / s["to UVH5, AVX2"], "at least 2.5")
    if "wall, one core" in s:
        row("one core / two cores", s["wall, one core"] / s["wall, two cores"], "at least 1.7")
        row(
            "the same for the multiply floor",
            2 * s["multiply floor"] / s["wall, two floors at once"],
            "what the machine allows",
        )
    row("peak memory, MiB", peak_mib, "under 512")
    row("peak memory with ten times the data, MiB", longer_peak_mib, "the same")


def main():
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        sky = Path(scratch) / "sky"
        run(REVIS, "simulate", "mwa", "-o", sky, cores=CORES)
        kernel = timing.vector_kernel(sky, "-o", sky / "a.uvh5", *JOB)
        seconds = measure(sky, scratch, kernel)
        longer = ten_seconds_of(sky)
        peaks = [correlate(d, scratch, cores=CORES[:2]).peak_mib for d in (sky, longer)]
        costs = {
            t: checkpoint_percent(longer, scratch, "--duration=3s", "-t", t) for t in ("1s", "50ms")
        }
    timing.print_seconds(kernel, seconds)
    report(seconds, *peaks)
    for step, (cpu, wall) in costs.items():
        row(f"checkpoints at {step} add to CPU time, %", cpu, "under 3")
        row(f"checkpoints at {step} add to wall time, %", wall, "under 3")


main()

"""Measures revis beside its floors and baselines. Usage: bench.py BUILD_DIRECTORY"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

ROUNDS = 5
BUILD = Path(sys.argv[1]).resolve()
REVIS, FLOORS = BUILD / "revis", BUILD / "floors"
CORES = sorted(os.sched_getaffinity(0))
JOB = ["-t", "50ms", "-f", "40kHz", "--device", "cpu"]
BLAS = {"OPENBLAS_CORETYPE": "Haswell", "OPENBLAS_NUM_THREADS": "1"}


def start(command, cores):
    return subprocess.Popen(
        [str(word) for word in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | BLAS,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )


def run(*command, cores=CORES[:1]):
    """Runs on pinned cores. The times and the memory are the operating system's account."""
    began = time.monotonic()
    with start(command, cores) as child:
        text = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed:\n{text}")
    return SimpleNamespace(
        text=text,
        wall_s=time.monotonic() - began,
        cpu_s=usage.ru_utime + usage.ru_stime,
        peak_mib=usage.ru_maxrss / 1024,
    )


def correlate(sky, scratch, *options, cores=CORES[:1]):
    with tempfile.TemporaryDirectory(dir=scratch) as directory:
        out = Path(directory) / ("fits" if "--format" in options else "out.uvh5")
        return run(REVIS, "correlate", sky, "-o", out, *JOB, *options, cores=cores)


def kernel_s(kernel):
    text = run(REVIS, "selftest", "--bench", "--runs", "1", "--kernel", kernel).text
    return float(re.search(r"4\+4-bit, across inputs +ok +([\d.]+) s", text)[1])


def io_s(sky, scratch):
    with tempfile.TemporaryDirectory(dir=scratch) as directory:
        return float(run(FLOORS, "io", next(sky.glob("*.dat")), Path(directory) / "out").text)


def floor_pair_s(kernel):
    """Wall time of the multiply floor on two cores at once: whether they are really two."""
    began = time.monotonic()
    for child in [start([FLOORS, "multiply", kernel], [core]) for core in CORES[:2]]:
        child.communicate()
    return time.monotonic() - began


def ten_seconds_of(sky):
    """The same second under ten names."""
    longer = sky.with_name("longer")
    longer.mkdir()
    shutil.copy(next(sky.glob("*.metafits")), longer)
    first = next(sky.glob("*.dat"))
    obsid, gps, channel = first.name.split("_")
    for second in range(10):
        (longer / f"{obsid}_{int(gps) + second}_{channel}").symlink_to(first)
    return longer


def measure(sky, scratch, kernel):
    trials = {
        "multiply floor": lambda: float(run(FLOORS, "multiply", kernel).text),
        "I/O floor": lambda: io_s(sky, scratch),
        "kernel": lambda: kernel_s(kernel),
        "to MWAX FITS": lambda: correlate(sky, scratch, "--format", "mwax-fits").cpu_s,
        "to UVH5": lambda: correlate(sky, scratch).cpu_s,
    }
    if kernel in ("vnni", "avx512", "avx2"):
        trials["to UVH5, AVX2"] = lambda: correlate(sky, scratch, "--kernel", "avx2").cpu_s
        trials["cherk, AVX2"] = lambda: float(run(FLOORS, "cherk").text)
    if len(CORES) > 1:
        trials["wall, one core"] = lambda: correlate(sky, "/dev/shm").wall_s
        trials["wall, two cores"] = lambda: correlate(sky, "/dev/shm", cores=CORES[:2]).wall_s
        trials["wall, two floors at once"] = lambda: floor_pair_s(kernel)

    # Interleaved, so that a slow minute of the machine falls on every row alike.
    best = {}
    for number in range(ROUNDS):
        print(f"round {number + 1} of {ROUNDS}", file=sys.stderr)
        for name, trial in trials.items():
            best[name] = min(trial(), best.get(name, float("inf")))
    return best


def report(s, peak_mib, longer_peak_mib):
    for name, seconds in s.items():
        print(f"{name:<28}{seconds:8.3f} s")
    print()

    def row(what, value, target):
        print(f"{what:<56}{value:8.2f}   {target}")

    floors = s["multiply floor"] + s["I/O floor"]
    row("kernel / multiply floor", s["kernel"] / s["multiply floor"], "at most 1.0")
    for name in ("to MWAX FITS", "to UVH5"):
        row(f"whole command {name} / both floors", s[name] / floors, "at most 1.5")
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
        plan = run(REVIS, "correlate", sky, "-qo", sky / "a.uvh5", *JOB, "--dry-run", "--summary=-")
        kernel = json.loads(plan.text)["kernel"]
        if kernel == "c":
            sys.exit("revis has no vector kernel for this processor, so there is no floor for it")
        seconds = measure(sky, scratch, kernel)
        peaks = [
            correlate(d, scratch, cores=CORES[:2]).peak_mib for d in (sky, ten_seconds_of(sky))
        ]
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{model[1] if model else os.uname().machine}; kernel {kernel}; best of {ROUNDS}\n")
    report(seconds, *peaks)


main()

"""What the benchmarks share. Each takes the build directory as its argument."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

ROUNDS = 5
BUILD = Path(sys.argv[1]).resolve()
REVIS, FLOORS = BUILD / "revis", BUILD / "floors"
CORES = sorted(os.sched_getaffinity(0))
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


def facts_of(done):
    """The JSON that a command printed after its notes."""
    return json.loads(done.text[done.text.index("{\n") :])


def names_of_seconds(first, n_seconds):
    """A legacy file's own name, and those of the seconds after it."""
    obsid, gps, channel = first.name.split("_")
    return [f"{obsid}_{int(gps) + second}_{channel}" for second in range(n_seconds)]


def floor_s(*arguments):
    return float(run(FLOORS, *arguments).text)


def io_floor_s(inputs, output_bytes, scratch, share=1):
    """Reading that share of each input, and writing to the page cache."""
    out = Path(scratch, "floor")
    written_s = floor_s("write", out, output_bytes)
    out.unlink()
    return written_s + sum(floor_s("read", p, int(share * p.stat().st_size)) for p in inputs)


def best_s(trials):
    """Interleaved, so that a slow minute of the machine falls on every row alike."""
    best = {}
    for number in range(ROUNDS):
        print(f"round {number + 1} of {ROUNDS}", file=sys.stderr)
        for name, trial in trials.items():
            best[name] = min(trial(), best.get(name, float("inf")))
    return best


def print_seconds(kernel, seconds):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{model[1] if model else os.uname().machine}; kernel {kernel}; best of {ROUNDS}\n")
    for name, value in seconds.items():
        print(f"{name:<36}{value:8.3f} s")
    print()


def row(what, value, target=""):
    print(f"{what:<56}{value:8.2f}   {target}")


def vector_kernel(*job):
    """The kernel that `revis correlate` would take for the job."""
    kernel = re.search(r"kernel: (\w+)", run(REVIS, "correlate", *job, "--dry-run").text)[1]
    if kernel == "c":
        sys.exit("revis has no vector kernel for this processor, so there is no floor for it")
    return kernel

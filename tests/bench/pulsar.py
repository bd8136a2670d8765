"""Beams, searches and folds beside reading, direct sums and FFTW. It needs 10 GB of scratch space.

FFTW's plan takes minutes to measure, so it is kept in the build directory.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from timing import BUILD, CORES, REVIS, best_s, floor_s, print_seconds, row, run

N_CANDIDATES, N_DMS, SAMPLE_S = 128, 4096, 64e-6
DM_STEP = SAMPLE_S * 2.41e-4 / (1230**-2 - 1550**-2)
PULSAR = "--pulsar=period=21.3ms,dm=80,power=0.002"


def simulate(path, n_chans, n_samples):
    shape = [f"--nchan={n_chans}", f"--time-res={SAMPLE_S}s", f"--duration={n_samples * SAMPLE_S}s"]
    run(REVIS, "simulate", "filterbank", "-o", path, *shape, PULSAR, cores=CORES)
    return path / "beam.fil"


def direct_s(*arguments):
    return float(run(BUILD / "direct", *arguments).text)


def read_s(path):
    return floor_s("read", path, path.stat().st_size)


def warmed(path, *job, cores=CORES[:1]):
    read_s(path)
    return run(REVIS, *job, "--device=cpu", "-q", cores=cores)


def beams(scratch):
    run(REVIS, "simulate", "mwa", "-o", scratch / "sky", cores=CORES)
    [dat] = (scratch / "sky").glob("*.dat")
    (scratch / "32").write_text("".join(f"{33 + i / 10} -23\n" for i in range(32)))
    job = ["beam", scratch / "sky", "-o", scratch / "b.fil", "--overwrite"]
    return {
        "read the .dat": lambda: read_s(dat),
        "one beam": lambda: warmed(dat, *job, "--pointing=33,-23").cpu_s,
        "32 beams": lambda: warmed(dat, *job, f"--pointings={scratch / '32'}").cpu_s,
    }


def searches(scratch):
    wide, lone = simulate(scratch / "wide", 4096, 1 << 18), simulate(scratch / "lone", 1, 1 << 23)
    pulses = ["search", wide, f"--dm=0:{(N_DMS - 1) * DM_STEP}", "--no-periodic", "--json"]
    plan = json.loads(warmed(wide, *pulses, "--dry-run").text)
    assert abs(plan["n_dms"] - N_DMS) < 4 and len(plan["dm_plan"]) == 1
    return plan["kernel"], {
        "add up 1 GiB": lambda: direct_s("read"),
        "direct dedispersion, 1/256 of it": lambda: direct_s("dedisperse"),
        "single pulses": lambda: warmed(wide, *pulses).cpu_s,
        "single pulses, wall on all": lambda: warmed(wide, *pulses, cores=CORES).wall_s,
        "FFTW, 2^23": lambda: direct_s("fft", BUILD / "wisdom"),
        "periods": lambda: warmed(lone, "search", lone, "--no-pulses").cpu_s,
        "direct fold, 1/1024 of it": lambda: direct_s("fold"),
    }


def folds(scratch, direct_fold_s):
    """Once each, as they are long."""
    data, random = simulate(scratch / "long", 4096, 1 << 21), np.random.default_rng(1)
    np.savetxt(scratch / "list", random.uniform([0.002, 0], [0.049, 500], (N_CANDIDATES, 2)))
    job = ["fold", data, f"--candidates={scratch / 'list'}"]
    one, both = warmed(data, *job), warmed(data, *job, cores=CORES)
    small = warmed(data, *job, "--memory=256MiB", cores=CORES)
    row("fold: CPU seconds", one.cpu_s)
    row("fold: direct / revis", 8 * N_CANDIDATES * direct_fold_s / one.cpu_s, "at least 10")
    row("fold: wall seconds on all cores", both.wall_s, "under 49")
    row("fold: MiB", both.peak_mib)
    row("fold: MiB with --memory 256MiB", small.peak_mib, "under 256")
    row("fold: wall seconds with that", small.wall_s)


def main(scratch):
    kernel, trials = searches(scratch)
    s = best_s(beams(scratch) | trials)
    print_seconds(kernel, s)
    row("one beam / reading", s["one beam"] / s["read the .dat"], "at most 3")
    row("32 beams / one", s["32 beams"] / s["one beam"], "at most 8")
    memory_s, sums_s = s["add up 1 GiB"], s["direct dedispersion, 1/256 of it"]
    row("direct dedispersion / memory bandwidth", 16 * memory_s / sums_s, "at least 0.5")
    row("direct fold / memory bandwidth", memory_s / s["direct fold, 1/1024 of it"], "at least 0.5")
    row("direct dedispersion / single pulses", 256 * sums_s / s["single pulses"], "at least 20")
    row("single pulses / real time", 2**18 * SAMPLE_S / s["single pulses, wall on all"])
    row("periods / FFTW", s["periods"] / s["FFTW, 2^23"], "at most 3")
    folds(scratch, s["direct fold, 1/1024 of it"])


with tempfile.TemporaryDirectory() as folder:
    main(Path(folder))

"""Correlation of many shapes, each beside its own floors. Usage: shapes.py BUILD_DIRECTORY [WORD]

With a word, only the shapes that have it in their name are run.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import timing
from timing import BUILD, CORES, REVIS, floor_s, run

ROUNDS = 3
MWA_SECONDS = 60


def legacy(folder, lost=0):
    """One second under many names. What is lost is zeroed as the recorder does it."""
    run(REVIS, "simulate", "mwa", "-o", folder, cores=CORES)
    [first] = folder.glob("*.dat")
    if lost:
        blocks = np.memmap(first, "u1", "r+").reshape(20, 500, 8, 16, 4, 64)
        for block, chans, inputs in np.argwhere(np.random.default_rng(1).random((20, 8, 4)) < lost):
            blocks[block, :, chans, :, inputs] = 0
    for name in timing.names_of_seconds(first, MWA_SECONDS)[1:]:
        (folder / name).symlink_to(first)
    return [first]


def capture(folder, n_antennas, seconds, lost):
    shape = [f"--antennas={n_antennas}", f"--duration={seconds}s", "--packet-size=8192"]
    run(REVIS, "simulate", "spead", "-o", folder, *shape, cores=CORES)
    path, random = folder / "feng.pcap", np.random.default_rng(1)
    whole, at = memoryview(path.read_bytes()), 24
    with open(path, "wb") as file:
        file.write(whole[:at])
        while at < len(whole):
            end = at + 16 + int.from_bytes(whole[at + 8 : at + 12], "little")
            if random.random() >= lost:
                file.write(whole[at:end])
            at = end
    return [path]


def measure(name, folder, inputs, *options):
    if not all(word in name for word in sys.argv[2:]):
        return
    out = folder.with_name("out.uvh5")
    source = folder if inputs[0].suffix == ".dat" else inputs[0]
    job = ["correlate", source, "-o", out, "--raw", "--device=cpu", "-q", "--summary=-", *options]
    best_s = floors_s = multiply_s = np.inf
    for _ in range(ROUNDS):
        done = run(REVIS, *job)
        out.unlink()
        facts = timing.facts_of(done)
        n, n_samples = facts["n_inputs"], facts["losses"]["total_samples"]
        # Only VNNI and NEON multiply whole bytes exactly. The others take 16-bit products.
        is_wide = source != folder and facts["kernel"] in ("avx2", "avx512")
        n_products = 2 * (n + 1) * n_samples * (2 if is_wide else 1)
        multiply_s = min(multiply_s, floor_s("multiply", facts["kernel"], int(n_products)))
        io_s = timing.io_floor_s([], facts["output_bytes"], folder)
        if source == folder:
            share = min(facts["duration_s"], 1)
            io_s += timing.io_floor_s(inputs, 0, folder, share) * facts["duration_s"] / share
        else:
            io_s += floor_s("pcap", source)
        best_s, floors_s = min(best_s, done.cpu_s), min(floors_s, multiply_s + io_s)
    print(
        f"{name:<48}{best_s:7.2f} s; floors {multiply_s:6.2f} + {floors_s - multiply_s:5.2f} s;"
        f"{best_s / floors_s:6.2f} x   at most 2",
        flush=True,
    )


def nibbles(folder):
    inputs = legacy(folder)
    names = timing.facts_of(run(REVIS, "inspect", folder, "--json"))["antennas"]
    for n, step, average, duration in [
        *[(n, "1s", 4, "8s") for n in (2, 8, 32)],
        (32, "60s", 128, "60s"),
        *[(128, "1s", average, "2s") for average in (1, 128)],
        *[(128, "50ms", average, "1s") for average in (1, 4)],
        (128, "10ms", 4, "0.5s"),
        (128, "1ms", 1, "20ms"),
        (128, "1ms", 16, "0.2s"),
        (128, "1ms", 128, "1s"),
        (8, "1ms", 1, "4s"),
    ]:
        options = [
            "--select-antennas",
            ",".join(names[:n]),
            "-t",
            step,
            "-c",
            average,
            "--duration",
            duration,
        ]
        measure(f"4-bit, {n} antennas, {step}, {average} averaged", folder, inputs, *options)
    shutil.rmtree(folder)
    inputs = legacy(folder, 0.05)
    for step in ("1s", "50ms"):
        options = ["-t", step, "-c4", "--duration=2s"]
        measure(f"4-bit, 128 antennas, {step}, 4 averaged, 5% lost", folder, inputs, *options)
    shutil.rmtree(folder)


def octets(folder):
    for n, seconds, steps, loss in [
        (2, 16, ["1s"], 0),
        (16, 2, ["1s", "1ms"], 0),
        (64, 0.5, ["0.5s", "10ms"], 0),
        (64, 0.5, ["0.5s", "10ms"], 0.05),
        (256, 0.05, ["50ms"], 0),
        (1024, 0.01, ["10ms"], 0),
        (1024, 0.01, ["10ms"], 0.05),
    ]:
        names = [f"8-bit, {n} antennas, {step}" + ", 5% lost" * (loss > 0) for step in steps]
        if any(all(word in name for word in sys.argv[2:]) for name in names):
            inputs = capture(folder, n, seconds, loss)
            for name, step in zip(names, steps, strict=True):
                measure(name, folder, inputs, "-t", step)
            shutil.rmtree(folder)


with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
    nibbles(Path(scratch, "in"))
    octets(Path(scratch, "in"))

"""Input that is not in the page cache, beside the disk's own rate.

Usage: disk.py BUILD_DIRECTORY
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import timing
from timing import BUILD, CORES, FLOORS, REVIS, run


def evict(paths):
    for path in paths:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(name, paths, *job):
    busy = {}

    def read_s():
        evict(paths)
        return sum(run(FLOORS, "read", p, p.stat().st_size, cores=CORES).wall_s for p in paths)

    def job_s(is_cold):
        evict(paths if is_cold else [])
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            out = Path(folder, "out.uvh5")
            done = run(REVIS, "correlate", *job, "--device=cpu", "-o", out, cores=CORES)
        if is_cold:
            busy[done.wall_s] = done.cpu_s / len(CORES) / done.wall_s
        return done.wall_s

    s = timing.best_s({"disk": read_s, "cold": lambda: job_s(True), "warm": lambda: job_s(False)})
    rate = sum(path.stat().st_size for path in paths) / s["disk"] / 1e9
    share = max(s["disk"], s["warm"]) / s["cold"]
    print(
        f"{name:<24}disk {s['disk']:5.2f} s ({rate:.2f} GB/s); cached {s['warm']:5.2f} s; "
        f"uncached {s['cold']:5.2f} s, at {share:4.0%} of the slower's speed, "
        f"with the cores {busy[s['cold']]:4.0%} busy",
        flush=True,
    )


def simulate(kind, folder, *options):
    run(REVIS, "simulate", kind, "-o", folder, *options, cores=CORES)


def legacy(folder):
    simulate("mwa", folder)
    [first] = folder.glob("*.dat")
    for name in timing.names_of_seconds(first, 6)[1:]:
        shutil.copy(first, folder / name)
    names = timing.facts_of(run(REVIS, "inspect", folder, "--json"))["antennas"]
    for n in (2, 128):
        job = [folder, "-t1s", "-c4", "--select-antennas", ",".join(names[:n])]
        measure(f"MWA, {n} tiles", sorted(folder.glob("*.dat")), *job)


def subfile(folder):
    simulate("mwax", folder, "--antennas=16")
    measure("MWAX, 16 tiles", list(folder.glob("*.sub")), folder, "-t1s", "-f40kHz")


def capture(folder):
    simulate("spead", folder, "--antennas=16", "--duration=4s", "--packet-size=8192")
    measure("MeerKAT, 16 antennas", [folder / "feng.pcap"], folder / "feng.pcap", "--raw", "-t1s")


def vlbi(folder):
    run(sys.executable, Path(__file__).with_name("wide_band.py"), folder, 0.25)
    job = [folder, "--setup", folder / "band.ini", "--nchan=4096", "-t1s"]
    measure("VLBI, 6 stations", sorted(folder.glob("*.vdif")), *job)


for telescope in (legacy, subfile, capture, vlbi):
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        telescope(Path(scratch, "in"))

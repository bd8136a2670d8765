"""Every job on a GPU beside the same host's cores, and whether the two agree.

Usage: gpu.py DIRECTORY-OF-REVIS cuda|hip [JOB...]
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import CORES, REVIS, names_of_seconds, run

DEVICE, WANTED = sys.argv[2], sys.argv[3:]
RUNS, MWA_SECONDS = 3, 16


def revis(*arguments):
    return run(REVIS, *arguments, "-q", cores=CORES)


def race(name, n_bytes, job, devices=(DEVICE, "cpu")):
    """`job` runs on the device that it is given. Gives the best run on each."""
    best = [
        min((job(d) for _ in range(RUNS if d == DEVICE else 1)), key=lambda done: done.wall_s)
        for d in devices
    ]
    print(f"{name:<32}{n_bytes / best[0].wall_s / 1e9:6.2f} GB/s", end="")
    for device, done in zip(devices, best, strict=True):
        print(f"; {device} {done.wall_s:5.2f} s ({done.cpu_s:5.1f} CPU s)", end="")
    print(flush=True)
    return best


def correlate(name, scratch, tolerance, *job):
    """Without a tolerance, the job is too long to wait for the CPU."""

    def on(device, *more):
        out = scratch / f"{device}.uvh5"
        out.unlink(missing_ok=True)
        return revis("correlate", *job, f"--device={device}", "-o", out, "--overwrite", *more)

    n_bytes = json.loads(on("cpu", "--dry-run", "--summary=-").text)["input_bytes"]
    if tolerance is None:
        race(name, n_bytes, on, [DEVICE])
        return
    race(name, n_bytes, on)
    revis("compare", scratch / f"{DEVICE}.uvh5", scratch / "cpu.uvh5", f"--tolerance={tolerance}")


def legacy_sky(scratch, bands, n_seconds):
    """One second under several names."""
    sky = scratch / "sky"
    revis("simulate", "mwa", "-o", sky, f"--bands={bands}")
    for path in list(sky.glob("*.dat")):
        for name in names_of_seconds(path, n_seconds)[1:]:
            (sky / name).symlink_to(path)
    return sky


def mwa(scratch):
    job = [legacy_sky(scratch, "109-132", MWA_SECONDS), "-t1s", "-f40kHz"]
    correlate("MWA, 24 bands, 1 s, --raw", scratch, 0, *job, "--duration=1s", "--raw")
    correlate("the same, corrected", scratch, 1e-5, *job, "--duration=1s")
    correlate(f"the same, {MWA_SECONDS} s", scratch, None, *job)


def mwax(scratch):
    revis("simulate", "mwax", "-o", scratch / "sky", "--antennas=128", "--track-delays")
    correlate("MWAX, one band, 8 s", scratch, 1e-3, scratch / "sky", "-t1s", "-f40kHz")


def vlbi(scratch):
    run(sys.executable, Path(__file__).with_name("wide_band.py"), scratch / "band", 4)
    job = [scratch / "band", "--setup", scratch / "band/band.ini", "--nchan=4096", "-t1s", "--pcal"]
    correlate("VLBI, 4 s", scratch, 1e-4, *job)


def meerkat(scratch):
    revis("simulate", "spead", "-o", scratch / "f", "--antennas=64", "--duration=1s")
    correlate("MeerKAT, one stream, 1 s", scratch, 0, scratch / "f/feng.pcap", "--raw", "-t0.5s")


def beams(scratch):
    sky = legacy_sky(scratch, "109", 8)
    (scratch / "32").write_text("".join(f"{33 + i / 10} -23\n" for i in range(32)))
    job = ["beam", sky, f"--pointings={scratch / '32'}", "-t1ms", "--output-bits=32", "--overwrite"]
    race(
        "32 beams, one band, 8 s",
        sum(path.stat().st_size for path in sky.glob("*.dat")),
        lambda device: revis(*job, f"--device={device}", "-o", scratch / f"{device}.fil"),
    )
    got, want = (
        np.frombuffer(max(scratch.glob(f"{device}*.fil")).read_bytes()[-(1 << 18) :], "f4")
        for device in (DEVICE, "cpu")
    )
    assert np.std(got - want) < 0.01 * np.std(want)


def pulsars(scratch):
    shape = ["--nchan=4096", "--time-res=64us", f"--duration={2**19 * 64e-6}s"]
    revis("simulate", "filterbank", "-o", scratch, *shape, "--pulsar=period=21.3ms,dm=80,power=.01")
    data, random = scratch / "beam.fil", np.random.default_rng(1)
    others = random.uniform([0.002, 0], [0.049, 500], (127, 2))
    np.savetxt(scratch / "list", [[0.0213, 80], *others])
    for name, key, measure, job in [
        ("pulses, DM 0 to 250", "pulses", "snr", ["search", "--dm=0:250", "--no-periodic"]),
        ("periods, 20 drifts", "periodic", "sigma", ["search", "--dm=75:85", "--zmax=20"]),
        ("128 folds", "candidates", "snr", ["fold", f"--candidates={scratch / 'list'}"]),
    ]:
        both = race(
            name,
            data.stat().st_size,
            lambda device, job=job: revis(*job, data, "--json", f"--device={device}"),
        )
        got, want = ([found[measure] for found in json.loads(d.text)[key][:1]] for d in both)
        assert got and np.allclose(got, want, rtol=1e-3), (got, want)


def image(scratch):
    visibilities = scratch / "sky.uvh5"
    revis("correlate", legacy_sky(scratch, "109", 8), "-t0.5s", "-f40kHz", "-o", visibilities)
    job = ["image", visibilities, "--size=2048", "--overwrite"]
    race(
        "image, 4 million visibilities",
        visibilities.stat().st_size,
        lambda device: revis(*job, f"--device={device}", "-o", scratch / f"{device}.fits"),
    )
    got, want = (
        np.fromfile(scratch / f"{device}.fits", ">f4")[1 << 20 : 3 << 20]
        for device in (DEVICE, "cpu")
    )
    assert np.std(got - want) < 1e-4 * np.std(want)


for measure in (mwa, mwax, vlbi, meerkat, beams, pulsars, image):
    if not WANTED or measure.__name__ in WANTED:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder))

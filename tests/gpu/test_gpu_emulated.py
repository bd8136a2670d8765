"""The GPU kernels and their scheduling, compiled for the CPU, against the CPU's own results."""

from pathlib import Path

import mwa
import mwax
import numpy as np
import pytest
import vdif
from harness import BUILD, ENVIRONMENT, Revis
from visibilities import read_uvh5

DEVICES = {"gpu32": "cuda", "gpu64": "hip", "gpu0": "cuda"}


class Gpu(Revis):
    """An emulated build that is always told to use its GPUs."""

    def __init__(self, name, **scene):
        super().__init__(BUILD / name)
        self.device = DEVICES[name.rpartition("-")[2]]
        self.scene = {f"REVIS_EMULATED_{key.upper()}": str(value) for key, value in scene.items()}

    def __call__(self, command, *arguments, **options):
        environment = ENVIRONMENT | self.scene
        return super().__call__(
            command, "--device", self.device, *arguments, env=environment, **options
        )


MATRIX_BUILDS = ["revis-gpu32", "revis-gpu64"]
SANITIZED_BUILDS = [f"sanitized/{name}" for name in MATRIX_BUILDS]
ALL_BUILDS = [*MATRIX_BUILDS, *SANITIZED_BUILDS, "revis-gpu0"]


def output_of(revis, *arguments):
    summary = revis.correlate(*arguments, "-o", "out.uvh5", "--overwrite")
    output = read_uvh5("out.uvh5")
    output.summary = summary
    return output


def assert_same_bits(a, b):
    for name in ("values", "weights", "flags", "times_jd"):
        assert getattr(a, name).tobytes() == getattr(b, name).tobytes(), name
    assert a.summary["losses"] == b.summary["losses"]


def assert_equals_cpu(gpu, fast_revis, *arguments):
    output = output_of(gpu, *arguments)
    assert output.summary["device"] == gpu.device
    assert_same_bits(output, output_of(fast_revis, "--device", "cpu", *arguments))
    return output


def lossy_mwa(n_steps):
    """Two bands of every code. One loses a capture stream for a while, and the other ends early."""
    first, second = mwa.noise(n_steps, 1), mwa.noise(n_steps - 9, 2)
    first[3:17, 16:32, 64:128] = 0
    mwa.write_dat(first, channel=109)
    mwa.write_dat(second, channel=110)
    return mwa.write_metafits()


def lossy_station(**layout):
    station = vdif.Station(**layout)
    frames = station.frames()
    for key in [(1, station.threads[0]), (2, station.threads[-1]), (3, station.threads[-1])]:
        del frames[key]
        station.lose(*key)
    station.write(frames=frames)
    return station


@pytest.mark.parametrize("build", ALL_BUILDS)
def test_selftest(build):
    text = Gpu(build)("selftest", "--seed", "5").stdout
    assert text.endswith("\n22 passed, 0 failed\n")
    assert ("without matrix" in text) == build.endswith("gpu0")


@pytest.mark.parametrize("build", [*MATRIX_BUILDS, "revis-gpu0"])
@pytest.mark.parametrize(
    ("n_tiles", "options"),
    [
        (128, "--spectra 40 --average 32 --duration 4ms --bands 109 --no-corrections"),
        (67, "--spectra 30 --average 50 --duration 5ms --raw --precision double"),
        (5, "--spectra 7 --average 24 --duration 4ms"),
    ],
)
def test_mwa_equals_the_cpu(build, n_tiles, options, fast_revis):
    tiles = lossy_mwa(45)
    chosen = mwa.selecting(tiles, np.arange(n_tiles))
    output = assert_equals_cpu(Gpu(build), fast_revis, ".", chosen, *options.split())
    assert len(np.unique(output.weights)) > 1


@pytest.mark.parametrize("build", SANITIZED_BUILDS)
def test_mwa_under_the_sanitizers(build, fast_revis):
    chosen = mwa.selecting(lossy_mwa(20), np.arange(9))
    assert_equals_cpu(Gpu(build), fast_revis, ".", chosen, "--spectra=8", "-c50", "--duration=2ms")


@pytest.mark.parametrize("layout", ["mwax-fits", "gpubox"])
def test_fits_data_equal_the_cpus(layout, fast_revis):
    lossy_mwa(20)
    job = ["correlate", ".", "--format", layout, "-t2ms", "-c64", "--duration=2ms", "--bands=109"]
    Gpu("revis-gpu32")(*job, "-o", "gpu")
    fast_revis(*job, "-o", "cpu", "--device", "cpu")
    gpu, cpu = (next(Path(name).glob("*.fits")).read_bytes() for name in ("gpu", "cpu"))
    assert gpu[gpu.index(b"XTENSION") :] == cpu[cpu.index(b"XTENSION") :]


@pytest.mark.parametrize("build", MATRIX_BUILDS)
@pytest.mark.parametrize("n_chans", [2, 8], ids=["matrix", "float"])
def test_sums_of_the_most_negative_sample_pass_2_to_the_31(build, n_chans, fast_revis):
    station = vdif.Station(bits=8, n_chans=n_chans, frame_samples=1000, n_frames=80 // n_chans)
    station.codes[:] = 0
    station.write()
    job = ["in.vdif", "--raw", "--precision=double", "--levels=offset", "-t10s", f"-c{n_chans}"]
    output = assert_equals_cpu(Gpu(build), fast_revis, *job)
    assert np.all(output.values == 80_000 * 2 * 128**2)


@pytest.mark.parametrize("build", ["revis-gpu32", "sanitized/revis-gpu64"])
@pytest.mark.parametrize(
    ("layout", "resolution"),
    [
        ({"bits": 1, "n_chans": 2, "threads": (0, 1, 2)}, {"spectra": 100}),
        ({"bits": 1, "n_chans": 16}, {"spectra": 50, "average": 5}),
        ({"bits": 2, "n_chans": 8, "threads": tuple(range(7))}, {"spectra": 33, "average": 3}),
        ({"bits": 4, "n_chans": 8, "threads": tuple(range(65)), "n_frames": 4}, {"average": 4}),
        ({"bits": 8, "n_chans": 2}, {"nchan": 15, "spectra": 4}),
        ({"bits": 2, "n_chans": 4, "is_complex": False}, {"nchan": 14, "spectra": 3, "average": 4}),
    ],
)
def test_vdif_against_numpy(build, layout, resolution):
    station = lossy_station(**layout)
    vdif.correlate(Gpu(build), ["in.vdif"], station.samples(), station.valid, **resolution)


def test_a_long_fft(fast_revis):
    lossy_station(bits=2, n_chans=1, is_complex=False, frame_samples=8000, n_frames=8)
    job = ["in.vdif", "--raw", "--nchan=6400", "-c50"]
    gpu = output_of(Gpu("revis-gpu64"), *job)
    cpu = output_of(fast_revis, "--device", "cpu", *job)
    np.testing.assert_allclose(gpu.values, cpu.values, rtol=0, atol=1e-5 * abs(cpu.values).max())


@pytest.fixture
def sliced_job():
    """Three integrations, the last short, each of several slices."""
    lossy_station(bits=8, n_chans=512, frame_samples=8, n_frames=1000)
    return ["in.vdif", "--raw", "--precision=double", "--spectra=3000", "-c100"]


def test_gpus_threads_and_device_memory_change_no_bit(sliced_job):
    plain = output_of(Gpu("revis-gpu32"), *sliced_job, "-j1")
    assert plain.summary["n_work_units"] > plain.summary["n_integrations"] == 3
    shared = output_of(Gpu("revis-gpu32", gpus=2, log="launches"), *sliced_job, "-j3")
    launches = Path("launches").read_text().split()
    assert shared.summary["n_gpus"] == 2
    assert launches.count("0") > launches.count("1") > 0  # it has two tiles of the three
    assert_same_bits(plain, shared)
    assert_same_bits(plain, output_of(Gpu("revis-gpu32", memory=9_000_000), *sliced_job))


def test_slices_on_several_gpus_equal_the_cpu(sliced_job, fast_revis):
    assert_equals_cpu(Gpu("revis-gpu64", gpus=3), fast_revis, *sliced_job, "--levels=offset")


def test_any_failure_of_the_device_is_status_4():
    lossy_station()
    job = ["correlate", "in.vdif", "--raw", "--spectra=100", "-o", "out.uvh5"]
    n_failures = 0
    for call in range(1, 1000, 5):
        done = Gpu("revis-gpu32", failure=call)(*job, status=None)
        if done.returncode == 0:
            break
        assert done.returncode == 4
        assert "a planted failure" in done.stderr
        assert not list(Path().glob("out*"))
        n_failures += 1
    assert 20 < n_failures < 199


def test_a_failure_among_slices_holds_up_nothing(sliced_job):
    job = ["correlate", *sliced_job, "-o", "out.uvh5"]
    for call in range(300, 1000, 25):
        done = Gpu("revis-gpu32", gpus=2, failure=call)(*job, status=None, timeout=120)
        if done.returncode == 0:
            break
        assert done.returncode == 4
        assert not list(Path().glob("out*"))
    assert 350 < call < 975  # the last calls before that were those of the slices


@pytest.mark.parametrize("build", MATRIX_BUILDS)
def test_a_device_that_miscounts_is_caught_when_opened(build):
    lossy_station()
    gpu = Gpu(build, miscount=1)
    assert "wrong answers" in gpu("correlate", "in.vdif", "--raw", "-o", "o.uvh5", status=4).stderr
    assert "FAILED" in gpu("selftest", status=1).stdout


@pytest.mark.parametrize(
    ("scene", "options", "words"),
    [
        ({"gpus": 0}, [], "no emulated device"),
        ({"memory": 1000}, [], "on a GPU, which has"),
        ({}, ["--nchan=1031"], "no prime factor above"),
    ],
)
def test_only_auto_turns_to_the_cpu_and_it_says_why(scene, options, words):
    lossy_station(n_frames=40)
    gpu = Gpu("revis-gpu32", **scene)
    job = ["in.vdif", "--raw", "-o", "out.uvh5", *options]
    assert words in gpu("correlate", *job, status=4).stderr
    gpu.device = "auto"
    summary = gpu.correlate(*job)
    assert summary["device"] == "cpu"
    assert vdif.says(summary, words)


def test_auto_takes_a_gpu_and_says_so():
    lossy_station()
    gpu = Gpu("revis-gpu64")
    gpu.device = "auto"
    assert vdif.says(gpu.correlate("in.vdif", "--raw", "-o", "a.uvh5"), "using hip: 1 x emulated")
    assert gpu.correlate("in.vdif", "--raw", "-o", "b.uvh5", "--kernel=c")["device"] == "cpu"


def assert_agrees_with_cpu(gpu, fast_revis, tolerance, *arguments):
    output = output_of(gpu, *arguments)
    expected = output_of(fast_revis, "--device", "cpu", *arguments)
    assert "phasing" in output.summary["corrections"]
    assert np.abs(output.values - expected.values).max() < tolerance * np.abs(expected.values).max()
    assert np.array_equal(output.weights, expected.weights)
    assert np.array_equal(output.flags, expected.flags)


@pytest.mark.parametrize("name", ["revis-gpu64", "sanitized/revis-gpu32"])
def test_corrections(name, fast_revis):
    tiles = mwa.write_metafits()
    mwa.write_dat(mwa.noise(9))
    job = [".", mwa.selecting(tiles), "--duration=900us", "--spectra=4", "-c5"]
    assert_agrees_with_cpu(Gpu(name), fast_revis, 1e-6, *job, "--phase-centre=zenith")


@pytest.mark.parametrize(
    ("name", "rate", "options"),
    [
        ("revis-gpu32", mwax.RATE, ["-t10ms"]),
        ("revis-gpu64", mwax.OVERSAMPLED_RATE, ["-t5ms", "-f160kHz"]),
        ("sanitized/revis-gpu32", mwax.RATE, ["-t2ms", "-f40kHz", "--pfb"]),
    ],
)
def test_mwax(name, rate, options, fast_revis):
    tiles = mwax.write_metafits(n_tiles=2, cables_m=[0, 700, -900, 50])
    mwax.write_sub(mwax.noise(), tiles.numbers, rate=rate, n_blocks=1, lost=[(1, 2)])
    job = [".", "--duration=10ms", "--phase-centre=zenith", *options]
    assert_agrees_with_cpu(Gpu(name), fast_revis, 1e-5, *job)

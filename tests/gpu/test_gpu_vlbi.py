"""The VLBI kernels of the GPU, compiled for the CPU, against NumPy."""

from pathlib import Path

import pytest
from test_gpu_emulated import Gpu, output_of
from test_vlbi_chain import BANDS_HZ, check_tones, mixture

import vlbi


@pytest.mark.parametrize(
    ("build", "seed", "nchan"),
    [("revis-gpu32", 1, 64), ("revis-gpu64", 2, 4096), ("sanitized/revis-gpu32", 3, 100)],
)
def test_mixed_stations(build, seed, nchan):
    sites, job = mixture(seed)
    gpu, spectra = Gpu(build), 8192 // nchan
    output = output_of(gpu, *job, f"--nchan={nchan}", f"--spectra={spectra}", "--raw", "--pcal")
    assert output.summary["device"] == gpu.device
    vlbi.check_sums("out.uvh5", sites, BANDS_HZ, nchan, spectra)
    check_tones(sites, nchan, spectra, 2)


def test_gpus_and_threads_change_no_bit():
    job = [*mixture(4)[1], "--nchan=4", "--spectra=5000"]
    one = output_of(Gpu("revis-gpu32"), *job, "-j1")
    three = output_of(Gpu("revis-gpu32", gpus=3), *job, "-j4")
    assert three.summary["n_gpus"] == 3
    assert one.values.tobytes() == three.values.tobytes()


def test_a_length_that_a_gpu_cannot_transform():
    job = [*mixture(4)[1], "--nchan=1031", "--spectra=4", "-o", "out.uvh5"]
    assert "prime factor" in Gpu("revis-gpu32")("correlate", *job, status=4).stderr


def test_a_failure_of_the_device_leaves_nothing():
    job = ["correlate", *mixture(4)[1], "--nchan=64", "--spectra=50", "--pcal", "-o", "out.uvh5"]
    inputs, statuses = set(Path().iterdir()), []
    for call in range(100, 1000, 150):
        statuses.append(Gpu("revis-gpu32", failure=call)(*job, status=None).returncode)
        if statuses[-1] == 0:
            break
        assert set(Path().iterdir()) == inputs
    assert set(statuses[:-1]) == {4}

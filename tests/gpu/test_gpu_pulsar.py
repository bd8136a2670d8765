"""Beams, searches and folds on the GPU's kernels, compiled for the CPU, against the CPU's own."""

from pathlib import Path

import numpy as np
import pytest
from long_jobs import INPUTS
from spectra import Spectra, fold, search
from test_beam import assert_close, beam
from test_gpu_emulated import Gpu

BUILDS = ["revis-gpu64", "sanitized/revis-gpu32"]


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("name", ["legacy", "subfiles", "heaps"])
def test_beams(fast_revis, build, name):
    job = INPUTS[name](np.random.default_rng(0))[:-1]
    job += ["--bands=109,110"] if name == "legacy" else []
    job += ["--pointing=350,-30", "--pointing=351,-29", "--incoherent", "--stokes=IQUV"]
    for got, want in zip(beam(Gpu(build), *job), beam(fast_revis, *job), strict=True):
        assert_close(got, want)


def assert_alike(got, want):
    assert len(got) == len(want) > 0
    for a, b in zip(got, want, strict=True):
        for key in set(a) & {"snr", "sigma", "dm", "period_s", "time_s"}:
            assert a[key] == pytest.approx(b[key], rel=1e-3)


@pytest.fixture
def signals():
    return Spectra(4096, 80, 1e-3).add_pulse(2, 30, 4e-3, 15).add_pulsar(0.031, 20, 25).write()


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("options", [[], ["--zmax=4", "--dm-step=8", "--harmonics=4"]])
def test_search(fast_revis, signals, build, options):
    job = [signals, "--dm=15:35", *options]
    got, want = search(Gpu(build), *job), search(fast_revis, *job, "--device=cpu")
    assert got["device"] == Gpu(build).device
    assert_alike(got["pulses"] + got["periodic"], want["pulses"] + want["periodic"])


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("options", [[], ["--whole-bins"]])
def test_fold(fast_revis, signals, build, options):
    Path("list").write_text("0.031 20\n0.31 20\n")
    job = [signals, "--candidates=list", "--fix=all", "--subints=4", *options]
    assert_alike(fold(Gpu(build), *job), fold(fast_revis, *job, "--device=cpu"))


@pytest.mark.parametrize("job", [["search", "--dm=20"], ["fold", "--period=31ms", "--dm=20"]])
@pytest.mark.parametrize("call", [12, 25])
def test_a_failure_of_the_device_gives_no_result(signals, job, call):
    done = Gpu("revis-gpu32", failure=call)(*job, signals, status=4)
    assert not done.stdout and "a planted failure" in done.stderr

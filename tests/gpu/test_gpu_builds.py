"""The real CUDA and HIP builds: their machine code, and how they run with a GPU and without."""

import re
from collections import defaultdict
from pathlib import Path

import pytest
from harness import BUILD, ENVIRONMENT, ROOT, Revis, lacking, run, tool

SOURCE = ROOT / "src" / "kernels" / "gpu" / "backend.cu"
KERNELS = {
    "turn",
    "multiply_integers",
    "decode",
    "channelise",
    "multiply_floats",
    "add",
    "form_beams",
    "add_rows",
    "search_boxcars",
    "match_drifts",
    "sum_harmonics",
    "fold_rows",
    "gather",
    "spread",
    "fx_transform",
    "fx_multiply",
}
HIDDEN = ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}
SAMPLES = ROOT / "data-samples" / "vdif"


def build_for(device):
    directory = BUILD / "hip" if device == "hip" else BUILD
    log = directory / "config.log"
    if not log.exists() or f"GPU back end: {device}" not in log.read_text(errors="replace"):
        lacking(f"a build for {device} in {directory}")
    return directory


def by_kernel(text, start):
    """Cuts a listing at each match of `start`, which ends where a mangled name begins."""
    pieces = re.split(start + r"_ZL?\d+([a-z_]+)(?:IL\w+?EEv)?\d+rv_", text)
    kernels = defaultdict(str)
    for name, code in zip(pieces[1::2], pieces[2::2], strict=True):
        kernels[name] += code
    assert set(kernels) >= KERNELS
    return kernels


@pytest.mark.parametrize(
    ("arch", "instruction"),
    [("sm_80", "IMMA.16832.S8.S8"), ("sm_90", "IMMA.16832.S8.S8"), ("sm_75", "IDP.4A.S8.S8")],
)
def test_cuda_machine_code(arch, instruction):
    listing = run(tool("cuobjdump"), "-sass", "-arch", arch, build_for("cuda") / "revis").stdout
    kernels = by_kernel(listing, "Function : ")
    assert instruction in kernels["multiply_integers"]
    assert not [name for name, code in kernels.items() if re.search(r"\b(STL|LDL)\b", code)]


def test_later_nvidia_cards_get_ptx():
    ptx = run(tool("cuobjdump"), "-ptx", build_for("cuda") / "revis").stdout
    assert "mma.sync.aligned.m16n8k32" in ptx


@pytest.mark.parametrize(
    ("arch", "instructions"),
    [
        ("gfx90a", {"v_mfma_i32_16x16x16i8"}),
        ("gfx940", {"v_mfma_i32_16x16x32_i8"}),  # gfx942's forerunner, which Debian's hipcc knows
        ("gfx906", set()),
    ],
)
def test_hip_machine_code(arch, instructions):
    flags = ["-O3", "-std=c++17", f"--offload-arch={arch}", f"-I{ROOT}/src", "--cuda-device-only"]
    run(tool("hipcc"), *flags, "-S", "-o", "code.s", SOURCE)
    listing = Path("code.s").read_text()
    kernels = by_kernel(listing, r"\.type\s+")
    assert set(re.findall(r"v_mfma\w+", kernels["multiply_integers"])) == instructions
    spills = re.findall(r"\.vgpr_spill_count:\s+(\d+)", listing)
    assert len(spills) >= len(KERNELS)
    assert set(spills) == {"0"}


@pytest.mark.parametrize(("device", "other"), [("cuda", "hip"), ("hip", "cuda")])
def test_without_a_device(device, other):
    revis = Revis(build_for(device) / "revis")
    job = ["correlate", SAMPLES, "--raw", "--nchan=16", "-o", "out.uvh5"]
    assert "no such device" in revis(*job, "--device", device, status=4, env=HIDDEN).stderr
    assert f"--with-{other}" in revis(*job, "--device", other, status=4, env=HIDDEN).stderr
    revis("selftest", "--device", device, status=4, env=HIDDEN)
    assert not list(Path().iterdir())
    assert "using the CPU" in revis(*job, env=HIDDEN).stderr


@pytest.mark.parametrize("device", ["cuda", "hip"])
def test_selftest_on_a_real_device(device):
    done = Revis(build_for(device) / "revis")("selftest", "--device", device, status=None)
    if "no such device" in done.stderr:
        pytest.skip(f"needs a {device} device")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("option", ["--with-cuda=/nowhere", "--with-hip=/nowhere"])
def test_configure_insists(option):
    assert "GPU compiler is missing" in run(ROOT / "configure", option, status=1).stderr


def test_baselines_compile():
    run(tool("nvcc"), "-c", ROOT / "tests" / "bench" / "gpu_baselines.cu")


def test_the_pack_is_small_and_runs_from_anywhere(fast_revis):
    run(ROOT / "tests" / "bench" / "pack-gpu", fast_revis.path, "pack.tar.gz")
    Path("else where").mkdir()
    run("tar", "-xf", "pack.tar.gz", "-C", "else where")
    pack = Path("else where/revis-gpu").resolve()
    assert Path("pack.tar.gz").stat().st_size < 64 << 20

    job = ["correlate", SAMPLES, "--raw", "--nchan=16", "-o", "out.uvh5"]
    loaded = run(pack / "revis", *job, env=HIDDEN | {"LD_DEBUG": "libs"}).stderr
    for library in ("cfitsio", "hdf5", "fftw3f", "erfa", "archive", "jansson"):
        assert f"calling init: {pack}/lib/lib{library}" in loaded
    assert "no such" in run(pack / "gpu.sh", pack / "revis", "cuda", status=4, env=HIDDEN).stderr

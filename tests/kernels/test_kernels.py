"""Every kernel set against plain C: natively, translated to this machine, and as Arm code."""

import re

import pytest
from harness import BUILD, run, tool

CHECKS_PER_SET = 14


def passed_sets(text):
    names = re.findall(r"^(\w+):? .* ok\b", text, re.MULTILINE)
    assert all(names.count(name) == CHECKS_PER_SET for name in names)
    return set(names)


def test_selftest_covers_every_set_that_runs_here(fast_revis):
    text = fast_revis("selftest", "--device=cpu").stdout
    assert text.endswith(f"\n{CHECKS_PER_SET * len(passed_sets(text))} passed, 0 failed\n")
    with open("/proc/cpuinfo") as cpuinfo:
        features = set(cpuinfo.read().split())
    needs = {"avx2": "avx2", "avx512": "avx512bw", "vnni": "avx512_vnni", "neon": "asimddp"}
    assert passed_sets(text) == {name for name, feature in needs.items() if feature in features}


@pytest.mark.parametrize("kernel", ["vnni", "avx512"])
def test_wide_sets_in_emulation(emulated_revis, kernel):
    text = emulated_revis("selftest", "--seed", "2", "--kernel", kernel).stdout
    assert passed_sets(text) == {kernel}


def test_neon_as_arm_code():
    done = run(tool("qemu-aarch64"), "-cpu", "max", tool(BUILD / "check-kernels-arm"))
    assert passed_sets(done.stdout) == {"neon"}


def test_one_binary_runs_on_an_old_processor(fast_revis):
    if run("uname", "-m").stdout.strip() != "x86_64":
        pytest.skip("needs an x86-64 processor")
    old = [tool("qemu-x86_64"), "-cpu", "Nehalem", fast_revis.path]
    fast_revis("simulate", "vdif", "-o", "sky", "--duration", "1ms")
    job = ["correlate", "sky", "--raw", "--nchan", "16", "-o", "out.uvh5"]
    assert "lacks its instructions" in run(*old, *job, "--kernel", "avx2", status=4).stderr
    assert "kernel: c;" in run(*old, *job, "-v").stderr


def test_bench_times_each_case(fast_revis):
    text = fast_revis("selftest", "--bench", "--kernel", "c").stdout
    rates = [float(rate) for rate in re.findall(r"([\d.]+) G/s", text)]
    assert len(rates) == 6
    assert min(rates) > 0

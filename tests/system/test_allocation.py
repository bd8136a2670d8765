"""Threads and memory follow what the job was given. Control groups are among the unit tests."""

import json
import os
import re
import resource

import mwa
import pytest
from harness import ENVIRONMENT

JOB = ["correlate", ".", "--raw", "--device=cpu", "-o", "out.uvh5", "--summary", "-"]
CLEAN = {name: value for name, value in ENVIRONMENT.items() if not name.startswith("SLURM_")}


@pytest.fixture(autouse=True)
def _recording(in_scratch_directory):
    mwa.write_silence(4)


def plan(revis, *options, before=None, **slurm):
    env = CLEAN | {f"SLURM_{name}": str(value) for name, value in slurm.items()}
    return revis(*JOB, "--dry-run", *options, env=env, preexec_fn=before, status=None)


def n_threads(*arguments, **options):
    return json.loads(plan(*arguments, **options).stdout)["n_threads"]


def test_threads(fast_revis):
    def pin():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    assert n_threads(fast_revis, before=pin) == 1
    assert n_threads(fast_revis, before=pin, CPUS_PER_TASK=64) == 1
    assert n_threads(fast_revis, CPUS_PER_TASK=1) == 1
    assert n_threads(fast_revis, "-j3", CPUS_PER_TASK=1) == 3
    assert n_threads(fast_revis, CPUS_PER_TASK="") == n_threads(fast_revis)


@pytest.mark.parametrize(
    "slurm",
    [
        {"MEM_PER_NODE": 10},
        {"MEM_PER_CPU": 2, "CPUS_PER_TASK": 5, "CPUS_ON_NODE": 20},
        {"MEM_PER_NODE": 0, "MEM_PER_CPU": 1, "CPUS_ON_NODE": 10},
        {"MEM_PER_GPU": 5, "GPUS_ON_NODE": 2},
    ],
)
def test_slurms_memory(fast_revis, slurm):
    assert re.search(r"and may use 9(\.0*)? MiB", plan(fast_revis, **slurm).stderr)
    assert plan(fast_revis, "--memory=4GiB", **slurm).returncode == 0


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_a_plan_keeps_within_ulimit(fast_revis, kind):
    def limit():
        resource.setrlimit(kind, (1 << 30, 1 << 30))

    done = plan(fast_revis, "-j64", "-t50ms", "-c16", before=limit)
    assert json.loads(done.stdout)["memory_bytes"] < 1 << 29
    assert "threads fit in" in done.stderr

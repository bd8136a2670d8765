"""Dry runs, summaries and usage errors of `revis correlate`."""

import json
import os
from pathlib import Path

import mwa
import pytest

JOB = [mwa.dat_name(), "--duration=4ms", "-t1ms", "-c32"]
OUTPUTS = [["-o", "out.uvh5"], ["-o", "out/deep", "--format=mwax-fits"]]


@pytest.fixture(autouse=True)
def inputs(in_scratch_directory):
    mwa.write_metafits()
    mwa.write_dat(mwa.noise(40))
    return set(os.listdir())


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_dry_run_writes_only_the_plan_that_a_real_run_follows(revis, inputs, output):
    printed = revis("correlate", *JOB, *output, "--dry-run", "--summary=plan.json").stdout
    assert "4 of 1 ms" in printed and "4 of 320 kHz" in printed
    assert set(os.listdir()) == inputs | {"plan.json"}

    plan, summary = json.loads(Path("plan.json").read_text()), revis.correlate(*JOB, *output)
    assert plan["dry_run"] and not summary["dry_run"]
    assert {key for key in plan if plan[key] != summary[key]} == {"dry_run", "command"}
    assert all(path in printed for path in plan["outputs"])
    size = sum(os.path.getsize(path) for path in plan["outputs"])
    assert size == pytest.approx(plan["output_bytes"], rel=0.1)


def test_the_summary_may_lie_in_a_new_output_directory(revis):
    done = revis("correlate", *JOB, *OUTPUTS[1], "--summary=./out/deep/summary.json")
    assert not done.stdout
    summary = json.loads(Path("out/deep/summary.json").read_text())
    assert (summary["n_integrations"], summary["time_res_s"]) == (4, 0.001)
    assert (summary["n_channels"], summary["freq_res_hz"]) == (4, 320e3)
    assert summary["input_bytes"] == summary["losses"]["total_samples"] == 40 * mwa.STEP_BYTES


def test_a_summary_that_cannot_be_written_stops_the_job_first(revis, inputs):
    done = revis("correlate", *JOB, "-o", "out.uvh5", "--summary=absent/summary.json", status=4)
    assert "absent/summary.json" in done.stderr
    assert set(os.listdir()) == inputs


@pytest.mark.parametrize(
    "output",
    [
        ["-o", "out.uvh5", "--summary=./out.uvh5"],
        ["-o", "out", "--format=gpubox", f"--summary=out/{mwa.OBSID}.metafits"],
    ],
)
@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
def test_the_summary_cannot_take_the_name_of_an_output(revis, inputs, output, dry_run):
    assert "--summary" in revis("correlate", *JOB, *output, *dry_run, status=2).stderr
    assert {path.name for path in Path().rglob("*") if path.is_file()} == inputs


def test_quiet_says_nothing(revis):
    done = revis("correlate", *JOB, "-o", "out.uvh5", "-q")
    assert (done.stdout, done.stderr) == ("", "")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--output=", "-o"),
        ("-o out.txt", ".uvh5"),
        ("--format=ms", "gpubox"),
        ("--frobnicate", "--frobnicate"),
        ("-t 5", "--time-res"),
        ("-t 0s", "--time-res"),
        ("-t 1s --spectra 5", "--spectra"),
        ("--spectra 9223372036854775807", "--spectra"),
        ("-f 40ms", "--freq-res"),
        ("-f 40kHz -c 4", "--average"),
        ("-c 0", "--average"),
        ("-c 129", "1 to 128"),
        ("--start 1s", "select none"),
        ("--start 1e300s", "--start"),
        ("--start gps:5 --duration 1s", "select none"),
        ("--start 2018-13-01T00:00:00", "--start"),
        ("--duration 1ns", "--duration"),
        ("--bands 110", "109"),
        ("--select-antennas T001,Tile999", "Tile999"),
        ("--precision half", "double"),
        ("--kernel z80", "z80"),
        ("-j 0", "--threads"),
        ("--memory 2", "--memory"),
        ("--nchan 64", "--nchan"),
    ],
)
def test_usage_errors(revis, inputs, options, named):
    done = revis("correlate", mwa.dat_name(), "-o", "out.uvh5", *options.split(), status=2)
    assert named in done.stderr
    assert not done.stdout
    assert set(os.listdir()) == inputs

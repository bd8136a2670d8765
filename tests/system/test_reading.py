"""Every reader on a file system that fails, and with few file descriptors."""

import errno
import json
import random
import resource
from contextlib import chdir
from pathlib import Path

import captures
import eda2
import inputs
import mwa
import mwax
import numpy as np
import pytest
import shim
import vdif
from inputs import FORMS, make, result
from vdif import says
from visibilities import read_uvh5

BACK_OFF_MS = [16 << i for i in range(10)]
PASSING = [errno.EIO, errno.ESTALE, errno.EAGAIN, errno.ETIMEDOUT, errno.ESHUTDOWN]


@pytest.mark.parametrize("form", FORMS)
def test_passing_errors_change_nothing(fast_revis, form):
    job = [*make(form), "-j1"]
    clean = shim.correlate(fast_revis, *job)
    expected, choice = result(clean), random.Random(1)
    n_calls = len(clean.opened) + len(clean.reads)
    for first in {0, 1, n_calls - 1, *choice.choices(range(n_calls), k=8)}:
        fault = {"first": first, "count": 3, "fault": choice.choice(PASSING)}
        run = shim.correlate(fast_revis, *job, calls="open read", **fault)
        assert run.waits_ms[0] == BACK_OFF_MS[0], fault
        assert len(run.opened) > len(clean.opened), fault
        assert (result(run), run.summary["notes"]) == (expected, clean.summary["notes"]), fault


@pytest.mark.parametrize("form", FORMS)
def test_a_bad_spot_is_counted_as_lost(revis, form):
    job = [*make(form), "--shard=0/1"]
    revis("correlate", *job, "--save-plan", "--dry-run")
    clean = shim.correlate(revis, *job)
    before = read_uvh5(clean.summary["outputs"][0])
    file, at, size = max(clean.reads, key=lambda read: (read[2], read))
    spot = {"calls": "read", "file": file, "byte": at + size // 2}
    run = shim.correlate(revis, *job, **spot)
    assert set(run.waits_ms) == set(BACK_OFF_MS)
    assert says(run.summary, f"{file}: cannot read")
    lost = mwa.losses(run.summary)["read_error"] / run.summary["losses"]["total_samples"]
    assert 0 < lost < 2.1 / clean.summary["n_work_units"]
    after = read_uvh5(run.summary["outputs"][0])
    same = after.weights == before.weights
    assert (after.weights <= before.weights).all()
    assert 1 - after.weights.mean() / before.weights.mean() >= 0.9 * lost
    np.testing.assert_array_equal(after.values[same], before.values[same])
    if form in (inputs.dat, inputs.station):  # which lose nothing else
        refusal = shim.correlate(revis, *job, "--strict", **spot, status=3).stderr
        assert "(read_error), which --strict forbids" in refusal


@pytest.mark.parametrize("form", FORMS)
def test_a_file_that_cannot_be_read_at_the_start_is_an_error(fast_revis, form):
    job = make(form)
    file = shim.correlate(fast_revis, *job).opened[-1]
    run = shim.correlate(fast_revis, *job, calls="open", file=file, status=4)
    assert f"{file}: cannot open: Input/output error" in run.stderr


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("fault", ["shrink", "vanish"])
def test_a_file_that_shrinks_or_vanishes_is_an_error(fast_revis, form, fault):
    job = [*make(form), "-j1"]
    clean = shim.correlate(fast_revis, *job)
    file = clean.opened[-1]
    Path("out.uvh5").unlink()
    last = {"calls": "open", "file": file, "first": clean.opened.count(file) - 1, "count": 1}
    run = shim.correlate(fast_revis, *job, **last, fault=fault, status=4)
    assert f"{file}: " in run.stderr
    assert {"shrink": "has shrunk", "vanish": "gone"}[fault] in run.stderr
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize(("file", "most"), [("", 8), ("a/", 32)], ids=["all", "one band"])
def test_a_dead_disk_ends_the_job(fast_revis, file, most):
    for folder, channel in (("data/a", 109), ("data/b", 110)):
        Path(folder).mkdir(parents=True)
        for second in range(40):
            mwa.write_dat(mwa.noise(1), second, channel, directory=folder)
    job = ["data/a", "data/b", *inputs.MWA_JOB, "-j1", "-o", "out.uvh5", "--resume"]
    run = shim.correlate(fast_revis, *job, calls="read", file=file, status=4)
    assert "More than 8 reads in a row, or 32 in all, have failed" in run.stderr
    assert run.stderr.count("count as lost") == most
    assert len(run.waits_ms) <= (most + 4) * len(BACK_OFF_MS)
    assert fast_revis.correlate(*job)["losses"]["by_cause_samples"]["read_error"] == 0


def many_dat():
    for second in range(100):
        mwa.write_dat(mwa.noise(1), second, directory="data")
    return inputs.MWA_JOB


def many_tars():
    for second in range(100):
        inputs.write_tar(second, n_steps=1)
    return inputs.MWA_JOB


def many_subs():
    for channel in range(100):
        mwax.write_sub(mwax.noise(), [1], channel=channel, n_blocks=1, blocks=[], directory="data")
    return ["--raw", "--duration=5ms", "-f640kHz"]


def many_dumps():
    with chdir("data"):
        for part in range(100):
            storage = {"compression": "gzip"} if part % 2 else None
            eda2.write_hdf5(
                eda2.noise(100, 16), 0, part, 100 * part + np.arange(100), storage=storage
            )
    return ["--raw", "--spectra=100"]


def many_disks():
    vdif.save_mark6(vdif.mark6(inputs.frames("Aa"), 1, 100), module="data")
    Path("list").write_text("\n".join(map(str, Path("data").glob("*/*"))))
    return ["--raw", "--spectra=2000", "@list"]


def many_captures():
    mode = captures.Mode(payload=1024)
    packets = list(mode.packets(captures.noise(2, 4, 6400)).values())
    for i in range(100):
        captures.save_pcap(packets[2 * i : 2 * i + 2], f"data/{i}.pcap")
    return ["--raw", "--spectra=64", *mode.options]


@pytest.mark.parametrize(
    "form", [many_dat, many_tars, many_subs, many_dumps, many_disks, many_captures]
)
def test_few_files_are_open_at_once(fast_revis, form):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    job = [*make(form), "-j32", "--device=cpu", "--summary", "-"]
    summary = json.loads(fast_revis("correlate", *job, preexec_fn=limit).stdout)
    assert summary["n_threads"] == min(32, summary["n_work_units"])
    assert summary["n_input_files"] >= 95
    assert "read_error" not in mwa.losses(summary)

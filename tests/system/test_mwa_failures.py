"""Bad input, full disks and signals: a clear result, and nothing half-written."""

import os
import resource
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import mwa
import pytest
from harness import ENVIRONMENT, lacking, run, tool
from visibilities import read_uvh5

DAT = mwa.dat_name()
TAR = f"{mwa.OBSID}_{mwa.OBSID}_combined.tar"
METAFITS = f"{mwa.OBSID}.metafits"
NOBODY = 65534

OUTPUTS = {
    "uvh5": ["-o", "out/vis.uvh5"],
    "uvfits": ["-o", "out/vis.uvfits", "--phase-centre=zenith"],
    "mwax-fits": ["-o", "out", "--format=mwax-fits"],
    "gpubox": ["-o", "out", "--format=gpubox"],
}
each_output = pytest.mark.parametrize("output", OUTPUTS.values(), ids=OUTPUTS)


@pytest.fixture(autouse=True)
def recording(in_scratch_directory):
    mwa.write_metafits()
    mwa.write_dat(mwa.noise(40))
    Path("out").mkdir()


def left_behind():
    return sorted(os.listdir("out"))


@pytest.mark.parametrize(
    ("name", "size", "diagnosis"),
    [
        (DAT, 0, "empty"),
        (DAT, mwa.STEP_BYTES - 1, "shorter than one time step"),
        (DAT, mwa.FILE_BYTES + 1, "327680001 bytes"),
        (DAT, 253_440_000, "recombine"),
        (f"{mwa.OBSID}_{mwa.OBSID}_vcs01_1.dat", 253_440_000, "recombine"),
        (f"{mwa.OBSID}_{mwa.OBSID}_ics.dat", 1000, "only powers"),
        (TAR, 0, "empty"),
        (TAR, 10_240, "not an uncompressed tar"),
        ("renamed.dat", mwa.STEP_BYTES, "OBSID_GPS_chNNN.dat"),
        ("absent.dat", None, "No such file"),
        (METAFITS, None, "no voltages"),
    ],
)
def test_unusable_input(revis, name, size, diagnosis):
    if size is not None:
        with open(name, "wb") as file:
            file.truncate(size)
    refusal = revis("correlate", name, *OUTPUTS["uvh5"], status=3).stderr
    assert name in refusal and diagnosis in refusal
    assert not left_behind()


@pytest.mark.parametrize(
    ("name", "diagnosis"),
    [
        (mwa.dat_name(obsid=mwa.OBSID + 8), "one observation at a time"),
        (mwa.dat_name(channel=5), "channel 5 is not among"),
        ("stray.dat", "not named like MWA data"),
    ],
)
def test_a_file_that_does_not_belong(revis, name, diagnosis):
    shutil.copy(DAT, name)
    refusal = revis("correlate", DAT, name, *OUTPUTS["uvh5"], status=3).stderr
    assert name in refusal and diagnosis in refusal


def test_the_metafits_of_an_mwax_observation(revis, data):
    [path] = mwa.write_dat(mwa.noise(1), channel=157, obsid=1363085416)
    metafits = data / "mwa" / "1363085416_metafits.fits"
    refusal = revis("correlate", path, "--metafits", metafits, *OUTPUTS["uvh5"], status=3).stderr
    assert "288 inputs" in refusal


@pytest.mark.parametrize(
    ("name", "status"), [(DAT, 3), (TAR, 3), (METAFITS, 3), ("more", 3), ("list", 3), ("out", 4)]
)
def test_no_permission(fast_revis, name, status):
    """Names are relative, and the program a copy: the parents may be closed to another user."""
    shutil.copy(fast_revis.path, "revis")
    Path(TAR).write_bytes(b"unread" * (name == TAR))
    Path("list").write_text(DAT)
    Path("more").mkdir()
    mwa.write_dat(mwa.noise(1), second=1, directory="more")
    for path in [Path(), *Path().rglob("*")]:
        path.chmod(0o777)
    os.chmod(name, 0)
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}
    command = ["./revis", "correlate", "@list", TAR, "more", *OUTPUTS["uvh5"]]
    refusal = run(*command, status=status, **user).stderr.splitlines()[-1]
    os.chmod(name, 0o777)
    assert name in refusal and "Permission denied" in refusal
    assert not left_behind()


SHORT_JOB = ["correlate", DAT, "--duration=2ms", "-t1ms", "-c64"]


@each_output
def test_a_disk_too_small_is_noticed_at_once(revis, output):
    mount = "mount -t tmpfs -o size=1m small out"
    if run(tool("unshare"), "-rm", "sh", "-c", mount, status=None).returncode:
        lacking("user namespaces in which to mount a tmpfs")
    script = f'{mount}; "$@"; status=$?; ls -A out; exit $status'
    done = run(
        "unshare", "-rm", "sh", "-c", script, "sh", revis.path, *SHORT_JOB, *output, status=4
    )
    assert "not enough space" in done.stderr
    assert not done.stdout


@each_output
@pytest.mark.parametrize("fraction", [0, 0.001, 0.5, 1])
def test_a_write_that_fails_keeps_the_old_output(revis, output, fraction):
    """At the first byte, in the header, in the data, and at the last byte."""
    job = [*SHORT_JOB, *output, "--overwrite"]
    revis(*job)
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    limit = int(fraction * (max(map(len, before.values())) - 1))
    done = revis(
        *job,
        status=4,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    [message] = done.stderr.splitlines()[-1:]
    assert "out/" in message and "File too large" in message
    assert "HDF5" not in done.stderr
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


@contextmanager
def running(revis, output):
    """A job of many minutes, once it has begun to write."""
    mwa.write_silence(280, channels=(110, 111))
    command = [revis.path, "correlate", ".", "-t60s", "-c128", "--kernel=c", "-j2", *output]
    with subprocess.Popen(
        command,
        env=ENVIRONMENT,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        try:
            while not left_behind():
                assert job.poll() is None, job.stderr.read()
                time.sleep(0.01)
            yield job
        finally:
            job.kill()


@pytest.mark.parametrize(
    ("output", "number"),
    [("uvh5", signal.SIGTERM), ("mwax-fits", signal.SIGTERM), ("gpubox", signal.SIGINT)],
)
def test_a_signal_stops_the_job_and_leaves_nothing(fast_revis, output, number):
    with running(fast_revis, [*OUTPUTS[output], "--bands=110,111", "-t10ms", "-c128"]) as job:
        job.send_signal(number)
        assert "stopped by a signal" in job.communicate(timeout=300)[1]
    assert job.returncode == 75
    assert not left_behind()


@each_output
def test_a_kill_leaves_no_final_name_and_does_not_block_the_next_run(revis, output):
    with running(revis, [*output, "--bands=110"]) as job:
        job.kill()
    assert job.returncode == -signal.SIGKILL
    assert all(name.endswith(".partial") for name in left_behind())
    summary = revis.correlate(".", "--bands=110", "--duration=1ms", "-c128", *output)
    assert left_behind() == sorted(Path(path).name for path in summary["outputs"])


def test_two_runs_cannot_share_an_output(revis):
    with running(revis, [*OUTPUTS["uvh5"], "--bands=110"]) as job:
        while not Path("out/vis.uvh5.partial").stat().st_size:  # it is locked before it is written
            time.sleep(0.01)
        assert "another run" in revis(*SHORT_JOB, *OUTPUTS["uvh5"], status=4).stderr
        assert job.poll() is None
    assert left_behind() == ["vis.uvh5.partial"]


@each_output
def test_nothing_is_replaced_without_overwrite(revis, output):
    outputs = [Path(path) for path in revis.correlate(*SHORT_JOB[1:], *output)["outputs"]]
    for path in outputs[:-1]:
        path.unlink()
    outputs[-1].write_text("precious")
    assert "--overwrite" in revis(*SHORT_JOB, *output, status=2).stderr
    assert left_behind() == [outputs[-1].name]
    assert outputs[-1].read_text() == "precious"
    revis(*SHORT_JOB, *output, "--overwrite")
    assert all(path.stat().st_size > 10_000 for path in outputs)


@pytest.mark.parametrize(
    "output",
    [
        ["-o", "link.uvh5"],
        ["-o", DAT, "--format=uvh5"],
        ["-o", ".", "--format=gpubox"],
        ["-o", "out/vis.uvh5", "--summary", METAFITS],
    ],
)
def test_inputs_are_never_replaced(revis, output):
    os.symlink(DAT, "link.uvh5")
    before = [Path(name).read_bytes() for name in (DAT, METAFITS)]
    assert "never replaced" in revis(*SHORT_JOB, *output, "--overwrite", status=2).stderr
    assert [Path(name).read_bytes() for name in (DAT, METAFITS)] == before


@pytest.mark.parametrize("name", ["!a[1] (b)", "-%s%n", "é\n\"'\\", "a=b", os.fsdecode(b"\xff")])
def test_odd_names(revis, name):
    """cfitsio, HDF5, printf and JSON each give a meaning to some of these."""
    os.mkdir(name)
    for file in (DAT, METAFITS):
        os.rename(file, Path(name, file))
    options = ["--duration=1ms", "-c128", "--select-antennas=T001"]
    revis.correlate(*options, f"--output={name}.uvh5", "--", name)
    assert read_uvh5(f"{name}.uvh5").values.any()
    revis.correlate(*options, f"--output={name}/{name}", "--format=mwax-fits", "--", name)
    assert len(os.listdir(Path(name, name))) == 2

"""Kills, signals and failing disks, each followed by --resume.

REVIS_KILLS=N runs that many kills at random instants for each kind of job, instead of a few.
"""

import itertools
import json
import math
import os
import shutil
import signal
import subprocess
import time
import zlib
from pathlib import Path

import long_jobs
import mwa
import numpy as np
import pytest
from harness import ENVIRONMENT, ROOT, lacking, run, tool
from long_jobs import contents, contents_of_folder

JOBS = {
    "uvh5": (long_jobs.legacy, ["-o", "out/a.uvh5"]),
    "split-uvfits": (long_jobs.legacy, ["-o", "out/a.uvfits", "--split=4ms"]),
    "mwax-fits": (long_jobs.legacy, ["-o", "out/a", "--format=mwax-fits", "--spectra=20"]),
    "shard-idi": (long_jobs.schedule, ["-o", "out/a.idifits", "--shard=1/2"]),
}
LONG = ["uvh5", "--start=0.6s", "--duration=403ms"]  # with enough tiles to be stopped among them


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    source = ROOT / "tests" / "system" / "write_faults.c"
    run(tool("cc"), "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source)

    def environment(way="", at=0, slow_us=0):
        settings = {"REVIS_FAULT_AT": str(at), "REVIS_FAULT_SLOW": str(slow_us)}
        return (
            ENVIRONMENT | settings | {"LD_PRELOAD": library} | ({"REVIS_FAULT": way} if way else {})
        )

    return environment


def empty_the_folder():
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()


def command(name, *more):
    make, options = JOBS[name]
    empty_the_folder()
    inputs = make(np.random.default_rng(0))
    return ["correlate", *inputs, *options, *more, "--device=cpu", "--resume"]


def prepare(revis, name, *more):
    """The command, and what a single plain run of it leaves."""
    job = command(name, *more)
    revis(*job[:-1])
    want = contents_of_folder("out")
    empty_the_folder()
    return job, want


def assert_finished_files_are_whole(want):
    for name in want:
        if Path("out", name).exists():
            assert contents(Path("out", name)) == want[name], name


@pytest.mark.parametrize("way", ["kill", "error", "full"])
@pytest.mark.parametrize("name", JOBS)
def test_a_fault_at_every_successive_write(fast_revis, faults, name, way):
    job, want = prepare(fast_revis, name)
    step = 1 if "REVIS_KILLS" in os.environ or (name, way) == ("uvh5", "error") else 11
    for at in itertools.count(1, step):
        done = fast_revis(*job, status=None, env=faults(way, at))
        if "a planted fault" not in done.stderr:
            break
        if way == "kill":
            assert done.returncode == -signal.SIGKILL
        elif done.returncode:  # only the flush of a folder may fail without harm
            assert done.returncode == 4
            assert "revis: error: out/" in done.stderr
            assert ("No space left" if way == "full" else "Input/output error") in done.stderr
            assert not list(Path("out").rglob("*.partial"))
        assert_finished_files_are_whole(want)
        fast_revis(*job)
        assert contents_of_folder("out") == want, at
        empty_the_folder()
    assert done.returncode == 0
    assert at > 20


@pytest.mark.parametrize("name", JOBS)
def test_kills_at_random_instants(fast_revis, faults, name):
    """A run that is killed may itself be a resumed one. Slow writes make time for checkpoints."""
    job, want = prepare(fast_revis, name)
    slow = faults(slow_us=3000)
    began = time.monotonic()
    fast_revis(*job, env=slow)
    length_s, random, n_kills = time.monotonic() - began, np.random.default_rng(1), 0
    while n_kills < int(os.environ.get("REVIS_KILLS", 3)):
        empty_the_folder()
        for _ in range(random.integers(1, 4)):
            with subprocess.Popen(
                [fast_revis.path, *job, "-q"], env=slow, stderr=subprocess.PIPE
            ) as child:
                time.sleep(random.uniform(0, length_s))
                child.kill()
                assert child.wait() in (0, -signal.SIGKILL), child.stderr.read()
            n_kills += child.returncode != 0
            assert_finished_files_are_whole(want)
        fast_revis(*job)
        assert contents_of_folder("out") == want


def start_slowly(revis, faults, job, until="out/a.uvh5.partial"):
    child = subprocess.Popen(
        [revis.path, *job], env=faults(slow_us=10000), stderr=subprocess.PIPE, text=True
    )
    while not Path(until).exists():
        assert child.poll() is None, child.stderr.read()
        time.sleep(0.005)
    return child


def done_fraction(revis, job):
    return revis.correlate(*job[1:], "--dry-run")["shard"]["done_fraction"]


def stop_part_way(revis, faults, job, number=signal.SIGTERM):
    with start_slowly(revis, faults, [*job, "-j1"]) as child:
        while done_fraction(revis, job) == 0:
            time.sleep(0.01)
        child.send_signal(number)
        assert "Run the same command again" in child.communicate(timeout=60)[1]
    assert child.returncode == 75
    assert os.listdir("out") == ["a.uvh5.resume"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_keeps_the_work_and_it_is_not_done_again(fast_revis, revis, faults, number):
    job, want = prepare(fast_revis, *LONG)
    losses = fast_revis.correlate(*job[1:-1], "-o", "plain.uvh5")["losses"]
    stop_part_way(fast_revis, faults, job, number)
    assert 0 < done_fraction(revis, job) < 1

    path = Path(mwa.dat_name())  # the first tile's samples, changed behind its back
    stamp = path.stat().st_mtime_ns
    with open(path, "r+b") as file:
        file.seek(6000 * mwa.STEP_BYTES)
        file.write(b"\x11" * mwa.STEP_BYTES)
    os.utime(path, ns=(stamp, stamp))
    assert revis.correlate(*job[1:], "-j3")["losses"] == losses
    assert contents_of_folder("out") == want

    stamp = Path("out/a.uvh5").stat().st_mtime_ns
    assert revis.correlate(*job[1:])["losses"] == losses
    assert Path("out/a.uvh5").stat().st_mtime_ns == stamp


def test_large_tiles_which_bypass_the_page_cache(fast_revis, revis, faults):
    everyone = "--select-antennas=" + ",".join(f"T{i:03}" for i in range(128))
    job, want = prepare(fast_revis, "uvh5", everyone, "-c12", "--spectra=6")
    stop_part_way(fast_revis, faults, job)
    assert 0 < done_fraction(revis, job) < 1
    revis(*job)
    assert contents_of_folder("out") == want


def grow(path):
    with open(path, "ab") as file:
        file.write(bytes(2880))


CHANGES = {
    "time": (["--spectra=5"], None, 2, "--time-res was 0.0011, and is now 0.0005"),
    "antennas": (["--select-antennas=T000,T001,T002"], None, 2, "--select-antennas differs"),
    "correction": (["--no-cable-delays"], None, 2, "the list of corrections was"),
    "centre": (["--phase-centre=10,-20"], None, 2, "--phase-centre was"),
    "precision": (["--precision=double"], None, 2, '--precision was "single"'),
    "data": ([], lambda: grow(mwa.dat_name(1, 110)), 3, f"{mwa.dat_name(1, 110)} has another"),
    "metafits": ([], lambda: os.utime(f"{mwa.OBSID}.metafits", (1, 1)), 3, "metadata file"),
    "more": (
        [mwa.dat_name(1, 187)],
        lambda: mwa.write_dat(mwa.noise(1), 1, 187),
        3,
        "are now 6, with",
    ),
}


@pytest.mark.parametrize("is_complete", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_job_is_refused(fast_revis, faults, change, is_complete):
    options, act, status, words = CHANGES[change]
    job = command(*LONG)
    fast_revis(*job) if is_complete else stop_part_way(fast_revis, faults, job)
    [path] = Path("out").iterdir()
    before = path.read_bytes()
    if act:
        act()
    message = fast_revis(*job, *options, status=status).stderr
    assert f"{path}: cannot resume" in message
    assert words in message
    assert path.read_bytes() == before

    fast_revis(*job, *options, "--overwrite")
    fast_revis(*job[:-1], *options, "-o", "plain.uvh5")
    assert contents_of_folder("out") == {"a.uvh5": contents("plain.uvh5")}


def test_other_spellings_threads_and_folders_are_the_same_job(fast_revis, revis, faults):
    job, want = prepare(fast_revis, *LONG)
    stop_part_way(fast_revis, faults, job)
    Path("moved").mkdir()
    for path in [*Path().glob("*.dat"), *Path().glob("*.metafits")]:
        path.rename("moved" / path)
    job = [
        f"moved/{w}" if w.endswith(".dat") else w.replace("--spectra=11", "-t1100us") for w in job
    ]
    assert "resuming, with" in revis(*job, "-j2", "--memory=1GiB").stderr
    assert contents_of_folder("out") == want


def test_files_that_are_not_ours_are_left_alone(revis):
    job = command("uvh5")
    for name, status, words in [("a.uvh5", 2, "--overwrite"), ("a.uvh5.resume", 3, "Remove it")]:
        Path("out", name).write_text("precious" * 100)
        assert words in revis(*job, status=status).stderr
        assert Path("out", name).read_text() == "precious" * 100
        empty_the_folder()


def test_the_state_is_of_version_1_and_damage_is_noticed(fast_revis, revis, faults):
    job = command(*LONG)
    stop_part_way(fast_revis, faults, job)
    state = Path("out/a.uvh5.resume")
    sound = state.read_bytes()
    head = long_jobs.STATE_HEAD
    magic, version, check, record_bytes, n_tiles, n_done, n_rows, n_chans, *_ = head.unpack_from(
        sound
    )
    assert (magic, version) == (b"revis resume\n\0\0\0", 1)
    assert check == zlib.crc32(sound[24 : head.size])
    record = json.loads(sound[head.size :][:record_bytes])
    assert n_chans == 128 // 32
    assert 0 < n_done < n_tiles == 3 * math.ceil(4030 / 11 / n_rows)
    assert record["job"]["settings"]["--time-res"] == 0.0011
    first_tile = math.ceil((head.size + record_bytes) / 4096) * 4096
    assert long_jobs.TILE_HEAD.unpack_from(sound, first_tile)[:3] == (b"tile", n_rows, 0)
    for damaged in (
        sound[:40] + b"\x7f" + sound[41:],
        sound[:first_tile] + bytes(len(sound) - first_tile),
    ):
        state.write_bytes(damaged)
        assert "damaged" in revis(*job, status=None).stderr
        assert not Path("out/a.uvh5").exists()


def test_two_jobs_cannot_damage_one_output(fast_revis, faults):
    job, want = prepare(fast_revis, *LONG)
    with start_slowly(fast_revis, faults, job) as first:
        first.send_signal(signal.SIGSTOP)
        for second in (job, job[:-1], [*job, "--overwrite", "--no-cable-delays"]):
            assert "another run" in fast_revis(*second, status=4).stderr
        first.send_signal(signal.SIGCONT)
        assert first.wait() == 0
    assert contents_of_folder("out") == want

    empty_the_folder()
    racers = [
        subprocess.Popen([fast_revis.path, *job, "-q"], stderr=subprocess.DEVNULL) for _ in range(4)
    ]
    assert {0} <= {racer.wait() for racer in racers} <= {0, 4}
    assert contents_of_folder("out") == want


def test_an_input_that_shrinks_leaves_finished_pieces_whole(fast_revis, faults):
    job, want = prepare(fast_revis, "split-uvfits")
    [first, *_] = sorted(want)
    with start_slowly(fast_revis, faults, [*job, "-j1"], f"out/{first}") as child:
        child.send_signal(signal.SIGSTOP)
        os.truncate(mwa.dat_name(1), 0)
        child.send_signal(signal.SIGCONT)
        assert f"{mwa.dat_name(1)}: it has shrunk" in child.communicate()[1]
    assert child.returncode == 4
    assert_finished_files_are_whole(want)
    assert not list(Path("out").glob("*.partial"))


def test_a_disk_that_really_fills(fast_revis):
    """The pieces that fit are copied out, and the rest follow when there is room."""
    job = ["correlate", *long_jobs.legacy(np.random.default_rng(0))[:-4], "--spectra=10", "-c32"]
    job += ["--split=1ms", "-o", "out/a.uvh5", "--resume"]
    empty_the_folder()
    fast_revis(*job)
    want = contents_of_folder("out")
    empty_the_folder()
    mount = "mount -t tmpfs -o size=16m small out"
    if run(tool("unshare"), "-rm", "sh", "-c", mount, status=None).returncode:
        lacking("user namespaces in which to mount a tmpfs")
    script = f'{mount}; "$@"; status=$?; cp -r out kept; exit $status'
    done = run("unshare", "-rm", "sh", "-c", script, "sh", fast_revis.path, *job, status=4)
    assert "space" in done.stderr
    os.rmdir("out")
    os.rename("kept", "out")
    assert 0 < len(list(Path("out").glob("*.uvh5"))) < len(want)
    assert_finished_files_are_whole(want)
    fast_revis(*job)
    assert contents_of_folder("out") == want

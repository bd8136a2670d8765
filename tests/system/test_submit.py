"""revis submit and jobs/, with stand-ins for Slurm's commands."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import ROOT, run, tool
from slurm import (
    AWKWARD,
    JOB,
    SAMPLES,
    SETTINGS,
    StandIn,
    assert_same_bits,
    continue_once_signalled,
    pause_midway,
    slow_job,
)
from test_beam import values_of

COMMAND = ["--", *JOB, "-o", "out.uvh5"]
FOLDER = Path("out.uvh5.slurm")


@pytest.fixture
def cluster(revis, tmp_path_factory):
    return StandIn(revis, tmp_path_factory.mktemp("cluster"))


@pytest.fixture
def fast_cluster(fast_revis, tmp_path_factory):
    return StandIn(fast_revis, tmp_path_factory.mktemp("cluster"))


def test_an_array_and_its_merge_give_the_single_run(cluster):
    cluster.submit("--shards", 3, *COMMAND, "--split", "0.5ms", "--summary", "facts.json")
    array, merge = cluster.jobs()
    log = f"{FOLDER.resolve()}/shard-%a.log"
    assert array.options == {"--parsable": "", "--array": "0-2", "--output": log}
    assert merge.options == {
        "--parsable": "",
        "--output": f"{FOLDER.resolve()}/merge.log",
        "--dependency": f"afterok:{array.id}",
        "--kill-on-invalid-dep": "yes",
    }
    assert cluster.finish(array, range(3)) + cluster.finish(merge) == [0] * 4
    cluster.revis(*JOB, "-o", "single.uvh5")
    assert_same_bits("out.uvh5", "single.uvh5")
    for shard in range(3):
        assert json.loads(Path(f"facts_{shard}of3.json").read_text())["shard"]["index"] == shard
    assert "everything is done" in cluster.submit(*COMMAND).stdout
    assert len(cluster.jobs()) == 2


@pytest.mark.parametrize("ending", ["fil", "sf"])
def test_an_array_of_beams(fast_cluster, ending):
    cluster = fast_cluster
    cluster.revis("simulate", "mwa", "-o", "in", "--duration=10ms")
    job = ["beam", "in", "--duration=10ms", "--pointing=33,-23", "--incoherent"]
    cluster.submit("--shards", 3, "--remove-pieces", "--", *job, "-o", f"out.{ending}")
    array, merge = cluster.jobs()
    assert cluster.finish(array, range(3)) + cluster.finish(merge) == [0] * 4
    cluster.revis(*job, "-o", f"single.{ending}")
    for beam in (f"beam000.{ending}", f"beam001.{ending}"):
        assert values_of(f"out_{beam}") == values_of(f"single_{beam}")
    assert len(list(Path().glob(f"out*.{ending}"))) == 2
    assert "everything is done" in cluster.submit("--", *job, "-o", f"out.{ending}").stdout


def test_an_output_that_is_a_folder(fast_cluster):
    cluster = fast_cluster
    cluster.revis("simulate", "mwa", "-o", "in", "--duration=10ms")
    job = ["correlate", "in", "--duration=20ms", "-t", "10ms", "-f", "640kHz", "--format=gpubox"]
    cluster.submit("--shards=2", "--", *job, "-o", "out.d/", "--raw")
    cluster.finish(cluster.jobs()[0], [0, 1])
    cluster.submit("--shards=1", "--remove-pieces", "--", *job, "-o", "out.d/", "--overwrite")
    array, merge = cluster.jobs()[2:]
    assert cluster.finish(array, [0]) + cluster.finish(merge) == [0, 0]
    assert cluster.status("out.d")["state"] == "done"
    assert set(os.listdir()) - {"out.d.plan"} == {"in", "out.d", "out.d.slurm"}


def test_slurm_options_are_passed_as_given(cluster):
    shared = {"--account": AWKWARD, "--partition": "p q", "--job-name": "%j", "--mem": "4G"}
    words = [word for option in shared.items() for word in option]
    words += ["--time=1.5h", "-c4", "--gpus=a100:2", "--sbatch=--qos=$x", "--max-running=2"]
    cluster.submit(*words, "--merge-sbatch=--mem=1G", "--shards=4", *COMMAND)
    array, merge = cluster.jobs()
    shared |= {"--time": "90", "--qos": "$x"}
    own = {"--cpus-per-task": "4", "--gres": "gpu:a100:2", "--array": "0-3%2"}
    assert array.options.items() >= (shared | own).items()
    assert merge.options.items() >= (shared | {"--mem": "1G"}).items()
    assert not merge.options.keys() & own.keys()


@pytest.mark.parametrize(
    "limit, warning_s", [("2", 30), ("3:20", 50), ("0:4:00", 60), ("0-1", 120), ("0-0:6", 90)]
)
def test_the_warning_fits_the_time_limit(fast_cluster, limit, warning_s):
    text = fast_cluster.submit("--dry-run", "-t", limit, *COMMAND).stdout
    assert f"--time={limit} " in text
    assert f"#SBATCH --signal=B:USR1@{warning_s}\n" in text


def test_a_dry_run_prints_the_scripts_and_touches_nothing(cluster):
    words = ["--shards=2", "--module=a", "--mem=1", *COMMAND, "--device", "cuda"]
    done = cluster.submit("--dry-run", *words)
    assert "an estimate" in done.stdout
    assert "--mem gives it 1 MiB" in done.stderr
    assert not os.listdir()
    assert not cluster.jobs()
    cluster.submit(*words)
    for job in cluster.jobs():
        assert job.script.read_text() in done.stdout
        run(tool("shellcheck"), "--exclude=SC1091,SC2317", job.script)  # it cannot follow traps


@pytest.mark.parametrize("name", [AWKWARD, "-o\\x\r\n\udcff\u00e9"])
def test_the_users_text_stays_text(cluster, name):
    os.mkdir(name)
    os.chdir(name)
    shutil.copytree(SAMPLES, name)
    inputs, output = ["--", f"{name}/Aa.vdif", f"{name}/Ab.vdif"], f"{name}.uvh5"
    job = ["correlate", *SETTINGS, "--summary", f"{name}.json", "-qo", output, *inputs]
    cluster.submit("--shards=2", "--module", name, "--", *job)
    array, merge = cluster.jobs()
    assert cluster.finish(array, [0, 1]) + cluster.finish(merge) == [0] * 3
    assert (cluster.folder / "modules").read_bytes() == os.fsencode(f"load\0{name}\0") * 3
    folder = os.path.abspath(f"{output}.slurm").replace("%", "%%")
    assert array.options["--output"] == ("/dev/null" if "\\" in name else f"{folder}/shard-%a.log")
    assert cluster.status(output)["state"] == "done"
    assert Path(f"{name}_1of2.json").exists()
    assert not [*Path("..").rglob("hacked"), *cluster.folder.rglob("hacked")]
    cluster.revis(*JOB, "-o", "single.uvh5")
    os.rename(output, "merged.uvh5")
    assert_same_bits("merged.uvh5", "single.uvh5")


def test_submitting_again_runs_only_what_is_left(cluster):
    cluster.submit("--shards=6", *COMMAND)
    array, merge = cluster.jobs()
    cluster.finish(array, [0, 3])
    cluster.set_queue("100_1 FAILED", "100_4 RUNNING", "101 PENDING", "7_5 RUNNING")
    cluster.submit(*COMMAND, "-j", "1")
    again, new_merge = cluster.jobs()[2:]
    assert again.options["--array"] == "1-2,5"
    assert new_merge.options["--dependency"] == "afterok:102,afterany:100"
    assert cluster.calls() == [f"scancel {merge.id}"]

    cluster.set_queue(*(f"{job} PENDING" for job in ("100_4", "102_1", "102_2", "102_5", "103")))
    assert "queued or running" in cluster.submit(*COMMAND).stdout
    cluster.finish(again, [1, 2, 5])
    cluster.finish(array, [4])
    cluster.set_queue()
    assert "everything is done" in cluster.submit("--no-merge", *COMMAND).stdout
    cluster.submit(*COMMAND)
    (last,) = cluster.jobs()[4:]
    assert not last.options.keys() & {"--array", "--dependency"}
    assert cluster.finish(last) == [0]


def test_a_job_begun_by_hand_keeps_its_shards(cluster):
    cluster.revis(*JOB, "-o", "out.uvh5", "--shard", "1/3")
    cluster.submit("--no-merge", *COMMAND)
    (array,) = cluster.jobs()
    assert array.options["--array"] == "0,2"
    cluster.finish(array, [0, 2])
    assert cluster.status("out.uvh5")["state"] == "done"


def test_a_changed_job_is_refused(cluster):
    cluster.submit("--shards=2", *COMMAND)
    assert "--time-res was" in cluster.submit(*COMMAND, "--spectra=500", status=2).stderr
    assert "--shards was 2" in cluster.submit("--shards=3", *COMMAND, status=2).stderr
    cluster.finish(cluster.jobs()[0], [1])
    assert "--precision was" in cluster.submit(*COMMAND, "--precision=double", status=2).stderr
    cluster.set_queue("100_0 PENDING")
    refused = cluster.submit(*COMMAND, "--spectra=500", "--overwrite", status=2)
    assert "Cancel them first" in refused.stderr
    assert len(cluster.jobs()) == 2


def test_overwrite_starts_a_changed_job_again_but_only_once(cluster):
    cluster.submit("--shards=2", *COMMAND)
    cluster.finish(cluster.jobs()[0], [0, 1])
    cluster.finish(cluster.jobs()[1])
    changed = [*COMMAND, "--spectra=500", "--overwrite"]
    shutil.copy("out.uvh5", "out_20191.uvh5")
    cluster.submit("--shards=3", *changed)
    assert cluster.status("out.uvh5")["done_fraction"] == 0
    assert {path.name for path in Path().glob("*.uvh5")} == {"out.uvh5", "out_20191.uvh5"}
    cluster.finish(cluster.jobs()[2], [0])
    cluster.submit(*changed)
    array, merge = cluster.jobs()[4:]
    assert array.options["--array"] == "1-2"
    assert cluster.finish(array, [1, 2]) + cluster.finish(merge) == [0] * 3
    cluster.revis(*JOB, "--spectra=500", "-o", "single.uvh5")
    assert_same_bits("out.uvh5", "single.uvh5")
    assert "everything is done" in cluster.submit(*changed).stdout


def test_shards_follow_the_work_and_the_limits(fast_cluster):
    fast_cluster.revis("simulate", "mwa", "-o", "sky", "--duration", "1ms", "--bands", "109")
    (first,) = Path("sky").glob("*.dat")
    obsid, second, band = first.name.split("_")
    for offset in range(100):
        with open(f"sky/{obsid}_{int(second) + offset}_{band}", "ab") as sparse:
            sparse.truncate(327_680_000)

    def n_shards(*options, resolution="1s"):
        job = ["correlate", "sky", "-t", resolution, "-f", "1.28MHz", "-o", "out.uvh5"]
        text = fast_cluster.submit("--dry-run", *options, "--", *job).stdout
        return int(text.partition("# shards")[2].split(",")[0])

    # A second of one band takes a little over a second.
    assert n_shards() == 1
    assert n_shards("--time=0:20") == 12
    assert n_shards("--time=0:20", "-c4") == 3
    assert n_shards("--time=0:01") == 50
    assert n_shards("--time=0:01", resolution="20s") == 5


@pytest.mark.parametrize(
    "words, status, message",
    [
        ([], 2, "no command"),
        ([*JOB, "-o", "out.uvh5"], 2, "Put '--' before"),
        (["--", "image", "x"], 2, "not a command that has shards"),
        (["--", *JOB], 2, "no output"),
        ([*COMMAND, "--shard", "0/2"], 2, "--shard cannot be submitted"),
        ([*COMMAND, "--summ", "x"], 2, "in full"),
        ([*COMMAND, "--bogus"], 2, "--bogus"),
        ([*COMMAND, "absent.vdif"], 3, "absent.vdif"),
        (["--shards=9", *COMMAND], 2, "at most 8"),
        (["--shards=51", *COMMAND, "--spectra=10"], 2, "MaxArraySize is 50"),
        (["--time=soon", *COMMAND], 2, "--time 'soon'"),
        (["--sbatch=--qos long", *COMMAND], 2, "joined to its value"),
        (["--sbatch=--array=1", *COMMAND], 2, "--shards"),
        (["--no-merge", "--remove-pieces", *COMMAND], 2, "needs the merge"),
    ],
)
def test_a_bad_job_is_not_submitted(cluster, words, status, message):
    assert message in cluster.submit(*words, status=status).stderr
    assert not cluster.jobs()
    assert not FOLDER.exists()


def test_slurms_refusals_are_passed_on(cluster):
    (cluster.folder / "refusal").write_text("sbatch: error: invalid partition\n")
    assert "invalid partition" in cluster.submit(*COMMAND, status=4).stderr
    (cluster.folder / "refusal").unlink()
    cluster.submit(*COMMAND)
    (cluster.folder / "queue").unlink()
    assert "squeue failed" in cluster.submit(*COMMAND, status=4).stderr
    assert len(cluster.jobs()) == 2


def test_a_warning_requeues_and_cancelling_does_not(fast_cluster):
    cluster = fast_cluster
    cluster.submit("--shards=2", "--", *slow_job(cluster.revis, "data"), "data", "-o", "out.uvh5")
    for shard, number in enumerate([signal.SIGTERM, signal.SIGUSR1]):
        task = cluster.start(cluster.jobs()[0], shard)
        pid = pause_midway(cluster.revis, f"{shard}/2", "out.uvh5")
        task.send_signal(number)
        continue_once_signalled(pid)
        assert task.wait(240) == 75
    assert cluster.calls() == ["scontrol requeue 100_1"]


def test_requeues_without_progress_are_bounded(fast_cluster):
    """Loading a module outlasts the time limit, every time."""
    cluster = fast_cluster
    (cluster.folder / "module").write_text("#!/bin/sh\nkill -USR1 $PPID\n")
    cluster.submit("--module=slow", "--", *slow_job(cluster.revis, "data"), "data", "-oout.uvh5")
    assert cluster.finish(cluster.jobs()[0], [0] * 4) == [75] * 4
    assert cluster.calls() == ["scontrol requeue 100_0"] * 3
    assert "no progress" in cluster.status("out.uvh5")["shards"][0]["error"]


@pytest.mark.parametrize(
    "name, simulated, words, options",
    [
        ("mwa", ["mwax", "--duration=1s", "--antennas=2"], ["in"], ["--duration=1s"]),
        ("vlbi", ["vdif", "--pcal=1MHz", "--antennas=2"], ["in/sim.vex", "in"], ["-t", "0.05s"]),
        (
            "meerkat",
            ["spead", "--antennas=2"],
            ["in/feng.pcap", "in/antennas.txt", "1542722400"],
            ["--spectra=10240"],
        ),
    ],
)
def test_array_scripts(fast_cluster, name, simulated, words, options):
    cluster, output = fast_cluster, "out.idifits" if name == "vlbi" else "out.uvh5"
    cluster.revis("simulate", *simulated, "-o", "in")
    for shard, count, path in [(0, 2, output), (1, 2, output), (0, 1, f"whole-{output}")]:
        names = {"SLURM_ARRAY_TASK_ID": str(shard), "SLURM_ARRAY_TASK_COUNT": str(count)}
        script = ROOT / "jobs" / f"{name}.sbatch"
        cluster(script, *words, path, *options, env=cluster.environment | names)
    assert cluster.states(output) == ["done", "done"]
    cluster.revis("merge", ".", "-o", output)
    cluster.revis("compare", output, f"whole-{output}".replace(".", "_0of1."))


def test_site_scripts(fast_cluster):
    fast_cluster(ROOT / "jobs" / "setonix", "mwa", "--time=30", *COMMAND)
    fast_cluster(ROOT / "jobs" / "ozstar", "--", *JOB, "-o", "other.uvh5")
    setonix, its_merge, ozstar, _ = fast_cluster.jobs()
    for job in (setonix, its_merge):
        wanted = {"--account": "mwa-gpu", "--gres": "gpu:1", "--time": "30"}
        assert job.options.items() >= wanted.items()
        assert "--mem" not in job.options
        assert "module load rocm " in job.script.read_text()
    assert ozstar.options["--mem"] == "16G"
    assert "--partition" not in ozstar.options


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_reprocessing_a_list(fast_cluster, ending):
    names = ["-one", "two words", "no#3 $(touch hacked)"]
    for name in names:
        shutil.copytree(SAMPLES, name)
    lines = ["\ufeff-one/", "", "# a comment", '\t"two words"  # another', "absent", names[2]]
    Path("list").write_bytes(ending.join(lines).encode())
    command = [ROOT / "jobs" / "reprocess", "list", "o ut", "--no-merge", "--", *SETTINGS]
    assert "'absent' was not submitted" in fast_cluster(*command, status=3).stderr
    for job in fast_cluster.jobs():
        fast_cluster.finish(job, [0])
    assert {path.name for path in Path("o ut").glob("*.uvh5")} == {f"{n}_0of1.uvh5" for n in names}
    assert not Path("hacked").exists()
    Path("list").write_text("-one\nother/-one\n")
    assert "same name as '-one'" in fast_cluster(*command, status=3).stderr
    Path("list").write_bytes("-one\r\n".encode("utf-16"))
    assert "not UTF-8" in fast_cluster(*command, status=3).stderr

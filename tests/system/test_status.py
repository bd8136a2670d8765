"""revis status, on jobs that were run by hand and on submitted ones."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from slurm import JOB, SAMPLES, SETTINGS, StandIn, pause_midway, slow_job


@pytest.fixture
def cluster(revis, tmp_path_factory):
    return StandIn(revis, tmp_path_factory.mktemp("cluster"))


def test_shards_and_pieces_made_by_hand(cluster):
    for shard in (0, 2):
        cluster.revis(*JOB, "-o", "out.uvh5", "--shard", f"{shard}/4", "--split", "0.25ms")
    cluster.revis(*JOB, "-o", "out_2.uvh5", "--shard", "1/4")
    os.remove("out_2of4_00001.uvh5")
    status = cluster.status("out.uvh5")
    assert cluster.states("out.uvh5") == ["done", "waiting", "stopped", "waiting"]
    assert [shard["done_fraction"] for shard in status["shards"]] == [1, 0, 0.5, 0]
    assert (status["state"], status["done_fraction"]) == ("stopped", 3 / 8)
    assert "shard 2     stopped, 50% done\n" in cluster.revis("status", "out.uvh5").stdout

    cluster.revis(*JOB, "-o", "out.uvh5", "--shard", "4/5")
    assert "out_4of5.uvh5: it is not one of 4" in cluster.revis("status", "out.uvh5").stderr
    assert "no job has begun" in cluster.revis("status", "absent.uvh5", status=3).stderr
    assert "4 shards" in cluster.revis("status", "out.uvh5", "--shard=4", status=2).stderr


def test_every_shards_part_is_what_correlate_gives_it(fast_revis):
    fast_revis("simulate", "mwax", "-o", "in", "--antennas=2", "--duration=10ms", "--bands=109-111")
    job = ["in", "--duration=25ms", "-t", "5ms", "-f", "640kHz"]
    for n_shards in (2, 4, 7):
        output, done = f"n{n_shards}.uvh5", 0
        for shard in range(n_shards):
            part = fast_revis.correlate(*job, "-o", output, f"--shard={shard}/{n_shards}")["shard"]
            done += part["n_integrations"] * len(part["band_ids"])
            status = json.loads(fast_revis("status", "--json", output).stdout)
            assert status["done_fraction"] == pytest.approx(done / 15)
            assert status["shards"][shard]["state"] == ("done" if part["n_pieces"] else "idle")
        assert status["state"] == "done"


def test_pieces_that_are_folders(fast_revis):
    fast_revis("simulate", "mwa", "-o", "in", "--duration=10ms")
    job = ["in", "--duration=20ms", "-t", "10ms", "-f", "640kHz", "--format=mwax-fits"]
    losses = fast_revis.correlate(*job, "-o", "out.d/", "--shard=1/2")["losses"]
    status = json.loads(fast_revis("status", "--json", "out.d/").stdout)
    assert [shard["state"] for shard in status["shards"]] == ["waiting", "done"]
    assert status["losses"] == losses


@pytest.mark.parametrize("output", ["out.uvh5", "out.uvfits"])
def test_losses_add_up_to_the_single_runs(cluster, output):
    cluster.revis("simulate", "mwax", "-o", "in", "--antennas=2", "--duration=0.1s", "--drop=0.1")
    job = ["in", "--duration=100ms", "-t", "50ms", "-f", "640kHz"]
    losses = cluster.revis.correlate(*job, "-o", f"single-{output}")["losses"]
    assert losses["lost_samples"] > 0
    for shard in range(2):
        cluster.revis.correlate(*job, "-o", output, f"--shard={shard}/2")
    for path in (output, f"single-{output}"):
        status = cluster.status(path)
        assert (status["state"], status["losses"]) == ("done", losses)
    assert "% of the samples so far" in cluster.revis("status", output).stdout


def test_a_run_that_is_alive_and_then_killed(fast_revis):
    job = [*slow_job(fast_revis, "in"), "in", "-o", "out.uvh5", "--shard", "0/1", "--resume"]
    with subprocess.Popen([fast_revis.path, *job]) as process:
        try:
            pause_midway(fast_revis, "0/1", "out.uvh5")
            alive = json.loads(fast_revis("status", "--json", "out.uvh5").stdout)
        finally:
            process.send_signal(signal.SIGKILL)
    dead = json.loads(fast_revis("status", "--json", "out.uvh5").stdout)
    assert (alive["state"], dead["state"]) == ("running", "stopped")
    planned = fast_revis.correlate(*job[1:], "--dry-run")["shard"]["done_fraction"]
    assert 0 < dead["done_fraction"] == pytest.approx(planned)


def test_a_submitted_job_of_many_shards(cluster):
    shutil.copytree(SAMPLES, "in")
    job = ["correlate", "in/Aa.vdif", "in/Ab.vdif", *SETTINGS, "--spectra=100", "-o", "out.uvh5"]
    cluster.submit("--shards=20", "--", *job)
    array, _ = cluster.jobs()
    cluster.finish(array, [0, 1])
    os.remove("in/Ab.vdif")
    assert cluster.finish(array, [2]) == [3]
    killed = "slurmstepd: error: Detected 1 oom-kill event(s)"
    Path("out.uvh5.slurm/shard-3.log").write_text(f"revis task: started as job 100_3\n{killed}\n")
    pending = [f"100_{shard} PENDING" for shard in range(6, 20)]
    cluster.set_queue("100_4 CANCELLED", "100_5 RUNNING", *pending, "101 PENDING")

    status = cluster.status("out.uvh5")
    assert (
        cluster.states("out.uvh5") == ["done"] * 2 + ["failed"] * 3 + ["running"] + ["queued"] * 14
    )
    assert status["merge"]["state"] == "queued"
    failed = status["shards"][2:5]
    assert [shard["exit_status"] for shard in failed] == [3, None, None]
    assert "in/Ab.vdif" in failed[0]["error"]
    assert failed[1]["error"] == killed
    assert "CANCELLED" in failed[2]["error"]
    text = cluster.revis("status", "out.uvh5", env=cluster.environment).stdout
    assert "queued      6-19\n" in text
    assert f"shard 2     failed, job 100, exit status 3\n            {failed[0]['error']}\n" in text

    done = cluster.revis("status", "out.uvh5", env=cluster.environment | {"PATH": "/absent"})
    assert "no squeue" in done.stderr
    assert "(waiting: 17, failed: 1, done: 2)" in done.stdout


@pytest.mark.parametrize(
    "change, message",
    [
        ({"version": 2}, "a later revis"),
        ({"n_shards": 10**12}, "damaged"),
        ({"n_bands": 0}, "damaged"),
    ],
)
def test_a_ledger_that_cannot_be_used(cluster, change, message):
    cluster.submit("--", *JOB, "-o", "out.uvh5")
    ledger = Path("out.uvh5.slurm/job.json")
    ledger.write_text(json.dumps(json.loads(ledger.read_text()) | change))
    assert message in cluster.revis("status", "out.uvh5", status=3).stderr

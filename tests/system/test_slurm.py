"""A whole job on a real Slurm."""

import os
import re
from pathlib import Path

from slurm import (
    AWKWARD,
    assert_same_bits,
    continue_once_signalled,
    pause_midway,
    real_slurm,
    slow_job,
    wait_for,
)


def test_an_array_survives_a_time_limit_and_a_failure(fast_revis):
    os.mkdir(AWKWARD)
    os.chdir(AWKWARD)
    data, stem = f"-data{AWKWARD}", f"-out{AWKWARD}"
    output, folder = f"{stem}.uvh5", Path(f"{stem}.uvh5.slurm")
    job = slow_job(fast_revis, data, "0.9s")
    fast_revis(*job, "-o", "single.uvh5", "--", data)
    options = ["--shards=3", "--time=10", "--gpus=1", "--max-running=2", "--job-name", AWKWARD]
    command = ["--remove-pieces", "--", *job, "-o", output, "--", data]

    with real_slurm(fast_revis) as slurm:
        slurm("scontrol", "update", "PartitionName=p", "State=DOWN")
        array = re.search(r"array +job (\d+)", slurm.submit(*options, *command).stdout)[1]
        assert slurm.states(output) == ["queued"] * 3
        assert "queued or running" in slurm.submit(*options, *command).stdout
        assert len(slurm.queue()) == 4
        script = slurm("scontrol", "write", "batch_script", array, "-").stdout
        assert "\n#SBATCH --signal=B:USR1@120\n" in script

        obstacle = Path(f"{stem}_1of3.uvh5")
        obstacle.write_text("not a piece")
        slurm("scontrol", "update", "PartitionName=p", "State=UP")

        # The last task has the array's own number, and requeuing that would take them all.
        pid = pause_midway(fast_revis, "2/3", output)
        assert slurm.states(output)[2] == "running"
        slurm("scancel", "--batch", "--signal=USR1", f"{array}_2")
        continue_once_signalled(pid)
        wait_for(lambda: not slurm.queue(), "the array, and the merge to be dropped", 0.5)

        status = slurm.status(output)
        assert [shard["state"] for shard in status["shards"]] == ["done", "failed", "done"]
        assert status["shards"][1]["exit_status"] == 2
        assert "already exists" in status["shards"][1]["error"]
        assert (status["state"], status["merge"]["state"]) == ("failed", "waiting")
        assert re.search(
            r"requeuing.*started as job.*resuming, with \d+% done.*status 0\n$",
            (folder / "shard-2.log").read_text(),
            re.DOTALL,
        )

        obstacle.unlink()
        assert "with 1 to submit" in slurm.submit(*options, *command).stdout
        wait_for(lambda: not slurm.queue(), "the failed shard and the merge", 0.5)
        assert slurm.status(output)["state"] == "done", (folder / "merge.log").read_text()
        assert "everything is done" in slurm.submit(*options, *command).stdout

    logs = [(folder / f"shard-{shard}.log").read_text() for shard in range(3)]
    assert [log.count("started as job") for log in logs] == [1, 2, 2]
    assert_same_bits(output, "single.uvh5")
    assert set(os.listdir()) - {f"{output}.plan"} == {data, output, folder.name, "single.uvh5"}
    assert os.listdir("..") == [AWKWARD]

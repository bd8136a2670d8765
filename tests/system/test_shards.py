"""--shard and --split give the single run's bits, for every input format."""

from pathlib import Path

import numpy as np
import pytest
from long_jobs import INPUTS, assert_pieces_tile, contents, legacy
from visibilities import open_strictly


def run_shards(revis, job, n_shards, *options):
    return [revis.correlate(*job, f"--shard={i}/{n_shards}", *options) for i in range(n_shards)]


def pieces_of(summaries):
    return [path for summary in summaries for path in summary["outputs"] if path.endswith(".uvh5")]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", INPUTS)
def test_any_division_gives_the_single_runs_bits(revis, name, seed):
    random = np.random.default_rng([seed, *name.encode()])
    job = INPUTS[name](random)
    whole = revis.correlate(*job, "-o", "whole.uvh5")
    assert whole["losses"]["lost_samples"] > 0
    n_shards = int(random.integers(2, 7))
    split = [f"--split={random.integers(1, 4) * whole['time_res_s']}s"] if seed else []
    threads = f"-j{random.integers(1, 4)}"
    if seed == 2:
        summaries = [revis.correlate(*job, *split, threads, "-o", "out.uvh5")]
    else:
        summaries = run_shards(revis, job, n_shards, *split, threads, "-o", "out.uvh5")
    assert_pieces_tile("whole.uvh5", pieces_of(summaries))
    Path("merged").mkdir()
    revis("merge", *pieces_of(summaries), "-o", "merged/a.uvh5")
    assert contents("merged/a.uvh5") == contents("whole.uvh5")
    for key in ("total_samples", "lost_samples"):
        assert sum(summary["losses"][key] for summary in summaries) == whole["losses"][key]


@pytest.fixture
def job():
    """Ten integrations of three bands."""
    return [*legacy(np.random.default_rng(0))[:-3], "--spectra=6", "-c32", "-o", "out.uvh5"]


@pytest.mark.parametrize(
    ("n_shards", "loads"),
    [
        (1, [30]),
        (2, [15, 15]),
        (3, [10] * 3),
        (5, [6] * 5),
        (15, [2] * 15),
        (32, [1] * 30 + [0] * 2),
    ],
)
def test_shards_are_balanced(fast_revis, job, n_shards, loads):
    shards = [summary["shard"] for summary in run_shards(fast_revis, job, n_shards, "--dry-run")]
    assert [shard["n_integrations"] * len(shard["band_ids"]) for shard in shards] == loads


def test_names_and_a_piece_in_pyuvdata(revis, job):
    summary = revis.correlate(*job, "--shard=2/12", "--split=1.2ms")
    assert summary["outputs"] == ["out_02of12_00000.uvh5", "out_02of12_00001.uvh5"]
    assert open_strictly(summary["outputs"][0]).Ntimes == 2
    assert revis.correlate(*job, "--split=3ms")["outputs"] == ["out_00000.uvh5", "out_00001.uvh5"]


def test_an_idle_shard_succeeds_and_writes_nothing(revis, job):
    assert "nothing to do" in revis("correlate", *job, "--shard=39/40").stderr
    assert not list(Path().glob("out*"))


def test_every_pieces_name_is_checked_first(revis, job):
    Path("out_00003.uvh5").write_text("precious")
    assert "out_00003.uvh5" in revis("correlate", *job, "--split=1.2ms", status=2).stderr
    assert [path.name for path in Path().glob("out*")] == ["out_00003.uvh5"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--shard=4/4"], "counts from 0"),
        (["--shard=1"], "I/N"),
        (["--shard=0/0"], "--shard"),
        (["--resume", "-o", "spead://127.0.0.1:7148"], "for files"),
    ],
)
def test_refusals(revis, job, options, words):
    assert words in revis("correlate", *job, *options, status=2).stderr

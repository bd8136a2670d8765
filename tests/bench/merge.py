"""Measures merging and verifying beside a copy. Usage: merge.py BUILD_DIRECTORY"""

import json
import shutil
import tempfile
from pathlib import Path

import timing
from timing import BUILD, REVIS, row, run

# A name, the job's options, and its shards.
CASES = [
    ("whole chunks.uvh5", ["-t50ms", "-f40kHz"], 4),
    ("cut chunks.uvh5", ["-t1ms", "-f10kHz", "--select-antennas=FEW"], 6),
    ("in time.uvfits", ["-t50ms", "-f40kHz", "--phase-centre=zenith", "--bands=FIRST"], 4),
    ("across bands.uvfits", ["-t50ms", "-f40kHz", "--phase-centre=zenith"], 2),
    ("in time.idifits", ["-t50ms", "-f40kHz", "--phase-centre=zenith"], 4),
    ("mwax-fits", ["-t50ms", "-f40kHz", "--format=mwax-fits"], 4),
]


def measure(scratch, job, name, n_shards):
    pieces, out = scratch / "pieces", scratch / "out"
    pieces.mkdir()
    for shard in range(n_shards):
        run(REVIS, "correlate", *job, "-o", pieces / name, f"--shard={shard}/{n_shards}")
    files = [path for path in pieces.rglob("*") if path.is_file()]
    peaks_mib = []

    def fresh(*command):
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        return run(*command)

    def copy_s():
        cpu_s = fresh("cp", "-r", "--reflink=never", "--sparse=never", pieces, out).cpu_s
        return cpu_s + run("sync", *out.rglob("*")).cpu_s

    def merge_s():
        done = fresh(REVIS, "merge", pieces, "-o", out / name)
        peaks_mib.append(done.peak_mib)
        return done.cpu_s

    s = timing.best_s(
        {
            "copy": copy_s,
            "merge": merge_s,
            "verify": lambda: run(REVIS, "inspect", "--verify", out / name).cpu_s,
        }
    )
    megabytes = sum(path.stat().st_size for path in files) / 1e6
    shutil.rmtree(pieces)
    print(f"{name}: {megabytes:.0f} MB;", ", ".join(f"{k} {v:.3f} s" for k, v in s.items()))
    row("  merge / (cp + sync)", s["merge"] / s["copy"], "about 1")
    row("  peak memory, MiB", max(peaks_mib))


def main():
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        scratch = Path(name)
        run(REVIS, "simulate", "mwa", "-o", scratch / "in", "--bands=109,110")
        facts = json.loads(run(REVIS, "inspect", "--json", scratch / "in").text)
        few = ",".join(facts["antennas"][:8])
        for output, words, n_shards in CASES:
            options = [word.replace("FEW", few).replace("FIRST", "109") for word in words]
            measure(scratch, [scratch / "in", *options], output, n_shards)


main()

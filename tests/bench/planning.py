"""Measures planning on a whole MWA observation, beside `ls -l`. Usage: planning.py BUILD_DIRECTORY

The files are sparse. The .sub files take a block each.
"""

import os
import tempfile
from pathlib import Path

import timing
from timing import BUILD, REVIS, row, run

OBSID, N_TIMES, CHANNELS = 1220738720, 4800, range(109, 133)
DAT_BYTES, SUB_BYTES = 327_680_000, 4096 + 161 * 4 * 128_000
HEADER = "OBS_ID {}\nSUBOBS_ID {}\nCOARSE_CHANNEL {}\nNINPUTS 4\nNTIMESAMPLES 64000\n"


def write_files(folder, kind, n_times):
    folder.mkdir()
    for time in range(n_times):
        gps = OBSID + time * (8 if kind == "sub" else 1)
        for channel in CHANNELS:
            name = f"ch{channel}.dat" if kind == "dat" else f"{channel}.sub"
            with open(folder / f"{OBSID}_{gps}_{name}", "w") as file:
                file.write(HEADER.format(OBSID, gps, channel) if kind == "sub" else "")
                file.truncate(SUB_BYTES if kind == "sub" else DAT_BYTES)
    Path(f"{folder}.txt").write_text("".join(f"{path}\n" for path in sorted(folder.iterdir())))


def jobs_on(folder):
    job = [REVIS, "correlate", "--raw", "--device=cpu", "--dry-run", "-t8s", "-f640kHz"]
    job += ["--select-antennas=0,1"]
    plain, saved = (["-o", f"{folder}-{name}.uvh5"] for name in ("plain", "saved"))
    return {
        "plain": [*job, folder, *plain],
        "@LIST": [*job, f"@{folder}.txt", *plain],
        "--shard": [*job, folder, *plain, "--shard=7/100"],
        "--resume": [*job, folder, *plain, "--resume"],
        "--split": [*job, folder, *plain, "-t1s", "--split=1s"],
        "--split --resume": [*job, folder, *plain, "-t1s", "--split=1s", "--resume"],
        "--shard with a plan": [*job, folder, *saved, "--shard=7/100"],
    }


def save_plan(folder):
    Path(f"{folder}-saved.uvh5.plan").unlink(missing_ok=True)
    return run(*jobs_on(folder)["--shard with a plan"], "--save-plan")


def measure(kind):
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        whole, tenth = Path(scratch, "whole"), Path(scratch, "tenth")
        write_files(whole, kind, N_TIMES)
        write_files(tenth, kind, N_TIMES // 10)
        save_plan(tenth)
        saving = save_plan(whole)
        commands = {"ls -l": ["ls", "-l", whole]} | jobs_on(whole)
        commands |= {f"{name}, a tenth": job for name, job in jobs_on(tenth).items()}
        s = timing.best_s({name: lambda c=c: run(*c).cpu_s for name, c in commands.items()})
        peak_mib = max(saving.peak_mib, *(run(*job).peak_mib for job in jobs_on(whole).values()))
    timing.print_seconds("none", s)
    for name in jobs_on(whole):
        row(f".{kind}, {name} / ls -l", s[name] / s["ls -l"], "at most 3")
        row(f".{kind}, {name} / a tenth", s[name] / s[f"{name}, a tenth"], "at most 12")
    row(f".{kind}, --save-plan, once / ls -l", saving.cpu_s / s["ls -l"])
    row(f".{kind}, peak memory, MiB", peak_mib, "under 200")


os.environ["LC_ALL"] = "C"  # in which ls is at its fastest
measure("dat")
measure("sub")

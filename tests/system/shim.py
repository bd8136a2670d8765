"""Runs revis with shim.c between it and the files in data/."""

import errno
import functools
import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

from harness import ENVIRONMENT, run, tool

FOR_EVER = 1 << 40


@functools.cache
def library():
    folder = tempfile.TemporaryDirectory()
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE"]
    run(tool("cc"), *flags, "-o", f"{folder.name}/shim.so", Path(__file__).with_suffix(".c"))
    return folder


def correlate(
    revis, *job, calls="", file="", byte=-1, first=0, count=FOR_EVER, fault=errno.EIO, status=0
):
    """`count` of the `calls`, "open" or "read", from number `first` on, meet the `fault`.

    Only calls on a name that starts with `file` count, and with `byte` only reads of that. The
    fault is an errno, or the file does "shrink" or "vanish".
    """
    settings = {"folder": "data/", "calls": calls, "file": f"data/{file}", "byte": byte}
    settings |= {"fault": fault, "first": first, "end": first + count}
    env = ENVIRONMENT | {f"SHIM_{name.upper()}": str(value) for name, value in settings.items()}
    env["LD_PRELOAD"] = f"{library().name}/shim.so"
    env["ASAN_OPTIONS"] += ":verify_asan_link_order=0"
    Path("shim.log").write_text("")
    done = revis("correlate", "--summary", "-", "--device=cpu", *job, env=env, status=status)
    lines = [line.split(" ", 3) for line in Path("shim.log").read_text().splitlines()]
    log = [(call, int(at), int(n), path.split("data/")[-1]) for call, at, n, path in lines]
    return SimpleNamespace(
        summary=json.loads(done.stdout) if done.returncode == 0 else None,
        stderr=done.stderr,
        opened=[path for call, _, _, path in log if call == "open"],
        reads=[(path, at, n) for call, at, n, path in log if call == "read"],
        waits_ms=[n for call, _, n, _ in log if call == "wait"],
    )

"""Runs the programs under test."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("REVIS_BUILD", ROOT / "build")).resolve()

# A sanitizer's report must not pass for one of the program's own statuses.
ENVIRONMENT = os.environ | {
    "ASAN_OPTIONS": "exitcode=99",
    "UBSAN_OPTIONS": "exitcode=99:halt_on_error=1:print_stacktrace=1",
    "TSAN_OPTIONS": "exitcode=99:halt_on_error=1:atexit_sleep_ms=0",
    "LSAN_OPTIONS": f"suppressions={ROOT}/tests/leaks.txt:print_suppressions=0",
}


def lacking(what):
    """Skips a test for want of an optional tool or file. In CI nothing is optional."""
    if os.environ.get("CI"):
        pytest.fail(f"CI lacks {what}")
    pytest.skip(f"needs {what}")


def tool(name):
    """The path of a program on the PATH, or of one that was built."""
    return shutil.which(name) or lacking(name)


def run(*command, status=0, timeout=600, **options):
    """Runs a command, checks its exit status unless that is None, and returns it."""
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        check=False,
        **{"env": ENVIRONMENT} | options,
    )
    assert status in (None, done.returncode), (
        f"status {done.returncode}, not {status}:\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
    )
    return done


class Revis:
    def __init__(self, path):
        self.path = tool(path)

    def __call__(self, *arguments, **options):
        return run(self.path, *arguments, **options)

    def inspect(self, *arguments):
        return json.loads(self("inspect", "--json", *arguments).stdout)

    def correlate(self, *arguments):
        """Returns the summary."""
        return json.loads(self("correlate", "--summary", "-", *arguments).stdout)

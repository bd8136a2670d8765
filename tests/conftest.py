"""Fixtures for every test, the choice of repeats, and the count that ends a run."""

import itertools
import os
import shutil
import signal
from collections import defaultdict
from pathlib import Path

import pytest
from harness import BUILD, ROOT, Revis, lacking

# A shell's background job ignores SIGINT, and so would every program that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)

REPEAT_EVERY = 4


def pytest_addoption(parser):
    parser.addoption(
        "--fewer-repeats",
        action="store_true",
        help="of the tests that take both builds, run all on the sanitized one, "
        f"and one in {REPEAT_EVERY} of each file on the released one",
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--fewer-repeats"):
        return
    counters, kept, left_out = defaultdict(itertools.count), [], []
    for item in items:
        build = item.callspec.params.get("revis") if hasattr(item, "callspec") else None
        is_kept = build != "release" or next(counters[item.path]) % REPEAT_EVERY == 0
        (kept if is_kept else left_out).append(item)
    config.hook.pytest_deselected(items=left_out)
    items[:] = kept


@pytest.fixture(scope="session", params=["release", "sanitized"])
def revis(request):
    """The program, as it is released and again under ASan and UBSan."""
    return Revis(BUILD / {"release": "revis", "sanitized": "sanitized/revis"}[request.param])


@pytest.fixture(scope="session")
def fast_revis():
    """The released program only, for tests that are large or slow."""
    return Revis(BUILD / "revis")


@pytest.fixture(scope="session")
def emulated_revis():
    """A build in which every instruction set's kernels are translated to this machine's."""
    return Revis(BUILD / "revis-emulated")


@pytest.fixture(scope="session")
def data():
    """Real files and other programs' results."""
    path = Path(os.environ.get("REVIS_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not path.is_dir():
        lacking(f"the test data at {path}; set REVIS_TEST_DATA")
    return path.resolve()


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    """Each test runs in an empty directory, which is removed afterwards: some fill gigabytes."""
    monkeypatch.chdir(tmp_path)
    yield
    shutil.rmtree(tmp_path, ignore_errors=True)


def pytest_unconfigure(config):
    stats = getattr(config.pluginmanager.get_plugin("terminalreporter"), "stats", {})
    n_failed = len(stats.get("failed", [])) + len(stats.get("error", []))
    print(f"{len(stats.get('passed', []))} passed, {n_failed} failed")

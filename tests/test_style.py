"""The linters, and the rules of the layout."""

import os
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from harness import ROOT, run, tool

# Each layer may include those after it. Names on one level may not include one another.
LAYERS = [
    {"cli"},
    {
        "beam",
        "fold",
        "search",
        "compare",
        "correlate",
        "delays",
        "fringe",
        "image",
        "inspect",
        "merge",
        "replay",
        "submit",
        "simulate",
        "vlbi",
    },
    {"pipeline"},
    {"plot"},
    {"formats"},
    {"kernels"},
    {"sky"},
    {"obs"},
    {"base"},
]
LIBRARIES = [
    "cfitsio",
    "hdf5",
    "fftw3f",
    "erfa",
    "libarchive",
    "jansson",
    "libpcap",
    "liblzf",
    "libpng",
    "zlib",
    "inih",
    "giza",
    "openblas",
]
X86_SETS = ["-DRV_HAVE_AVX2", "-DRV_HAVE_AVX512", "-DRV_HAVE_VNNI"]
TARGET_FLAGS = {
    "x86": ["--target=x86_64-linux-gnu", "-march=cascadelake"],
    "arm": ["--target=aarch64-linux-gnu", "-march=armv8.2-a+dotprod"],
}


def sources(pattern):
    return sorted(path for top in ("src", "tests") for path in (ROOT / top).rglob(pattern))


def test_clang_format():
    run(tool("clang-format"), "--dry-run", "--Werror", *sources("*.[ch]"), *sources("*.cu*"))


def test_clang_tidy():
    tidy = [tool("clang-tidy"), "--quiet"]
    flags = [
        "-std=c11",
        "-D_GNU_SOURCE",
        '-DRV_VERSION="0"',
        "-DRV_HAVE_GIZA",
        f"-I{ROOT}/src",
        f"-I{ROOT}/tests",
        *X86_SETS,
    ]
    flags += (
        run(tool("pkg-config"), "--cflags", *LIBRARIES).stdout.replace("-I", "-isystem").split()
    )

    flags += [
        "-Xclang",
        "-analyzer-config",
        "-Xclang",
        "max-nodes=10000",
    ]  # the default takes minutes

    def findings(paths):
        target = TARGET_FLAGS.get(paths[0].parent.name, [])
        done = run(*tidy, *paths, "--", *flags, *target, status=None)
        return done.stdout + done.stderr if done.returncode else ""

    folders = defaultdict(list)  # one run for each, as starting takes a fifth of a file's time
    for path in sources("*.c"):
        folders[path.parent].append(path)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        report = "".join(pool.map(findings, sorted(folders.values(), key=len, reverse=True)))
    assert not report, report


def test_ruff():
    run(tool("ruff"), "check", "--no-cache", ROOT / "tests")
    run(tool("ruff"), "format", "--no-cache", "--check", ROOT / "tests")


def test_shellcheck():
    scripts = [ROOT / "tests" / "bench" / name for name in ("gpu.sh", "pack-gpu")]
    scripts += [path for path in (ROOT / "jobs").iterdir() if path.name != "local.am"]
    scripts += [ROOT / "completion" / "revis"]
    run(tool("shellcheck"), ROOT / "bootstrap", ROOT / ".ci" / "run", *scripts)


def test_mandoc():
    run(tool("mandoc"), "-Tlint", "-Wwarning", *(ROOT / "man").glob("*.[157]"))


def test_includes_point_down():
    level = {name: i for i, names in enumerate(LAYERS) for name in names}
    for path in (ROOT / "src").rglob("*.[ch]"):
        own = path.relative_to(ROOT / "src").parts[0]
        for other in re.findall(r'#include "(\w+)/', path.read_text()):
            assert other == own or level[other] > level[own], f"{path} includes {other}/"

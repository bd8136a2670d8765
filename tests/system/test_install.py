"""The tarball, what it installs, --version, and completion."""

import os
import re
import shlex
import shutil
import tarfile
from pathlib import Path

import pytest
from documents import building_commands
from harness import ENVIRONMENT, ROOT, lacking, run, tool

# No GPU compiler is found, and nothing is optimised, as those take minutes.
QUICKLY = ENVIRONMENT | {"CFLAGS": "-O0", "NVCC": "/bin/false", "HIPCC": "/bin/false"}
HIDDEN = "aclocal aclocal-1.16 autoconf autoheader autom4te automake automake-1.16 autoreconf m4"
HIDDEN += " sudo apt-get dpkg-query"


def make_tarball():
    """From only the files that a clone has."""
    listing = run(tool("git"), "-C", ROOT, "ls-files", status=None)
    if listing.returncode:
        lacking("a git checkout")
    tracked = set(listing.stdout.splitlines())
    for name in tracked:
        Path("clone", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, Path("clone", name))
    Path("clone/tests/unit/main.o").touch()
    script = f"{building_commands()[0]}\n./configure && make dist"
    run("sh", "-ec", script, cwd="clone", env=QUICKLY)
    (path,) = Path("clone").glob("revis-*.tar.gz")
    with tarfile.open(path) as tarball:
        packed = {name.partition("/")[2] for name in tarball.getnames()}
    assert tracked - packed == {".gitignore"}
    assert not [name for name in packed if name.endswith((".o", ".Po", ".dirstamp"))]
    return path


def test_the_tarball_builds_and_installs_without_autotools_root_or_network():
    confined = [tool("unshare"), "--map-user=1000", "--map-group=1000", "--net"]
    if run(*confined, "true", status=None).returncode:
        lacking("user namespaces")
    os.mkdir("source")
    run("tar", "xf", make_tarball(), "-C", "source", "--strip-components=1")
    os.mkdir("hidden")
    for name in HIDDEN.split():
        Path("hidden", name).symlink_to("/bin/false")
    prefix = Path("home/.local").resolve()
    bare = QUICKLY | {"PATH": f"{Path('hidden').resolve()}:{os.environ['PATH']}"}
    run(*confined, "source/bootstrap", "build", env=bare)
    script, home = "\n".join(building_commands()[1:]), {"HOME": str(prefix.parent)}
    run(*confined, "sh", "-ec", script, cwd="source", env=bare | home)
    shutil.rmtree("source")
    shutil.rmtree("clone")

    installed = ENVIRONMENT | {"PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    installed.pop("MANPATH", None)
    shorter = {
        "simulate": ["--duration=5ms"],
        "correlate": ["--duration=5ms", "-t", "5ms", "-f", "640kHz"],
        "image": ["--size=128"],
    }
    for step in re.findall(r"^    step (.*)", (ROOT / "bootstrap").read_text(), re.MULTILINE):
        words = shlex.split(step)
        run("revis", *words, *shorter.get(words[0], []), env=installed)
    assert Path("sky.png").read_bytes().startswith(b"\x89PNG")

    pages = sorted((ROOT / "man").glob("*.[1-9]"))
    found = run(tool("man"), "-w", *(page.stem for page in pages), env=installed).stdout.split()
    assert found == [f"{prefix}/share/man/man{page.suffix[1]}/{page.name}" for page in pages]
    for script in (ROOT / "jobs").iterdir():
        assert script.name == "local.am" or os.access(
            prefix / "share/revis/jobs" / script.name, os.X_OK
        )
    assert (prefix / "share/bash-completion/completions/revis").exists()
    assert (prefix / "share/zsh/site-functions/_revis").exists()


def test_version_lists_back_ends_kernels_and_libraries(revis):
    first, back_ends, kernels, _, *libraries = revis("--version").stdout.splitlines()
    assert re.fullmatch(r"revis [\d.]+", first)
    assert re.fullmatch(r"back ends: cpu(, cuda|, hip)?", back_ends)
    for kernel in kernels.removeprefix("kernels: ").split(", "):
        job = [*(ROOT / "data-samples/vdif").glob("*.vdif"), "--raw", "--nchan=16", "-o", "o.uvh5"]
        done = revis("correlate", *job, "--dry-run", "--kernel", kernel.split()[0], status=None)
        assert (done.returncode != 0) == kernel.endswith("(not on this CPU)")
    versions = dict(line.split()[:2] for line in libraries)
    modules = {"HDF5": "hdf5", "FFTW": "fftw3f", "ERFA": "erfa", "Jansson": "jansson"}
    modules |= {
        name: name for name in ("cfitsio", "libarchive", "libpcap", "zlib", "libpng", "inih")
    }
    for name, module in modules.items():
        assert versions[name] == run(tool("pkg-config"), "--modversion", module).stdout.strip()


BASH = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
    _revis "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
ZSH = """words=("$@"); CURRENT=$#; PREFIX=$words[-1]
    compadd() { shift; print -r -- ${(M)@:#$PREFIX*} }; compset() {}; _files() {}; source $0"""


def completions(shell, revis, line):
    script, name = {"bash": (BASH, "revis"), "zsh": (ZSH, "_revis")}[shell]
    words = [revis.path, *line.split(" ")]
    return run(tool(shell), "-c", script, ROOT / "completion" / name, *words).stdout.split()


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_completion(fast_revis, shell):
    for line, expected in {
        "s": ["search", "submit", "status", "simulate", "selftest"],
        "correlate --sh": ["--shard"],
        "correlate --outp": ["--output"],
        "submit --sh": ["--shards"],
        "submit -c 2 -- cor": ["correlate"],
        "submit -- correlate x --sh": ["--shard"],
        "correlate -o ": [],
    }.items():
        assert completions(shell, fast_revis, line) == expected, line


def test_bash_completes_choices(fast_revis):
    assert completions("bash", fast_revis, "correlate --device c") == ["cpu", "cuda"]
    assert completions("bash", fast_revis, "correlate --precision = ") == ["single", "double"]

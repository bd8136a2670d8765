"""Options that describe another format than the input's."""

import re
import socket
from pathlib import Path

import pytest

HEAPS = ["--spectra-per-heap=256", "--decimation=1", "--reorder-window=8", "--receiver=l"]
SKY = ["--antennas=11-14", "--sync-time=1600000000", "--centre-frequency=1284MHz"]
FRAMES = ["--sample-rate=32MHz", "--bits=2", "--frame-channels=1", "--sampling=real"]
FRAMES += ["--levels=half", "--time-shift=Ef=1"]


def ignored(done):
    return sorted(re.findall(r"warning: (--\S+) is ignored", done.stderr))


def names(options):
    return sorted(option.split("=")[0] for option in options)


@pytest.mark.parametrize(
    ("kind", "read", "unread"),
    [
        ("mwa", [], HEAPS + SKY),
        ("mwax", ["--nchan=128"], HEAPS + SKY),
        ("vdif", ["--nchan=32", "--levels=half"], HEAPS + SKY),
        ("spead", [*HEAPS, *SKY[1:], "--antennas=sky/antennas.txt"], [*FRAMES, "--metafits=a"]),
    ],
)
def test_each_unread_option_is_named(revis, fast_revis, kind, read, unread):
    fast_revis("simulate", kind, "-o", "sky", "--duration=10ms")
    assert not ignored(revis("inspect", "sky", *read))
    assert ignored(revis("inspect", "sky", *read, *unread)) == names(unread)


def test_antennas_points_to_select_antennas(revis, fast_revis):
    fast_revis("simulate", "vdif", "-o", "sky", "--duration=10ms")
    done = revis("correlate", "sky", "--raw", "--nchan=32", "--antennas=0-1", "-o", "a.uvh5")
    assert "--select-antennas" in done.stderr and Path("a.uvh5").exists()


def test_vlbi_warns_once_for_all_its_stations(revis, fast_revis):
    fast_revis("simulate", "vdif", "--vlbi", "-o", "sky", "--duration=40ms")
    done = revis("correlate", "sky", "--vex=sky/sim.vex", "--decimation=8", "-o", "a.idifits")
    assert ignored(done) == ["--decimation"]


def test_replay_has_its_own_use_for_the_length_of_a_heap(revis, fast_revis):
    fast_revis("simulate", "mwax", "-o", "sky", "--duration=10ms")
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        job = ["sky", f"--to=127.0.0.1:{listener.getsockname()[1]}", "--duration=1ms"]
        done = revis("replay", *job, "--spectra-per-heap=128", "--decimation=8")
    assert ignored(done) == ["--decimation"]

"""What a VLBI job learns of its recordings before it opens them."""

import os
from pathlib import Path

import numpy as np
import pytest
from vdif import FILL, Station, probe

FIRST_GPS_S = 1198886418  # a day after 2018-01-01
THREADS = (0, 3, 4, 9)


@pytest.fixture(scope="module")
def recording():
    """3.4 s from frame 700, in 2 MB."""
    station = Station(threads=THREADS, n_frames=3400, first_frame=700)
    return station, station.frames()


def untidy(kind, station, frames):
    tidy = list(frames.values())
    junk = np.random.default_rng(1).bytes(70001)
    invalid = [station.frame(0, 3, late_s=999, invalid=True)] * 3000
    return {
        "tidy": tidy,
        "junk": [junk, *tidy, junk],
        "fill": [FILL * 9000, *tidy, FILL * 90000],
        "invalid": invalid + tidy + invalid * 3,
        "wild": [station.frame(0, 0, late_s=-5000), *tidy, station.frame(5, 9, late_s=86400)],
        "cut": [tidy[0][50:], *tidy, station.frame(0, 0, late_s=4)[:90]],
        "in turn": [frames[key] for key in sorted(frames, key=lambda key: key[::-1])],
        "bursts": [frames[key] for key in sorted(frames, key=lambda k: (k[0] // 100, k[1]))],
    }[kind]


@pytest.mark.parametrize(
    "kind", ["tidy", "junk", "fill", "invalid", "wild", "cut", "in turn", "bursts"]
)
def test_threads_and_times(revis, recording, kind):
    facts = probe(revis, "glance", recording[0].write(frames=untidy(kind, *recording)))
    assert facts["recordings"] == [
        {
            "files": ["in.vdif"],
            "problem": None,
            "station": int.from_bytes(b"Aa", "big"),
            "frame_samples": 32,
            "threads": list(THREADS),
            "first": [FIRST_GPS_S, 700],
            "last": [FIRST_GPS_S + 4, 99],
        }
    ]


def test_reads_little(fast_revis, recording):
    path = recording[0].write(frames=recording[1])
    one, many = (probe(fast_revis, "glance", *[path] * n)["bytes"] for n in (1, 11))
    assert 0 < many - one < 10 * 100_000


def test_unusable_files(revis):
    os.mkdir("disk")
    Station().write("disk/good.vdif")
    Path("disk/log.txt").write_text("no frames here\n" * 99)
    Path("empty.vdif").touch()
    Path("notes.txt").write_text("nor here\n" * 99)
    frames = [bytearray(frame) for frame in Station().frames().values()]
    for frame in frames:
        frame[15] += 4  # five bits a sample
    names = ["empty.vdif", "notes.txt", Station().write("odd.vdif", frames)]
    good, *bad = probe(revis, "glance", "disk", *names)["recordings"]
    assert (good["files"], good["problem"]) == (["disk/good.vdif"], None)
    for found, name, words in zip(bad, names, ["is empty", "no whole", "5 bits"], strict=True):
        assert found["problem"].startswith(name)
        assert words in found["problem"]

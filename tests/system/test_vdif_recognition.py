"""VDIF has no magic number: which files are taken for it, and which are not."""

import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import vdif
from vdif import FILL, Station


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (Station().frame(0, 0)[:20], "no whole, valid VDIF frames"),
        (Station().frame(0, 0)[:-1], "no whole, valid VDIF frames"),
        (Station().frame(0, 0, invalid=True) * 50, "no whole, valid VDIF frames"),
        (bytes(100000), "no whole, valid VDIF frames"),
        (FILL * 25000, "no whole, valid VDIF frames"),
        (struct.pack("<I", 20) * 25000, "no whole, valid VDIF frames"),
        (np.random.default_rng(0).bytes(100000), "no whole, valid VDIF frames"),
    ],
    ids=["empty", "header", "frame", "invalid", "zeros", "fill", "constant", "random"],
)
def test_files_without_frames(revis, content, words):
    Path("bad").write_bytes(content)
    assert "error: bad: " in revis("inspect", "bad", status=3).stderr
    message = vdif.refusal(revis, Station().write(), "bad")
    assert "error: bad: " in message and words in message


@pytest.mark.parametrize(
    ("n_junk", "n_threads", "n_frames"),
    [(0, 1, 1), (5, 1, 2), (5000, 2, 1), (5, 8, 2), (5000, 3, 30), (5000, 200, 2)],
)
@pytest.mark.parametrize("end", [b"", bytes(50)], ids=["whole", "zeros_after"])
def test_short_recordings_after_junk(fast_revis, n_junk, n_threads, n_frames, end):
    station = Station(threads=tuple(range(n_threads)), n_frames=n_frames)
    path = station.write(frames=[bytes(n_junk), *station.frames().values(), end])
    if end and n_threads * n_frames < 3:
        fast_revis("inspect", path, status=3)  # too little to tell from chance
    else:
        vdif.correlate(fast_revis, [path], station.samples())


def test_other_files_in_a_directory_make_one_note(revis):
    Path("scan").mkdir()
    station = Station()
    station.write("scan/data")
    for i in range(20):
        Path(f"scan/log{i}.txt").write_text("a line\n" * i)
    summary = vdif.correlate(revis, ["scan"], station.samples())
    (note,) = [note for note in summary["notes"] if "log" in note]
    assert "(20)" in note and "log0.txt" in note


def test_binary_files_beside_a_recording_are_not_taken_for_one(fast_revis):
    station = Station()
    vdif.correlate(fast_revis, [station.write()], station.samples(), spectra=1)
    shutil.copy(fast_revis.path, "program")
    np.save("table", np.stack([np.arange(5000), np.full(5000, 6), np.arange(5000) ** 2], axis=1))
    facts = fast_revis.inspect(".")
    assert facts["antennas"] == ["Aa-0", "Aa-1"] and vdif.says(facts, "no VDIF frames (3)")


def test_no_other_real_file_is_taken_for_vdif(fast_revis, data):
    paths = [
        path for folder in ("meerkat", "pulsar", "mwa/vis") for path in (data / folder).glob("*")
    ]
    paths = [path for path in [*paths, *data.glob("vdif/*/*.npz")] if path.is_file()]
    assert len(paths) > 5
    for path in paths:
        done = fast_revis("inspect", "--input-format=vdif", path, status=3)
        assert "no whole, valid VDIF frames" in done.stderr


def test_output_beside_the_input_is_not_an_input(revis):
    Station().write()
    for _ in range(2):
        summary = revis.correlate(".", "--raw", "-o", "out.uvh5", "--overwrite")
        assert (summary["inputs"], summary["n_input_files"]) == (["./in.vdif"], 1)

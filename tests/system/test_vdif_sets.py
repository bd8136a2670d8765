"""Mark6 scatter-gather sets and FlexBuff chunks, read where they lie."""

import os
import resource
import struct
from itertools import pairwise
from pathlib import Path

import pytest
from vdif import Station, correlate, mark6, probe, refusal, save, save_mark6, says

PER_BLOCK = 7


@pytest.fixture
def station():
    return Station(n_frames=120, first_frame=950)


def lose_bytes(station, first, end, stride=None):
    """Loses each frame that has a byte in this range of a tidy file."""
    stride = stride or station.frame_bytes
    for i in range(first // stride, min(-(-end // stride), 2 * station.n_frames)):
        station.lose(i // 2, i % 2)


def lose_block(station, block):
    number, size = int.from_bytes(block[:4], "little"), PER_BLOCK * station.frame_bytes
    lose_bytes(station, number * size, (number + 1) * size)


def check(revis, inputs, station):
    return correlate(revis, inputs, station.samples(), station.valid, spectra=640)


def set_of(revis, *inputs):
    (facts,) = revis.inspect(*inputs)["vdif"]["files"]
    return facts


def chunks(data, cuts, name="e_Aa_1"):
    """Saves them on three disks in turn, and gives their paths."""
    return [
        save(f"f/{i % 3}/{name}/{name}.{i:08}", data[first:end])
        for i, (first, end) in enumerate(pairwise([0, *cuts, len(data)]))
    ]


@pytest.mark.parametrize("serial", [b"", bytes(8)])
@pytest.mark.parametrize(("version", "spare"), [(1, 0), (1, 52), (2, 0), (2, 52)])
def test_mark6(revis, station, version, spare, serial):
    packets = [serial + frame for frame in station.frames().values()]
    paths = save_mark6(mark6(packets, PER_BLOCK, 4, version, spare))
    assert not says(check(revis, paths[::-1], station), "skipped")
    facts = set_of(revis, *(Path(path).parent for path in paths))
    assert facts["set"] == {"kind": "mark6", "n_files": 4, "n_pieces": 35, "missing_pieces": 0}
    assert (facts["n_frames"], facts["packet_serial_numbers"]) == (240, bool(serial))


def test_mark6_without_a_disk_and_with_a_cut_one(revis, station):
    disks = mark6(list(station.frames().values()), PER_BLOCK, 4)
    numbers = [[int.from_bytes(block[:4], "little") for block in disk[1:]] for disk in disks]
    gone, cut, *_ = (i for i in range(4) if not {0, 34} & set(numbers[i]))
    for block in disks[gone][1:]:
        lose_block(station, block)
    disks[cut][-1] = disks[cut][-1][:-200]
    end = (numbers[cut][-1] + 1) * PER_BLOCK * station.frame_bytes
    lose_bytes(station, end - 200, end)
    summary = check(revis, save_mark6(disks[:gone] + disks[gone + 1 :]), station)
    assert says(summary, f"lacks {len(numbers[gone])} of 35 blocks")
    assert says(summary, "truncated frames: 1")


def test_mark6_with_a_damaged_block_header(revis, station):
    disks = mark6(list(station.frames().values()), PER_BLOCK, 3)
    disks[1][4] = b"\xff" * 8 + disks[1][4][8:]
    assert says(check(revis, save_mark6(disks), station), "m/1/e_Aa_1.vdif: a Mark6 block header")


def test_stations_whose_files_have_one_name(revis, station):
    other = Station(n_frames=120, first_frame=950, code="Bb")
    for s, module in ((station, "a"), (other, "b")):
        paths = save_mark6(mark6(list(s.frames().values()), PER_BLOCK, 3), module=module)
    assert "both hold part 0" in refusal(revis, "a/0", "a/1", "a/2", *paths)
    facts = revis.inspect("Ef=a/*", "Wb=b/?/e_*", f"Wb={paths[0]}")
    assert facts["antennas"] == ["Ef-0", "Ef-1", "Wb-0", "Wb-1"]
    assert [file["n_frames"] for file in facts["vdif"]["files"]] == [240, 240]
    assert "c/*: No such file" in refusal(revis, "Ef=c/*")


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ((3, 1128, 0, 160), "gives version 3"),
        ((2, 1128, 0, 0), "packets of 0 bytes"),
        ((2, 1128, 1, 160), "holds Mark5B packets"),
        ((2, 1128, 0, 160), "no whole, valid VDIF frames"),
    ],
)
def test_unusable_mark6(revis, header, words):
    path = save("scan.vdif", struct.pack("<5I", 0xFEED6666, *header))
    assert words in refusal(revis, path)
    assert words in probe(revis, "glance", path)["recordings"][0]["problem"]


@pytest.mark.parametrize("cuts", [range(1600, 38400, 1600), range(1003, 38400, 1003), [5, 9, 9000]])
def test_flexbuff(revis, station, cuts):
    paths = chunks(b"".join(station.frames().values()), cuts)
    save("f/0/logs/e_Aa_1.00000099", b"not of this recording")
    assert not says(check(revis, ["f/2", "f/0", "f/1"], station), "skipped")
    save("list", *(f"{path}\n".encode() for path in paths[::-1]))
    assert set_of(revis, "@list")["set"]["n_files"] == len(paths)


@pytest.mark.parametrize("serial", [b"", bytes(8)])
@pytest.mark.parametrize(("first", "extra"), [(0, 0), (90, 0), (20, 0), (90, 3), (70, -40)])
def test_a_missing_chunk_splices_no_frames(revis, station, serial, first, extra):
    """Where a whole number of frames is lost, the two ends would make a perfect frame."""
    stride = station.frame_bytes + len(serial)
    data = b"".join(serial + frame for frame in station.frames().values())
    cuts = [first + i * (20 * stride + extra) for i in range(1, 11)]
    paths = chunks(data, cuts)
    os.remove(paths[3])
    Path(paths[6]).write_bytes(b"")
    for i in (3, 6):
        lose_bytes(station, cuts[i - 1], cuts[i], stride)
    assert says(check(revis, ["f/0", "f/1", "f/2"], station), "lacks 2 of 11 chunks")


def test_a_short_chunk_splices_no_frames(revis, station):
    paths = chunks(b"".join(station.frames().values()), range(3000, 38400, 3000))
    os.truncate(paths[2], 3000 - 5 * station.frame_bytes)
    lose_bytes(station, 9000 - 5 * station.frame_bytes, 9000)
    assert says(check(revis, paths, station), "truncated frames: 1")


def test_few_files_are_open(fast_revis, station):
    chunks(b"".join(station.frames().values()), range(100, 38400, 100))
    fast_revis(
        *["correlate", "--raw", "-o", "out.uvh5", "-j2", "f/0", "f/1", "f/2"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24)),
    )


def test_glance(revis):
    """Each Mark6 block is of one thread, as when a recorder takes several streams."""
    station = Station(threads=(0, 1, 2, 3), n_frames=2000, first_frame=500)
    frames = station.frames()
    packets = [frames[key] for key in sorted(frames, key=lambda k: (k[0] // 40, k[1]))]
    sets = [
        save_mark6(mark6(packets, 40, 5), "one.vdif"),
        save_mark6(mark6(packets, 40, 2, version=1, spare=12), "two.vdif"),
        chunks(b"".join(packets), range(99999, 1280000, 99999)),
    ]
    found = probe(revis, "glance", *(path for paths in sets for path in paths))["recordings"]
    assert [recording["files"] for recording in found] == sets
    for recording in found:
        assert recording["threads"] == [0, 1, 2, 3]
        assert (recording["first"][1], recording["last"][1]) == (500, 499)
        assert recording["last"][0] - recording["first"][0] == 2


def test_a_vlbi_job_takes_both(fast_revis):
    fast_revis("simulate", "vdif", "-o", "sim", "--antennas=2", "--bandwidth=1MHz")
    first, second = (Path(f"sim/sim_{code}_No0001.vdif").read_bytes() for code in ("Aa", "Ab"))
    save_mark6(mark6([first[i : i + 8032] for i in range(0, len(first), 8032)], 3, 4))
    chunks(second, range(50001, len(second), 50001), "e_Ab_1")
    job = ["correlate", "--vex", "sim/sim.vex", "-t", "64ms", "-o"]
    fast_revis(*job, "plain.uvh5", "sim")
    fast_revis(*job, "sets.uvh5", *Path().glob("[mf]/*"))
    fast_revis("compare", "plain.uvh5", "sets.uvh5", "--tolerance=0")

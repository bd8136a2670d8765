"""What the source for .sub files serves, sample by sample, and what `inspect` says of them."""

import json
import os
from pathlib import Path

import mwa
import mwax
import numpy as np
import pytest
from harness import BUILD, run, tool
from mwax import LAYOUTS, OVERSAMPLED_RATE, PACKET, RATE, write_sub

NUMBERS = [1000, 1001]
RECEIVED = mwax.noise()
FILE = 8 * RATE
ENDS = {"blocks": [0, 159]}
SHIFTS, NEXT_SHIFTS, ASKED = np.array([[40, -30, 0, 7], [-9, 25, 0, 8], [11, -60, 0, 3]])


def read(first, end, shifts=(), used="11", band=0):
    """The samples as [position][time][re, im], and for each the cause of its loss or ""."""
    arguments = ["block", ".", "block", band, first, end, used, *shifts]
    facts = json.loads(run(tool(BUILD / "sanitized" / "probe"), *arguments).stdout)
    samples = np.fromfile("block", np.int8).reshape(-1, end - first, 2)
    causes = np.full(samples.shape[:2], "", "U14")
    for group, cause, low, high in facts["losses"]:
        assert 0 <= low < high <= end - first and (causes[group, low:high] == "").all()
        causes[group, low:high] = cause
    assert facts["empty"] == (causes != "").all()
    return samples, causes


def check(first, end, shifts=None, stored=0, lost=()):
    """`lost` has (rows, first, end, cause) in received samples. Later ones prevail."""
    samples, causes = read(first, end, () if shifts is None else shifts)
    for row, shift in enumerate(np.broadcast_to(stored if shifts is None else shifts, 4)):
        times = np.arange(first, end) + shift
        expected = np.full(end - first, "", "U14")
        for rows, low, high, cause in lost:
            expected[(times >= low) & (times < high) & (rows is ... or row == rows)] = cause
        assert np.array_equal(causes[row], expected)
        wanted = RECEIVED(row, times[0], times[-1] + 1) * (expected == "")[:, None]
        assert np.array_equal(samples[row], wanted)


def packet(row, index):
    return row, index * PACKET, (index + 1) * PACKET, "missing_packet"


@pytest.mark.parametrize("rate", [RATE, OVERSAMPLED_RATE])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_across_two_files(layout, rate):
    tables, length = LAYOUTS[layout][2], 8 * rate
    shifts = [SHIFTS, NEXT_SHIFTS] if tables else [0 * SHIFTS] * 2
    n_packets = length // PACKET
    lost = [(2, n_packets - 3), (3, n_packets + 2)] if "map" in tables else []
    mwax.write_metafits(n_tiles=2)
    for i in range(2):
        own = [(row, q - i * n_packets) for row, q in lost if q // n_packets == i]
        options = {"layout": layout, "rate": rate, "shifts": shifts[i], "lost": own}
        write_sub(RECEIVED, NUMBERS, 8 * i, blocks=[0, 1] if i else [159], **options)
    lost = [packet(*pair) for pair in lost]
    check(length - 9000, length, stored=shifts[0], lost=lost)
    check(length, length + 90000, stored=shifts[1], lost=lost)
    if tables and "margins" not in tables:  # where a shift rises, samples fall between the files
        lost += [
            (row, length + SHIFTS[row], length + NEXT_SHIFTS[row], "missing_packet")
            for row in range(4)
        ]
    check(length - 9000, length + 90000, ASKED, lost=lost)


def test_the_layout_is_worked_out_without_its_keys():
    for layout in ("arrivals", "v3"):
        keys = dict.fromkeys(mwax.INDEX_KEYS.values())
        write_sub(RECEIVED, NUMBERS, layout=layout, n_blocks=1, lost=[(1, 2)], keys=keys)
        check(-PACKET, 9000, [0] * 4, lost=[packet(1, 2)])


def test_the_keys_prevail_over_the_version():
    write_sub(RECEIVED, NUMBERS, n_blocks=1, lost=[(1, 2)], keys={"MWAX_U2S_VER": "2.12-90"})
    check(-PACKET, 9000, [0] * 4, lost=[packet(1, 2)])


def test_a_file_from_before_delay_tables_is_not_shifted():
    path = write_sub(RECEIVED, NUMBERS, obsid=1320000000, layout="2021", n_blocks=1)
    with open(path, "r+b") as file:
        file.seek(mwax.HEADER_BYTES)
        file.write(b"\1" * 50000)
    check(100, 5000, ASKED)


def test_the_ends_come_from_the_margins():
    write_sub(RECEIVED, NUMBERS, shifts=SHIFTS, lost=[(1, -1), (0, 5000), (3, 0)], **ENDS)
    past = [(..., -FILE, -PACKET, "past_the_ends"), (..., FILE + PACKET, 2 * FILE, "past_the_ends")]
    past += [(1, -PACKET, 0, "past_the_ends"), (0, FILE, FILE + PACKET, "past_the_ends")]
    for middle in (0, FILE):
        check(middle - 5000, middle + 5000, ASKED, lost=[*past, packet(3, 0)])
    check(-2 * PACKET, -PACKET - 20, ASKED, lost=past)

    stored = [packet(1, -1), packet(0, 5000), packet(3, 0)]
    for row, shift in enumerate(SHIFTS):
        stored += [
            (row, -FILE, shift, "past_the_ends"),
            (row, FILE + shift, 2 * FILE, "past_the_ends"),
        ]
    for middle in (0, FILE):
        check(middle - 5000, middle + 5000, stored=SHIFTS, lost=stored)


def test_the_ends_without_margins():
    write_sub(RECEIVED, NUMBERS, layout="map", shifts=SHIFTS, **ENDS)
    for middle, side in ((0, -FILE), (FILE, 2 * FILE)):
        lost = [(row, *sorted([side, middle + s]), "past_the_ends") for row, s in enumerate(SHIFTS)]
        check(middle - 3000, middle + 3000, ASKED, lost=lost)


def test_absent_short_and_unfinished_files():
    write_sub(RECEIVED, NUMBERS, 0, shifts=SHIFTS, **ENDS)
    short = write_sub(RECEIVED, NUMBERS, 16, shifts=NEXT_SHIFTS, n_blocks=2)
    os.truncate(short, short.stat().st_size - 1)
    write_sub(RECEIVED, NUMBERS, 24, keys={"POPULATED": 0}, **ENDS)
    write_sub(RECEIVED, NUMBERS, 32, **ENDS)
    write_sub(RECEIVED, NUMBERS, 160, **ENDS)
    lost = [(..., FILE + PACKET, 2 * FILE - PACKET, "absent_file")]
    lost += [
        (row, 2 * FILE + 64000 + s, 4 * FILE - PACKET, "short_file")
        for row, s in enumerate(NEXT_SHIFTS)
    ]
    lost += [(..., 5 * FILE + PACKET, 20 * FILE - PACKET, "past_the_ends")]
    for middle in (FILE, 2 * FILE, 2 * FILE + 64000, 3 * FILE, 4 * FILE, 5 * FILE, 20 * FILE):
        check(middle - 5000, middle + 5000, ASKED, lost=lost)
    lost = [(row, FILE + s, 2 * FILE, "absent_file") for row, s in enumerate(SHIFTS)]
    check(FILE - 50, FILE + 50, stored=SHIFTS, lost=lost)


def test_bands_and_selected_tiles():
    tiles = mwax.write_metafits(n_tiles=5)
    for seed, channel in enumerate((187, 62)):
        write_sub(
            mwax.noise(seed), tiles.numbers, channel=channel, n_blocks=1, lost=[(7, 1), (0, 1)]
        )
    samples, causes = read(10, 5000, range(10), used="01010", band=1)
    for position, row in enumerate([2, 3, 6, 7]):
        valid = (np.arange(10 + row, 5000 + row) // PACKET != 1) | (row != 7)
        assert np.array_equal(causes[position] == "", valid)
        assert np.array_equal(
            samples[position], RECEIVED(row, 10 + row, 5000 + row) * valid[:, None]
        )


def test_inspect(revis):
    mwax.write_metafits(n_tiles=2)
    options = {"rate": OVERSAMPLED_RATE, "shifts": SHIFTS, "layout": "v3"}
    write_sub(RECEIVED, NUMBERS, 8, 63, lost=[(2, 8), (3, 8), (3, 9)], n_blocks=1, **options)
    write_sub(RECEIVED, NUMBERS, 16, 187, blocks=[], **options)
    Path(mwax.sub_name(16, 63)).touch()
    Path("job.sub").write_text("#!/bin/sh\n" * 500)
    facts = revis.inspect(".")
    assert (facts["format"], facts["n_files"], facts["obsid"]) == ("mwax", 3, mwax.OBSID)
    assert (facts["start_utc"], facts["duration_s"]) == ("2024-05-17T16:53:10", 16)
    assert (facts["sample_rate_hz"], facts["bits"], facts["complex"]) == (1638400, 8, True)
    assert facts["antennas"] == ["T000", "T001"]
    assert facts["bands"] == [
        {"id": n, "centre_hz": n * 1.28e6, "width_hz": 1.28e6, "n_channels": 1} for n in (63, 187)
    ]
    assert [tuple(gap.values()) for gap in facts["gaps"]] == [
        ("2024-05-17T16:53:10.05", 15.95, "short_file", 63, None),
        ("2024-05-17T16:53:10", 8, "absent_file", 187, None),
        ("2024-05-17T16:53:10.01", 0.0025, "missing_packet", 63, "T001"),
    ]
    assert facts["mwax"] == {
        "header_version": 3,
        "writer": "2.22-100",
        "mode": "MWAX_VCS",
        "oversampled": True,
        "has_delay_table": True,
        "has_packet_map": True,
        "has_margins": True,
        "n_files_examined": 2,
        "n_packets": 4 * (40 + 6400),
        "n_lost_packets": 3,
        "largest_shift_samples": 40,
        "faults": [],
    }
    assert "3 lost of 25760" in revis("inspect", ".").stdout


@pytest.mark.parametrize("obsid", [1363085416, 1370755832, 1428041840])
def test_real_metafits(fast_revis, data, obsid):
    metafits = data / "mwa" / f"{obsid}_metafits.fits"
    tiles = mwa.read_tiles(metafits)
    last = 2 * len(tiles.names) - 1
    channel = 157 if obsid == 1363085416 else 109
    path = write_sub(RECEIVED, tiles.numbers, 0, channel, obsid=obsid, n_blocks=1, rows=[last])
    loud = [x for x in fast_revis.inspect(path, metafits)["levels"] if x["rms"] > 0]
    assert [(x["antenna"], x["pol"]) for x in loud] == [(tiles.names[-1], "Y")]


def test_without_a_metafits_or_an_archive_name(revis):
    write_sub(RECEIVED, [11, 2040], n_blocks=1).rename("renamed.SUB")
    facts = revis.inspect(".")
    assert (facts["antennas"], facts["antenna_numbers"]) == (["tile011", "tile2040"], [11, 2040])
    write_sub(RECEIVED, [11, 2040], n_blocks=1, layout="2021").rename("voltages")
    facts = revis.inspect("voltages", "--input-format=mwax")
    assert facts["antennas"] == ["slot000", "slot001"] and "no packet map" in facts["notes"][0]


def test_what_is_only_warned_of(revis):
    write_sub(RECEIVED, NUMBERS, n_blocks=1).rename("copy.sub")
    write_sub(RECEIVED, NUMBERS, n_blocks=2, keys={"IDX_PACKET_MAP": "999999999+2500"})
    write_sub(RECEIVED, NUMBERS, 8, n_blocks=1, keys={"POPULATED": 0})
    facts = revis.inspect(".")
    for words in ("only the longest", "misplaces the packet map", "did not finish"):
        assert any(words in note for note in facts["notes"])
    assert not facts["mwax"]["has_packet_map"] and facts["gaps"][0]["duration_s"] == 15.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"keys": {"SUBOBS_ID": None}}, "has no SUBOBS_ID"),
        ({"keys": {"NBIT": 4}}, "NBIT '4', where revis expects 8."),
        ({"keys": {"NINPUTS": 2**40}}, "expects 2 to 4096"),
        ({"keys": {"NINPUTS": 3}}, "an even number"),
        ({"keys": {"NTIMESAMPLES": 100}}, "64000 or 81920"),
        ({"keys": {"SAMPLE_RATE": OVERSAMPLED_RATE}}, "expects 1280000"),
        ({"keys": {"MWAX_SUB_VER": 4}}, "expects 1 to 3"),
        ({"keys": {"OBS_ID": 1400000008}}, "one observation at a time"),
        ({"keys": {"SUBOBS_ID": 1400000012}}, "multiple of 8 s apart"),
        ({"channel": 5}, "not among the CHANNELS"),
        ({"rate": OVERSAMPLED_RATE}, "Give them separately"),
        ({"n_blocks": 161, "blocks": []}, "its header allows for"),
        ({"shifts": 3000}, "shifts row 0 by 3000"),
        ({"numbers": [1000, 1002]}, "row 2 holds tile 1002 X"),
    ],
)
def test_a_bad_file_among_good_ones(revis, change, message):
    mwax.write_metafits(n_tiles=2)
    write_sub(RECEIVED, NUMBERS, n_blocks=1, blocks=[])
    bad = write_sub(RECEIVED, **{"numbers": NUMBERS, "second": 8, "n_blocks": 1} | change)
    error = revis("inspect", ".", status=3).stderr
    assert bad.name in error and message in error


def test_a_fault_in_a_file_that_levels_pass_over(revis):
    for i in range(72):
        write_sub(RECEIVED, [7], 8 * i, n_blocks=1, rows=[], shifts=3000 * (i == 1))
    [fault] = revis.inspect(".")["mwax"]["faults"]
    assert mwax.sub_name(8) in fault and fault in revis("inspect", ".").stdout


def test_other_mistakes(revis):
    path = write_sub(RECEIVED, NUMBERS, n_blocks=0)
    assert "too short to hold 50 ms" in revis("inspect", path, status=3).stderr
    Path("job.sub").write_text("#!/bin/sh\n")
    assert "too short for the header" in revis("inspect", "job.sub", status=3).stderr
    write_sub(RECEIVED, NUMBERS, n_blocks=1)
    assert "states its own layout" in revis("inspect", path, "--sample-rate=1MHz", status=2).stderr
    mwax.write_metafits(n_tiles=3)
    assert "has 4 inputs, but" in revis("inspect", path, status=3).stderr
    mwax.write_metafits("other.metafits", n_tiles=2, obsid=1400000800)
    assert "describes observation" in revis("inspect", path, "other.metafits", status=3).stderr

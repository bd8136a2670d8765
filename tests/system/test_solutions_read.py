"""Reading calibration solutions, before anything applies them."""

import json
import struct
from pathlib import Path

import mwa
import numpy as np
import pytest
from astropy.io import fits
from harness import BUILD, run, tool
from solutions import random_jones, write_fits, write_ocal

JONES = random_jones(3, 4, 5)


def probe(path, status=0):
    return run(tool(BUILD / "sanitized" / "probe"), "solutions", path, "jones", status=status)


def read(path):
    facts = json.loads(probe(path).stdout)
    return np.fromfile("jones", complex).reshape(*facts.pop("shape"), 2, 2), facts


@pytest.mark.parametrize("flag_form", ["B", "I", "L", "X"])
def test_hyperdrive(flag_form):
    given = JONES.copy()
    given[1, 0, 0, 1, 0], given[2, 0, 1, 0, 0] = np.nan, np.inf
    keys = {"OBSID": "1200000000", "CABLELEN": "Y", "GEOMETRY": "N", "PFB": "jake"}
    flags = {"TILES": {"Flag": [0, 0, 1, 0]}, "CHANBLOCKS": {"Flag": [0, 0, 0, 1, 0]}}
    jones, facts = read(write_fits("told by content.bin", given, keys, flag_form, **flags))
    given[1, 0, 0] = given[2, 0, 1] = given[:, 2] = given[:, :, 3] = complex(np.nan, np.nan)
    assert np.array_equal(jones.view(float), given.view(float), equal_nan=True)
    assert facts == {
        "freqs_hz": [139e6 + 40e3 * k for k in range(5)],
        "ends_gps_s": [1.2e9 + 8, 1.2e9 + 16, None],
        "names": ["T000", "T001", "T002", "T003"],
        "obsid": 1200000000,
        "corrected": [1, -1, 0, 1],
    }


def test_what_hyperdrive_leaves_unsaid():
    keys, unknown = {"PFB": "None", "D_GAINS": "Y"}, {"Freq": np.full(5, np.nan)}
    jones, facts = read(
        write_fits("a", JONES, keys, TILES=None, TIMEBLOCKS=None, CHANBLOCKS=unknown)
    )
    assert np.array_equal(jones, JONES)
    assert facts.pop("corrected") == [0, 0, 1, -1] and not any(facts.values())


@pytest.mark.parametrize(("kept", "first_end_s"), [("Start", 9), ("End", 7), ("Average", 8)])
def test_one_column_of_times(kept, first_end_s):
    others = {name: np.zeros(3) for name in ("Start", "End", "Average") if name != kept}
    _, facts = read(write_fits("a", JONES, TIMEBLOCKS=others))
    assert facts["ends_gps_s"] == [1.2e9 + first_end_s, 1.2e9 + first_end_s + 8, None]


def test_mwaocal():
    jones, facts = read(write_ocal("told by content.fits", JONES))
    assert np.array_equal(jones, JONES)
    assert facts.pop("corrected") == [0] * 4 and not any(facts.values())
    _, facts = read(write_ocal("a", JONES, 1.2e9, 1.2e9 + 30))
    assert facts["ends_gps_s"] == [1.2e9 + 10, 1.2e9 + 20, None]


def test_bad_files_are_refused():
    ocal, whole = write_ocal("a", JONES).read_bytes(), write_fits("a", JONES).read_bytes()
    mwa.write_metafits("metafits")
    fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(np.zeros((3, 8)), name="SOLUTIONS")]).writeto(
        "flat"
    )
    short = {"Start": [1e9], "End": None, "Average": None}
    for data, message in [
        (b"", "empty or cut short"),
        (b"gain 1.0\n" * 20, "not a file of solutions"),
        (ocal[:-8], "too short for them"),
        (ocal + bytes(64), "longer than its header says"),
        (ocal[:16] + struct.pack("<3I", *[2**32 - 1] * 3) + ocal[28:], "which cannot be"),
        (ocal[:28] + struct.pack("<I", 2) + ocal[32:], "2 x 2"),
        (whole[:-2880], "cut short"),
        (whole[:-5000], "cut short"),
        (Path("metafits").read_bytes(), "without a SOLUTIONS image"),
        (Path("flat").read_bytes(), "SOLUTIONS is not"),
        (write_fits("a", JONES, TIMEBLOCKS=short).read_bytes(), "TIMEBLOCKS has 1 rows"),
        (write_fits("a", JONES, CHANBLOCKS={"Freq": [1, 2, 2, 3, 4]}).read_bytes(), "at row 3"),
    ]:
        Path("bad").write_bytes(data)
        error = probe("bad", status=3).stderr
        assert error.startswith("bad: ") and message in error

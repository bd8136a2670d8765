"""Real metafits give their known facts, and damaged ones a diagnosis."""

import os
from pathlib import Path

import mwa
import numpy as np
import pytest
from astropy.io import fits

METAFITS = f"{mwa.OBSID}.metafits"
PICKETS = [n + i for n in (62, 69, 76, 84, 93, 103, 113, 125, 139, 153, 169, 187) for i in (0, 1)]


@pytest.mark.parametrize(
    ("name", "start_utc", "n_tiles", "n_flagged", "channels"),
    [
        ("1220738720_metafits.fits", "2018-09-11T22:05:02", 128, 2, range(109, 133)),
        ("1363085416_metafits.fits", "2023-03-17T10:49:58", 144, 15, range(157, 181)),
        ("1370755832_metafits.fits", "2023-06-14T05:30:14", 1, 0, range(109, 133)),
        ("1428041840_metafits.fits", "2025-04-07T06:17:02", 224, 39, range(109, 133)),
        (
            "1447048976_metafits.fits",
            "2025-11-13T06:02:38",
            128,
            23,
            [*range(57, 69), *range(121, 133)],
        ),
        ("1119683928.metafits", "2015-06-30T07:18:32", 128, 13, PICKETS),
    ],
)
def test_real_metafits(revis, data, name, start_utc, n_tiles, n_flagged, channels):
    path = data / "mwa" / name
    facts, tiles, header = revis.inspect(path), mwa.read_tiles(path), fits.getheader(path)
    assert (facts["format"], facts["obsid"]) == ("metafits", int(name[:10]))
    assert (facts["start_utc"], facts["duration_s"]) == (start_utc, header["EXPOSURE"])
    assert facts["metafits"]["start_unix_s"] == np.datetime64(start_utc).astype(int)
    assert facts["metafits"]["quack_s"] == header["QUACKTIM"]
    assert facts["metafits"]["mode"] == header["MODE"]
    assert [band["id"] for band in facts["bands"]] == list(channels)
    assert [band["centre_hz"] for band in facts["bands"]] == [n * 1.28e6 for n in channels]

    assert (facts["n_antennas"], facts["n_inputs"]) == (n_tiles, 2 * n_tiles)
    assert facts["antennas"] == list(tiles.names)
    assert facts["flagged_antennas"] == list(tiles.names[tiles.flagged])
    assert len(facts["flagged_antennas"]) == n_flagged
    np.testing.assert_allclose(facts["positions_enu_m"], tiles.enu_m, atol=1e-9)
    inputs = [(row["pol"], row["input"], row["cable_m"]) for row in facts["metafits"]["inputs"]]
    expected = zip("XY" * n_tiles, tiles.inputs.flat, tiles.cables_m.flat, strict=True)
    assert inputs == list(expected)
    assert start_utc in revis("inspect", path).stdout


def assert_refused(revis, diagnosis):
    paths = mwa.write_dat(mwa.noise(1))
    refusal = revis("correlate", *paths, "-o", "out.uvh5", status=3).stderr
    assert METAFITS in refusal and diagnosis in refusal
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize(
    ("kept_bytes", "diagnosis"),
    [(0, "empty"), (5, "not a FITS"), (100, "cut short"), (2880, "TILEDATA"), (9000, "cut short")],
)
def test_truncated(revis, kept_bytes, diagnosis):
    mwa.write_metafits()
    os.truncate(METAFITS, kept_bytes)
    assert_refused(revis, diagnosis)


@pytest.mark.parametrize(
    ("key", "value", "diagnosis"),
    [
        ("GPSTIME", None, "GPSTIME"),
        ("GPSTIME", mwa.OBSID + 8, f"describes observation {mwa.OBSID + 8}"),
        ("EXPOSURE", "long", "EXPOSURE"),
        ("CHANNELS", "109,300", "CHANNELS"),
        ("CHANNELS", "110,111", "channel 109 is not among"),
        ("DUT1", 37, "DUT1"),
    ],
)
def test_a_wrong_key(revis, key, value, diagnosis):
    metafits = mwa.made_up_metafits()
    metafits[0].header[key] = value
    metafits.writeto(METAFITS)
    assert_refused(revis, diagnosis)


@pytest.mark.parametrize(
    ("column", "value", "diagnosis"),
    [
        ("Pol", "Y", "one X and one Y"),
        ("Antenna", 5, "one X and one Y"),
        ("Input", 2, "numbered 0 to 255"),
        ("Input", 256, "numbered 0 to 255"),
        ("East", np.nan, "no position"),
        ("Length", "EL_", "Length"),
        ("TileName", "T005", "shares"),
    ],
)
def test_a_wrong_cell(revis, column, value, diagnosis):
    metafits = mwa.made_up_metafits()
    metafits["TILEDATA"].data[column][1] = value
    metafits.writeto(METAFITS)
    assert_refused(revis, diagnosis)


@pytest.mark.parametrize(("n_rows", "diagnosis"), [(255, "255 rows"), (128, "128 inputs")])
def test_too_few_rows(revis, n_rows, diagnosis):
    metafits = mwa.made_up_metafits()
    metafits["TILEDATA"].data = metafits["TILEDATA"].data[:n_rows]
    metafits.writeto(METAFITS)
    assert_refused(revis, diagnosis)


@pytest.mark.parametrize(
    ("card", "damaged", "diagnosis"),
    [
        (b"'Height  '", b"'Heihgt  '", "Height"),
        (b"NAXIS2  =                  256", b"NAXIS2  =         999999999998", "cut short"),
    ],
)
def test_a_damaged_table_header(revis, card, damaged, diagnosis):
    mwa.write_metafits()
    Path(METAFITS).write_bytes(Path(METAFITS).read_bytes().replace(card, damaged))
    assert_refused(revis, diagnosis)

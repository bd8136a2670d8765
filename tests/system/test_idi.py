"""FITS-IDI of connected arrays, and revis's reader of the format."""

import json
import os
import re
import resource
from functools import partial
from pathlib import Path

import captures
import casa
import numpy as np
import pytest
from astropy.io import fits
from harness import run, tool
from test_uvfits import antenna_indices, write_mwa, write_station
from visibilities import open_strictly


def write_both(revis, *job):
    revis("correlate", *job, "-o", "out.uvh5", "--overwrite")
    summary = revis.correlate(*job, "-o", "out.idifits", "--overwrite")
    assert summary["output_bytes"] == os.path.getsize("out.idifits")
    assert revis("compare", "out.idifits", "out.uvh5").stdout.startswith("identical")


def assert_casacore_agrees(n_windows):
    ours, whole = casa.read("out.idifits"), open_strictly("out.uvh5")
    assert np.array_equal(ours.values, whole.data_array.conj())
    assert np.array_equal(ours.flags, whole.flag_array)
    assert np.array_equal(ours.pairs.T, antenna_indices(whole))
    assert len(ours.freqs_hz) == n_windows
    np.testing.assert_allclose(ours.freqs_hz.ravel(), whole.freq_array, rtol=1e-12)
    np.testing.assert_allclose(ours.uvw_m, -whole.uvw_array, rtol=1e-7, atol=1e-9)
    assert np.abs(ours.mjd_s - (whole.time_array - 2400000.5) * 86400).max() < 25e-6
    assert ours.column("ANTENNA", "NAME") == list(whole.telescope.antenna_names)
    centre_m = [axis.value for axis in whole.telescope.location.geocentric]
    offsets_m = ours.column("ANTENNA", "POSITION") - centre_m
    assert np.abs(offsets_m - whole.telescope.antenna_positions).max() < 1e-6
    return whole


@pytest.mark.parametrize(("channels", "n_windows"), [((109, 110), 1), ((62, 63, 109), 3)])
def test_the_mwa_with_flags_and_losses(revis, channels, n_windows):
    job = write_mwa(channels)
    write_both(revis, *job, "-c8", "-j3")
    whole = assert_casacore_agrees(n_windows)
    with fits.open("out.idifits") as file:
        header, weights = file[0].header, file["UV_DATA"].data["FLUX"][:, 2::3]
    assert np.array_equal(np.abs(weights).ravel(), whole.nsample_array.ravel())
    assert (weights < 0).any() and (weights == 0).any() and (weights % 1 > 0).any()
    assert json.loads("".join(header["HISTORY"]))["inputs"] == list(map(str, job[: len(channels)]))
    assert (header["NSAMPLES"], header["NLOST3"] > 0) == (len(channels) * 40 * 128 * 10, True)


def test_meerkat(fast_revis):
    mode = captures.Mode()
    capture = captures.save_pcap(mode.packets(captures.noise()).values())
    job = [capture, *mode.options, *captures.sky_options(), "--spectra=128"]
    write_both(fast_revis, *job, "--phase-centre=zenith")
    assert_casacore_agrees(1)


def test_255_antennas_are_the_most(fast_revis):
    write_both(fast_revis, *write_station(255, n_pols=1))
    assert_casacore_agrees(1)
    done = fast_revis("correlate", *write_station(256), "-o", "more.idi", status=2)
    assert "--select-antennas" in done.stderr


def test_what_it_cannot_hold_is_refused(revis):
    *job, centre = ["correlate", "-o", "out", "--format=fits-idi", *write_mwa()]
    for options, words in [
        (["--phase-centre=none"], "--phase-centre"),
        (["--raw"], "--phase-centre"),
        ([centre, "--precision=double"], "--precision"),
        ([centre, "-c48"], "--average that divides 128"),
    ]:
        assert re.search(f"FITS-IDI .*{words}", revis(*job, *options, status=2).stderr)
    assert not list(Path().glob("out*"))


def test_fitsverify_finds_only_what_the_convention_demands(fast_revis):
    write_both(fast_revis, *write_mwa((109, 111)), "-c32")
    done = run(tool("fitsverify"), "-e", "out.idifits", status=None)
    errors = re.findall(r"\*\*\* Error: +(?:Keyword #\d+, )?(\w+)", done.stdout + done.stderr)
    assert sorted(errors) == ["CDELT5", "CDELT6", "EQUINOX", "GCOUNT", "PCOUNT"]


def test_its_image_is_that_of_uvh5(revis):
    write_both(revis, *write_mwa((109, 111)), "-c32")
    for name in ("out.uvh5", "out.idifits"):
        revis("image", name, "--size=32", "--scale=4arcmin", "-o", f"{name}.fits")
    (image, header), wanted = (
        fits.getdata("out.idifits.fits", header=True),
        fits.getdata("out.uvh5.fits"),
    )
    assert np.abs(image - wanted).max() < 1e-3 * wanted.max()
    assert (header["CRVAL1"], header["CRVAL2"]) == pytest.approx((70, -20))
    done = revis("image", "out.idifits", "--predict=out.uvh5.fits", "-o", "model.idifits", status=2)
    assert "Give a .uvh5 or .uvfits file" in done.stderr


def rewrite(change):
    """Has astropy write out.idifits again, as theirs.fits, with these tables of rows."""
    with fits.open("out.idifits") as file:
        fits.HDUList([*file[:-1], *change(file, file[-1])]).writeto("theirs.fits", "ignore", True)


def table_like(table, columns, **keys):
    header = fits.Header([card for card in table.header.cards if "TMATX" not in card.keyword])
    header.update(keys)
    columns = [fits.Column(name, form, array=cells) for name, form, cells in columns]
    return fits.BinTableHDU.from_columns(columns, header)


def as_difx(file, table):
    """Weighted values, a weight for each band, other columns, and the rows in two tables."""
    rows, n = table.data, len(table.data)
    flux = rows["FLUX"].reshape(n, 2, 4, 4, 3)
    weights = np.broadcast_to(np.float32([[0.5, 0.25, 1, 2], [1, 1, 0.125, 4]]), (n, 2, 4))
    weighted = flux[..., :2] * weights[:, :, None, :, None]
    file[0].header["CORRELAT"] = "DIFX"
    del table.header["WEIGHTYP"]
    columns = [(name, table.columns[name].format, rows[name]) for name in rows.names[:6]]
    columns += [
        ("FILTER", "1J", np.zeros(n)),
        ("SOURCE", "1J", rows["SOURCE_ID"]),
        ("WEIGHT", "8E", weights.reshape(n, -1)),
        ("GATEID", "0J", np.zeros((n, 0))),
        ("FLUX", "64E", weighted.reshape(n, -1)),
    ]
    for part in (slice(20), slice(20, n)):
        yield table_like(table, [(*column[:2], column[2][part]) for column in columns], MAXIS1=2)


def turned_round(file, table):
    """Each baseline the other way, in doubles, with a weight for each channel and times in TAI."""
    rows, n = table.data, len(table.data)
    flux = rows["FLUX"].reshape(n, -1, 4, 3)[:, :, [0, 1, 3, 2]] * [1, -1, 1]
    is_auto = rows["BASELINE"] % 257 == 0
    flux[is_auto] = rows["FLUX"].reshape(flux.shape)[is_auto]
    file["ARRAY_GEOMETRY"].header.update(TIMSYS="IAT", TIMESYS="IAT")
    columns = [
        ("FLUX", "64D", flux[..., :2].reshape(n, -1)),
        ("WEIGHT", "32E", flux[..., 2].reshape(n, -1)),
        *((name[:2], "1D", -rows[name]) for name in rows.names[:3]),
        ("DATE", "1D", rows["DATE"]),
        ("TIME", "1D", rows["TIME"] + 37 / 86400),
        ("BASELINE", "1I", rows["BASELINE"] % 256 * 256 + rows["BASELINE"] // 256),
    ]
    yield table_like(table, columns, MAXIS1=2)


def test_other_writers_layouts(revis):
    write_both(revis, *write_mwa((109, 111)), "-c32")
    rewrite(turned_round)
    report = json.loads(revis("compare", "--json", "theirs.fits", "out.uvh5").stdout)
    n_good = np.count_nonzero(open_strictly("out.uvh5").nsample_array)
    assert (report["verdict"], report["n_compared"]) == ("identical", n_good)

    rewrite(as_difx)
    report = json.loads(revis("compare", "--json", "theirs.fits", "out.uvh5", status=1).stdout)
    assert report["n_different"] == report["n_weight_only"] > 0
    assert report["n_compared"] == open_strictly("out.uvh5").data_array.size


def test_damaged_and_unreadable_files_are_refused(revis):
    write_both(revis, *write_mwa((109, 111)), "-c32")
    whole = Path("out.idifits").read_bytes()
    last = whole.rindex(b"XTENSION")
    for content, words in [
        (whole[:2880], "no end"),
        (whole[:-3000], "shorter than its headers say"),
        (whole[:last], "no rows of UV_DATA"),
        (whole[: whole.index(b"XTENSION")] + whole[last:], "no ARRAY_GEOMETRY table"),
        (whole + whole[last:].replace(b"'NORMAL  '", b"'CORRELAT'"), "differ in layout"),
        (whole.replace(b"'BASELINE'", b"'BASELIME'"), "do not all give"),
        (whole.replace(b"'STOKES  '", b"'SMOKES  '"), "an axis besides"),
        (whole.replace(b"MAXIS3  = %20d" % 4, b"MAXIS3  = %20d" % 2**40), "shorter than its axes"),
        (whole.replace(b"MAXIS1  = %20d" % 3, b"MAXIS1  = %20d" % 2), "no WEIGHT"),
        (whole.replace(b"'BANDFREQ'", b"'BANDFRAQ'"), "every band's frequencies"),
    ]:
        Path("bad.fits").write_bytes(content)
        assert words in revis("compare", "bad.fits", "out.uvh5", status=3).stderr

    def lower(file, table):
        file["FREQUENCY"].data["SIDEBAND"][0, 1] = -1
        yield table

    def twice(file, table):
        file["FREQUENCY"].data = file["FREQUENCY"].data[[0, 0]]
        yield table

    for change, words in [(lower, "band 2 is stored as a lower"), (twice, "2 sets of frequencies")]:
        rewrite(change)
        assert words in revis("compare", "theirs.fits", "out.uvh5", status=3).stderr


def test_a_large_file_is_not_held_in_memory(fast_revis):
    write_both(fast_revis, *write_mwa(), "-c32")
    whole, n_rows = Path("out.idifits").read_bytes(), 2880 * 2**13
    start = fits.open("out.idifits").fileinfo(-1)["datLoc"]
    Path("big.fits").write_bytes(whole.replace(b"NAXIS2  = %20d" % 60, b"NAXIS2  = %20d" % n_rows))
    os.truncate("big.fits", start + n_rows * fits.getval("out.idifits", "NAXIS1", "UV_DATA"))
    limit = partial(resource.setrlimit, resource.RLIMIT_AS, (2**30, 2**30))
    done = fast_revis("compare", "big.fits", "big.fits", status=3, preexec_fn=limit)
    assert "a row has no date" in done.stderr

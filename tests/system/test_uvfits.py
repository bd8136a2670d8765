"""UVFITS equals the UVH5 of the same run, to pyuvdata, to CASA and to revis itself."""

import json
import os
import resource
import signal
from functools import partial
from pathlib import Path

import captures
import eda2
import mwa
import numpy as np
import pytest
from astropy.io import fits
from astropy.time import Time
from casa import import_file
from casacore.tables import table
from harness import run, tool
from live import await_true, correlating, send
from visibilities import open_strictly

pytestmark = pytest.mark.filterwarnings("ignore:.*antenna numbers > 255")

CENTRE = "--phase-centre=70,-20"


def write_both(revis, *arguments, name="out"):
    """Returns the names of the UVFITS files."""
    revis("correlate", *arguments, "-o", f"{name}.uvh5")
    summary = revis.correlate(*arguments, "-o", f"{name}.uvfits")
    assert summary["output_bytes"] == sum(map(os.path.getsize, summary["outputs"]))
    return summary["outputs"]


def antenna_indices(observation):
    order = np.argsort(numbers := observation.telescope.antenna_numbers)
    ends = [observation.ant_1_array, observation.ant_2_array]
    return order[np.searchsorted(numbers, ends, sorter=order)]


def assert_equal(paths, uvh5="out.uvh5"):
    """Returns the UVH5 as pyuvdata has it."""
    whole, first = open_strictly(uvh5), 0
    for path in paths:
        part = open_strictly(path)
        chans = slice(first, first := first + part.Nfreqs)
        for name in ("data_array", "flag_array", "nsample_array"):
            assert np.array_equal(getattr(part, name), getattr(whole, name)[:, chans]), name
        for name in ("freq_array", "channel_width"):
            np.testing.assert_allclose(getattr(part, name), getattr(whole, name)[chans], rtol=1e-14)
        assert np.array_equal(antenna_indices(part), antenna_indices(whole))
        assert np.array_equal(part.time_array, whole.time_array)
        assert part.get_pols() == whole.get_pols()
        for name in ("uvw_array", "integration_time"):
            np.testing.assert_allclose(
                getattr(part, name), getattr(whole, name), rtol=1e-7, atol=1e-9
            )
        [ours], [theirs] = (x.phase_center_catalog.values() for x in (part, whole))
        for key in ("cat_lon", "cat_lat", "cat_frame", "cat_epoch"):
            assert ours[key] == pytest.approx(theirs[key], abs=1e-13)
        for name in ("location", "antenna_positions", "antenna_names", "feed_array", "feed_angle"):
            assert getattr(part.telescope, f"_{name}") == getattr(whole.telescope, f"_{name}"), name
    assert first == whole.Nfreqs
    return whole


def write_mwa(channels=(109,), n_steps=40):
    """A recording with losses and a flagged tile. Returns the arguments for it."""
    tiles = mwa.write_metafits(flagged=[7])
    paths = []
    for channel in channels:
        packed = mwa.noise(n_steps, channel)
        packed[3:25, 16:32, :64] = 0
        paths += mwa.write_dat(packed, channel=channel)
    return [*paths, mwa.selecting(tiles), f"--duration={n_steps / 10}ms", "-t1ms", CENTRE]


def write_station(n_antennas, n_pols=2):
    eda2.write_antennas(n_antennas)
    voltages = eda2.noise(100, n_antennas)[:, : n_antennas * n_pols]
    path = eda2.write_hdf5(voltages, n_antennas=n_antennas, n_pols=n_pols)
    return [path, "--antennas=antennas.txt", CENTRE]


def test_a_file_for_each_run_of_bands_at_1_ms(revis):
    job = write_mwa((62, 63, 109, 128, 129))
    paths = write_both(revis, *job, "-c4", "-j3")
    assert paths == ["out_ch62-63.uvfits", "out_ch109.uvfits", "out_ch128-129.uvfits"]
    whole = assert_equal(paths)
    assert len(np.unique(whole.nsample_array)) > 3 and 0.2 < whole.flag_array.mean() < 0.8
    for path in paths:
        assert revis("compare", path, "out.uvh5").stdout.startswith("identical")

    with fits.open(paths[0]) as file:
        header, rows = file[0].header, file[0].data
        days = rows.field(3)[::15] - header["PZERO4"] + rows.field(4)[::15].astype(float)
    middles = Time(mwa.OBSID, np.arange(0.5, 4) / 1000, format="gps").utc
    assert np.abs(middles.jd1 - header["PZERO4"] + middles.jd2 - days).max() * 86400 < 1e-8
    record = json.loads("".join(header["HISTORY"][2:]))
    assert record["inputs"] == list(map(str, job[:5])) and record["corrections"]
    assert (header["NSAMPLES"], header["NLOST3"] > 0) == (5 * 40 * 128 * 10, True)


def test_a_narrow_last_channel_has_its_own_file(revis):
    paths = write_both(revis, *write_mwa((109, 110)), "-c48")
    assert paths == [f"out_ch{band}{last}.uvfits" for band in (109, 110) for last in ("", "_last")]
    assert_equal(paths)


def test_many_batches_of_rows_do_not_depend_on_threads(fast_revis):
    job = [word for word in write_mwa((109, 110, 111), 30) if "select" not in str(word)]
    contents = []
    for n_threads in (1, 4):
        write_both(fast_revis, *job, "-c16", f"-j{n_threads}", "--overwrite")
        with fits.open("out.uvfits") as file:
            contents.append(Path("out.uvfits").read_bytes()[file.fileinfo(0)["datLoc"] :])
    assert contents[0] == contents[1]
    assert fast_revis("compare", "out.uvh5", "out.uvfits").stdout.startswith("identical")


def test_casa_and_pyuvdata_at_255_256_and_257_antennas(fast_revis):
    for name in (255, 256, 257, "mwa"):
        job = [*write_mwa((109, 110)), "-c8"] if name == "mwa" else write_station(name)
        [path] = write_both(fast_revis, *job, name=name)
        whole, rows = (
            assert_equal([path], f"{name}.uvh5"),
            table(ms := import_file(path), ack=False),
        )
        casa = {key: rows.getcol(key) for key in rows.colnames() if key != "FLAG_CATEGORY"}
        casa["CHAN_FREQ"] = table(f"{ms}/SPECTRAL_WINDOW", ack=False).getcell("CHAN_FREQ", 0)
        assert np.array_equal([casa["ANTENNA1"], casa["ANTENNA2"]], antenna_indices(whole))
        order = [0, 2, 3, 1]
        assert np.array_equal(casa["DATA"], whole.data_array[..., order].conj())
        assert np.array_equal(casa["FLAG"], whole.flag_array[..., order])
        assert np.array_equal(casa["WEIGHT_SPECTRUM"], whole.nsample_array[..., order])
        np.testing.assert_allclose(casa["UVW"], -whole.uvw_array, rtol=1e-7, atol=1e-9)
        np.testing.assert_allclose(casa["CHAN_FREQ"], whole.freq_array, rtol=1e-14)
        np.testing.assert_allclose(casa["INTERVAL"], whole.integration_time, rtol=1e-7)
        assert np.abs(casa["TIME"] - (whole.time_array - 2400000.5) * 86400).max() < 25e-6
        assert fast_revis("compare", path, f"{name}.uvh5").stdout.startswith("identical")


def test_the_antenna_table_has_what_aips_expects(revis):
    [path] = write_both(revis, *write_mwa(), "-c128")
    run(tool("fitsverify"), "-e", path)
    rows, header = fits.getdata(path, "AIPS AN", header=True)
    keys = """EXTVER ARRAYX ARRAYY ARRAYZ GSTIA0 DEGPDY FREQ RDATE POLARX POLARY UT1UTC DATUTC
        TIMSYS ARRNAM XYZHAND FRAME NUMORB NO_IF NOPCAL POLTYPE FREQID IATUTC"""
    columns = """ANNAME STABXYZ ORBPARM NOSTA MNTSTA STAXOF DIAMETER BEAMFWHM POLTYA POLAA POLCALA
        POLTYB POLAB POLCALB ANTID"""
    assert set(keys.split()) <= set(header) and rows.names == columns.split()
    assert list(rows["ANTID"]) == [1000 + tile for tile in mwa.FEW]
    assert (header["RDATE"], header["IATUTC"]) == ("2018-09-11", 37)
    sidereal = Time(header["RDATE"], scale="ut1").sidereal_time("apparent", "greenwich")
    assert header["GSTIA0"] == pytest.approx(sidereal.deg, abs=1e-5)
    assert header["DEGPDY"] == pytest.approx(360.9856, abs=1e-4)


def test_one_polarisation(revis):
    paths = write_both(revis, *write_station(5, n_pols=1), "--spectra=40")
    assert assert_equal(paths).get_pols() == ["ee"]
    assert revis("compare", *paths, "out.uvh5").stdout.startswith("identical")


def test_the_pieces_of_a_live_run(revis):
    mode = captures.Mode()
    packets = mode.packets(captures.noise(n_spectra=48 * mode.spectra)).values()
    job = [*mode.options, *captures.sky_options(), "--spectra=256", CENTRE]
    split = f"--split={20 * mode.step / 1712e6}s"
    with correlating(revis.path, *job, split, "-o", "live.uvfits") as live:
        send(live, packets)
        await_true(lambda: f"so far: used: {len(packets)}" in live.log())
        live.process.send_signal(signal.SIGINT)
    assert sorted(live.summary["outputs"]) == [f"live_{i:05}.uvfits" for i in range(3)]
    assert_equal(write_both(revis, captures.save_pcap(packets), *job))
    for path, n_dumps in zip(sorted(live.summary["outputs"]), (5, 5, 2), strict=True):
        assert open_strictly(path).Ntimes == n_dumps
        assert revis("compare", path, "out.uvh5").stdout.startswith("identical")


def test_what_uvfits_cannot_hold_is_refused(revis):
    job = ["correlate", *write_mwa()[:-1], "-o", "out.uvfits"]
    for options, words in [
        (["--phase-centre=none"], "--phase-centre"),
        (["--raw"], "--phase-centre"),
        ([CENTRE, "--precision=double"], "--precision"),
    ]:
        assert words in revis(*job, *options, status=2).stderr
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize(
    "options", [{}, {"uvw_double": False}, {"use_miriad_convention": True}], ids=str
)
def test_revis_reads_what_pyuvdata_writes(revis, options):
    """With two IFs, rows by baseline, and the antennas of each the other way round."""
    revis("correlate", *write_mwa((109, 111)), "-c32", "-o", "out.uvh5")
    observation = open_strictly("out.uvh5")
    if "uvw_double" in options:  # which makes every number a double
        observation.data_array = observation.data_array.astype(complex)
    observation.conjugate_bls("ant2<ant1")
    observation.reorder_blts("baseline")
    observation.write_uvfits("theirs.uvfits", **options)
    report = json.loads(revis("compare", "--json", "theirs.uvfits", "out.uvh5").stdout)
    assert report["n_compared"] == observation.data_array.size

    row = np.flatnonzero((observation.ant_1_array == 1002) & (observation.ant_2_array == 1001))[3]
    observation.data_array[row, 5, 2] += 1
    observation.write_uvfits("theirs.uvfits", **options)
    report = json.loads(revis("compare", "--json", "out.uvh5", "theirs.uvfits", status=1).stdout)
    place = [report["first"][key] for key in ("dump", "channel", "antennas", "product")]
    assert (report["n_different"], place) == (1, [3, 5, [1001, 1002], "YX"])


def test_images_and_models_equal_those_of_uvh5(revis):
    write_both(revis, *write_mwa((109, 110)), "-c32")
    open_strictly("out.uvh5").write_uvfits("theirs.uvfits")
    for name in ("out.uvh5", "out.uvfits", "theirs.uvfits"):
        revis("image", name, "--size=32", "--scale=4arcmin", "-o", f"{name}.fits")
        image, header = fits.getdata(f"{name}.fits", header=True)
        wanted = fits.getdata("out.uvh5.fits")
        assert np.abs(image - wanted).max() < 1e-3 * wanted.max()
        assert (header["CRVAL1"], header["CRVAL2"]) == pytest.approx((70, -20))

        revis("image", name, "--predict=out.uvh5.fits", "-o", f"model-{name}")
        ours, wanted = open_strictly(f"model-{name}"), open_strictly("model-out.uvh5")
        assert (
            np.abs(ours.data_array - wanted.data_array).max() < 1e-3 * wanted.data_array.real.max()
        )
        assert np.array_equal(ours.flag_array, wanted.flag_array)
        assert np.array_equal(ours.nsample_array, wanted.nsample_array)
        assert "replaced by a model" in ours.history


def test_damaged_files_are_refused(revis):
    [path] = write_both(revis, *write_mwa(), "-c32")
    whole = Path(path).read_bytes()
    for content, words in [
        (whole[:2880], "no end"),
        (whole[: whole.index(b"XTENSION") - 3000], "shorter than its header says"),
        (whole[: whole.index(b"XTENSION")], "no AIPS AN table"),
        (whole.replace(b"'BASELINE'", b"'BASELIME'"), "their antennas"),
        (whole.replace(b"'STOKES  '", b"'SMOKES  '"), "an axis besides"),
    ]:
        Path("bad.uvfits").write_bytes(content)
        assert words in revis("compare", "bad.uvfits", "out.uvh5", status=3).stderr


def test_a_large_file_is_not_held_in_memory(fast_revis):
    [path] = write_both(fast_revis, *write_mwa(), "-c32")
    whole = Path(path).read_bytes()
    Path(path).write_bytes(whole.replace(b"GCOUNT  = %20d" % 60, b"GCOUNT  = %20d" % 2**24))
    os.truncate(path, 2**32)
    limit = partial(resource.setrlimit, resource.RLIMIT_AS, (2**30, 2**30))
    done = fast_revis("compare", path, path, status=3, preexec_fn=limit)
    assert "no AIPS AN table" in done.stderr

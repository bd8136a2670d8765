"""The MWAX and gpubox layouts, as mwalib, pyuvdata and fitsverify read them."""

import json
import shutil
import warnings
from pathlib import Path

import mwa
import mwalib
import numpy as np
import pytest
from astropy.coordinates import EarthLocation
from astropy.coordinates.sites import SiteRegistry
from astropy.io import fits
from harness import run, tool
from pyuvdata import UVData
from visibilities import open_strictly, read_uvh5

PICKET_OBSID = 1119683928
LAYOUTS = ["mwax-fits", "gpubox"]


def shortened(real_metafits, exposure_s):
    """A copy with a brief schedule: mwalib takes long to list every millisecond of a real one."""
    path = shutil.copyfile(real_metafits, "short_metafits.fits")
    fits.setval(path, "EXPOSURE", value=exposure_s)
    return path


@pytest.fixture
def metafits(data):
    return shortened(data / "mwa" / "1220738720_metafits.fits", 1)


def written():
    """The output's metafits and its files of visibilities."""
    [metafits] = Path("out").glob("*.metafits")
    return str(metafits), sorted(map(str, Path("out").glob("*.fits")))


def read_with_mwalib():
    """The context, and its values as [time][baseline][channel][XX, XY, YX, YY]."""
    context = mwalib.CorrelatorContext(*written())
    shape = (context.metafits_context.num_baselines, -1, 4)

    def block(time, band):
        return np.array(context.read_by_baseline(time, band)).view(np.complex64).reshape(shape)

    return context, np.array(
        [
            np.hstack([block(time, band) for band in context.provided_coarse_chan_indices])
            for time in context.provided_timestep_indices
        ]
    )


def verify_output():
    for path in Path("out").iterdir():
        assert "verification OK" in run(tool("fitsverify"), "-q", path).stdout


@pytest.mark.parametrize("layout", LAYOUTS)
def test_mwalib_reads_the_sums_of_a_picket_fence(revis, data, layout):
    metafits = shortened(data / "mwa" / f"{PICKET_OBSID}.metafits", 5)
    tiles = mwa.read_tiles(metafits)
    bands = {channel: mwa.noise(20, channel) for channel in (62, 126, 139, 188)}
    for channel, packed in bands.items():
        mwa.write_dat(packed, 3, channel, first_step=9990, obsid=PICKET_OBSID)
    job = [".", "--metafits", metafits, "--start=999ms", "--duration=2ms", "-t1ms", "-c64", "--raw"]
    summary = revis.correlate(*job, "--format", layout, "-o", "out")
    revis("correlate", *job, "-o", "out.uvh5")

    endings = {
        "mwax-fits": ["ch062_000", "ch126_000", "ch139_000", "ch188_000"],
        "gpubox": ["gpubox01_00", "gpubox16_00", "gpubox24_00", "gpubox17_00"],
    }[layout]
    names = [f"out/{PICKET_OBSID}_20150630071835_{ending}.fits" for ending in endings]
    assert summary["outputs"] == [*names, f"out/{PICKET_OBSID}.metafits"]
    assert summary["output_bytes"] == sum(Path(name).stat().st_size for name in names)

    context, values = read_with_mwalib()
    channels = [context.coarse_chans[i] for i in context.provided_coarse_chan_indices]
    assert [channel.rec_chan_number for channel in channels] == list(bands)
    steps = context.timesteps
    starts_ms = [steps[i].unix_time_ms for i in context.provided_timestep_indices]
    assert starts_ms == [1435648715_999, 1435648716_000]
    assert [antenna.tile_name for antenna in context.metafits_context.antennas] == list(tiles.names)
    expected = mwa.correlate(list(bands.values()), tiles.positions, 10, 64, mwa.FITS_PRODUCTS)
    assert np.array_equal(values, expected.sums)
    assert np.array_equal(values[..., [0, 3, 1, 2]], read_uvh5("out.uvh5").values.conj())
    verify_output()


@pytest.mark.parametrize("chosen", [[77], [0, 9, 10, 64, 127]], ids=["one", "five"])
def test_mwax_layout_of_some_antennas_with_losses(revis, metafits, chosen):
    tiles = mwa.read_tiles(metafits)
    packed = mwa.noise(95)
    packed[10:50, 16:48, 64:192] = 0
    selection = [*mwa.write_dat(packed), mwa.selecting(tiles, chosen), "--duration=9.5ms"]
    options = ["--metafits", metafits, "-t2ms", "--format=mwax-fits", "-o", "out"]
    revis("correlate", *selection, *options)

    context, values = read_with_mwalib()
    names = [antenna.tile_name for antenna in context.metafits_context.antennas]
    assert names == list(tiles.names[chosen])
    expected = mwa.correlate([packed], tiles.positions[chosen], 20, 1, mwa.FITS_PRODUCTS)
    np.testing.assert_allclose(values, expected.means * mwa.RATE, rtol=2e-7)
    weights = [context.read_weights_by_baseline(t, 0) for t in context.provided_timestep_indices]
    np.testing.assert_allclose(np.ravel(weights), expected.weights.mean(axis=2).ravel(), rtol=2e-7)
    assert np.array_equal(context.get_fine_chan_freqs_hz_array([0]), mwa.frequencies_hz([109], 1))
    verify_output()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_simulators_metafits_serves_and_values_are_per_second(fast_revis, layout):
    fast_revis("simulate", "mwa", "-o", "sky", "--duration=2ms", "--bands=140")
    job = ["sky", "--duration=2ms", "-t2ms", "-c4"]
    fast_revis("correlate", *job, "--format", layout, "-o", "out")
    fast_revis("correlate", *job, *mwa.UNCORRECTED, "-o", "out.uvh5")
    context, values = read_with_mwalib()
    means = read_uvh5("out.uvh5").values.conj()
    np.testing.assert_allclose(values[..., [0, 3, 1, 2]], means * mwa.RATE, rtol=3e-7)
    true_hz = mwa.frequencies_hz([140], 4)
    labels_hz = context.get_fine_chan_freqs_hz_array(context.provided_coarse_chan_indices)
    assert np.array_equal(labels_hz, true_hz - {"mwax-fits": 15e3, "gpubox": 0}[layout])
    verify_output()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_pyuvdata_reads_what_the_uvh5_holds(fast_revis, metafits, layout, monkeypatch):
    sites = SiteRegistry()  # or astropy would go to the network for it
    sites.add_site(["mwa"], EarthLocation.from_geodetic(116.6708152361, -26.7033194056, 377.827))
    monkeypatch.setattr(EarthLocation, "_site_registry", sites, raising=False)
    mwa.write_dat(mwa.noise(10), channel=130)
    job = [".", "--metafits", metafits, "--duration=0.5s", "-t0.25s", "-c16", "--raw"]
    fast_revis("correlate", *job, "--format", layout, "-o", "out")
    fast_revis("correlate", *job, "-o", "out.uvh5")

    output_metafits, files = written()
    untouched = ["correct_cable_len", "remove_dig_gains", "remove_coarse_band", "flag_init"]
    untouched += ["remove_flagged_ants", "flag_small_auto_ants"]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "some coarse channel files were not submitted")
        theirs = UVData.from_file([output_metafits, *files], **dict.fromkeys(untouched, False))
    ours = open_strictly("out.uvh5")
    assert np.array_equal(theirs.baseline_array, ours.baseline_array)
    assert np.array_equal(theirs.polarization_array, ours.polarization_array)
    assert np.abs(theirs.time_array - ours.time_array).max() * 86400 < 1e-4
    np.testing.assert_allclose(theirs.uvw_array, ours.uvw_array, atol=1e-3)
    shift_hz = {"mwax-fits": 75e3, "gpubox": 0}[layout]
    np.testing.assert_allclose(theirs.freq_array, ours.freq_array - shift_hz, rtol=0, atol=1e-3)
    assert np.array_equal(theirs.data_array, ours.data_array)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_history_cards_join_to_json(revis, layout):
    mwa.write_metafits()
    directory = Path('it\'s "long" ünïcode' + " " * 150 + "x")
    directory.mkdir()
    [path] = mwa.write_dat(mwa.noise(5), directory=directory)
    command = ["correlate", str(path), "--duration=1ms", "-c128", "--format", layout, "-o", "out"]
    revis(*command)
    header = fits.getheader(written()[1][0])
    record = json.loads("".join(header["HISTORY"]))
    assert record["command"][1:] == command
    assert record["inputs"] == [str(path)]
    assert header["NSAMPLES"] == 10 * mwa.STEP_BYTES
    lost = {header.comments[key]: header[key] for key in header["NLOST*"] if header[key]}
    assert lost == {"lost: short_file": 5 * mwa.STEP_BYTES}
    verify_output()


@pytest.mark.parametrize(
    ("layout", "option", "remedy"),
    [
        ("mwax-fits", "--precision=double", "--precision"),
        ("mwax-fits", "-c3", "equal width"),
        ("mwax-fits", "--spectra=15", "whole milliseconds"),
        ("gpubox", "--start=100us", "whole milliseconds"),
        ("gpubox", "--select-antennas=T001", "128 tiles"),
    ],
)
def test_what_a_layout_cannot_hold_is_refused(revis, layout, option, remedy):
    mwa.write_metafits()
    mwa.write_dat(mwa.noise(1))
    refusal = revis("correlate", ".", option, "--format", layout, "-o", "out", status=2).stderr
    assert remedy in refusal
    assert not Path("out").exists()

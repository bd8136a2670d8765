"""From simulated voltages to a candidate, and back to where it came from."""

import mwa
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from spectra import K, fold, search
from test_beam import FENGINES
from visibilities import read_uvh5


def brightest(revis, *job):
    revis("correlate", *job, "-o", "burst.uvh5", "--overwrite")
    revis("image", "burst.uvh5", "-o", "burst.fits", "--size=512", "--scale=1arcmin", "--overwrite")
    pixels, header = fits.getdata("burst.fits", header=True, memmap=False)
    row, column = np.unravel_index(np.nanargmax(pixels), pixels.shape[-2:])
    return WCS(header).celestial.pixel_to_world(column, row), pixels.max() / pixels.std()


def test_a_burst_is_found_and_placed(fast_revis):
    revis, truth = fast_revis, SkyCoord(352.5, -25.4, unit="deg")
    burst = "--burst=dm=100,time=0.3s,width=5ms,power=0.03"
    revis("simulate", "mwa", "-o", "sky", "--source=352.5,-25.4", burst)
    revis("beam", "sky", "--incoherent", "-t1ms", "-o", "beam.fil")
    top = search(revis, "beam.fil", "--dm=0:150")["pulses"][0]
    assert top["dm"] == pytest.approx(100, abs=2) and top["time_s"] == pytest.approx(0.3, abs=4e-3)

    window = [f"--start={top['time_s'] - 0.005:.4f}s", "--duration=10ms", "-t10ms"]
    job = ["sky", *window, "-f40kHz", "--phase-centre=351,-26"]
    place, contrast = brightest(revis, *job, f"--dm={top['dm']}")
    assert place.separation(truth).arcmin < 1
    assert contrast > 2 * brightest(revis, *job)[1]


@pytest.mark.parametrize("reference", [[], ["--dm-reference=141MHz"]])
def test_each_channel_is_delayed_by_its_sweep(revis, reference):
    bands = [mwa.noise(150, channel) for channel in (109, 110)]
    for packed, channel in zip(bands, (109, 110), strict=True):
        mwa.write_dat(packed, channel=channel)
    tiles = mwa.write_metafits()
    job = [".", mwa.selecting(tiles), "--start=3ms", "--duration=3ms", "--spectra=10", "-c32"]
    out = mwa.correlate_raw(revis, *job, "--dm=0.9", *reference)
    mhz = mwa.frequencies_hz([109, 110], 32).repeat(32) / 1e6
    delays = K * 0.9 * (mhz**-2 - (141 if reference else out.freqs_hz[-1] / 1e6) ** -2) * mwa.RATE
    times = 30 + np.arange(30)[:, None] + delays.round().astype(int)
    moved = np.concatenate(bands, 1)[times, np.arange(256)]
    mwa.assert_exact(out, mwa.correlate(np.split(moved, 2, 1), tiles.positions[mwa.FEW], 10, 32))


def test_a_simulated_pulsar_in_a_tied_beam(fast_revis):
    pulsar = "--pulsar=period=23ms,dm=300,width=2ms,power=0.3"
    fast_revis("simulate", "spead", "-o", "sky", "--duration=1s", "--channels=32", pulsar)
    fast_revis("beam", *FENGINES, "-t250us", "-o", "beam.sf")
    [best] = fold(fast_revis, "beam.sf", "--period=23.1ms", "--dm=300")
    assert best["snr"] > 20 and best["period_s"] == pytest.approx(0.023, abs=2e-5)


def test_a_simulated_filterbank(revis):
    signals = [
        "--pulsar=period=9ms,dm=30,accel=8000,power=0.1",
        "--burst=dm=250,time=2s,width=3ms,power=1",
    ]
    revis("simulate", "filterbank", "-o", "sky", "--nchan=64", *signals)
    top = search(revis, "sky/beam.fil", "--dm=200:300", "--no-periodic")["pulses"][0]
    assert top["dm"] == pytest.approx(250, abs=3) and top["time_s"] == pytest.approx(2, abs=3e-3)
    [best] = fold(revis, "sky/beam.fil", "--period=9ms", "--dm=30", "--accel=7000")
    assert best["accel_m_s2"] == pytest.approx(8000, abs=500) and abs(best["dm"] - 30) < 1


def test_uvh5_records_the_dm(revis):
    mwa.write_dat(mwa.noise(40))
    job = [".", mwa.selecting(mwa.write_metafits()), "--duration=1ms", "--phase-centre=zenith"]
    assert revis.correlate(*job, "--dm=0.5", "-o", "out.uvh5")["dispersion"]["dm"] == 0.5
    assert '"dm": 0.5' in read_uvh5("out.uvh5").history.replace('":0', '": 0')

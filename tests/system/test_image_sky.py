"""Signs and coordinates of images and models, against pyuvdata, astropy and the simulated sky."""

import json
from pathlib import Path

import numpy as np
import pytest
from astropy.coordinates import EarthLocation, SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from imaging import make_image, predict
from PIL import Image
from pyuvdata import Telescope, UVData
from pyuvdata.utils import ECEF_from_ENU
from visibilities import open_strictly

CENTRE = SkyCoord(359, -50, unit="deg")
SOURCE = SkyCoord(5.3, -47.1, unit="deg")


def observe(source):
    """A source of 3 Jy: constant values when phased to it, which pyuvdata moves to the centre."""
    site = EarthLocation.from_geodetic(116.67, -26.7, 377)
    enu = np.random.default_rng(1).uniform(-1, 1, (16, 3)) * [150, 150, 5]
    places = ECEF_from_ENU(enu, center_loc=site) - [part.value for part in site.geocentric]
    telescope = Telescope.new(
        name="test",
        instrument="test",
        location=site,
        antenna_positions=dict(enumerate(places)),
        mount_type="phased",
        x_orientation="east",
        feeds=["x", "y"],
        update_from_known=False,
    )
    data = UVData.new(
        freq_array=150e6 + 1e6 * np.arange(4),
        polarization_array=np.array([-5, -6, -7, -8]),
        times=2458443.08 + 8 * np.arange(3) / 86400,
        telescope=telescope,
        empty=True,
    )
    data.phase(ra=source.ra.rad, dec=source.dec.rad, cat_name="source")
    data.data_array[..., :2] = 3
    data.phase(ra=CENTRE.ra.rad, dec=CENTRE.dec.rad, cat_name="centre")
    data.flag_array[5] = True
    data.write_uvh5("in.uvh5", clobber=True)
    return data


def assert_peak_at(source, image, summary):
    wcs, peak = WCS(fits.getheader("out.fits")).celestial, summary["peak"]
    assert np.unravel_index(image.argmax(), image.shape) == (peak["y"], peak["x"])
    assert np.rint(wcs.world_to_pixel(source)).tolist() == [peak["x"], peak["y"]]
    found = SkyCoord(peak["ra_deg"], peak["dec_deg"], unit="deg")
    assert found.separation(source).deg < summary["images"][0]["beam_minor_deg"] / 30


def test_pyuvdata_s_source_is_where_the_wcs_and_the_picture_say(revis):
    observe(SOURCE)
    image, summary = make_image(revis, "in.uvh5", "--png=out.png", size=None)
    assert_peak_at(SOURCE, image, summary)
    assert 2.7 < image.max() < 3.001
    assert summary["n_too_long"] == 0

    picture = np.array(Image.open("out.png").convert("L"))[::-1]
    assert picture.shape == image.shape
    assert picture[summary["peak"]["y"], summary["peak"]["x"]] == 255
    assert np.corrcoef(picture.flat, image.flat)[0, 1] > 0.9


def test_a_model_gives_pyuvdata_s_visibilities(revis):
    observe(SOURCE)
    make_image(revis, "in.uvh5", size=128, scale_deg=0.1)
    model, header = fits.getdata("out.fits", header=True)
    model[:] = 0
    model[0, 0, 100, 20] = 3
    fits.writeto("model.fits", model, header)
    want = observe(WCS(header).celestial.pixel_to_world(20, 100))
    predict(revis)
    got = open_strictly("out.uvh5")
    # pyuvdata allows for aberration, which changes across the field by 1e-4 of the offset.
    assert abs(got.data_array - want.data_array).max() < 0.05
    assert got.history.startswith(want.history)
    assert "model.fits" in got.history
    got.data_array, got.history = want.data_array, want.history
    assert got == want


@pytest.mark.parametrize("name", ["sky.uvh5", "sky.uvfits"])
def test_the_simulated_sky(fast_revis, name):
    fast_revis("simulate", "mwa", "-o", "sky")
    fast_revis("correlate", "sky", "--duration=0.1s", "-f320kHz", "-o", name)
    truth = json.loads(Path("sky/truth.json").read_text())["sources"][0]
    source = SkyCoord(truth["ra_deg"], truth["dec_deg"], unit="deg")
    assert_peak_at(source, *make_image(fast_revis, name, size=None))

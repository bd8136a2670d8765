"""From voltages that NumPy wrote under real metafits, to WSClean's image and to ours."""

import astropy.units as u
import mwa
import mwax
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from harness import ENVIRONMENT, run, tool
from pyuvdata import UVData
from visibilities import open_strictly

import sky

SECOND, DURATION_S, SIZE = 8, 0.01, 256
ONE_BLAS_THREAD = ENVIRONMENT | {"OPENBLAS_NUM_THREADS": "1"}  # or WSClean refuses to run


class Scene:
    """One source, some pixels from the pointing, as the chosen tiles of a metafits receive it."""

    def __init__(self, metafits, channel, chosen, pixel):
        header, rows = fits.getheader(metafits), fits.getdata(metafits, "TILEDATA")
        self.tiles, self.obsid = mwa.read_tiles(metafits), header["GPSTIME"]
        self.channel, self.chosen, self.pixel = channel, chosen, pixel
        centre = [header.get(f"{key}PHASE", header[key]) for key in ("RA", "DEC")]
        self.source = SkyCoord(*centre, unit="deg").directional_offset_by(50 * u.deg, 90.3 * pixel)
        self.options = ["--metafits", metafits, mwa.selecting(self.tiles, chosen)]

        place = self.source.ra.deg, self.source.dec.deg
        turned_s = DURATION_S / 2 + header["DUT1"]
        [self.delays_s] = sky.delays_s(self.tiles, place, self.obsid + SECOND, turned_s)
        band = sorted(map(int, header["CHANNELS"].split(","))).index(channel)
        rows = rows[np.lexsort((rows["Pol"], rows["Antenna"]))]
        self.gains = rows["Gains"][:, band].reshape(-1, 2) / 64

    def response(self, offsets_hz):
        """[chosen tile][polarisation][frequency]"""
        turns = self.delays_s[self.chosen, :, None] * (self.channel * 1.28e6 + offsets_hz)
        return self.gains[self.chosen, :, None] * np.exp(-2j * np.pi * turns)


def write_dat(scene, rng):
    n_steps = round(DURATION_S * mwa.RATE)
    response = scene.response((np.arange(mwa.N_CHANS) - 64) * 10e3)
    level = 2.5 / scene.gains[scene.chosen].max()
    voltages = level * response * sky.gaussian(rng, n_steps, 1, 2, mwa.N_CHANS)
    real, imag = (x.round().clip(-7, 7).astype(int) & 15 for x in (voltages.real, voltages.imag))
    packed = mwa.noise(n_steps)
    packed[:, :, scene.tiles.positions[scene.chosen]] = np.moveaxis(real | imag << 4, -1, 1)
    return mwa.write_dat(packed, SECOND, scene.channel, obsid=scene.obsid)[0]


def write_sub(scene, rng):
    period = round(2 * DURATION_S * mwax.RATE)
    response = scene.response(np.fft.fftfreq(period, 1 / mwax.RATE))
    level = 30 / scene.gains[scene.chosen].max()
    voltages = np.fft.ifft(level * response * sky.gaussian(rng, 2, period), norm="ortho")
    rows = list((2 * scene.chosen[:, None] + [0, 1]).ravel())
    stored = mwax.from_array(voltages.reshape(len(rows), -1), SECOND * mwax.RATE)
    return mwax.write_sub(
        lambda row, first, end: stored(rows.index(row), first, end),
        scene.tiles.numbers,
        SECOND,
        scene.channel,
        obsid=scene.obsid,
        n_blocks=1,
        rows=rows,
    )


def peak_of(path):
    """Its height and direction, from a parabola along each axis."""
    image, header = fits.getdata(path, header=True)
    image = image.squeeze()
    y, x = np.unravel_index(image.argmax(), image.shape)
    cuts = image[y, x - 1 : x + 2], image[y - 1 : y + 2, x]
    dx, dy = ((a - c) / (2 * (a - 2 * b + c)) for a, b, c in cuts)
    return image.max(), WCS(header, fix=False).celestial.pixel_to_world(x + dx, y + dy)


# Near a pole, pyuvdata's own north is a minute of arc out, which is 1 m on the longest baselines.
@pytest.mark.filterwarnings("ignore:The uvw_array does not match", "ignore:Writing in the MS")
@pytest.mark.parametrize(
    ("write", "metafits", "channel", "pixel_arcsec"),
    [
        (write_dat, "1119683928.metafits", 139, 30),
        (write_sub, "1363085416_metafits.fits", 165, 15),
    ],
    ids=["dat", "sub"],
)
def test_a_source_lands_in_its_place(fast_revis, data, write, metafits, channel, pixel_arcsec):
    metafits = data / "mwa" / metafits
    chosen = np.flatnonzero(~mwa.read_tiles(metafits).flagged)[::4]
    scene = Scene(metafits, channel, chosen, pixel_arcsec * u.arcsec)
    job = [write(scene, np.random.default_rng(0)), *scene.options, "-f80kHz"]
    job += [f"--duration={DURATION_S}s", f"-t{DURATION_S}s"]
    fast_revis("correlate", *job, "-o", "sky.uvfits")
    fast_revis("correlate", *job, "-o", "sky.uvh5")

    for vis in ("uvh5", "uvfits"):
        UVData.from_file(f"sky.{vis}").write_ms(f"{vis}.ms")  # the tutorial's route
        grid = ["-size", SIZE, SIZE, "-scale", f"{pixel_arcsec}asec", "-weight", "natural"]
        run(tool("wsclean"), "-j", 1, "-name", vis, *grid, f"{vis}.ms", env=ONE_BLAS_THREAD)
        grid = [f"--size={SIZE}", f"--scale={pixel_arcsec}arcsec"]
        fast_revis("image", f"sky.{vis}", "-o", f"{vis}.fits", *grid)

    observation = open_strictly("sky.uvh5")
    longest = np.hypot(*observation.uvw_array.T[:2]).max() * channel * 1.28e6 / mwa.LIGHT_M_S
    crosses = observation.ant_1_array != observation.ant_2_array
    amplitudes = np.abs(observation.data_array[crosses, :, :2]).mean(axis=1)
    assert scene.gains[chosen].std() > 0.03 * scene.gains[chosen].mean()
    assert (amplitudes.std(axis=0) < 0.02 * amplitudes.mean(axis=0)).all()
    for path in ("uvh5-dirty.fits", "uvfits-dirty.fits", "uvh5.fits", "uvfits.fits"):
        height, place = peak_of(path)
        assert place.separation(scene.source).rad < 0.1 / longest, path
        assert height == pytest.approx(amplitudes.mean(), rel=0.1), path

    fast_revis("correlate", *job, "--no-cable-delays", "-o", "sky.uvfits", "--overwrite")
    fast_revis("image", "sky.uvfits", "-o", "blurred.fits", *grid)
    assert fits.getdata("blurred.fits").max() < 0.5 * amplitudes.mean()

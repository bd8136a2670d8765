"""Small files of visibilities for the imager, and the direct sums that define its answers."""

import json

import h5py
import numpy as np
from astropy.io import fits

LIGHT_M_S = 299792458.0
CENTRE_DEG = (350.0, -60.0)
START_JD = 2458443.25
XX, YY, XY, YX = range(4)


class Table:
    """Noise on random baselines that crowd the centre. Every tenth row is an autocorrelation."""

    def __init__(self, n_rows=300, freqs_hz=(150e6, 151e6, 152e6), uvw_m=(45, 45, 60), seed=1):
        rng = np.random.default_rng(seed)
        self.freqs_hz = np.array(freqs_hz, float)
        self.is_auto = np.arange(n_rows) % 10 == 3
        self.uvw_m = rng.uniform(-1, 1, (n_rows, 3)) * rng.random((n_rows, 1)) * uvw_m
        self.uvw_m[self.is_auto] = 0
        self.steps = np.arange(n_rows) * 5 // n_rows  # of 2 s
        shape = (n_rows, len(freqs_hz), 4)
        self.values = rng.normal(size=(*shape, 2)).astype("f4").view("c8")[..., 0]
        self.weights = rng.uniform(0.2, 1, shape).astype("f4")
        self.flags = rng.random(shape) < 0.05

    def write(self, path="in.uvh5", chunks=None, **header):
        """Only what the imager reads. A header item of None is left out."""
        items = {
            "uvw_array": self.uvw_m,
            "time_array": START_JD + (2 * self.steps + 1) / 86400,
            "ant_1_array": np.zeros(len(self.steps), int),
            "ant_2_array": 1 - self.is_auto,
            "freq_array": self.freqs_hz,
            "channel_width": np.full(len(self.freqs_hz), 1e6),
            "polarization_array": [-5, -6, -7, -8],
            "phase_center_id_array": np.full(len(self.steps), 7),
            "cat_type": "sidereal",
            "cat_frame": "icrs",
            "cat_lon": np.radians(CENTRE_DEG[0]),
            "cat_lat": np.radians(CENTRE_DEG[1]),
        } | header
        data = {"visdata": self.values, "nsamples": self.weights, "flags": self.flags}
        with h5py.File(path, "w") as file:
            for name, value in items.items():
                group = "Header/phase_center_catalog/7" if name.startswith("cat_") else "Header"
                if value is not None:
                    file[f"{group}/{name}"] = value
            for name, value in data.items():
                file.create_dataset(f"Data/{name}", data=value, chunks=chunks)
        return path

    @property
    def uvw(self):
        """In wavelengths, as [row][channel][axis]."""
        return self.uvw_m[:, None] * self.freqs_hz[:, None] / LIGHT_M_S

    def stokes(self, wanted=True):
        """The uvw, values and weights of the usable Stokes I visibilities."""
        hands = self.weights[..., :2].astype(float)
        values = self.values[..., :2].astype(complex).mean(-1)
        good = ~self.flags[..., :2].any(-1) & (hands > 0).all(-1) & np.isfinite(values)
        good &= ~self.is_auto[:, None] & wanted
        return self.uvw[good], values[good], 2 / (1 / hands[good]).sum(-1)


def directions(size, scale_deg):
    """(l, m, n - 1) as [row][column][axis], which is NaN beyond the horizon."""
    offsets = (np.arange(size) - size // 2) * np.radians(scale_deg)
    east, north = np.meshgrid(-offsets, offsets)
    square = 1 - east**2 - north**2
    return np.stack([east, north, np.sqrt(np.where(square > 0, square, np.nan)) - 1], axis=-1)


def direct_image(uvw, values, weights, towards):
    turns = towards @ uvw.T
    return (np.exp(-2j * np.pi * turns) @ (weights * values)).real / weights.sum()


def relative_error(got, want):
    assert (np.isnan(got) == np.isnan(want)).all()
    return np.sqrt(np.nansum(abs(got - want) ** 2) / np.nansum(abs(want) ** 2))


def make_image(revis, *arguments, size=32, scale_deg=1.0, **options):
    """Gives the pixels, without axes of length 1, and the summary."""
    shape = ["--size", size, "--scale", f"{scale_deg}deg"] if size else []
    job = [*arguments, *shape, "-o", "out.fits", "--overwrite", "--summary=-"]
    summary = json.loads(revis("image", *job, **options).stdout)
    return fits.getdata("out.fits", memmap=False).squeeze().astype(float), summary


def write_model(pixels, scale_deg=1.0, path="model.fits", **keys):
    height, width = pixels.shape[-2:]
    header = {
        "CTYPE1": "RA---SIN",
        "CTYPE2": "DEC--SIN",
        "CRVAL1": CENTRE_DEG[0],
        "CRVAL2": CENTRE_DEG[1],
        "CRPIX1": width // 2 + 1,
        "CRPIX2": height // 2 + 1,
        "CDELT1": -scale_deg,
        "CDELT2": scale_deg,
    }
    fits.writeto(path, pixels, fits.Header(header | keys), overwrite=True)
    return path


def predict(revis, *arguments):
    revis("image", "in.uvh5", "--predict=model.fits", "-o", "out.uvh5", "--overwrite", *arguments)
    with h5py.File("out.uvh5") as file:
        return file["Data/visdata"][:].astype(complex)

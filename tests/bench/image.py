"""`revis image` beside ducc0's wgridder: 2 million visibilities to 2048 x 2048 pixels at 1e-4.

revis reads four products from a UVH5 file and writes FITS; ducc0 is handed Stokes I in memory.
"""

import os
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from astropy.io import fits
from ducc0 import wgridder
from timing import CORES, REVIS, best_s, print_seconds, row, run

SIZE, SCALE_ARCSEC, ACCURACY = 2048, 40, 1e-4
SCALE_RAD = np.radians(SCALE_ARCSEC / 3600)
FREQS_HZ = 150e6 + 0.64e6 * np.arange(32)
LIGHT_M_S = 299792458.0
HOUR_ANGLES_DEG = {"near the zenith": 3, "low": 45}


def observe(hour_angle_deg):
    """128 tiles with a crowded core, up to 3 km apart, at 8 times, with a source in noise."""
    rng = np.random.default_rng(1)
    places = np.geomspace(15, 1500, 128) * np.exp(2j * np.pi * rng.random(128))
    first, second = np.triu_indices(128, 1)
    east, north = (places[second] - places[first]).real, (places[second] - places[first]).imag
    dec = np.radians(-26.7)  # and the latitude
    x, y, z = -north * np.sin(dec), east, north * np.cos(dec)
    h = np.radians(hour_angle_deg + 0.5 * np.arange(8))[:, None]
    towards = x * np.cos(h) - y * np.sin(h)
    u, v = x * np.sin(h) + y * np.cos(h), z * np.cos(dec) - towards * np.sin(dec)
    uvw = np.stack([u, v, towards * np.cos(dec) + z * np.sin(dec)], axis=-1).reshape(-1, 3)
    noise = rng.normal(size=(len(uvw), len(FREQS_HZ), 2)) @ [1, 1j]
    return uvw, (fringes(uvw, 1500, 700) + noise).astype("c8"), np.tile([first, second], 8)


def fringes(uvw, column, row):
    east, north = (SIZE // 2 - column) * SCALE_RAD, (row - SIZE // 2) * SCALE_RAD
    path_m = uvw @ [east, north, np.sqrt(1 - east**2 - north**2) - 1]
    return np.exp(2j * np.pi * np.outer(path_m, FREQS_HZ / LIGHT_M_S))


def write(path, uvw, values, antennas):
    shape = (*values.shape, 4)
    items = {
        "Data/visdata": values[..., None] * np.array([1, 1, 0, 0], "f4"),
        "Data/flags": np.zeros(shape, bool),
        "Data/nsamples": np.ones(shape, "f4"),
        "Header/uvw_array": uvw,
        "Header/time_array": 2458443 + np.repeat(np.arange(8), len(uvw) // 8) / 720,
        "Header/ant_1_array": antennas[0],
        "Header/ant_2_array": antennas[1],
        "Header/freq_array": FREQS_HZ,
        "Header/channel_width": 0.64e6,
        "Header/polarization_array": [-5, -6, -7, -8],
        "Header/phase_type": "phased",
        "Header/phase_center_ra": 0.5,
        "Header/phase_center_dec": np.radians(-26.7),
    }
    with h5py.File(path, "w") as file:
        file.update(items)


class Case:
    def __init__(self, directory, hour_angle_deg):
        self.uvw, self.values, antennas = observe(hour_angle_deg)
        self.input = directory / f"{hour_angle_deg}.uvh5"
        self.output = self.input.with_suffix(".fits")
        write(self.input, self.uvw, self.values, antennas)

    def revis(self, cores=CORES[:1]):
        shape = [f"--size={SIZE}", f"--scale={SCALE_ARCSEC}arcsec", f"--accuracy={ACCURACY}"]
        job = ["image", self.input, "-o", self.output, "--overwrite", "--device=cpu", "-v"]
        return run(REVIS, *job, *shape, cores=cores)

    def ducc0_s(self):
        os.sched_setaffinity(0, CORES[:1])
        began = time.process_time()
        self.theirs = wgridder.vis2dirty(
            uvw=self.uvw * [1, -1, 1],
            freq=FREQS_HZ,
            vis=self.values,
            npix_x=SIZE,
            npix_y=SIZE,
            pixsize_x=SCALE_RAD,
            pixsize_y=SCALE_RAD,
            epsilon=ACCURACY,
            do_wgridding=True,
            divide_by_n=False,
            nthreads=1,
        )
        return time.process_time() - began

    def errors(self):
        """Of revis and ducc0 at some pixels, as an rms over that of the image."""
        pixels = np.random.default_rng(2).integers(SIZE, size=(2, 40))
        direct = [np.vdot(fringes(self.uvw, *p), self.values).real for p in pixels.T]
        images = [fits.getdata(self.output)[0, 0].T * self.values.size, self.theirs]
        return [np.std(image[*pixels] - direct) / np.std(image) for image in images]


def main(directory):
    cases = {name: Case(directory, angle) for name, angle in HOUR_ANGLES_DEG.items()}
    trials = {}
    for name, case in cases.items():
        trials[f"revis, {name}"] = lambda case=case: case.revis().cpu_s
        trials[f"ducc0, {name}"] = case.ducc0_s
        trials[f"revis, {name}, wall on all"] = lambda case=case: case.revis(CORES).wall_s
    seconds = best_s(trials)
    print_seconds(cases["low"].revis().text.split("kernel: ")[1].split(";")[0], seconds)
    for name, case in cases.items():
        ratio = seconds[f"revis, {name}"] / seconds[f"ducc0, {name}"]
        row(f"{name}: revis / ducc0", ratio, "at most 1")
        for who, error in zip(["revis", "ducc0"], case.errors(), strict=True):
            row(f"{name}: error of {who} / accuracy", error / ACCURACY, "at most 1")


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch))

"""Writes station dumps as the AAVS recorder does. Voltages are int8 [time][input][re, im]."""

from pathlib import Path

import h5py
import numpy as np

START_UNIX = 1642505581.25
SAMPLE_S, SPACING_HZ, CHANNEL = 1.08e-6, 781_250, 204
SAMPLE = np.dtype([("real", np.int8), ("imag", np.int8)])


def noise(n_samples, n_antennas=32, seed=0):
    return np.random.default_rng(seed).integers(-128, 128, (n_samples, 2 * n_antennas, 2), np.int8)


def name(tile=None, part=0, ending=".hdf5"):
    return f"channel_cont_{'' if tile is None else f'{tile}_'}20220118_41581_{part}{ending}"


def write_hdf5(voltages, tile=None, part=0, times=None, buffer=100, storage=None, **attributes):
    """A tile's file, or a merged one. `times` count samples from the start, for each row."""
    n_rows, n_columns, _ = voltages.shape
    stamps = START_UNIX + SAMPLE_S * (np.arange(n_rows) if times is None else np.asarray(times))
    if storage is None:
        appended = {"chunks": (buffer, n_columns), "maxshape": (None, n_columns)}
        storage = {} if tile is None else appended
    with h5py.File(name(tile, part), "w") as file:
        root = file.create_dataset("root", (1,), "float16", chunks=True)
        root.attrs.update(timestamp=START_UNIX, ts_start=stamps[0], ts_end=stamps[-1])
        root.attrs.update(n_antennas=16, n_pols=2, n_chans=1, n_samples=buffer, tsamp=SAMPLE_S)
        root.attrs.update({"tile_id": tile or 0, "channel_id": CHANNEL} | attributes)
        file.create_dataset("chan_/data", data=voltages.copy().view(SAMPLE)[..., 0], **storage)
        file["sample_timestamps/data"] = stamps[:, None]
    return name(tile, part)


def write_antennas(n_antennas, radius_m=18):
    """Returns their east, north and up."""
    enu_m = np.random.default_rng(1).uniform(-radius_m, radius_m, (n_antennas, 3)) * [1, 1, 0.01]
    lines = [f"Ant{a + 1:03}\t{e}\t{n}\t{u}\n" for a, (e, n, u) in enumerate(enu_m)]
    Path("antennas.txt").write_text("# name east north height\n" + "".join(lines))
    return enu_m

"""Writes calibration solutions. Matrices are complex, as [time][antenna][channel][2][2]."""

import struct
from pathlib import Path

import numpy as np
from astropy.io import fits


def random_jones(n_times, n_antennas, n_chans, seed=0):
    parts = np.random.default_rng(seed).normal(size=(n_times, n_antennas, n_chans, 2, 2, 2))
    return np.eye(2) + 0.2 * parts.view(complex)[..., 0]


def write_ocal(path, jones, start_gps_s=0, end_gps_s=0):
    header = struct.pack("<8s6I2d", b"MWAOCAL", 0, 0, *jones.shape[:3], 4, start_gps_s, end_gps_s)
    Path(path).write_bytes(header + jones.astype("<c16").tobytes())
    return Path(path)


def write_fits(path, jones, keys=None, flag_form="B", **changes):
    """As hyperdrive does. A keyword such as TILES={"Flag": [0, 1]} changes columns of that table.

    None leaves out a column or a table.
    """
    n_times, n_antennas, n_chans = jones.shape[:3]
    starts = 1.2e9 + 8 * np.arange(n_times) + 1
    tables = {
        "TIMEBLOCKS": {"Start": starts, "End": starts + 6, "Average": starts + 3},
        "TILES": {
            "Antenna": np.arange(n_antennas),
            "Flag": np.zeros(n_antennas, int),
            "TileName": [f"T{a:03}" for a in range(n_antennas)],
        },
        "CHANBLOCKS": {
            "Index": np.arange(n_chans),
            "Flag": np.zeros(n_chans, int),
            "Freq": 139e6 + 40e3 * np.arange(n_chans),
        },
    }
    forms = {"Antenna": "J", "Index": "J", "Flag": flag_form, "TileName": "8A"}
    reals = np.ascontiguousarray(jones, complex).view(float).reshape(*jones.shape[:3], 8)
    hdus = fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(reals, name="SOLUTIONS")])
    hdus[0].header.update(keys or {})
    for name, table in tables.items():
        if changes.get(name, {}) is not None:
            columns = [
                column(key, forms.get(key, "D"), values)
                for key, values in (table | changes.get(name, {})).items()
                if values is not None
            ]
            hdus.append(fits.BinTableHDU.from_columns(columns, name=name))
    hdus.writeto(path, overwrite=True)
    return Path(path)


def column(name, form, values):
    values = np.array(values, bool if form in "LX" else None)
    return fits.Column(name, form, array=values[:, None] if form == "X" else values)

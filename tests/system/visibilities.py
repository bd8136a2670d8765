"""Reads UVH5 output, with pyuvdata and with plain h5py."""

import warnings
from types import SimpleNamespace

import h5py
import numpy as np
from astropy.utils import iers
from pyuvdata import UVData

iers.conf.auto_download = False


def open_strictly(path):
    """As pyuvdata reads the file with every check on and any warning an error."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return UVData.from_file(str(path), strict_uvw_antpos_check=True, fix_autos=False)


def read_uvh5(path):
    """The arrays as stored, with `values`, `weights` and `flags` as [time][baseline][channel][pol].

    `first` and `second` give each baseline's antennas, as indices into `names`. A stored value
    is the sum of conj(v_first) * v_second.
    """
    with h5py.File(path, "r") as file:
        header = file["Header"]
        n_baselines = header["Nbls"][()]
        index_of = {number: i for i, number in enumerate(header["antenna_numbers"][:])}

        def by_time(dataset):
            return dataset[:].reshape(-1, n_baselines, *dataset.shape[1:])

        return SimpleNamespace(
            values=by_time(file["Data/visdata"]),
            weights=by_time(file["Data/nsamples"]),
            flags=by_time(file["Data/flags"]),
            names=[name.decode() for name in header["antenna_names"][:]],
            first=np.array([index_of[n] for n in header["ant_1_array"][:n_baselines]]),
            second=np.array([index_of[n] for n in header["ant_2_array"][:n_baselines]]),
            times_jd=by_time(header["time_array"])[:, 0],
            freqs_hz=header["freq_array"][:],
            widths_hz=header["channel_width"][:],
            history=header["history"][()].decode(),
        )

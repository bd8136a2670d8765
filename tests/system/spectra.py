"""Writes and reads filterbanks in NumPy, with dispersed pulses that owe nothing to revis."""

import json
import os
import struct
from pathlib import Path

import numpy as np
from harness import BUILD, ENVIRONMENT, run, tool

K = 1 / 2.41e-4
LIGHT_M_S = 299_792_458
INTEGERS = {"telescope_id", "machine_id", "data_type", "nchans", "nbits", "nifs", "nbeams", "ibeam"}
INTEGERS |= {"barycentric", "pulsarcentric"}
STRINGS = {"source_name", "rawdatafile"}
MEAN, SIGMA = 128, 16


def string(text):
    return struct.pack("<i", len(text)) + text.encode()


def header(**keys):
    parts = [string("HEADER_START")]
    for key, value in keys.items():
        form = "<i" if key in INTEGERS else "<b" if key == "signed" else "<d"
        parts += [string(key), string(value) if key in STRINGS else struct.pack(form, value)]
    return b"".join([*parts, string("HEADER_END")])


def read(path):
    """The header, and the values as [time][product][channel]."""
    with open(path, "rb") as file:

        def take(form):
            return struct.unpack(form, file.read(struct.calcsize(form)))[0]

        def word():
            return file.read(take("<i")).decode()

        keys = {}
        assert word() == "HEADER_START"
        while (key := word()) != "HEADER_END":
            keys[key] = word() if key in STRINGS else take("<i" if key in INTEGERS else "<d")
        values = np.fromfile(file, {8: "u1", 32: "<f4"}[keys["nbits"]])
    return keys, values.reshape(-1, keys["nifs"], keys["nchans"])


class Spectra:
    """Unit noise as `values`[time][channel], from the highest frequency down."""

    def __init__(self, n_times=16384, n_chans=64, sample_s=5e-4, top=1500, width=300, seed=0):
        self.sample_s, self.step = sample_s, -width / n_chans
        self.mhz = top + self.step * np.arange(n_chans)
        self.duration_s = n_times * sample_s
        self.values = np.random.default_rng(seed).standard_normal((n_times, n_chans), "f4")

    def add(self, shape, dm, snr):
        """`shape` is of the time at the top. A filter matched to it would give `snr`."""
        times = (np.arange(len(self.values)) + 0.5) * self.sample_s
        signal = shape(times[:, None] - K * dm * (self.mhz**-2.0 - self.mhz[0] ** -2.0))
        self.values += signal * snr / np.sqrt(((signal - signal.mean()) ** 2).sum())
        return self

    def add_pulse(self, time_s, dm, width_s, snr):
        """A box. Each sample has the part of it that it overlaps."""

        def shape(t):
            return np.clip((width_s + self.sample_s) / 2 - abs(t - time_s), 0, self.sample_s)

        return self.add(shape, dm, snr)

    def add_pulsar(self, period_s, dm, snr, duty=0.05, accel=0):
        """Boxes at phase 0.3. The period is that in the middle."""

        def shape(t):
            t = t - self.duration_s / 2
            phase = (t - accel * t * t / (2 * LIGHT_M_S)) / period_s
            away_s = abs((phase + 0.2) % 1 - 0.5) * period_s
            return np.clip((duty * period_s + self.sample_s) / 2 - away_s, 0, self.sample_s)

        return self.add(shape, dm, snr)

    def write(self, path="in.fil", bits=8, times=slice(None), ascending=False, **keys):
        values = self.values[times, :: -1 if ascending else 1]
        if bits < 32:
            scale = {1: 1, 2: 1, 4: 2.5, 8: SIGMA, 16: 2000}[bits]
            values = np.floor(values * scale + 2 ** (bits - 1)).clip(0, 2**bits - 1)
            values = values.astype("<u2" if bits == 16 else "u1")
        if bits < 8:
            values = values.reshape(-1, 8 // bits) << np.arange(0, 8, bits, dtype="u1")
            values = values.sum(1, dtype="u1")
        usual = {
            "source_name": "test",
            "data_type": 1,
            "nchans": len(self.mhz),
            "nbits": bits,
            "nifs": 1,
            "tstart": 60000 + (times.start or 0) * self.sample_s / 86400,
            "tsamp": self.sample_s,
            "fch1": self.mhz[-1 if ascending else 0],
            "foff": -self.step if ascending else self.step,
        }
        Path(path).write_bytes(header(**usual | keys) + values.tobytes())
        return path


def search(revis, *arguments):
    return json.loads(revis("search", "--json", *arguments).stdout)


def fold(revis, *arguments):
    return json.loads(revis("fold", "--json", *arguments).stdout)["candidates"]


def psrchive(program, *arguments):
    """The output of a program that is on the PATH, or that ./bootstrap installed."""
    own = BUILD / "psrchive" / "bin" / program
    path = Path(tool(own if own.exists() else program))
    tempo2 = os.environ.get("TEMPO2", str(path.parent.parent / "share" / "tempo2"))
    return run(path, *arguments, env=ENVIRONMENT | {"TEMPO2": tempo2})

"""Visibilities with known fringes, and the plain sums that define the search's answers."""

import json

import h5py
import numpy as np

START_JD = 2459471.875  # 2021-09-14T09:00:00
PRODUCTS = {"RR": -1, "LL": -2, "RL": -3, "LR": -4}


class Scene:
    """`values` are first * conj(second), as [time][baseline][band][channel][product].

    They start as noise with the variance that the autocorrelations, which are `power`, predict.
    """

    def __init__(self, n_antennas=3, lows_hz=(8.4e9,), n_chans=32, n_times=12, seed=1, **more):
        self.rng = np.random.default_rng(seed)
        self.width_hz, self.step_s = more.get("width_hz", 250e3), more.get("step_s", 0.5)
        self.products = more.get("products", ["RR"])
        self.names = [f"S{a}" for a in range(n_antennas)]
        self.first, self.second = np.triu_indices(n_antennas)
        self.is_auto = self.first == self.second
        self.freqs_hz = np.add.outer(lows_hz, np.arange(n_chans) * self.width_hz)
        self.times_s = (np.arange(n_times) + 0.5) * self.step_s
        self.power = np.broadcast_to(more.get("power", 1.0), self.freqs_hz.shape)
        shape = (n_times, len(self.first), *self.freqs_hz.shape, len(self.products))
        self.weights = np.ones(shape) * more.get("weights", 1)
        self.flags = np.zeros(shape, bool)
        noise = self.rng.normal(size=(*shape, 2)).view(complex)[..., 0]
        self.values = noise / np.sqrt(2 * self.weights * self.width_hz * self.step_s)
        self.values[:, self.is_auto] = 1 + np.sqrt(2) * self.values[:, self.is_auto].real
        self.values *= self.power[..., None]

    def correlation_of(self, snr):
        """That gives this SNR in one band."""
        return snr / np.sqrt(2 * self.width_hz * self.step_s * self.weights[:, 0, 0, :, 0].sum())

    def add(self, snr, offsets_s, rates=0.0, band_turns=0.0):
        """A source, seen by stations whose signals come so late in the middle of the scan."""
        late_s = np.asarray(offsets_s) + np.multiply.outer(
            self.from_middle_s, rates * np.ones(len(self.names))
        )
        delays_s = late_s[:, self.second] - late_s[:, self.first]
        turns = delays_s[..., None, None] * self.freqs_hz + np.reshape(band_turns, (-1, 1))
        signal = self.correlation_of(snr) * self.power * np.exp(2j * np.pi * turns)
        self.values[:, ~self.is_auto] += signal[:, ~self.is_auto, ..., None]
        return self

    def add_tones(self, share, spacing_hz, base_hz=0.0):
        """The same in every station, with this share of the power, and an FFT's skirts."""
        n_chans = self.freqs_hz.shape[1]
        for band, freqs_hz in enumerate(self.freqs_hz):
            counts = np.ceil((freqs_hz[[0, -1]] - base_hz) / spacing_hz)
            tones_hz = base_hz + spacing_hz * np.arange(*counts)
            each = np.sinc(np.subtract.outer(freqs_hz, tones_hz) / self.width_hz) ** 2
            self.values[:, :, band] += (share * n_chans * each.mean(1))[:, None]
        return self

    @property
    def from_middle_s(self):
        return self.times_s - (self.times_s[0] + self.times_s[-1]) / 2

    def rows(self):
        """The arrays of a UVH5 file that have a value for each row."""
        n_times, n_baselines = self.values.shape[:2]
        shape = (n_times * n_baselines, -1, len(self.products))
        return {
            "Header/time_array": np.repeat(START_JD + self.times_s / 86400, n_baselines),
            "Header/integration_time": np.full(shape[0], self.step_s),
            "Header/ant_1_array": np.tile(self.first, n_times),
            "Header/ant_2_array": np.tile(self.second, n_times),
            "Header/uvw_array": np.zeros((shape[0], 3)),
            "Header/phase_center_id_array": np.zeros(shape[0], int),
            "Data/visdata": self.values.conj().reshape(shape).astype("c8"),
            "Data/nsamples": self.weights.reshape(shape).astype("f4"),
            "Data/flags": self.flags.reshape(shape),
        }

    def write(self, path="in.uvh5", rows=None, autos=True, record=None, chunks=None):
        """Only what the search reads."""
        rows = rows or self.rows()
        kept = autos | (rows["Header/ant_1_array"] != rows["Header/ant_2_array"])
        n_bands, n_chans = self.freqs_hz.shape
        with h5py.File(path, "w") as file:
            for name, array in rows.items():
                file.create_dataset(
                    name, data=array[kept], chunks=chunks if "Data" in name else None
                )
            header = file["Header"]
            header["freq_array"] = self.freqs_hz.ravel()
            header["channel_width"] = np.full(self.freqs_hz.size, self.width_hz)
            header["flex_spw_id_array"] = np.repeat(np.arange(n_bands), n_chans)
            header["polarization_array"] = [PRODUCTS[name] for name in self.products]
            header["antenna_numbers"] = np.arange(len(self.names))
            header["antenna_names"] = self.names
            if record is not None:
                header["history"] = "Made up.\n" + json.dumps({"program": "revis"} | record)
            for number, name in enumerate(["3C 84", "OJ287"]):
                entry = {"name": name, "type": "sidereal", "frame": "icrs", "lon": 1.0, "lat": 0.5}
                for key, value in entry.items():
                    header[f"phase_center_catalog/{number}/cat_{key}"] = value
        return path

    def sums(self, fringe, delays_s, rates_hz):
        """The weighted mean of a search's values, at each of these [rate][delay]."""
        first, second = (self.names.index(name) for name in fringe["baseline"])
        (baseline,) = np.flatnonzero((self.first == first) & (self.second == second))
        part = np.s_[:, baseline, fringe["band"], :, self.products.index(fringe["pol"])]
        weights = self.weights[part] * ~self.flags[part]
        freqs_hz = self.freqs_hz[fringe["band"]]
        drifts = np.multiply.outer(
            rates_hz, np.outer(self.from_middle_s, freqs_hz / freqs_hz.mean())
        )
        spectra = (weights * self.values[part] * np.exp(-2j * np.pi * drifts)).sum(-2)
        slopes = np.exp(-2j * np.pi * np.outer(freqs_hz - freqs_hz.mean(), delays_s))
        return spectra @ slopes / weights.sum()

    def peak(self, fringe):
        """The delay, rate and mean at the highest point, from ever finer grids."""
        delay_s, rate_hz, spans = 0, 0, np.array([0.5 / self.width_hz, 0.5 / self.step_s])
        for n in 8 * max(self.freqs_hz.shape[1], len(self.times_s)), 21, 21, 21, 21:
            delays_s, rates_hz = ([delay_s, rate_hz] + np.outer(np.linspace(-1, 1, n), spans)).T
            sums = self.sums(fringe, delays_s, rates_hz)
            row, column = np.unravel_index(abs(sums).argmax(), sums.shape)
            delay_s, rate_hz, spans = delays_s[column], rates_hz[row], spans * 2 / (n - 1)
        return delay_s, rate_hz, sums[row, column]


def search(revis, *arguments, **options):
    return json.loads(revis("fringe", "--json", *arguments, **options).stdout)


def column(entries, key):
    return np.array([entry[key] for entry in entries])


def across(entries, per_station, names):
    """The second station's value less the first's, for each entry."""
    ends = np.array([[names.index(name) for name in entry["baseline"]] for entry in entries])
    return np.asarray(per_station)[ends[:, 1]] - np.asarray(per_station)[ends[:, 0]]

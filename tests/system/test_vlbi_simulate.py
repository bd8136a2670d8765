"""`revis simulate vdif --vlbi`, read by baseband and correlated in NumPy."""

import json
import re
from itertools import combinations
from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
import vdif
from astropy.time import Time
from baseband import vdif as baseband_vdif

TYPES = ["upper", "lower", "complex-upper", "complex-lower", "centred-upper", "centred-lower"]
CODES = ["Aa", "Ab", "Ac", "Ad", "Ae", "Af"]
WIDTH, DURATION, N_CHANS = 1e6, 0.064, 64
EDGE = slice(3, -3)  # of the channels, without those that the Doppler shift empties
POLARISED = 0.3 * np.exp(1j * np.radians(40))
SIX = ["--antennas=6", *(f"--band-type={c}={t}" for c, t in zip(CODES, TYPES, strict=True))]


class Experiment:
    def __init__(self, revis, *options):
        revis("simulate", "vdif", "-o", "sim", "--bandwidth=1MHz", "--duration=64ms", *options)
        self.truth = json.loads(Path("sim/truth.json").read_text())
        self.stations = self.truth["stations"]
        revis("delays", "--vex", "sim/sim.vex", "-o", "sim.im")
        self.im = dict(
            map(str.strip, line.split(":", 1)) for line in self.tagged(Path("sim.im").read_text())
        )

    @staticmethod
    def tagged(text):
        """Lines of a .im, with the scan and polynomial that each belongs to by its place."""
        tag = ""
        for line in text.splitlines():
            if match := re.match(r"SCAN \d+ POLY \d+ ", line):
                tag = match[0]
            yield tag + line if line.startswith("SRC") else line

    def start(self, scan):
        return Time(self.truth["scans"][scan]["start_utc"])

    def model(self, quantity, station, t, scan=0):
        start = round(self.start(scan).mjd % 1 * 86400)
        polys = [f"SCAN {scan} POLY {p} " for p in range(int(self.im[f"SCAN {scan} NUM POLY"]))]
        poly = [p for p in polys if int(self.im[p + "SEC"]) <= start][-1]
        terms = [float(x) for x in self.im[f"{poly}SRC 0 ANT {station} {quantity}"].split()]
        return np.polyval(terms[::-1], t + start - int(self.im[poly + "SEC"]))

    def samples(self, station, scan=0):
        """[band][feed][time], conjugated if need be, and the first's time from the scan's start."""
        s = self.stations[station]
        path = f"sim/sim_{s['code']}_{self.truth['scans'][scan]['name']}.vdif"
        with baseband_vdif.open(path, "rs", squeeze=False) as file:
            assert file.sample_rate == s["sample_rate_hz"] * u.Hz
            assert (file.bps, file.header0.station) == (s["bits"], s["code"])
            assert file.sample_shape == (s["threads"], s["frame_channels"])
            codes = vdif.codes_from_baseband(file.read(), s["bits"])
            first = round((file.start_time - self.start(scan)).sec * s["sample_rate_hz"])
        x = vdif.decode(codes, vdif.levels_of(s["bits"]))
        x = x.reshape(len(x), -1, len(s["pols"])).transpose(1, 2, 0)
        return x.conj() if s["band_type"].endswith("-lower") else x, first

    def zeros(self, station):
        """The lowest sky frequency of each band, and the one that is at zero in its samples."""
        kind = self.stations[station]["band_type"]
        lows = np.array([band["low_hz"] for band in self.truth["bands"]], float)[:, None, None]
        return lows, lows + WIDTH * (0.5 if "centred" in kind else "lower" in kind)

    def spectra(self, station, scan=0, knows_clock=True):
        """[band][feed][segment][channel], of unit mean power."""
        s, (x, first) = self.stations[station], self.samples(station, scan)
        rate = s["sample_rate_hz"]
        length = round(N_CHANS * rate / WIDTH)
        t = np.arange(round(DURATION * rate)).reshape(-1, length) / rate
        since = (self.start(scan) - self.start(0)).sec

        def delay_at(t):
            clock = s["clock_offset_s"] + s["clock_rate"] * (since + t)
            return 1e-6 * self.model("DELAY (us)", station, t, scan) - knows_clock * clock

        place = (t[:, 0] - delay_at(t[:, length // 2])) * rate - first
        whole = np.rint(place).astype(int)
        assert whole.min() >= 0
        # So narrow a band needs each sample's own time: half a sample is degrees of fringe phase.
        delay = delay_at(t - (place - whole)[:, None] / rate)
        lows, zeros = (f[..., None] for f in self.zeros(station))
        turned = x[..., whole[:, None] + np.arange(length)] * np.exp(-2j * np.pi * zeros * delay)
        offsets = lows - zeros + np.arange(N_CHANS) * WIDTH / N_CHANS
        bins = np.rint(offsets[0, 0, 0] * length / rate).astype(int)
        z = np.fft.fft(turned)[..., bins]
        z *= np.exp(2j * np.pi * offsets * (place - whole)[:, None] / rate)
        return z / np.sqrt(np.mean(abs(z[..., EDGE]) ** 2, axis=(2, 3), keepdims=True))

    def frequencies(self):
        return self.zeros(0)[0][:, 0] + np.arange(N_CHANS) * WIDTH / N_CHANS


def cross(a, b):
    """[band][feed of a][feed of b][channel]"""
    return np.einsum("bpmk,bqmk->bpqk", a, b.conj())[..., EDGE] / a.shape[2]


def test_every_band_type_sees_one_sky(fast_revis):
    clocks = ["--clock=Ab=3.3us,2e-9", "--clock=Ad=-1.5ms", "--clock=af=40ns,-1e-6"]
    e = Experiment(fast_revis, *SIX, *clocks, "--bits=8", "--source=200,-40,1")
    assert [s["band_type"] for s in e.stations] == TYPES
    assert [s["clock_offset_s"] for s in e.stations] == [0, 3.3e-6, 0, -1.5e-3, 0, 40e-9]
    assert "clock" not in Path("sim/sim.vex").read_text().lower()
    places = np.array([s["position_itrf_m"] for s in e.stations])
    assert 5e6 < np.linalg.norm(places[:, None] - places, axis=2).max() < 12e6

    expected = 0.5 * np.array([[1, POLARISED], [POLARISED.conjugate(), 1]])
    for a, b in combinations([e.spectra(s) for s in range(6)], 2):
        v = cross(a, b)
        assert abs(v.mean(axis=3) - expected).max() < 0.02  # the noise is 0.004
        assert abs(v - expected[..., None]).max() < 0.13  # and here 0.03


def test_no_seams(fast_revis):
    """With next to no noise, every segment must agree: at 22 GHz, and with a fast clock."""
    options = ["--antennas=2", "--bits=8", "--pols=R", "--source=10,20,1e6", "--frequency=22GHz"]
    e = Experiment(fast_revis, *options, "--clock=Ab=0s,3e-6", "--band-type=Ab=centred-lower")
    a, b = (e.spectra(s)[0, 0, :, 12:-12] for s in range(2))
    phases = np.angle((a * b.conj()).sum(axis=1), deg=True)
    assert abs(phases.mean()) < 0.1
    assert phases.std() < 1


def test_depths_layouts_and_feeds(fast_revis):
    options = ["--bits=Aa=1", "--bits=Ac=4", "--frame-channels=Aa=4", "--frame-channels=Ac=2"]
    options += ["--band-type=Ac=complex-lower", "--pols=Ad=XY", "--pols=Ae=L", "--antennas=5"]
    e = Experiment(fast_revis, *options, "--source=10,20,0.5", "--bits=Ad=8")
    assert [s["threads"] for s in e.stations] == [1, 4, 2, 4, 2]
    z, rho = [e.spectra(s) for s in range(5)], 1 / 3
    for other, efficiency in ((0, 0.752), (2, 0.934)):
        assert abs(cross(z[1], z[other])[:, 0, 0].mean() - efficiency * rho) < 0.01
    assert abs(cross(z[1], z[4])[:, 1, 0].mean() - 0.8825 * rho) < 0.01
    powers = 1 + np.array([1, -1]) * POLARISED.real  # of X and Y
    r_with_xy = np.array([1 + POLARISED, 1j * (1 - POLARISED)]) / np.sqrt(2)
    expected = 0.934 * 0.5 * r_with_xy / np.sqrt(1.5 * (1 + 0.5 * powers))
    assert abs(cross(z[1], z[3])[:, 0].mean(axis=(0, 2)) - expected).max() < 0.01
    outer = np.mean(abs(e.samples(1)[0]) > 2)
    assert outer == pytest.approx(0.3263, abs=0.003)


def test_an_unknown_clock_shows_as_a_delay(fast_revis):
    e = Experiment(fast_revis, "--antennas=2", "--bits=8", "--source=9,9", "--clock=Ab=421ns")
    v = cross(e.spectra(0), e.spectra(1, knows_clock=False))[:, 0, 0]
    turned = v * np.exp(-2j * np.pi * e.frequencies()[:, EDGE] * 421e-9)
    assert abs(turned.mean(axis=1) - 0.5).max() < 0.02


def test_scans_of_sources_that_lie_off_centre(fast_revis):
    options = ["--antennas=3", "--bits=8", "--pols=X", "--scans=3", "--offset=1mas,-0.6mas"]
    sources = ["--source=10,-0.25", "--source=25,9"]
    e = Experiment(fast_revis, *options, *sources, "--frequency=5GHz", "--frequency=8GHz")
    assert [e.im[f"SCAN {s} POINTING SRC"] for s in range(3)] == ["SIM1", "SIM2", "SIM1"]
    east, north = np.radians(np.array([1, -0.6]) / 3.6e6)
    power = 1 + POLARISED.real
    for scan in range(3):
        z = [e.spectra(s, scan) for s in range(3)]
        late = [
            (east * e.model("U (m)", s, 0, scan) + north * e.model("V (m)", s, 0, scan)) / 299792458
            for s in range(3)
        ]
        for a, b in combinations(range(3), 2):
            expected = np.exp(2j * np.pi * e.frequencies()[:, EDGE] * (late[b] - late[a]))
            v = cross(z[a], z[b])[:, 0, 0] / expected
            assert abs(v.mean(axis=1) - power / (1 + power)).max() < 0.02


def test_tones(fast_revis):
    e = Experiment(fast_revis, *SIX, "--bits=8", "--pcal=250kHz", "--tone-delay=Ab=-112ns")
    delays = [s["tone_delay_s"] for s in e.stations]
    assert delays[1] == -112e-9
    assert len(set(delays)) == 6
    for station, s in enumerate(e.stations):
        (x, first), (lows, zeros) = e.samples(station), e.zeros(station)
        tones = (lows // 250e3 + 1 + np.arange(4)) * 250e3
        t = (first + np.arange(x.shape[2])) / s["sample_rate_hz"]
        waves = np.exp(-2j * np.pi * (tones - zeros)[:, 0, :, None] * t)
        found = np.einsum("bpt,bkt->bpk", x, waves) / len(t) / np.sqrt(np.mean(abs(x) ** 2))
        phases = np.radians([20, -70])[:, None] - 2 * np.pi * tones * s["tone_delay_s"]
        power = 0.02 / 1.02 / 4 / (1 if np.iscomplexobj(x) else 2)
        assert abs(found / np.exp(1j * phases) / np.sqrt(power) - 1).max() < 0.17
        assert abs(np.mean(found / np.exp(1j * phases)) / np.sqrt(power) - 1) < 0.04


def test_a_seed_fixes_every_byte(revis):
    def files(name, *options):
        done = revis("simulate", "vdif", "-o", name, *job, *options)
        assert f"revis correlate --vex {name}/sim.vex {name}/ " in done.stderr
        return {path.name: path.read_bytes() for path in Path(name).iterdir()}

    job = ["--antennas=2", "--bandwidth=1MHz", "--duration=0.1s", "--pcal=1MHz", "--pols=Aa=Y"]
    job += ["--band-type=Ab=centred-lower", "--start=2016-12-31T23:59:30"]
    one = files("one", "-j1")
    assert sorted(one) == ["sim.vex", "sim_Aa_No0001.vdif", "sim_Ab_No0001.vdif", "truth.json"]
    assert files("three", "-j3") == one
    assert files("other", "--seed=2")["sim_Aa_No0001.vdif"] != one["sim_Aa_No0001.vdif"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("vdif --bits Zz=4", "They are Aa to Ad"),
        ("vdif --clock Zz=1us", "They are Aa to Ad"),
        ("vdif --clock Aa=11s", "at most 10 s"),
        ("vdif --band-type middle", "centred-lower"),
        ("vdif --vlbi --sample-rate 8MHz", "--bandwidth"),
        ("vdif --vlbi --frame-channels 8", "has 4 channels"),
        ("vdif --vlbi --frequency 8GHz --frequency 8001MHz", "without overlap"),
        ("vdif --vlbi --source 0,0 --source 180,0", "under 5 degrees"),
        ("vdif --vlbi --antennas 256", "at most 255"),
        ("vdif --bandwidth 1kHz", "Widen it"),
        ("vdif --pcal 1001Hz", "must repeat"),
        ("vdif --tone-delay 5ns", "--pcal"),
        ("vdif --offset 5mas", "EAST,NORTH"),
        ("mwa --pcal 1MHz", "are for vdif"),
    ],
)
def test_refusals(revis, options, words):
    assert words in revis("simulate", *options.split(), "-o", "sim", status=2).stderr
    assert not Path("sim").exists()

"""`revis simulate vdif`, against baseband and against geometry from astropy."""

import json
from pathlib import Path
from statistics import NormalDist

import astropy.units as u
import numpy as np
import pytest
import vdif
from astropy.constants import c
from astropy.coordinates import AltAz, EarthLocation, SkyCoord
from astropy.time import Time
from baseband import vdif as baseband_vdif
from visibilities import read_uvh5

MWA = EarthLocation.from_geodetic("116d40m14.93s", "-26d42m11.94986s", 377.827 * u.m)


def simulate(revis, *options, directory="sim"):
    revis("simulate", "vdif", "-o", directory, *options)
    return json.loads(Path(directory, "truth.json").read_text())


def read_codes(path, bits, **options):
    with baseband_vdif.open(str(path), "rs", squeeze=False, **options) as file:
        return vdif.codes_from_baseband(file.read()[:, 0], bits)


@pytest.mark.parametrize("sampling", ["real", "complex"])
@pytest.mark.parametrize(
    ("bits", "thresholds"),
    [
        (1, [0]),
        (2, [-0.9816, 0, 0.9816]),
        (4, [-np.inf, *(np.arange(-6.5, 7) / 2.95)]),
        (8, np.arange(-127, 128) / 35.5),
    ],
)
def test_baseband_finds_a_well_set_sampler(fast_revis, sampling, bits, thresholds):
    options = [f"--bits={bits}", f"--sampling={sampling}", "--frame-channels=2", "--antennas=1"]
    start = "2021-07-08T09:10:11"
    truth = simulate(
        fast_revis, *options, "--sample-rate=4MHz", "--duration=40ms", f"--start={start}"
    )
    path = Path("sim", *truth["files"])
    with baseband_vdif.open(str(path), "rs") as file:
        assert (file.sample_rate, file.bps) == (4 * u.MHz, bits)
        assert (file.complex_data, file.sample_shape) == (sampling == "complex", (2,))
        assert abs(file.start_time - Time(start)) < 1 * u.ns
        assert file.shape[0] == round(truth["duration_s"] * 4e6) >= 160000
        assert file.header0.station == truth["stations"][0]["code"]

    codes = read_codes(path, bits)
    below = np.cumsum(np.bincount(codes.ravel(), minlength=1 << bits))[:-1] / codes.size
    np.testing.assert_allclose(below, [NormalDist().cdf(x) for x in thresholds], atol=0.006)
    streams = vdif.levels_of(bits)[codes].reshape(len(codes), -1)
    np.testing.assert_allclose(np.corrcoef(streams.T), np.eye(streams.shape[1]), atol=0.02)


def test_a_rate_that_no_header_can_state_is_counted(revis):
    truth = simulate(revis, "--sample-rate=12400Hz", "--duration=2.5s", "--antennas=2", "--bits=8")
    codes = [read_codes(Path("sim", name), 8, sample_rate=12400 * u.Hz) for name in truth["files"]]
    samples = vdif.decode(np.array(codes), vdif.levels_of(8))
    summary = vdif.correlate(revis, ["sim", "--strict"], samples, nchan=10)
    assert summary["freq_res_hz"] == 620


def advances_s(truth, source):
    """How much earlier the source's wave reaches each station than the array's centre."""
    frame = AltAz(obstime=Time(truth["start_utc"]), location=MWA)
    seen = SkyCoord(source["ra_deg"], source["dec_deg"], unit="deg").transform_to(frame)
    north, east, up = seen.cartesian.xyz.value
    positions = np.array([station["position_enu_m"] for station in truth["stations"]])
    return positions @ [east, north, up] / c.value


@pytest.mark.parametrize(
    ("sampling", "sources"),
    [("real", []), ("complex", []), ("real", ["--source=40,-10,2", "--source=10,-50,1"])],
)
def test_visibilities_follow_the_geometry(fast_revis, sampling, sources):
    band_hz, nchan = (2e6 if sampling == "real" else 4e6), 256
    options = ["--bits=8", "--sample-rate=4MHz", "--frame-channels=2", "--frequency=200MHz"]
    truth = simulate(fast_revis, *options, f"--sampling={sampling}", "--duration=0.2s", *sources)
    fast_revis.correlate("sim", "--raw", f"--nchan={nchan}", "-o", vdif.OUT)
    out = read_uvh5(vdif.OUT)
    assert out.names == [f"{station['code']}-0" for station in truth["stations"]]

    freqs_hz = 200e6 + np.arange(2 * nchan) * band_hz / nchan
    total_power, expected = 1 + sum(source["power"] for source in truth["sources"]), 0
    for i, source in enumerate(truth["sources"]):
        advances = advances_s(truth, source)
        delays = [station["delays_s"][i] for station in truth["stations"]]
        np.testing.assert_allclose(delays, -advances, atol=2e-11)
        turns = np.outer(advances[out.second] - advances[out.first], freqs_hz)
        expected += source["power"] / total_power * np.exp(2j * np.pi * turns)

    values, is_cross = out.values[0, :, :, 0], out.first != out.second
    found, expected = values[is_cross] / values[~is_cross].real.mean(), expected[is_cross]
    gains = np.sum(found * expected.conj(), axis=1) / np.sum(abs(expected) ** 2, axis=1)
    np.testing.assert_allclose(gains, 1, atol=0.04)
    assert np.std(found - expected) < 0.04


def test_the_seed_alone_decides_the_bytes(revis):
    def contents(directory, *options):
        truth = simulate(revis, "--antennas=2", "--duration=5ms", *options, directory=directory)
        return [Path(directory, name).read_bytes() for name in truth["files"]]

    first = contents("a", "--seed=5", "-j1")
    assert first == contents("b", "--seed=5", "-j3")
    assert not set(first) & set(contents("c", "--seed=6", "-j1"))


def test_a_rate_that_no_frame_divides_is_refused(revis):
    done = revis("simulate", "vdif", "-o", "sim", "--sample-rate=1000003Hz", status=2)
    assert "--sample-rate" in done.stderr and not Path("sim").exists()

"""The .sub files that revis simulates: their sky, their tables, and other people's reading."""

import json
from pathlib import Path

import mwa
import mwalib
import mwax
import numpy as np
import pytest
from astropy.io import fits
from harness import BUILD, run, tool
from mwax import OVERSAMPLED_RATE, PACKET, RATE

DELAY_ROW = np.dtype("<u2, <i2, 3<f8, 3<f8, <i2, <i2, 1600<f4")
DELAY_ROW.names = ["id", "shift", "residuals", "steps", "n_pointings", "spare", "fractions"]


def simulate(revis, *options, directory="sky"):
    revis("simulate", "mwax", "-o", directory, *options)
    truth = json.loads(Path(directory, "truth.json").read_text())
    return truth, [Path(directory, name) for name in truth["files"]]


def table(path, name, dtype=np.uint8):
    keys = mwax.read_header(path)
    offset, length = map(int, keys[mwax.INDEX_KEYS[name]].split("+"))
    raw = np.fromfile(path, np.uint8, length, offset=mwax.HEADER_BYTES + offset)
    return raw.view(dtype).reshape(int(keys["NINPUTS"]), -1)


def served(first, end, n_tiles, shifts=()):
    run(tool(BUILD / "probe"), "block", "sky", "block", 0, first, end, "1" * n_tiles, *shifts)
    return np.fromfile("block", np.int8).reshape(2 * n_tiles, -1, 2)


@pytest.mark.parametrize("rate", [RATE, OVERSAMPLED_RATE])
def test_mwalib_finds_the_same_samples(fast_revis, rate):
    options = ["--antennas=2", "--bands=140", "--track-delays"]
    truth, [path, metafits] = simulate(fast_revis, *options, *["--oversampled"] * (rate > RATE))
    with mwalib.VoltageContext(str(metafits), [str(path)]) as context:
        [band] = context.provided_coarse_chan_indices
        assert context.coarse_chans[band].rec_chan_number == 140
        assert context.metafits_context.oversampled == (rate > RATE)
        names = [antenna.tile_name for antenna in context.metafits_context.antennas]
        theirs = context.read_second(truth["obsid"] + 7, 1, band)  # [1][block][tile][pol][time][2]
    assert names == fast_revis.inspect("sky")["antennas"]
    theirs = np.moveaxis(np.reshape(theirs, (20, 4, -1, 2)), 0, 1).reshape(4, -1, 2)
    assert np.array_equal(served(7 * rate, 8 * rate, 2), theirs)
    assert theirs.std() == pytest.approx(32, rel=0.01)


@pytest.mark.parametrize("tracking", [False, True])
@pytest.mark.parametrize("rate", [RATE, OVERSAMPLED_RATE])
def test_delays_and_gains_are_right_across_the_band(revis, rate, tracking):
    """The phase turns many times from edge to edge. Short baselines keep it still in time."""
    cables_m = np.array([0, 13.7, -2100.5, 1500.25, 800, -40])
    gains = np.arange(6)[:, None] * 8 + np.arange(8) + 40
    keys = {"RA": 20.0, "DEC": -40.0, "OVERSAMP": int(rate > RATE)}
    mwax.write_metafits("given.metafits", radius_m=600, cables_m=cables_m, gains=gains, **keys)
    options = ["--metafits=given.metafits", "--bands=187", "--duration=100ms"]
    truth, [path, _] = simulate(revis, *options, *["--track-delays"] * tracking)
    shifts = table(path, "delays", DELAY_ROW)["shift"].ravel()
    assert shifts.any() == tracking

    voltages = mwax.as_complex(mwax.read_stored(path))
    assert voltages.std(axis=1) == pytest.approx(32 * 2**0.5 * gains[:, 7] / gains.max(), rel=0.01)
    delays_s = (
        np.repeat([a["delays_s"][0] for a in truth["antennas"]], 2) + cables_m / mwa.LIGHT_M_S
    )
    assert np.ptp(delays_s) * rate > 8
    offsets_hz = np.fft.fftfreq(voltages.shape[1], 1 / rate)
    turns = np.outer(delays_s, 187 * 1.28e6 + offsets_hz) - np.outer(shifts / rate, offsets_hz)
    spectra = np.fft.fft(voltages) * np.exp(2j * np.pi * turns)
    spectra /= spectra.std(axis=1, keepdims=True)
    for part in np.split(spectra, 8, axis=1):  # equal source and noise, and no polarisation
        expected = (np.eye(6) + np.tile(np.eye(2), (3, 3))) / 2
        assert np.abs(part @ part.conj().T / part.shape[1] - expected).max() < 0.03


def test_tracking_follows_the_phase_centre_of_a_real_metafits(fast_revis, data):
    metafits = data / "mwa" / "1447048976_metafits.fits"
    tiles, centre = mwa.read_tiles(metafits), fast_revis.inspect(metafits)["metafits"]
    options = ["--metafits", metafits, "--duration=50ms", "--track-delays"]
    truth, [path, _] = simulate(
        fast_revis, *options, f"--source={centre['ra_deg']},{centre['dec_deg']}"
    )
    rows = table(path, "delays", DELAY_ROW).ravel()
    assert np.array_equal(rows["id"], (2 * tiles.numbers[:, None] + [0, 1]).ravel())
    delays_s = [a["delays_s"] for a in truth["antennas"]] + tiles.cables_m / mwa.LIGHT_M_S
    left = rows["shift"] + rows["residuals"][:, 0] - delays_s.ravel() * truth["sample_rate_hz"]
    assert np.ptp(left) < 1e-6 and np.abs(rows["residuals"][:, 1]).max() <= 0.5
    assert np.abs(rows["fractions"][:, [0, 800, -1]] - rows["residuals"]).max() < 1e-5


def test_files_margins_and_the_packet_map_agree(fast_revis):
    options = ["--antennas=1", "--duration=8.05s", "--track-delays", "--drop=10%"]
    _, [first, second, _] = simulate(fast_revis, *options)
    [[shift], _] = table(second, "delays", DELAY_ROW)["shift"]
    margins = [table(path, "margins", np.int8).reshape(2, 2, -1, 2) for path in (first, second)]
    assert shift != 0 and np.array_equal(margins[0][:, 1], margins[1][:, 0])
    around = served(8 * RATE - PACKET, 8 * RATE + PACKET, 1, [0, 0])
    assert around.any() and np.array_equal(around, margins[1][:, 0])

    arrived = np.unpackbits(table(first, "map"), axis=1)[:, 1:-1].astype(bool)
    packets = mwax.read_stored(first)[:, PACKET - shift : -PACKET - shift].reshape(
        2, -1, 2 * PACKET
    )
    assert np.array_equal(packets.any(axis=2), arrived)
    assert arrived.mean() == pytest.approx(0.9, abs=0.01)


def test_the_seed_fixes_every_byte(revis):
    def data(name, *options):
        options += ("--antennas=2", "--duration=150ms", "--drop=0.1", "--bands=3,200")
        return [path.read_bytes() for path in simulate(revis, *options, directory=name)[1][:2]]

    one = data("a", "-j1")
    assert one == data("b", "-j3") and one != data("c", "--seed=2")
    assert one[0][-4096:] != one[1][-4096:]


def test_mistakes(revis):
    mwax.write_metafits("m.metafits")
    mwax.write_metafits("far.metafits", radius_m=1e6)
    for options, status, message in [
        (["mwax", "--start=3s"], 2, "gps:1226757616"),
        (["mwax", "--bits=4"], 2, "fixed layout"),
        (["mwax", "--drop=2"], 2, "from 0 to 1"),
        (["mwax", "--metafits=m.metafits", "--oversampled"], 2, "sets the tiles"),
        (["mwax", "--metafits=m.metafits", "--bands=5"], 2, "no receiver channel 5"),
        (["mwax", "--metafits=m.metafits", "--track-delays"], 3, "no RA and DEC"),
        (["mwax", "--metafits=far.metafits"], 3, "too far"),
        (["vdif", "--track-delays"], 2, "are for mwax"),
    ]:
        assert message in revis("simulate", "-o", "sky", *options, status=status).stderr
    assert not Path("sky").exists()


def test_legacy_voltages_have_the_digital_gains(fast_revis, data):
    metafits = data / "mwa" / "1119683928.metafits"
    fast_revis(
        "simulate", "mwa", "-o", "sky", "--metafits", metafits, "--duration=10ms", "--bands=69"
    )
    rows = fits.getdata(metafits, "TILEDATA")
    gains = rows[np.lexsort((rows["Pol"], rows["Antenna"]))]["Gains"][:, 2]
    rms = np.array([x["rms"] for x in fast_revis.inspect("sky")["levels"]])
    assert np.sqrt(rms**2 - 1 / 12) == pytest.approx(2 * gains / gains.max(), rel=0.03)

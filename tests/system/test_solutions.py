"""Calibration solutions, applied on the way out."""

import struct
from pathlib import Path

import mwa
import mwax
import numpy as np
import pytest
from astropy.io import fits
from visibilities import open_strictly, read_uvh5

BANDS = [109, 111]
JOB = [".", "--duration=400us", "--spectra=2", "-c32", "--overwrite", "-o", "out.uvh5"]


def jones(n_times=1, n_tiles=128, n_chans=16):
    return np.random.default_rng(0).normal(size=(n_times, n_tiles, n_chans, 2, 2, 2)) @ [1, 1j]


def write_aocal(matrices):
    header = struct.pack("<8s6I2d", b"MWAOCAL", 0, 0, *matrices.shape[:3], 4, 0, 0)
    Path("solutions").write_bytes(header + matrices.tobytes())


def write_hyperdrive(matrices, tables=(), **keys):
    image = fits.ImageHDU(matrices.view(float).reshape(*matrices.shape[:3], 8), name="SOLUTIONS")
    primary = fits.PrimaryHDU(header=fits.Header(keys))
    fits.HDUList([primary, image, *tables]).writeto("solutions", overwrite=True)


def table(name, **columns):
    forms = {"i": "J", "f": "D", "U": "8A"}
    columns = [fits.Column(k, forms[v.dtype.kind], array=v) for k, v in columns.items()]
    return fits.BinTableHDU.from_columns(columns, name=name)


@pytest.fixture
def tiles():
    for channel in BANDS:
        mwa.write_dat(mwa.noise(4, channel), channel=channel)
    return mwa.write_metafits()


def check(revis, tiles, matrices):
    """`matrices` are those that should apply, [time][FEW][output channel]."""
    revis("correlate", *JOB, mwa.selecting(tiles))
    plain = read_uvh5("out.uvh5")
    summary = revis.correlate(*JOB, mwa.selecting(tiles), "--solutions=solutions")
    assert summary["solutions"] == "solutions" and "solutions" in summary["corrections"]
    out = read_uvh5("out.uvh5")
    before, after = (
        x.values.conj()[..., [0, 2, 3, 1]].reshape(*x.values.shape[:3], 2, 2) for x in (plain, out)
    )
    expected = matrices[:, out.first] @ before @ matrices[:, out.second].conj().swapaxes(3, 4)
    missing = np.isnan(expected).any((3, 4))
    np.testing.assert_allclose(after[~missing], expected[~missing], atol=1e-3)
    assert (out.flags == missing[..., None]).all() and np.isfinite(out.values).all()
    open_strictly("out.uvh5")


@pytest.mark.parametrize("write", [write_aocal, write_hyperdrive])
def test_channels_divide_the_scheduled_bands(revis, tiles, write):
    matrices = jones()
    matrices[0, 7, 5] = np.nan
    write(matrices)
    check(revis, tiles, matrices[:, mwa.FEW][:, :, [4, 4, 5, 5, 8, 8, 9, 9]])


def test_names_frequencies_and_times_are_matched(revis, tiles):
    matrices, starts = jones(2, 6, 4), mwa.OBSID + np.array([0, 2e-4])
    order = np.array([13, 2, 50, 0, 1, 7])
    tables = [
        table("TILES", Antenna=np.arange(6), Flag=0 * order, TileName=tiles.names[order]),
        table("CHANBLOCKS", Index=np.arange(4), Flag=np.zeros(4, int),
              Freq=mwa.frequencies_hz([109], 32)),
        table("TIMEBLOCKS", Start=starts, End=starts + 2e-4, Average=starts + 1e-4),
    ]  # fmt: skip
    write_hyperdrive(matrices, tables)
    chosen = matrices[:, [3, 4, 1, 5, 0]]
    check(revis, tiles, np.concatenate([chosen, chosen * np.nan], 2))


def test_the_corrections_follow_those_that_were_solved_with(revis, tiles):
    write_hyperdrive(jones(), CABLELEN="N")
    job = [*JOB, mwa.selecting(tiles), "--solutions=solutions"]
    assert "cable_delays" not in revis.correlate(*job)["corrections"]
    assert "without" in revis("correlate", *job, "--cable-delays", status=2).stderr


@pytest.mark.parametrize(
    ("shape", "words"),
    [((1, 127, 8), "127 antennas"), ((1, 128, 9), "do not divide"), ((2, 128, 8), "no times")],
)
def test_solutions_that_do_not_fit(revis, tiles, shape, words):
    write_aocal(jones(*shape))
    assert words in revis("correlate", *JOB, "--solutions=solutions", status=3).stderr


def test_a_count_that_could_be_for_the_selected_bands_is_queried(revis, tiles):
    write_aocal(jones(n_chans=8))
    assert "all 8 bands" in revis("correlate", *JOB, "--solutions=solutions").stderr


@pytest.mark.parametrize("with_frequencies", [False, True])
def test_centred_channels_take_the_solution_that_holds_them(revis, with_frequencies):
    mwax.write_sub(mwax.noise(), mwax.write_metafits().numbers, n_blocks=1)
    gains = np.arange(1.0, 33)
    freqs_hz = (np.array(mwa.CHANNELS)[:, None] * 1.28e6 + np.arange(-2, 2) * 320e3).ravel()
    blocks = table("CHANBLOCKS", Index=np.arange(32), Flag=np.zeros(32, int), Freq=freqs_hz)
    matrices = np.ones((1, 3, 1, 1, 1), complex) * gains[:, None, None] * np.eye(2)
    write_hyperdrive(matrices, [blocks] * with_frequencies)
    powers = []
    for options in ([], ["--solutions=solutions"]):
        revis("correlate", ".", "--duration=5ms", "-f80kHz", *options, "--overwrite", "-oout.uvh5")
        powers.append(read_uvh5("out.uvh5").values[0, 0, :, 0].real)
    expected = gains[8:12][[0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3]]
    np.testing.assert_allclose(np.sqrt(powers[1] / powers[0]), expected, rtol=1e-5)

"""The corrections of legacy MWA data, against cotter, pyuvdata and NumPy."""

import json
from pathlib import Path

import mwa
import numpy as np
import pytest
from astropy.io import fits
from scipy.stats import norm
from visibilities import open_strictly, read_uvh5

import sky

CENTRE = sky.seen_at(mwa.OBSID, 20, 60)
ONLY = mwa.UNCORRECTED
FIRST, SECOND = np.triu_indices(len(mwa.FEW))
P, Q = np.array(mwa.UVH5_PRODUCTS).T


def write_metafits(flagged=(), **keys):
    """With a phase centre, cables and digital gains. Gives the tiles, and `gains` for band 109."""
    hdus = mwa.made_up_metafits(flagged=flagged)
    hdus[0].header.update(RAPHASE=CENTRE[0], DECPHASE=CENTRE[1], **keys)
    chance = np.random.default_rng(3)
    gains = chance.integers(40, 200, (mwa.N_INPUTS, len(mwa.CHANNELS)))
    column = fits.Column("Gains", f"{len(mwa.CHANNELS)}I", array=gains)
    hdus[1] = fits.BinTableHDU.from_columns(hdus[1].columns + column, name="TILEDATA")
    hdus[1].data["Length"] = [f"EL_{m:.2f}" for m in chance.uniform(-900, 0, mwa.N_INPUTS)]
    hdus.writeto(f"{mwa.OBSID}.metafits", overwrite=True)
    tiles = mwa.read_tiles(f"{mwa.OBSID}.metafits")
    tiles.gains = gains[tiles.inputs, mwa.CHANNELS.index(109)] / 64
    return tiles


def pack(voltages):
    re, im = (part.round().clip(-7, 7).astype(np.int8) for part in (voltages.real, voltages.imag))
    return (re & 15 | im << 4).view(np.uint8)


def write_few(tiles, voltages, **where):
    """From complex [time][channel][FEW][pol]. The other inputs hold a constant."""
    packed = np.ones((len(voltages), mwa.N_CHANS, mwa.N_INPUTS), np.uint8)
    packed[:, :, tiles.positions[mwa.FEW]] = pack(voltages)
    return mwa.write_dat(packed, **where)


def gaussian(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 2)) @ [1, 1j]


def correlate(revis, tiles, n_steps, *options, out="out.uvh5"):
    job = [mwa.selecting(tiles), f"--duration={n_steps * 100}us", "--overwrite"]
    summary = revis.correlate(".", *job, *options, "-o", out)
    output = read_uvh5(out)
    output.summary = summary
    return output


def by_baseline(per_input):
    """conj(first) * second, as UVH5 has it: from [..][FEW][pol] to [..][baseline][product]."""
    return per_input[..., FIRST[:, None], P].conj() * per_input[..., SECOND[:, None], Q]


@pytest.mark.parametrize("step", [0, 1])
def test_cables_and_geometry_are_cotters(revis, data, step):
    obsid, directory = 1254670392, data / "mwa" / "vis"
    rows = np.genfromtxt(directory / f"{obsid}_corrections.csv", None, delimiter=",", names=True)
    rows = rows[rows["jd"] == np.unique(rows["jd"])[step]]
    metafits = directory / f"{obsid}.fixed.metafits"
    constant = np.full((1, mwa.N_CHANS, mwa.N_INPUTS), 3, np.uint8)
    for channel in np.unique(np.round(rows["freq_hz"] / 1.28e6).astype(int)):
        mwa.write_dat(constant, second=2 + 2 * step, channel=channel, obsid=obsid)
    selection = mwa.selecting(mwa.read_tiles(metafits), range(12))
    job = [".", "--metafits", metafits, selection, "--duration=100us", "--spectra=1", "-c4"]

    def turned(name, *options):
        """Our phase less cotter's, for each of its rows."""
        revis("correlate", *job, "--no-corrections", *options, "-o", f"{name}.uvh5")
        out = read_uvh5(f"{name}.uvh5")
        assert abs(out.times_jd[0] - rows["jd"][0]) * 86400 < 1e-3
        chans = np.searchsorted(out.freqs_hz, rows["freq_hz"] - 1)
        ours = out.values[0, rows["antenna2"], chans, (rows["pol"] == "yy").astype(int)].conj()
        raw, theirs = (rows[f"{key}_re"] + 1j * rows[f"{key}_im"] for key in ("raw", name))
        return np.angle(ours * raw / theirs)

    assert np.abs(turned("cable", "--cable-delays", "--phase-centre=none")).max() < 2e-5
    difference = turned("geom")
    uvw_m = -open_strictly("geom.uvh5").uvw_array[rows["antenna2"]]
    assert np.abs(uvw_m - np.stack([rows[f"{c}_m"] for c in "uvw"], 1)).max() < 0.01
    from_w = -2 * np.pi * rows["freq_hz"] * (uvw_m[:, 2] - rows["w_m"]) / mwa.LIGHT_M_S
    assert np.abs(difference - from_w).max() < 3e-5


def test_phasing_is_pyuvdatas(revis):
    tiles = write_metafits()
    mwa.write_dat(mwa.noise(4))
    correlate(revis, tiles, 4, "--spectra=2", *ONLY, out="plain.uvh5")
    summary = correlate(revis, tiles, 4, "--spectra=2", "--no-corrections").summary
    assert summary["corrections"] == ["phasing"]
    assert summary["phase_centre"] == pytest.approx({"ra_deg": CENTRE[0], "dec_deg": CENTRE[1]})
    ours, theirs = open_strictly("out.uvh5"), open_strictly("plain.uvh5")
    theirs.phase(ra=np.radians(CENTRE[0]), dec=np.radians(CENTRE[1]), cat_name="centre")
    # UT1 - UTC was 0.06 s, which the metafits does not say: 3 mm on these baselines.
    np.testing.assert_allclose(ours.uvw_array, theirs.uvw_array, atol=5e-3)
    np.testing.assert_allclose(ours.data_array, theirs.data_array, rtol=0.02, atol=1e-4)
    for name in ("app_ra", "app_dec", "frame_pa"):
        mine, other = (getattr(x, f"phase_center_{name}") for x in (ours, theirs))
        np.testing.assert_allclose(mine, other, atol=4e-6)


def test_the_defaults_against_numpy(revis):
    tiles = write_metafits(flagged=[7])
    voltages = gaussian(12, mwa.N_CHANS, len(mwa.FEW), 2).round() * 2
    write_few(tiles, voltages := voltages.real.clip(-7, 7) + 1j * voltages.imag.clip(-7, 7))
    passband = np.linspace(0.5, 1.5, mwa.N_CHANS)
    np.savetxt("passband", passband)
    options = ["--spectra=12", "-c4", "--passband=passband", "--flag-edges=60kHz"]
    out = correlate(revis, tiles, 12, *options)
    assert out.summary["corrections"] == [
        "cable_delays", "digital_gains", "passband", "flag_tiles", "flag_centre", "flag_edges",
        "phasing"]  # fmt: skip

    delays_s = sky.delays_s(tiles, CENTRE, mwa.OBSID, 6e-4)[0, mwa.FEW]
    phases = np.exp(2j * np.pi * mwa.frequencies_hz([109], 1)[:, None, None] * delays_s)
    natives = by_baseline(voltages * phases / tiles.gains[mwa.FEW]).mean(0)
    taken = np.ones(mwa.N_CHANS)
    taken[[4, 5, 64, 122, 123]] = 0
    sums = (natives * taken[:, None, None]).reshape(32, 4, -1, 4).sum(1)
    expected = sums / (passband * taken).reshape(32, 4).sum(1)[:, None, None]
    # astropy has polar motion too, which is 1 mm here.
    np.testing.assert_allclose(out.values[0], expected.swapaxes(0, 1), atol=0.02)
    assert (out.weights == taken.reshape(32, 4).mean(1)[:, None]).all()
    bad = np.array(mwa.FEW) == 7
    flags = (bad[FIRST] | bad[SECOND])[:, None] | np.isin(np.arange(32), [0, 31])
    assert (out.flags == flags[..., None]).all()
    assert open_strictly("out.uvh5").flag_array.any()


def test_repeated_flags_and_weights_are_stored_small(fast_revis):
    write_metafits(flagged=[7])
    mwa.write_dat(mwa.noise(8))
    fast_revis("correlate", ".", "--duration=800us", "--spectra=1", "-c4", "-o", "out.uvh5")
    out = read_uvh5("out.uvh5")
    assert Path("out.uvh5").stat().st_size < 1.2 * out.values.nbytes
    assert (out.weights == np.where(np.arange(32) == 16, 0.75, 1)[:, None]).all()
    assert (out.flags == ((out.first == 7) | (out.second == 7))[:, None, None]).all()


@pytest.mark.parametrize(
    ("off", "key"),
    [
        ("--no-cable-delays", "cable_delays"),
        ("--no-digital-gains", "digital_gains"),
        ("--passband=NONE", "passband"),
        ("--no-flag-tiles", "flag_tiles"),
        ("--no-flag-start", "flag_start"),
        ("--no-flag-centre", "flag_centre"),
        ("--phase-centre=none", "phasing"),
    ],
)
def test_each_has_its_own_switch(fast_revis, off, key):
    tiles = write_metafits(flagged=[7], QUACKTIM=2e-4)
    mwa.write_dat(mwa.noise(4))
    job = [fast_revis, tiles, 4, "--spectra=2", "--passband=auto"]
    every, fewer = correlate(*job), correlate(*job, off)
    assert set(every.summary["corrections"]) - set(fewer.summary["corrections"]) == {key}
    assert json.loads(fewer.history.splitlines()[1])["corrections"] == fewer.summary["corrections"]
    changed = "flags" if key.startswith("flag") else "values"
    assert not np.array_equal(getattr(every, changed), getattr(fewer, changed))


def test_the_spoilt_start_is_flagged_or_left_out(revis):
    tiles = write_metafits(QUACKTIM=7e-4)
    packed = mwa.noise(15)
    mwa.write_dat(packed)
    out = correlate(revis, tiles, 15, "--spectra=5", *ONLY, "--flag-start")
    assert out.flags[0].all() and not out.flags[1:].any()
    assert out.weights[:, 0, 0, 0] == pytest.approx([1, 0.6, 1])
    expected = mwa.correlate([packed[7:10]], tiles.positions[mwa.FEW], 3, 1).means[0]
    np.testing.assert_allclose(out.values[1], expected.conj(), rtol=1e-6)
    assert "everything is flagged" in str(correlate(revis, tiles, 6).summary["notes"])


def test_the_passband_is_estimated_and_lines_survive(fast_revis, data):
    tiles = write_metafits()
    passband = np.loadtxt(data / "mwa" / "tables" / "passband_legacy_10khz.txt")
    powers = passband * np.where(np.arange(mwa.N_CHANS) == 50, 1.5, 1)
    voltages = 1.7 * gaussian(2000, mwa.N_CHANS, len(mwa.FEW), 2)
    write_few(tiles, voltages * np.sqrt(powers)[:, None, None])
    out = correlate(fast_revis, tiles, 2000, *ONLY, "--passband=auto")
    assert out.summary["passband"] == "estimated"
    spectrum = out.values[0, FIRST == SECOND, :, :2].real.mean((0, 2)) / (2 * 1.7**2 + 1 / 6)
    assert spectrum[50] == pytest.approx(1.5, rel=0.04)
    assert np.delete(spectrum, 50) == pytest.approx(1, abs=0.03)

    assert correlate(fast_revis, tiles, 10).summary["passband"] == "estimated"
    for option in ("-c64", "--spectra=10"):
        summary = correlate(fast_revis, tiles, 10, option).summary
        assert "passband" not in summary["corrections"] and "--passband" in str(summary["notes"])


def test_van_vleck_recovers_the_voltages(fast_revis):
    tiles = write_metafits()
    sigmas = np.array([0.6, 1, 2, 3.5, 5])[:, None]
    shared = gaussian(1500, mwa.N_CHANS, 1, 1, seed=1) * np.exp(1j * np.arange(10).reshape(5, 2))
    voltages = sigmas * (0.8 * shared + 0.6 * gaussian(1500, mwa.N_CHANS, 5, 2))
    write_few(tiles, voltages)
    truth = by_baseline(voltages).mean((0, 1))

    def error(*options):
        out = correlate(fast_revis, tiles, 1500, "-c128", *ONLY, *options)
        return np.abs(out.values[0, :, 0] / truth - 1).max()

    assert error() > 0.2 and error("--van-vleck") < 0.01


def test_van_vleck_solves_the_published_relations_before_phasing(revis):
    tiles = write_metafits()
    write_few(tiles, 2.5 * gaussian(40, mwa.N_CHANS, 1, 1, seed=1) + 2 * gaussian(40, 128, 5, 2))
    plain, fixed, phased, both = (
        correlate(revis, tiles, 40, "--spectra=40", "--precision=double", *ONLY, *more).values[0]
        for more in ([], ["--van-vleck"], ["--cable-delays"], ["--van-vleck", "--cable-delays"])
    )
    np.testing.assert_allclose(both * plain, fixed * phased, rtol=1e-6, atol=1e-9)

    thresholds = np.arange(-6.5, 7)
    a, b = np.sqrt(fixed[FIRST == SECOND, 9, 0].real[:2] / 2)
    square = (2 * np.abs(thresholds) * norm.sf(np.abs(thresholds) / a)).sum()
    assert square == pytest.approx(plain[0, 9, 0].real / 2, rel=1e-6)
    x, y = thresholds[:, None, None] / a, thresholds[:, None] / b
    r = np.linspace(0, fixed[1, 9, 0].real / 2 / a / b, 2001)
    density = np.exp(-(x * x + y * y - 2 * r * x * y) / (2 * (1 - r * r))) / np.sqrt(1 - r * r)
    product = np.trapezoid(density.sum((0, 1)), r) / (2 * np.pi)
    assert product == pytest.approx(plain[1, 9, 0].real / 2, rel=1e-4)


def test_averaging_costs_no_signal(fast_revis):
    """5 km, and 2 km of cable. The fringe turns twice in 8 s, of which a tenth has data."""
    hdus = mwa.made_up_metafits()
    hdus[0].header.update(RAPHASE=CENTRE[0], DECPHASE=CENTRE[1])
    far = hdus[1].data["Antenna"] == 1
    hdus[1].data["East"][far] += 5000
    hdus[1].data["Length"][far] = "EL_1899.5"
    hdus.writeto(f"{mwa.OBSID}.metafits")
    tiles, chosen = mwa.read_tiles(f"{mwa.OBSID}.metafits"), np.s_[:, None, mwa.FEW]
    for second in range(8):
        delays_s = sky.delays_s(tiles, CENTRE, mwa.OBSID, second + np.arange(1000) / mwa.RATE)
        turns = mwa.frequencies_hz([187], 1)[:, None, None] * delays_s[chosen]
        signal = 5 * np.exp(1j * np.angle(gaussian(1000, mwa.N_CHANS, 1, 1, seed=second)))
        write_few(tiles, signal * np.exp(-2j * np.pi * turns), second=second, channel=187)

    def amplitude(n_steps, *options):
        out = correlate(fast_revis, tiles, n_steps, "--no-corrections", "--cable-delays", *options)
        return np.abs(out.values[0, 1, :, 0]).mean()

    native = amplitude(100, "--spectra=100")
    assert amplitude(80000, "-t8s", "-f160kHz") > 0.995 * native > 24
    assert amplitude(80000, "-t8s", "-f160kHz", "--phase-centre=none") < 0.3 * native


def test_threads_kernels_and_selections_agree(revis):
    tiles = write_metafits()
    for channel in (109, 110):
        mwa.write_dat(mwa.noise(30, channel), channel=channel)
    job = [revis, tiles, 30, "--spectra=10", "-c2", "--passband=auto"]
    one = correlate(*job, "-j1").values
    assert np.array_equal(one, correlate(*job, "-j3").values)
    assert np.array_equal(one[:, :, 64:], correlate(*job, "--bands=110").values)
    assert np.array_equal(one[1:], correlate(*job, "--start=1ms").values[:2])
    assert np.abs(one - correlate(*job, "--kernel=c").values).max() < 1e-6 * np.abs(one).max()


def test_mwa_fits_is_corrected_only_if_asked_and_says_so(revis):
    tiles = write_metafits()
    mwa.write_dat(mwa.noise(10))
    job = [".", mwa.selecting(tiles), "--duration=1ms", "-t1ms", "--format=mwax-fits", "-o"]
    assert revis.correlate(*job, "plain")["corrections"] == []
    asked = ["--cable-delays", "--phase-centre=zenith", "--passband=auto"]
    summary = revis.correlate(*job, "asked", *asked)
    keys = fits.getheader(summary["outputs"][1])
    assert [keys[key] for key in ("CABLEDEL", "GEODEL", "DERIPPLE")] == [1, 3, 1]
    assert [keys["RAPHASE"], keys["DECPHASE"]] == pytest.approx(
        sky.seen_at(mwa.OBSID, 0, 90), abs=1e-3
    )
    values = fits.getdata(summary["outputs"][0], 1).astype("f4").view("c8").reshape(-1, 128, 4)
    expected = correlate(revis, tiles, 10, "-t1ms", "--no-corrections", *asked).values[0].conj()
    np.testing.assert_allclose(values[..., [0, 3, 1, 2]] / 1e4, expected, atol=1e-4)
    assert "cannot record" in revis("correlate", *job, "no", "--digital-gains", status=2).stderr


TABLES = {
    "plain": "0.5\n1\n2\n1\n",
    "saved on Windows": "\ufeffgain\r\n0.5\r\n\r\n1.0 # centre\r\n2e0,\r\n\t1",
    "one line": "[0.5, 1, 2, 1]\n",
}
BAD_TABLES = {
    "line 2: several columns": "0 0.5\n1 1\n",
    "line 2: not a number": "1\nnan\n",
    "not decibels": "0\n-3\n",
    "holds no numbers": "# nothing\n",
}


def test_passband_tables_as_people_save_them(revis):
    tiles = write_metafits()
    mwa.write_dat(mwa.noise(1))
    plain = correlate(revis, tiles, 1, *ONLY).values[0, 0, ::32, 0]
    for text in TABLES.values():
        Path("table").write_text(text, newline="")
        out = correlate(revis, tiles, 1, *ONLY, "--passband=table")
        assert plain / out.values[0, 0, ::32, 0] == pytest.approx([0.5, 1, 2, 1])
    for message, text in BAD_TABLES.items():
        Path("table").write_text(text)
        done = revis("correlate", ".", "--passband=table", "-o", "no.uvh5", status=3)
        assert message in done.stderr and "table" in done.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--raw", "--phase-centre=0,-27"], "plain sums"),
        (["--flag-edges=640kHz"], "all of every band"),
        (["--digital-gains"], "has no digital gains"),
        (["--pfb"], "for MWAX"),
        (["--phase-centre=north"], "--phase-centre"),
    ],
)
def test_refusals(revis, options, words):
    mwa.write_metafits()
    mwa.write_dat(mwa.noise(1))
    assert words in revis("correlate", ".", *options, "-o", "no.uvh5", status=2).stderr

"""revis fold against a fold in NumPy, real pulsars and PSRCHIVE."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from harness import run, tool
from PIL import Image
from spectra import LIGHT_M_S, K, Spectra, fold, psrchive

PERIOD_S, DM, ACCEL = 0.0717, 133, 3000


@pytest.fixture(scope="module")
def signal():
    return Spectra(1 << 16, 128, 2.5e-4).add_pulsar(PERIOD_S, DM, 60, accel=ACCEL)


@pytest.fixture(scope="module")
def pulsar(signal, tmp_path_factory):
    return signal.write(tmp_path_factory.mktemp("pulsar") / "in.fil")


@pytest.fixture(scope="module")
def ideal_snr(signal):
    """Of each sample folded directly with the true values into 128 bins, at the best boxcar."""
    times = (np.arange(len(signal.values)) + 0.5) * signal.sample_s - signal.duration_s / 2
    times = times[:, None] - K * DM * (signal.mhz**-2.0 - signal.mhz[0] ** -2.0)
    bins = ((times - ACCEL * times**2 / (2 * LIGHT_M_S)) / PERIOD_S % 1 * 128).astype(int).ravel()
    sums = np.bincount(bins, signal.values.ravel() - signal.values.mean())
    totals = np.cumsum(np.tile(sums, 2)) / np.sqrt(bins.size / 128)
    return max((totals[w:] - totals[:-w]).max() / np.sqrt(w - w * w / 128) for w in range(1, 64))


@pytest.mark.parametrize("ending", ["tim", "dat"])
def test_j1807(revis, data, ending):
    [best] = fold(revis, data / "pulsar" / f"GBT_J1807-0847.{ending}", "--period=163.7ms")
    assert best["snr"] >= 380 and best["period_s"] == pytest.approx(0.163715, abs=1e-5)


def test_j0736_agrees_with_pdmp(revis, data):
    path = data / "pulsar" / "J0736-6304_fold.fits"
    [best], text = fold(revis, path), psrchive("pdmp", "-g", "/null", path).stdout

    def value(name):
        found = re.search(rf"Best {name} = *([\d.]+)(?:.*Error[^=]*= *([\d.]+))?", text)
        return [float(number or 0) for number in found.groups()]

    (period_ms, period_error), (dm, dm_error) = value(r"TC Period \(ms\)"), value("DM")
    assert best["snr"] == pytest.approx(value("S/N")[0], rel=0.05)
    assert (
        abs(1e3 * best["period_s"] - period_ms) < period_error and abs(best["dm"] - dm) < dm_error
    )
    assert round(256 * best["width_s"] / best["period_s"]) == 2


@pytest.mark.parametrize("options", [[], ["--whole-bins"], ["--prebin=1", "--bins=100"]])
def test_offset_starting_values(revis, pulsar, ideal_snr, options):
    [best] = fold(revis, pulsar, f"--period={PERIOD_S + 1.5e-4}s", f"--dm={DM + 9}", *options)
    assert best["folded_at"]["snr"] < 30 and 0.95 < best["snr"] / ideal_snr < 1.03
    assert abs(best["period_s"] - PERIOD_S) < 3 * best["period_error_s"] < 1e-5
    assert abs(best["dm"] - DM) < 3 * best["dm_error"] < 2
    assert abs(best["pdot"] - PERIOD_S * ACCEL / LIGHT_M_S) < 3 * best["pdot_error"]


def test_the_grids_reach_the_exhaustive_search(fast_revis, pulsar):
    job = [pulsar, f"--period={PERIOD_S - 1e-4}s", f"--dm={DM - 6}", "--bins=64", "--subints=16"]
    [usual], [full] = fold(fast_revis, *job), fold(fast_revis, *job, "--exhaustive")
    assert usual["snr"] > 0.99 * full["snr"] > 49


@pytest.mark.parametrize("is_whole", [True, False])
def test_profiles_are_those_of_a_direct_fold(revis, is_whole):
    """Each sub-band is one channel, so that no shift is rounded."""
    data = Spectra(1 << 14, 8).add_pulsar(PERIOD_S, DM, 30)
    job = [f"--period={PERIOD_S}s", f"--dm={DM}", "--fix=all", "--bins=32", "--subints=4"]
    job += ["--prebin=1", "--clip=none", *(["--whole-bins"] if is_whole else [])]
    fold(revis, data.write(bits=32), *job, "-o", "out.fits")
    rows = fits.getdata("out.fits", "SUBINT")
    got = rows["DATA"].reshape(4, 8, 32) * rows["DAT_SCL"][..., None]
    parts = [0.5] if is_whole else (np.arange(64) + 0.5) / 64
    for subint, values in enumerate(data.values.reshape(4, -1, 8)):
        times = (4096 * subint + np.arange(4096)[:, None] + parts) * data.sample_s
        bins = ((times - rows["OFFS_SUB"][subint]) / PERIOD_S % 1 * 32).astype(int).ravel()
        for chan in range(8):
            want = np.bincount(bins, values[:, chan].repeat(len(parts))) / np.bincount(bins)
            assert np.corrcoef(got[subint, chan], want)[0, 1] > 0.995


def test_noise_has_the_stated_snr(fast_revis):
    """The best of a fixed fold's few hundred boxcars is near 2.9."""
    periods = np.random.default_rng(0).uniform(0.02, 0.3, 40)
    Path("list").write_text("".join(f"{period} 50\n" for period in periods))
    for options in ([], ["--whole-bins"]):
        job = [Spectra(1 << 16, 16).write(), "--candidates=list", "--fix=all", *options]
        assert 2.5 < np.mean([c["snr"] for c in fold(fast_revis, *job)]) < 3.1


@pytest.mark.parametrize(
    "options", [[], ["--whole-bins"], ["--prebin=1", "--bins=100"], ["--subints=1"], ["--bins=8"]]
)
def test_a_folded_file_has_the_snr_of_its_spectra(revis, pulsar, options):
    job = [pulsar, f"--period={PERIOD_S}s", f"--dm={DM}", f"--accel={ACCEL}", "--fix=all"]
    [first] = fold(revis, *job, *options, "-o", "out.fits")
    [again] = fold(revis, "out.fits", "--fix=all")
    assert again["snr"] == pytest.approx(first["snr"], rel=0.03)


@pytest.mark.parametrize("shape", [(16, 16, 128), (1, 16, 512), (1, 1, 2048)])
@pytest.mark.parametrize("taps", [[1], [1, 1], [1, 2, 1], [1, 1, 1, 1]])
def test_folded_files_whose_bins_share_noise(revis, shape, taps):
    """Profiles from NumPy: a box in noise that was smoothed by `taps`, and that noise alone."""
    n_subints, n_chans, n = shape
    job = ["--period=2.1s", "--dm=0", "--fix=all", f"--subints={n_subints}", f"--bins={n}"]
    fold(revis, Spectra(34000, 16, 1e-3).write(), *job, f"--subbands={n_chans}", "-o", "a.fits")
    white = np.random.default_rng(1).standard_normal(shape)
    noise = sum(tap * np.roll(white, lag, -1) for lag, tap in enumerate(taps))
    box = np.arange(n) < 7
    sigma = np.sqrt((np.convolve(box - box.mean(), taps) ** 2).sum() * n_subints * n_chans)

    def snr_of(values):
        with fits.open("a.fits", mode="update") as file:
            rows = file["SUBINT"].data
            rows["DATA"][:] = np.rint(200 * values).reshape(rows["DATA"].shape)
            rows["DAT_SCL"][:] = 1
        return fold(revis, "a.fits", "--fix=all")[0]["snr"]

    values = noise + box * 30 * sigma / (n_subints * n_chans * 7 * (1 - 7 / n))
    assert snr_of(values) == pytest.approx((values @ (box - box.mean())).sum() / sigma, rel=0.1)
    assert 1.5 < snr_of(noise) < 4.5


def test_psrchive_opens_the_folds(revis, pulsar):
    job = [pulsar, f"--period={PERIOD_S + 1e-4}s", f"--dm={DM + 4}", "--subints=16"]
    [best] = fold(revis, *job, "--subbands=32", "--whole-bins", "-o", "out.fits", "--plot=out.png")
    run(tool("fitsverify"), "-q", "-e", "out.fits")
    done = psrchive("psrstat", "-Qq", "-c", "nsubint,nchan,nbin,dm", "out.fits")
    assert [*map(float, done.stdout.split())] == pytest.approx([16, 32, 128, best["dm"]])
    added = psrchive("psrstat", "-Qq", "-j", "DFTp", "-c", "snr=pdmp,snr", "out.fits")
    assert float(added.stdout.split()[-1]) == pytest.approx(best["snr"], rel=0.2)
    assert not done.stderr and np.asarray(Image.open("out.png").convert("L")).std() > 10
    [again] = fold(revis, "out.fits")
    assert again["folded_at"]["snr"] == pytest.approx(best["snr"], rel=0.1)
    assert "folded psrfits" in revis("inspect", "out.fits").stdout
    revis("inspect", "--verify", "out.fits")


@pytest.mark.parametrize("form", [["--json"], []])
def test_the_output_of_search_as_it_is(revis, fast_revis, pulsar, form):
    Path("found").write_text(fast_revis("search", pulsar, "--dm=100:160", *form).stdout)
    best = fold(revis, pulsar, "--candidates=found", "--plot=all.pdf", "--range=0.1")[0]
    assert best["snr"] > 54 and best["period_s"] == pytest.approx(PERIOD_S, abs=1e-5)
    assert Path("all.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    "text",
    [
        "0.0717 133\n0.025 10 1e-9\n",
        "\ufeff# mine\r\n\r\n71.7ms\t133 # good\r\n40 Hz\t10\t1E-9",
        "DM,Period (ms),Pdot\n133,71.7,0\n10,25,1e-9\n",
        "My candidates\nname P0 dm p1\nA 0.0717 133 0\nB 0.025 10 1e-9\n",
        '[{"period_s": 0.0717, "dm": 133}, {"period_s": 0.025, "dm": 10, "pdot": 1e-9}]',
    ],
)
def test_typed_lists(revis, text):
    Path("list").write_text(text, newline="")
    found = fold(revis, Spectra(4096, 8).write(), "--candidates=list", "--fix=all")
    got = [c["folded_at"][key] for c in found for key in ("period_s", "dm", "pdot")]
    assert got == pytest.approx([0.0717, 133, 0, 0.025, 10, 1e-9])


def test_company_threads_and_passes_change_nothing(revis, pulsar):
    random = np.random.default_rng(0)
    lines = [f"{random.uniform(0.003, 0.4)} {random.uniform(0, 300)}\n" for _ in range(10)]
    Path("list").write_text("".join([f"{PERIOD_S} {DM}\n", *lines]))
    job = [pulsar, "--candidates=list", "--range=0.05"]
    together = fold(revis, *job, "-j1")
    small = json.loads(revis("fold", "--json", *job, "-j3", "--memory=80MiB").stdout)
    assert small["n_passes"] > 1 and small["candidates"] == together
    [alone] = fold(revis, pulsar, f"--period={PERIOD_S}s", f"--dm={DM}", "--range=0.05")
    assert alone == together[0]


def test_a_sweep_of_many_turns(revis):
    data = Spectra(1 << 15, 256, 1e-3, 170, 30).add_pulsar(0.4, 40, 50, duty=0.04)
    assert K * 40 * (140**-2 - 170**-2) > 6 * 0.4
    [best] = fold(revis, data.write(), "--period=0.4002s", "--dm=40.3")
    assert best["snr"] > 47 and best["dm"] == pytest.approx(40, abs=0.1)


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("0.1 10\n0.2 ten\n", 3, "list, line 2"),
        ("P0 DM\n(ms) (pc/cc)\n0.3 60\n", 3, "unit is in doubt"),
        ("# name P(ms) DM\n0.3 60\n", 3, "unit is in doubt"),
        ("Period (us),DM\n0.3,60\n", 3, "unit is in doubt"),
        ("71.7 10\n", 2, "Check its unit"),
        ("0.1\n", 2, "has no DM"),
        ("0.1 -5\n", 3, "list, line 1"),
        ('{"periodic": [', 3, "list, line 1"),
    ],
)
def test_refusals(revis, text, status, words):
    Path("list").write_text(text)
    job = ["fold", Spectra(4096, 8).write(), "--candidates=list", "-o", "out.fits"]
    assert words in revis(*job, status=status).stderr and not list(Path().glob("out*"))

"""revis search on real recordings, on signals that NumPy made, and on noise."""

import math
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from spectra import Spectra, search


@pytest.mark.parametrize("name", ["frb180417.fil", "frb180417.fits"])
def test_frb_180417(revis, data, name):
    top, *others = search(revis, data / "pulsar" / name, "--dm=0:1000", "--no-periodic")["pulses"]
    assert 472 <= top["dm"] <= 478 and abs(top["time_s"] - 2.029) < 0.004
    assert top["snr"] >= 14 and 1 <= round(top["width_s"] / 1.26646875e-3) <= 4
    assert all(pulse["snr"] < 7 for pulse in others)


@pytest.mark.parametrize("ending", ["tim", "dat"])
def test_j1807_at_its_fundamental(revis, data, ending):
    found = search(revis, data / "pulsar" / f"GBT_J1807-0847.{ending}")
    assert found["periodic"][0]["period_s"] == pytest.approx(0.163715, abs=1e-5)
    assert found["periodic"][0]["dm"] == pytest.approx(112.3802)
    if ending == "tim":
        assert found["pulses"][0]["time_s"] == pytest.approx(121350 * 163.84e-6, abs=1e-3)


@pytest.mark.parametrize("name", ["8bit_1.fil", "2bit.fil", "1bit.fil", "4bit.sf"])
def test_real_noise_has_no_bright_dispersed_pulse(revis, data, name):
    found = search(revis, data / "pulsar" / f"parkes_{name}", "--dm=30:34", "--zero-dm")
    assert found["n_dms"] > 20 and all(pulse["snr"] < 8 for pulse in found["pulses"])


@pytest.mark.parametrize(
    ("bits", "ascending", "share"),
    [(1, False, 0.7), (2, True, 0.83), (4, False, 0.87), (8, True, 0.88), (16, False, 0.88)]
    + [(32, True, 0.88)],
)
def test_every_depth_and_order(revis, bits, ascending, share):
    data = Spectra(4096, 256, 1e-3).add_pulse(1.5, 300, 8e-3, 25)
    [pulse] = search(revis, data.write(bits=bits, ascending=ascending), "--dm=270:330")["pulses"]
    assert pulse["dm"] == pytest.approx(300, abs=4) and pulse["snr"] > 25 * share
    assert pulse["time_s"] == pytest.approx(1.5, abs=3e-3)


def direct_snr(data, time_s, dm):
    """With whole-sample shifts at the true DM, and every width."""
    delays = (data.mhz**-2.0 - data.mhz[0] ** -2.0) * dm / 2.41e-4 / data.sample_s
    near = round(time_s / data.sample_s) + np.arange(-200, 200)[:, None]
    series = data.values[near + delays.round().astype(int), np.arange(len(delays))].sum(1)
    totals = np.cumsum(series) / math.sqrt(len(delays))
    return max((totals[w:] - totals[:-w]).max() / math.sqrt(w) for w in range(1, 100))


def test_the_tree_keeps_the_direct_snr(fast_revis):
    """At the benchmark's 4096 channels of 64 us, for pulses of 1 to 40 samples."""
    random, data = np.random.default_rng(1), Spectra(32768, 4096, 64e-6, 1550, 320)
    truth = [(0.1 + 0.12 * i, random.uniform(20, 280), 1 + i * i // 3) for i in range(12)]
    for time_s, dm, width in truth:
        delays = (data.mhz**-2.0 - data.mhz[0] ** -2.0) * dm / 2.41e-4
        starts = ((time_s + delays) / data.sample_s).round().astype(int)
        data.values[starts + np.arange(width)[:, None], np.arange(4096)] += 40 / 64 / width**0.5
    found = search(fast_revis, data.write(), "--dm=0:300", "--no-periodic")["pulses"]
    found = sorted((p for p in found if p["snr"] > 8), key=lambda pulse: pulse["time_s"])
    kept = [p["snr"] / direct_snr(data, *t[:2]) for p, t in zip(found, truth, strict=True)]
    print(np.round(kept, 2))
    assert np.mean(kept) > 0.9 and min(kept) > 0.7


@pytest.mark.parametrize(("n_times", "n_chans"), [(1 << 22, 1), (1 << 17, 128)])
def test_pulses_in_noise_come_as_often_as_stated(fast_revis, n_times, n_chans):
    job = ["--dm=2:600", "--no-periodic", "--min-snr=4.5"]
    pulses = search(fast_revis, Spectra(n_times, n_chans).write(), *job)["pulses"]
    assert 0.7 < 50 / pulses[49]["by_chance"] < 1.4 and pulses[0]["by_chance"] > 0.01


@pytest.mark.parametrize("options", [["--harmonics=1"], [], ["--zmax=20"]])
def test_periods_in_noise_come_as_often_as_stated(fast_revis, options):
    """At DMs so far apart that their noise is independent."""
    job = ["--dm=0:1200", "--dm-step=6", "--min-dm=0", "--no-pulses", "--min-sigma=0.5"]
    data = Spectra(1 << 15, 512, 2.5e-4, width=100).write()
    found = search(fast_revis, data, *job, *options)["periodic"]
    n_hits = sum(tone["n_hits"] for tone in found)
    assert 0.7 < n_hits / found[-1]["by_chance"] < 1.4 and n_hits > 40
    assert found[0]["by_chance"] > 0.001


@pytest.mark.parametrize("n_times", [1024, 5000, 77777, 300_000])
def test_a_tone_has_its_power_at_any_length(revis, n_times):
    """Also on either side of where the long transform folds."""
    data, shares = Spectra(n_times, 1, 1e-3), np.array([0.0731, 0.2507, 0.4633])
    for share in shares:
        data.add(lambda t, share=share: np.cos(2e3 * np.pi * share * t), 0, 14 + n_times**0.25)
    found = search(revis, data.write(bits=32), "--harmonics=1", "--no-pulses")["periodic"]
    got = sorted(tone["frequency_hz"] for tone in found)
    np.testing.assert_allclose(got, 1e3 * shares, atol=0.2 / data.duration_s)
    for tone in found if n_times > 50_000 else []:
        assert tone["power"] == pytest.approx((14 + n_times**0.25) ** 2 / 2, rel=0.25)


@pytest.mark.parametrize("accel", [-9000, 14000])
def test_an_accelerated_pulsar(revis, accel):
    data = Spectra(1 << 16, 16, 5e-4).add_pulsar(0.0123, 20, 22, duty=0.2, accel=accel).write()
    job = [data, "--dm=10:30", "--dm-step=5", "--no-pulses", "--harmonics=4"]
    [best], plain = search(revis, *job, "--zmax=40")["periodic"], search(revis, *job)["periodic"]
    assert best["accel_m_s2"] == pytest.approx(accel, abs=1800)
    assert best["period_s"] == pytest.approx(0.0123, abs=1e-6) and abs(best["dm"] - 20) < 4
    assert best["sigma"] > 17 and best["sigma"] > 1.3 * plain[0]["sigma"]


@pytest.mark.parametrize(
    ("period_s", "duty", "snr"), [(0.714, 0.012, 300), (0.0337, 0.05, 1000), (0.0057, 0.05, 200)]
)
def test_a_bright_pulsar_is_one_row_at_its_fundamental(fast_revis, period_s, duty, snr):
    """Not an overtone, though there are more than are summed; and no aliases."""
    data = Spectra(1 << 15).add_pulsar(period_s, 30, snr, duty).write()
    found = search(fast_revis, data, "--dm=0:200", "--no-pulses", "--min-sigma=7")["periodic"]
    assert [tone["period_s"] for tone in found] == [pytest.approx(period_s, rel=3e-4)]


@pytest.mark.parametrize(("snr", "is_saturated"), [(120, False), (400, True), (3000, True)])
def test_a_saturating_pulse_gets_a_warning(fast_revis, snr, is_saturated):
    data = Spectra().add_pulse(3, 50, 2e-3, snr).write(bits=32)
    done = fast_revis("search", data, "--dm=0:60", "--clip=none", "--no-auto-mask")
    assert ("fills the range" in done.stderr) == is_saturated


def test_coarse_steps_reach_the_top(revis):
    plan = search(revis, Spectra(n_chans=128).write(), "--dm=0:110", "--dm-step=60", "--dry-run")
    assert plan["n_dms"] == 3


def busy(seed=0):
    data = Spectra(1 << 15, 96, seed=seed).add_pulse(9, 410, 4e-3, 15)
    return data.add_pulse(3, 60, 0.05, 14).add_pulsar(0.0717, 133, 25)


def results(found):
    return found["pulses"], found["periodic"]


def test_threads_passes_and_files_change_nothing(revis):
    data, job = busy(), ["--dm=0:600", "--zmax=2", "--dm-step=12", "--harmonics=4"]
    whole = search(revis, data.write(), *job, "-j1")
    assert [round(p["time_s"], 1) for p in whole["pulses"] if p["snr"] > 9] in ([9, 3], [3, 9])
    assert [round(t["period_s"], 4) for t in whole["periodic"] if t["sigma"] > 6] == [0.0717]
    parts = [
        data.write("b.fil", times=slice(0, 10001)),
        data.write("a.fil", times=slice(10001, None)),
    ]
    assert results(search(revis, *parts, *job, "-j3")) == results(whole)
    small = search(revis, "in.fil", *job, "--memory=68MiB")
    assert small["n_passes"] > 1 and results(small) == results(whole)


def test_interference_is_removed(fast_revis):
    revis = fast_revis
    data = Spectra(1 << 15, 128).add_pulse(5, 200, 3e-3, 14)
    times = np.arange(1 << 15) * data.sample_s
    data.values[:, 17] += 3 * np.sin(2 * np.pi * 31 * times)
    data.values[9000:9500, 60:63] += 6
    data.values[[2000, 20001, 20002]] += 5
    data.values += np.linspace(0, 2, 128) + 0.03 * np.sin(2 * np.pi * 50 * times)[:, None]
    job = [data.write(), "--dm=0:300"]
    found = search(revis, *job, "--zap=50Hz")
    assert [round(p["time_s"], 2) for p in found["pulses"] if p["snr"] > 7] == [5]
    assert not [tone for tone in found["periodic"] if tone["sigma"] > 5.5]
    for options in (["--zero-dm"], ["--zero-dm", "--mask=17,1350-1362MHz", "--no-auto-mask"]):
        assert search(revis, *job, *options)["pulses"][0]["snr"] > 11
    dirty = search(revis, *job, "--no-auto-mask", "--clip=none", "--min-dm=0")
    assert dirty["pulses"][0]["dm"] < 2 and dirty["pulses"][0]["snr"] > 30
    assert {31, 50} <= {round(tone["frequency_hz"]) for tone in dirty["periodic"]}


def test_other_programs_formats_and_the_plot(revis):
    job = [
        busy().write(),
        "--dm=0:600",
        "--dm-step=12",
        "--heimdall=a.cand",
        "--presto=a",
        "--plot=a.png",
    ]
    pulses = search(revis, *job)["pulses"]
    rows = np.loadtxt("a.cand", delimiter="\t", ndmin=2)
    want = [[p["snr"], p["time_s"], p["dm"], p["n_hits"]] for p in pulses]
    np.testing.assert_allclose(rows[:, [0, 2, 5, 6]], want, rtol=1e-3)
    assert (rows[:, 7] <= rows[:, 1]).all() and (rows[:, 1] <= rows[:, 8]).all()
    best = Path(f"a_DM{pulses[0]['dm']:.2f}.singlepulse")
    assert best.read_text().startswith("# DM      Sigma      Time (s)     Sample    Downfact\n")
    dm, snr, time_s, sample, width = max(np.loadtxt(best, ndmin=2), key=lambda row: row[1])
    assert [dm, snr, time_s, width * 5e-4] == pytest.approx(
        [pulses[0][key] for key in ("dm", "snr", "time_s", "width_s")], abs=0.006
    )
    assert sample == rows[0, 1] and "Dispersion measure" in best.with_suffix(".inf").read_text()
    assert np.asarray(Image.open("a.png").convert("L")).std() > 10
    assert "--overwrite" in revis("search", *job, status=2).stderr


@pytest.mark.parametrize("options", [[], ["--no-periodic"], ["--no-pulses"]])
def test_a_search_made_alone_fills_the_plot(revis, options):
    search(revis, Spectra(4096, 16).write(), "--dm=0:50", "--plot=a.png", *options)
    is_ink = np.asarray(Image.open("a.png").convert("L")) < 200
    assert (is_ink.mean(axis=0).max() > 0.78) == bool(options)  # the side of a frame


def test_times_do_not_show_the_rounding_of_an_mjd(revis):
    path = Spectra(4096, 16).add_pulse(1, 50, 4e-3, 30).write(tstart=60000 + 1234 / 86400)
    done = revis("search", path, "--dm=50", "--no-periodic", "--json")
    assert "--start 2023-02-25T00:20:34.998 " in done.stderr
    assert '"time_utc": "2023-02-25T00:20:35"' in done.stdout


@pytest.mark.parametrize(
    ("keys", "options", "status", "words"),
    [
        ({}, [], 2, "say which DMs"),
        ({}, ["--dm=90000"], 2, "too short for a DM"),
        ({}, ["--dm=0:9", "--memory=1MiB"], 2, "--memory"),
        ({}, ["--dm=0:9", "--min-period=1s"], 2, "an eighth of the data"),
        ({}, ["--dm=0:9", "--downsample=1024"], 2, "at most 32 "),
        ({}, ["--dm=0:9", "--mask=64"], 2, "--mask"),
        ({"nbits": 3}, ["--dm=0:9"], 3, "in.fil"),
        ({"nchans": 1 << 30}, ["--dm=0:9"], 3, "in.fil"),
        ({"tsamp": 0}, ["--dm=0:9"], 3, "in.fil"),
        ({"colour": 1}, ["--dm=0:9"], 3, "colour"),
    ],
)
def test_refusals(revis, keys, options, status, words):
    assert words in revis("search", Spectra(2048).write(**keys), *options, status=status).stderr


def test_values_that_are_not_numbers(revis):
    data = Spectra(8192).add_pulse(2, 100, 4e-3, 15)
    data.values[100:110, 3], data.values[5000], data.values[:, 9] = np.nan, np.inf, 0
    [pulse] = search(revis, data.write(bits=32), "--dm=0:200")["pulses"]
    assert pulse["time_s"] == pytest.approx(2, abs=3e-3)

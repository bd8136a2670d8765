"""The fringe search against plain sums and known signals, and its statistics."""

import numpy as np
import pytest
from fringes import Scene, across, column, search

OFFSETS_S, RATES = np.array([0, 310e-9, -725e-9]), np.array([0, 3e-11, -5e-11])
SPARSE_HZ = 8.2e9 + 8e6 * np.array([0, 1, 4, 10, 21, 29, 34, 36])


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("low_hz", [8.4e9, 30e6])
def test_the_peak_is_that_of_a_plain_sum(revis, low_hz):
    rng = np.random.default_rng(2)
    weights = rng.uniform(0.3, 1, (12, 1, 2, 29, 1))
    scene = Scene(3, [low_hz, low_hz + 20e6], 29, products=["RR", "LR"], weights=weights)
    scene.add(25, OFFSETS_S, RATES * 8.4e9 / (low_hz + 20e6))
    scene.flags[:, ~scene.is_auto] = rng.random(scene.flags[:, ~scene.is_auto].shape) < 0.1
    scene.values[scene.flags] = 1e6
    fringes = search(revis, scene.write(), "--pols=rr")["fringes"]
    assert len(fringes) == 6
    for fringe in fringes:
        delay_s, rate_hz, mean = scene.peak(fringe)
        assert fringe["delay_s"] == pytest.approx(delay_s, abs=0.01 * fringe["delay_error_s"])
        assert fringe["rate_hz"] == pytest.approx(rate_hz, abs=0.01 * fringe["rate_error_hz"])
        assert fringe["amplitude"] == pytest.approx(abs(mean), rel=1e-3)
        assert fringe["phase_deg"] == pytest.approx(np.angle(mean, deg=True), abs=0.05)
        assert fringe["snr"] == pytest.approx(
            abs(mean) / scene.correlation_of(1) * 0.9**0.5, rel=0.03
        )
        assert fringe["frequency_hz"] == pytest.approx(scene.freqs_hz[fringe["band"]].mean())
        assert (fringe["noise"], fringe["detected"]) == ("thermal", True)
        assert (fringe["time_utc"], fringe["source"]) == ("2021-09-14T09:00:03", "3C 84")


def test_one_integration_has_no_rate_and_one_channel_no_delay(revis):
    fringes = search(revis, Scene(n_times=1).add(50, OFFSETS_S).write())["fringes"]
    assert column(fringes, "delay_s") == pytest.approx([310e-9, -725e-9, -1035e-9], abs=5e-9)
    assert {(fringe["rate_hz"], fringe["rate_error_hz"]) for fringe in fringes} == {(0, None)}
    fringes = search(revis, Scene(n_chans=1).add(50, [0, 0, 0], RATES).write())["fringes"]
    assert column(fringes, "rate_hz") == pytest.approx([0.252, -0.42, -0.672], abs=0.01)
    assert {(fringe["delay_s"], fringe["detected"]) for fringe in fringes} == {(0, True)}


@pytest.mark.parametrize("flagged", [np.s_[1:], np.s_[::2]])
def test_flagged_integrations_leave_a_scatter_to_measure(revis, flagged):
    scene = Scene(2, n_chans=256, n_times=4).add(60, [0, 3e-7])
    scene.flags[flagged] = True
    (fringe,) = search(revis, scene.write(autos=False))["fringes"]
    assert fringe["snr"] == pytest.approx(60 * (1 - scene.flags.mean()) ** 0.5, rel=0.15)


def test_windows_pass_over_a_stronger_fringe(revis):
    scene = Scene(2).add(40, [0, 900e-9], [0, 1e-11]).add(30, [0, 100e-9], [0, 8e-11])
    scene.add(20, [0, -200e-9], [0, -2e-11]).write()
    for options, delay_s in [
        ([], 900e-9),
        (["--max-delay=0.5us"], 100e-9),
        (["--max-delay=0.5us", "--max-rate=0.3Hz"], -200e-9),
    ]:
        (fringe,) = search(revis, "in.uvh5", *options)["fringes"]
        assert fringe["delay_s"] == pytest.approx(delay_s, abs=20e-9)


@pytest.mark.parametrize("autos", [True, False])
def test_errors_are_the_scatter_of_the_results(fast_revis, autos):
    rng = np.random.default_rng(3)
    offsets_s, rates = rng.uniform(-5e-7, 5e-7, 30), rng.uniform(-4e-11, 4e-11, 30)
    scene = Scene(30, SPARSE_HZ, 16, 8).add(15, offsets_s, rates)
    found = search(fast_revis, scene.write(autos=autos))
    for key, snr in ("fringes", 15), ("multiband", 15 * 8**0.5):
        entries = found[key]
        delays_s = column(entries, "delay_s") - across(entries, offsets_s, scene.names)
        wanted_hz = across(entries, rates, scene.names) * column(entries, "frequency_hz")
        rates_hz = column(entries, "rate_hz") - wanted_hz
        assert rms(delays_s / column(entries, "delay_error_s")) == pytest.approx(1, abs=0.1)
        assert rms(rates_hz / column(entries, "rate_error_hz")) == pytest.approx(1, abs=0.1)
        assert column(entries, "snr").mean() == pytest.approx(snr, rel=0.02)
        assert column(entries, "detected").all()


NOISES = {
    "flat": {},
    "one integration": {"n_times": 1, "n_chans": 64},
    "few values": {"n_times": 2, "n_chans": 4},
    "sloping band": {"power": np.geomspace(1, 12, 16)},
    "uneven weights": {"weights": np.random.default_rng(1).uniform(0.05, 1, (8, 1, 4, 16, 1))},
}


@pytest.mark.parametrize(
    ("name", "autos", "options"),
    [
        *((name, True, []) for name in NOISES),
        ("flat", False, []),
        ("flat", True, ["--max-delay=400ns", "--max-rate=0.3Hz"]),
    ],
)
def test_noise_reaches_a_false_probability_that_often(fast_revis, name, autos, options):
    scene = Scene(64, SPARSE_HZ[:4], **{"n_chans": 16, "n_times": 8} | NOISES[name])
    found = search(fast_revis, scene.write(autos=autos), *options)
    for key in "fringes", "multiband":
        chances = column(found[key], "false_probability")
        for level in 0.1, 0.01:
            expected = level * len(chances)
            count = (chances < level).sum()
            assert 0.5 * expected - 2 * expected**0.5 < count < 1.1 * expected + 3 * expected**0.5
        assert chances.min() > 1e-6


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_snr_is_free_of_scales(revis, scale):
    scene = Scene(n_chans=64).add(30, OFFSETS_S)
    want = column(search(revis, scene.write())["fringes"], "snr")
    scene.values *= scale
    assert column(search(revis, scene.write())["fringes"], "snr") == pytest.approx(want, rel=1e-4)

    # As after a quantisation correction, and with weights in another unit.
    scene.values[:, ~scene.is_auto] /= 0.64
    for weights in 1, 1e-4:
        scene.weights *= weights
        fringes = search(revis, scene.write())["fringes"]
        assert column(fringes, "snr") == pytest.approx(want, rel=0.08)
        assert set(column(fringes, "noise")) == {"scatter"}


def test_a_strong_fringe_is_not_its_own_noise(revis):
    scene = Scene(2, n_chans=64, n_times=32)
    ripple = np.outer(np.exp(0.3j * np.sin(scene.times_s)), 1 + 0.2 * np.sin(np.arange(64) / 3))
    scene.values[:, 1, 0, :, 0] += scene.correlation_of(2000) * ripple
    (fringe,) = search(revis, scene.write(autos=False))["fringes"]
    assert fringe["snr"] == pytest.approx(2000 * abs(ripple.mean()), rel=0.05)


def test_loud_channels_do_not_drown_a_fringe(revis):
    power = np.where(abs(np.arange(128) - 40) < 10, 1e4, 1)
    scene = Scene(2, n_chans=128, power=power)
    scene.power = np.ones((1, 128))
    (fringe,) = search(revis, scene.add(15, [0, 3e-7]).write())["fringes"]
    assert fringe["detected"]
    assert fringe["delay_s"] == pytest.approx(3e-7, abs=5e-9)


def test_bands_together_show_what_none_does_alone(revis):
    found = search(revis, Scene(3, SPARSE_HZ).add(3.5, OFFSETS_S, RATES).write())
    assert column(found["fringes"], "detected").sum() == 0
    entries = found["multiband"]
    assert column(entries, "detected").all()
    assert column(entries, "ambiguity_s") == pytest.approx([125e-9] * 3)
    assert column(entries, "delay_s") == pytest.approx([310e-9, -725e-9, -1035e-9], abs=0.6e-9)
    assert column(entries, "snr") == pytest.approx([3.5 * 8**0.5] * 3, abs=2.5)
    assert column(entries, "coherence").min() > 0.9
    assert column(found["clocks"], "offset_s") == pytest.approx(OFFSETS_S, abs=20e-9)


@pytest.mark.parametrize(
    ("lows_mhz", "is_clear"),
    [([8200, 8211.71, 8239.13, 8282.37, 8371.9], True), ([2200, 2211.71, 2230.33, 8412.37], False)],
)
def test_bands_on_no_common_grid(fast_revis, lows_mhz, is_clear):
    """The second has lobes of nearly one height, 0.16 ns apart."""
    scene = Scene(3, np.multiply(lows_mhz, 1e6), 16, 4).add(60, OFFSETS_S, RATES)
    entries = search(fast_revis, scene.write())["multiband"]
    want_s = [310e-9, -725e-9, -1035e-9]
    assert column(entries, "delay_s") == pytest.approx(want_s, abs=1e-10 if is_clear else 2e-9)
    assert {(entry["ambiguity_s"], entry["unambiguous"]) for entry in entries} == {(None, is_clear)}


def test_bands_out_of_phase_lose_coherence_and_leave_the_clocks_to_single_bands(revis):
    turns = np.random.default_rng(5).random(8)
    found = search(revis, Scene(3, SPARSE_HZ).add(30, OFFSETS_S, band_turns=turns).write())
    assert column(found["multiband"], "coherence").max() < 0.85
    assert column(found["multiband"], "incoherent_snr") == pytest.approx(
        [30 * 8**0.5] * 3, rel=0.05
    )
    assert found["n_multiband_delays"] == 0
    assert column(found["clocks"], "offset_s") == pytest.approx(OFFSETS_S, abs=2e-9)


DECLARED = {"tones": [{"spacing_hz": 1e6, "base_hz": 10e3}]}


@pytest.mark.parametrize("share", [2e-4, 1e-3, 0.05])
@pytest.mark.parametrize("how", ["declared", "option", "found", "no autocorrelations"])
def test_tones_are_no_fringe_and_hide_none(revis, share, how):
    """Their skirts alone would be one, at the greatest share."""
    options = ["--tone-spacing=1MHz", "--tone-base=10kHz"] if how == "option" else []
    header = {"record": DECLARED if how == "declared" else None, "autos": "auto" not in how}
    scene = Scene(2, 8.4e9 + 8e6 * np.arange(4), 256, 4, width_hz=31250, step_s=2)
    scene.add_tones(share, 1e6, 10e3).write(**header)
    assert (
        column(search(revis, "in.uvh5", "--keep-lines")["multiband"], "detected").all()
        or share < 1e-3
    )
    found = search(revis, "in.uvh5", *options)
    assert not column(found["fringes"] + found["multiband"], "detected").any()

    found = search(revis, scene.add(15 + 1000 * share, [0, 3.3e-6]).write(**header), *options)
    assert column(found["fringes"], "detected").all()
    assert column(found["fringes"], "delay_s") == pytest.approx([3.3e-6] * 4, abs=20e-9)


def test_tones_in_every_channel_must_be_outshone(revis):
    scene = Scene(2, n_chans=16, width_hz=1e6).add_tones(0.03, 1e6, 10e3)
    done = revis("fringe", scene.write(record=DECLARED))
    assert "too wide to notch" in done.stderr
    assert "0 of 1 searches" in done.stderr

    # On a long baseline they turn too fast to last through an integration.
    scene = Scene(2, n_chans=16, width_hz=1e6).add(20, [0, 1e-7])
    rows = scene.rows()
    for east_m, detected in (0, False), (1e6, True):
        rows["Header/uvw_array"][:, 0] = east_m
        (fringe,) = search(revis, scene.write(rows=rows, record=DECLARED))["fringes"]
        assert (fringe["tones"], fringe["detected"]) == ("bounded", detected)

"""Channels made of MWAX voltages, against a float64 FFT and a source that NumPy puts in."""

from pathlib import Path

import listener
import mwa
import mwax
import numpy as np
import pytest
from astropy.io import fits
from mwax import OBSID, OVERSAMPLED_RATE, RATE
from visibilities import open_strictly, read_uvh5

import sky

CENTRE = sky.seen_at(OBSID, 70, 50)


def correlate(revis, *options):
    summary = revis.correlate(".", *options, "--overwrite", "-o", "out.uvh5")
    out = read_uvh5("out.uvh5")
    out.summary = summary
    return out


def samples_of(received, n_tiles, first, end):
    return np.array([mwax.as_complex(received(row, first, end)) for row in range(2 * n_tiles)])


def channel_sums(bins, n_chans, each):
    """From [input][spectrum][bin] to conj(V) as [baseline][channel][product]."""
    weights = np.ones(each + 1 - each % 2)
    weights[[0, -1]] = 1 if each % 2 else 0.5
    offsets = np.arange(len(weights)) - len(weights) // 2
    terms = bins[:, :, (np.arange(n_chans)[:, None] - n_chans // 2) * each + offsets]
    rows = (terms * np.sqrt(weights)).transpose(2, 0, 1, 3).reshape(n_chans, len(bins), -1)
    return mwa.as_baselines(rows.conj() @ rows.swapaxes(1, 2), mwa.UVH5_PRODUCTS)


def assert_within_noise(out, expected, n_terms, fraction=0.01):
    powers = expected[out.first == out.second][..., :2].real
    p, q = np.array(mwa.UVH5_PRODUCTS).T
    noise = np.sqrt(powers[out.first][..., p] * powers[out.second][..., q] / n_terms)
    assert (np.abs(out.values[0] - expected) / noise).max() < fraction


@pytest.mark.parametrize(
    ("rate", "n_tiles", "options", "n_chans", "length"),
    [
        (RATE, 2, [], 128, 6400),
        (RATE, 9, ["-f40kHz"], 32, 6400),
        (RATE, 9, ["-c128"], 1, 6400),
        (RATE, 2, ["-f256kHz"], 5, 6400),
        (RATE, 9, ["-f5kHz"], 256, 6400),
        (RATE, 1, ["-f100Hz"], 12800, 12800),
        (RATE, 2, ["-f2.5kHz"], 512, 5120),
        (RATE, 9, ["--nchan=64", "--fft-samples=64"], 64, 64),
        (OVERSAMPLED_RATE, 9, ["-f80kHz"], 16, 8192),
    ],
)
def test_sums_are_those_of_a_plain_fft(revis, rate, n_tiles, options, n_chans, length):
    tiles, received = mwax.write_metafits(n_tiles=n_tiles), mwax.noise()
    mwax.write_sub(received, tiles.numbers, rate=rate, n_blocks=1)
    out = correlate(revis, "--raw", "--duration=40ms", "-t40ms", *options)
    assert out.summary["fft_samples"] == length
    centres_hz = 109 * RATE + (np.arange(n_chans) - n_chans // 2) * RATE / n_chans
    np.testing.assert_allclose(out.freqs_hz, centres_hz, rtol=0, atol=1e-3)
    np.testing.assert_allclose(out.widths_hz, RATE / n_chans)
    bins = np.fft.fft(samples_of(received, n_tiles, 0, rate // 25).reshape(2 * n_tiles, -1, length))
    each = length * RATE // rate // n_chans
    assert_within_noise(out, channel_sums(bins, n_chans, each), bins.shape[1] * each)


def test_a_strong_tone_spoils_nothing_else(fast_revis):
    tiles, t = mwax.write_metafits(n_tiles=8), np.arange(RATE // 20)
    voltages = np.random.default_rng(0).normal(size=(16, len(t), 2)) @ [2, 2j]
    received = mwax.from_array(voltages + 110 * np.exp(2j * np.pi * t * 1000 / 6400))
    mwax.write_sub(received, tiles.numbers, n_blocks=1)
    out = correlate(fast_revis, "--raw", "--duration=50ms", "-t50ms")
    bins = np.fft.fft(samples_of(received, 8, 0, len(t)).reshape(16, -1, 6400))
    assert_within_noise(out, channel_sums(bins, 128, 50), 500, 0.02)


def test_short_integrations_take_shorter_transforms(revis):
    mwax.write_sub(mwax.noise(), mwax.write_metafits().numbers, n_blocks=1)
    for resolution, length in [("1ms", 1280), ("100us", 128), ("12ms", 5120)]:
        summary = correlate(revis, "--duration=12ms", "-t", resolution).summary
        assert (summary["fft_samples"], summary["freq_res_hz"]) == (length, 1e4)
    for options, words in [
        (["-t50us"], "100 us"),
        (["-f300kHz"], "256 kHz and 320 kHz"),
        (["-c3"], "does not divide"),
        (["--fft-samples=100"], "multiple of 128"),
        (["--van-vleck"], "4+4-bit"),
    ]:
        assert words in revis("correlate", ".", *options, "-o", "no.uvh5", status=2).stderr


def test_a_filterbank_with_the_observatorys_taps(revis, data):
    path = data / "mwa" / "tables" / "fine_pfb_taps.txt"
    tiles, received, taps = mwax.write_metafits(), mwax.noise(), np.loadtxt(path)
    mwax.write_sub(received, tiles.numbers, n_blocks=1)
    out = correlate(revis, "--raw", "--start=1ms", "--duration=4ms", "-t4ms", "--pfb-taps", path)
    assert (out.summary["fft_samples"], out.summary["n_taps"]) == (128, 12)
    samples = samples_of(received, 3, 1280 - 704, 1280 + 40 * 128 + 704)
    windows = np.lib.stride_tricks.sliding_window_view(samples, 1536, axis=1)[:, ::128]
    folded = (windows * taps[::-1] * np.sqrt(128 / (taps @ taps))).reshape(6, 40, 12, 128).sum(2)
    assert_within_noise(out, channel_sums(np.fft.fft(folded), 128, 1), 40)
    Path("taps").write_text("1\n" * 100)
    assert "100 taps" in revis("correlate", ".", "--pfb-taps=taps", "-ono.uvh5", status=3).stderr


def test_our_filterbank_meets_at_half_power_and_leaks_little(revis):
    tiles, t = mwax.write_metafits(n_tiles=1), np.arange(RATE // 20)
    tones = 120 * np.exp(2j * np.pi * t * np.array([[200e3], [205e3]]) / RATE)
    mwax.write_sub(mwax.from_array(tones), tiles.numbers, n_blocks=1)
    out = correlate(revis, "--raw", "--pfb", "--start=1ms", "--duration=40ms", "-t40ms")
    centred, between = out.values[0, 0, :, :2].real.T / out.values[0, 0, 84, 0].real
    assert between[84:86] == pytest.approx(0.5, abs=0.03)
    assert max(np.delete(centred, 84).max(), np.delete(between, [84, 85]).max()) < 1e-4


def write_source(tiles, rate, shifted, n_blocks=2):
    """Noise from the phase centre, of power 800, delayed as the sky and the cables would."""
    n = (n_blocks + 1) * rate // 20
    delays_s = sky.delays_s(tiles, CENTRE, OBSID, n_blocks / 40).ravel()
    spectrum = np.fft.fft(np.random.default_rng(0).normal(size=(n, 2)) @ [20, 20j])
    turns = (187 * RATE + np.fft.fftfreq(n, 1 / rate)) * delays_s[:, None]
    voltages = np.fft.ifft(spectrum * np.exp(-2j * np.pi * turns))
    shifts = np.round(delays_s * rate).astype(int) if shifted else 0
    received = mwax.from_array(voltages, start=-rate // 40)
    mwax.write_sub(received, tiles.numbers, 0, 187, rate=rate, shifts=shifts, n_blocks=n_blocks)


def long_baselines(n_tiles=8):
    cables_m = np.linspace(-2500, -500, 2 * n_tiles)
    keys = {"RAPHASE": CENTRE[0], "DECPHASE": CENTRE[1]}
    return mwax.write_metafits(n_tiles=n_tiles, radius_m=2500, cables_m=cables_m, **keys)


@pytest.mark.parametrize("shifted", [False, True])
@pytest.mark.parametrize(
    ("rate", "options"),
    [(RATE, []), (OVERSAMPLED_RATE, []), (RATE, ["--pfb"]), (RATE, ["--fft-samples=128"])],
)
def test_a_source_at_the_phase_centre_keeps_its_amplitude(revis, rate, options, shifted):
    write_source(long_baselines(), rate, shifted)
    out = correlate(revis, "--start=45ms", "--duration=10ms", "-t10ms", "-f160kHz", *options)
    values = out.values[0, :, 1:]  # the first channel has both edges of the band
    ratio = values / values[0, :, :1]
    assert np.abs(np.abs(ratio) - 1).max() < 0.01
    assert np.abs(np.angle(ratio)).max() < 0.06  # astropy has polar motion too
    assert values.real.mean() == pytest.approx(800, rel=0.05)
    open_strictly("out.uvh5")


def test_the_recorders_shifts_are_undone_for_readers_that_correct(revis):
    tiles = long_baselines(3)
    values = []
    for shifted in (False, True):
        write_source(tiles, OVERSAMPLED_RATE, shifted)
        job = [".", "--start=10ms", "--duration=20ms", "-t20ms", "--format=mwax-fits"]
        visibilities, metafits = revis.correlate(*job, "-o", f"{shifted}")["outputs"]
        values.append(fits.getdata(visibilities, 1))
    assert np.array_equal(*values) and values[0].shape == (6, 128 * 8)
    keys = fits.getheader(metafits)
    assert [keys[key] for key in ("CABLEDEL", "GEODEL", "FINECHAN", "NAV_FREQ")] == [0, 0, 10, 50]


def test_the_zero_frequency_bin_is_left_out(revis):
    voltages = np.random.default_rng(0).normal(size=(2, RATE // 20, 2)) @ [9, 9j] + 3
    mwax.write_sub(mwax.from_array(voltages), mwax.write_metafits(n_tiles=1).numbers, n_blocks=1)
    job = [revis, "--duration=50ms", "-t50ms", "--no-passband"]
    out, kept = correlate(*job), correlate(*job, "--no-flag-centre")
    assert out.values[0, 0, 64, 0] == pytest.approx(162, rel=0.2)
    assert kept.values[0, 0, 64, 0] == pytest.approx(162 + 9 * 128, rel=0.1)
    assert (out.weights == 1).all() and not out.flags.any()


def test_a_passband_table_is_averaged_as_the_bins_are(revis, data):
    path = data / "mwa" / "tables" / "passband_mwax_200hz.txt"
    mwax.write_sub(mwax.noise(), mwax.write_metafits(n_tiles=1).numbers, n_blocks=1)
    job = [revis, "--duration=5ms", "-t5ms", "-f40kHz", "--no-corrections"]
    ratio = correlate(*job).values / correlate(*job, "--passband", path).values
    amplitudes = np.tile(np.sqrt(np.fft.ifftshift(np.loadtxt(path))), (2, 1, 1))
    np.testing.assert_allclose(ratio[0], channel_sums(amplitudes, 32, 200) / 200, rtol=1e-5)


def test_lost_packets_are_weights_and_threads_change_nothing(revis):
    tiles = long_baselines()
    mwax.write_sub(mwax.noise(), tiles.numbers, n_blocks=3, lost=[(2, 40), (2, 41)])
    job = [revis, "--start=10ms", "--duration=100ms", "-t100ms", "-f320kHz"]
    out = correlate(*job, "-j1")
    assert out.weights[0, 1, 0] == pytest.approx([1 - 4096 / 128000, 1, 1, 1 - 4096 / 128000])
    assert mwa.losses(out.summary) == {"missing_packet": 4096}
    assert np.array_equal(out.values, correlate(*job, "-j3").values)
    assert_within_noise(out, correlate(*job, "--kernel=c").values[0], 32000)


def test_a_shift_past_the_selection_is_no_loss(revis):
    mwax.write_sub(mwax.noise(), long_baselines(2).numbers, n_blocks=1, shifts=-40)
    out = correlate(revis, "--duration=50ms", "-t50ms", "--strict")
    assert 0.998 < out.weights.min() < 1 and not mwa.losses(out.summary)


def test_mwax_fits_needs_a_width_that_its_readers_can_hold(revis):
    mwax.write_sub(mwax.noise(), mwax.write_metafits().numbers, n_blocks=1)
    done = revis("correlate", ".", "--nchan=12", "--format=mwax-fits", "-o", "out", status=2)
    assert "whole number of Hz" in done.stderr


def test_over_the_network_a_band_is_one_channel(revis):
    received = mwax.noise()
    mwax.write_sub(received, mwax.write_metafits().numbers, n_blocks=1)
    samples = np.array([received(row, 0, 1280) for row in range(6)], np.int64)
    voltages = samples.reshape(3, 1, 2, 1280, 2).swapaxes(2, 3)
    with listener.spead2_receivers() as got:
        revis("replay", ".", "--duration=1ms", "--rate=10Mbps", "--to", got.to)
    heaps = np.array([heap.feng_raw for heap in got.heaps[0]]).reshape(5, 3, 1, 256, 2, 2)
    assert np.array_equal(np.concatenate(heaps, 2), voltages)
    with listener.spead2_receivers() as got:
        revis("correlate", ".", "--duration=1ms", "-t1ms", "-o", f"spead://{got.to}")
    listener.check_dumps(got.heaps[0], voltages, 1280)

"""Resolutions and selections of MWA data, and that how the work is shared changes nothing."""

import re
from pathlib import Path

import mwa
import numpy as np
import pytest
from astropy.time import Time
from visibilities import open_strictly, read_uvh5

JD_TOLERANCE = 50e-6 / 86400


@pytest.fixture
def tiles():
    return mwa.write_metafits()


def assert_times(output, offsets_s):
    expected = Time(mwa.OBSID, np.array(offsets_s, float), format="gps").utc.jd
    np.testing.assert_allclose(output.times_jd, expected, rtol=0, atol=JD_TOLERANCE)


@pytest.mark.parametrize(
    ("n_steps", "n_spectra", "average"),
    [
        pytest.param(5, 1, 1, id="one-spectrum"),
        pytest.param(3, 1, 128, id="one-spectrum-of-a-whole-band"),
        pytest.param(35, 7, 4, id="odd-length"),
        pytest.param(38, 7, 2, id="last-one-short"),
        pytest.param(20, 10, 3, id="last-channel-of-2"),
        pytest.param(20, 10, 127, id="last-channel-of-1"),
        pytest.param(301, 3, 50, id="several-tiles-the-last-part-full"),
        pytest.param(9, 36_000_000, 8, id="an-hour"),
        pytest.param(2500, 2200, 5, id="several-slices-then-a-short-one"),
    ],
)
def test_resolution(revis, tiles, n_steps, n_spectra, average):
    packed = mwa.noise(n_steps)
    output = mwa.correlate_raw(
        revis,
        *mwa.write_dat(packed),
        mwa.selecting(tiles),
        f"--duration={n_steps * 100}us",
        f"--spectra={n_spectra}",
        f"--average={average}",
        "--strict",
    )
    mwa.assert_exact(output, mwa.correlate([packed], tiles.positions[mwa.FEW], n_spectra, average))
    assert_times(output, (np.arange(0, n_steps, n_spectra) + n_spectra / 2) / mwa.RATE)
    assert np.array_equal(output.freqs_hz, mwa.frequencies_hz([109], average))
    assert output.widths_hz[0] == average * 10e3
    assert output.widths_hz.sum() == 1.28e6
    assert output.summary["losses"]["total_samples"] == n_steps * mwa.N_CHANS * 2 * len(mwa.FEW)


@pytest.mark.parametrize("n_tiles", [1, 2, 3, 9, 17, 65, 127, 128])
def test_any_number_of_antennas(revis, tiles, n_tiles):
    chosen = np.random.default_rng(n_tiles).permutation(128)[:n_tiles]
    packed = mwa.noise(11)
    output = mwa.correlate_raw(
        revis, *mwa.write_dat(packed), mwa.selecting(tiles, chosen), "--duration=1.1ms", "-c32"
    )
    chosen.sort()
    assert output.names == list(tiles.names[chosen])
    mwa.assert_exact(output, mwa.correlate([packed], tiles.positions[chosen], mwa.RATE, 32))


def test_antennas_by_name_number_and_range(revis, tiles):
    mwa.write_dat(mwa.noise(1))
    plan = revis.correlate(
        ".", "-o", "out.uvh5", "--dry-run", "--select-antennas=t100, 1005-1007,1002,T006"
    )
    assert plan["antennas"] == ["T002", "T005", "T006", "T007", "T100"]


@pytest.mark.parametrize(
    "start", ["0.998s", "998ms", "2018-09-11T22:05:02.998", f"gps:{mwa.OBSID}.998"]
)
def test_start_and_an_integration_across_files(revis, tiles, start):
    packed = mwa.noise(70)
    mwa.write_dat(packed, first_step=9980)
    output = mwa.correlate_raw(
        revis, ".", mwa.selecting(tiles), "--start", start, "--duration=4.5ms", "-t1.5ms", "-c16"
    )
    mwa.assert_exact(output, mwa.correlate([packed[:45]], tiles.positions[mwa.FEW], 15, 16))
    assert_times(output, [0.99875, 1.00025, 1.00175])
    assert output.summary["start_utc"] == "2018-09-11T22:05:02.998"


def test_an_offset_counts_from_the_first_file_not_the_schedule(revis, tiles):
    packed = mwa.noise(30)
    mwa.write_dat(packed, second=7)
    output = mwa.correlate_raw(
        revis, ".", mwa.selecting(tiles), "--start=1ms", "--duration=2ms", "-t2ms"
    )
    mwa.assert_exact(output, mwa.correlate([packed[10:]], tiles.positions[mwa.FEW], 20, 1))
    assert_times(output, [7.002])


def test_a_start_before_the_data_sets_the_grid(revis, tiles):
    packed = mwa.noise(25)
    mwa.write_dat(packed, second=1)
    start = f"--start=gps:{mwa.OBSID}.9975"
    output = mwa.correlate_raw(revis, ".", mwa.selecting(tiles), start, "--duration=5ms", "-t1ms")
    padded = np.concatenate([np.zeros_like(packed[:5]), packed])
    mwa.assert_exact(output, mwa.correlate([padded], tiles.positions[mwa.FEW], 10, 1))
    assert_times(output, [1, 1.001, 1.002])


@pytest.mark.parametrize(
    ("option", "channels", "n_windows"),
    [
        ([], [62, 63, 109, 128, 129, 187], 4),
        (["--bands=129"], [129], 1),
        (["--bands=187,63-128"], [63, 109, 128, 187], 4),
    ],
)
def test_bands_of_a_picket_fence(revis, tiles, option, channels, n_windows):
    bands = {channel: mwa.noise(10, channel) for channel in [62, 63, 109, 128, 129, 187]}
    for channel, packed in bands.items():
        mwa.write_dat(packed, channel=channel)
    revis.correlate(
        ".",
        *option,
        mwa.selecting(tiles),
        "--duration=1ms",
        "-t1ms",
        "-c48",
        *mwa.UNCORRECTED,
        "-o",
        "out.uvh5",
    )
    expected = mwa.correlate([bands[c] for c in channels], tiles.positions[mwa.FEW], 10, 48)
    output = read_uvh5("out.uvh5")
    assert np.array_equal(output.values, expected.means.conj().astype(np.complex64))
    assert np.array_equal(output.freqs_hz, mwa.frequencies_hz(channels, 48))
    assert open_strictly("out.uvh5").Nspws == n_windows


@pytest.mark.parametrize(
    ("options", "n_spectra", "average", "note"),
    [
        ([], 10_000, 1, None),
        (["-t", "50ms", "-f", "40kHz"], 500, 4, None),
        (["-t", "0.05 s", "-f", "0.04mhz"], 500, 4, None),
        (["-t", "1.004ms"], 10, 1, "rounded to 1 ms"),
        (["-f", "39.85kHz"], 10_000, 4, "rounded to 40 kHz"),
    ],
)
def test_resolution_within_half_a_percent(revis, tiles, options, n_spectra, average, note):
    plan = revis.correlate(
        *mwa.write_dat(mwa.noise(1)), *options, "-o", "out.uvh5", "--dry-run", "--device=cpu"
    )
    assert (plan["n_spectra"], plan["average"]) == (n_spectra, average)
    assert note in str(plan["notes"]) if note else not plan["notes"]


@pytest.mark.parametrize(
    ("option", "nearest"),
    [
        ("-t1.006ms", "1 ms and 1.1 ms"),
        ("-t10us", "100 us and 200 us"),
        ("-f25kHz", "20 kHz and 30 kHz"),
        ("-f39.7kHz", "30 kHz and 40 kHz"),
        ("-f2MHz", "1.27 MHz and 1.28 MHz"),
    ],
)
def test_other_resolutions_are_refused_with_the_nearest_two(revis, tiles, option, nearest):
    mwa.write_dat(mwa.noise(1))
    assert nearest in revis("correlate", ".", option, "-o", "out.uvh5", status=2).stderr


@pytest.mark.parametrize("time_res", ["5ms", "0.22s"], ids=["short", "sliced"])
def test_threads_and_memory_change_no_bit(revis, tiles, time_res):
    for channel in (109, 110):
        packed = mwa.noise(2400, channel)
        packed[700:1500, 16:32, 64:128] = 0
        mwa.write_dat(packed, channel=channel)
    job = [".", mwa.selecting(tiles), "--duration=0.25s", "-t", time_res, "-c3"]
    least = revis.correlate(*job, "-j1", "-o", "one.uvh5")["memory_bytes"]
    many = revis.correlate(*job, "-j7", "-o", "many.uvh5")
    cramped = revis.correlate(*job, "-j7", f"--memory={least}B", "-o", "cramped.uvh5")
    assert cramped["memory_bytes"] <= least
    assert cramped["n_threads"] < many["n_threads"] == 7
    assert cramped["losses"] == many["losses"]

    first = vars(read_uvh5("one.uvh5"))
    del first["history"]
    for path in ("many.uvh5", "cramped.uvh5"):
        other = vars(read_uvh5(path))
        for name, values in first.items():
            assert np.asarray(values).tobytes() == np.asarray(other[name]).tobytes(), (path, name)


def test_too_little_memory_is_refused_with_what_would_do(revis, tiles):
    job = [*mwa.write_dat(mwa.noise(1)), "--duration=1ms", "-c32", "-o", "out.uvh5"]
    refusal = revis("correlate", *job, "--memory=1MiB", status=2).stderr
    assert not Path("out.uvh5").exists()
    revis("correlate", *job, "--memory", re.search(r"[\d.]+ MiB", refusal)[0])

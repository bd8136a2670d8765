"""Lost MWA data become weights and counts; the metafits' flags become flags."""

import mwa
import numpy as np
import pytest
from visibilities import open_strictly, read_uvh5

STEP_SAMPLES = mwa.N_CHANS * 2 * len(mwa.FEW)


@pytest.fixture
def tiles():
    return mwa.write_metafits()


def short_file(tiles):
    packed = mwa.noise(40)
    [path] = mwa.write_dat(packed[:14])
    with open(path, "ab") as file:
        file.write(b"\x11" * 5000)  # part of a step is of no use
    packed[14:] = 0
    return [packed], [], {"short_file": 26 * STEP_SAMPLES}


def empty_file(tiles):
    packed = mwa.noise(40)
    mwa.write_dat(packed)
    mwa.write_dat(packed[:0], channel=110)
    return [packed, np.zeros_like(packed)], [], {"short_file": 40 * STEP_SAMPLES}


def absent_files(tiles):
    """One band lacks the second before a boundary, and the other the second after it."""
    early, late = mwa.noise(40, 1), mwa.noise(40, 2)
    early[15:] = late[:15] = 0
    mwa.write_dat(early[:15], first_step=9985)
    mwa.write_dat(late[15:], second=1, channel=110)
    return [early, late], ["--start=0.9985s"], {"absent_file": 40 * STEP_SAMPLES}


def zero_filled_streams(tiles):
    packed = mwa.noise(40)
    groups = tiles.positions[mwa.FEW].ravel() // mwa.STREAM_INPUTS
    assert set(groups) == {0, 1, 2, 3}
    n_lost = 0
    for first, end, chan, group in [
        (0, 40, 0, 0),
        (5, 22, 48, 1),
        (15, 31, 48, 3),
        (39, 40, 112, 2),
    ]:
        packed[first:end, chan : chan + 16, 64 * group : 64 * group + 64] = 0
        n_lost += (end - first) * 16 * np.sum(groups == group)
    # Zeros that are no whole stream are samples.
    packed[:, 80:95, :64] = packed[:, 96:112, 1:65] = 0
    packed[:, 96, 0] = 1
    mwa.write_dat(packed)
    return [packed], [], {"zero_filled": n_lost}


DAMAGE = [short_file, empty_file, absent_files, zero_filled_streams]


@pytest.mark.parametrize("average", [1, 12])
@pytest.mark.parametrize("damage", DAMAGE)
def test_losses_are_weights(revis, tiles, damage, average):
    bands, options, lost = damage(tiles)
    job = [".", mwa.selecting(tiles), *options, "--duration=4ms", "-t1ms", f"-c{average}"]
    expected = mwa.correlate(bands, tiles.positions[mwa.FEW], 10, average)
    raw = mwa.correlate_raw(revis, *job)
    mwa.assert_exact(raw, expected)
    assert mwa.losses(raw.summary) == lost
    total = 40 * len(bands) * STEP_SAMPLES
    assert raw.summary["losses"]["lost_fraction"] == pytest.approx(sum(lost.values()) / total)

    done = revis("correlate", *job, *mwa.UNCORRECTED, "-q", "-o", "out.uvh5")
    assert all(f"{cause}: {count}" in done.stderr for cause, count in lost.items())
    output = read_uvh5("out.uvh5")
    assert np.array_equal(output.values, expected.means.conj().astype(np.complex64))
    assert np.array_equal(output.weights, raw.weights)
    assert np.array_equal(output.flags, raw.flags)
    open_strictly("out.uvh5")


@pytest.mark.parametrize("damage", DAMAGE)
def test_strict_refuses_any_loss(revis, tiles, damage, tmp_path):
    _, options, [cause] = damage(tiles)
    job = [".", mwa.selecting(tiles), *options, "--duration=4ms", "--strict", "-o", "out.uvh5"]
    assert cause in revis("correlate", *job, status=3).stderr
    assert not list(tmp_path.glob("out*"))


def test_strict_ignores_losses_outside_the_selection(revis, tiles):
    packed = mwa.noise(10)
    packed[:, :16, 64:] = 0
    mwa.write_dat(packed)
    mwa.write_dat(packed[:3], channel=110)
    selection = [mwa.selecting(tiles, [0, 7]), "--bands=109", "--duration=1ms", "-t1ms"]
    output = mwa.correlate_raw(revis, ".", *selection, "--strict")
    mwa.assert_exact(output, mwa.correlate([packed], tiles.positions[[0, 7]], 10, 1))
    assert not mwa.losses(output.summary)


def test_losses_add_up_over_the_slices_of_an_integration(revis, tiles):
    packed = mwa.noise(3300)
    packed[:1100] = 0
    packed[1500:2400, 32:48, :128] = 0
    mwa.write_dat(packed[:2300])
    packed[2300:] = 0
    output = mwa.correlate_raw(revis, ".", mwa.selecting(tiles), "--duration=0.33s", "-c24")
    assert output.summary["n_work_units"] > 3
    mwa.assert_exact(output, mwa.correlate([packed], tiles.positions[mwa.FEW], mwa.RATE, 24))


def test_an_absent_second_is_flagged_and_a_long_pause_is_left_out(fast_revis, tiles):
    packed = mwa.noise(10)
    for second in (0, 2, 200):
        mwa.write_dat(packed, second=second)
    output = mwa.correlate_raw(fast_revis, ".", mwa.selecting(tiles), "-c64")
    seconds = (output.times_jd - output.times_jd[0]) * 86400
    assert np.round(seconds, 3).tolist() == [0, 1, 2, 200]
    once = mwa.correlate([packed], tiles.positions[mwa.FEW], mwa.RATE, 64)
    present = np.array([1, 0, 1, 1])[:, None, None, None]
    assert np.array_equal(output.values, once.sums.conj() * present)
    assert (output.flags == (present == 0)).all()
    assert mwa.losses(output.summary) == {
        "absent_file": mwa.RATE * STEP_SAMPLES,
        "short_file": 3 * (mwa.RATE - 10) * STEP_SAMPLES,
    }
    assert "gaps" in str(output.summary["notes"])

    gaps = [(gap["cause"], gap["duration_s"]) for gap in fast_revis.inspect(".")["gaps"]]
    assert sorted(gaps) == [("absent_file", 1), ("pause", 197), *[("short_file", 0.999)] * 3]


def test_flagged_tiles_keep_their_values_and_raw_ignores_the_flags(revis):
    tiles = mwa.write_metafits(flagged=[2, 50])  # only their Y inputs
    packed = mwa.noise(30)
    packed[10:20, :16, :64] = 0
    job = [*mwa.write_dat(packed), mwa.selecting(tiles), "--duration=3ms", "-t1ms", "-c8"]
    expected = mwa.correlate([packed], tiles.positions[mwa.FEW], 10, 8)
    mwa.assert_exact(mwa.correlate_raw(revis, *job), expected)

    revis("correlate", *job, *mwa.UNCORRECTED, "-o", "out.uvh5")
    output = read_uvh5("out.uvh5")
    bad = (output.first == 2) | (output.second == 2)
    assert np.array_equal(output.flags, bad[:, None, None] | (expected.counts == 0))
    assert np.array_equal(output.values, expected.means.conj().astype(np.complex64))
    assert np.array_equal(output.weights, expected.weights)

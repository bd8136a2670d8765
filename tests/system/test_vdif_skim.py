"""A skimmed recording must read as a fully scanned one does, or else report a loss."""

from pathlib import Path

import numpy as np
import pytest
from vdif import FILL, Station, mark6, probe, save, save_mark6

RATE, BYTES = 32000, 4  # of a sample


@pytest.fixture(scope="module")
def recording():
    """Each frame of 3 threads over 12 s, in 5.8 MB."""
    station = Station(threads=(0, 2, 5), n_frames=12000, first_frame=321)
    return station, station.frames()


def read(revis, mode, inputs, length=9000):
    facts = probe(revis, mode, RATE, length, mode, *inputs)
    return facts, Path(mode).read_bytes()


def check_alike(revis, inputs, length=9000):
    (full, expected), (skimmed, found) = (read(revis, m, inputs, length) for m in ("scan", "skim"))
    for key in ("n_antennas", "spans", "losses"):
        assert skimmed[key] == full[key]
    assert found == expected
    return skimmed, full


def spoil(frames, station, random):
    """Makes one fault in a list of frames."""
    at, count = random.integers(10, len(frames) - 400), random.choice([1, 2, 3, 40, 300])
    wild = station.frame(5, 2, late_s=random.choice([-9, 7, 1000]) * random.integers(9, 999))
    match random.integers(10):
        case 0:
            del frames[at : at + count]
        case 1:
            frames[at:at] = frames[at - 3 : at]
        case 2:
            frames[at : at + count] = [station.frame(0, 0, invalid=True)] * count
        case 3:
            frames[at : at + count] = [FILL * 40] * count
        case 4:
            frames.insert(at, random.bytes(random.choice([7, 160, 480, 5000])))
        case 5:
            frames.insert(at + random.integers(1, 200), frames.pop(at))
        case 6:
            frames[at] = wild
        case 7:
            frames[at] = frames[at][:100]
        case 8:  # a loss, and copies that hide it from a count
            frames[at : at + 90] = frames[at + 3 : at + 90] + frames[at + 87 : at + 90]
        case 9:
            frames[at : at + 60] = [frames[at + i] for i in random.permutation(60)]


@pytest.mark.parametrize("seed", range(12))
def test_untidy_files_read_alike(fast_revis, recording, seed):
    station, by_key = recording
    random = np.random.default_rng(seed)
    lead, burst = [(0, 1), (20, 1), (0, 4), (0, 3000), (0, 12000), (1500, 1)][seed % 6]
    keys = sorted(by_key, key=lambda k: ((k[0] - lead * (k[1] == 2)) // burst, k[1]))
    frames = [by_key[key] for key in keys]
    for _ in range(random.choice([3, 10, 40])):
        spoil(frames, station, random)
    if seed % 4 == 3:
        frames = [bytes(8) + frame for frame in frames]
    check_alike(fast_revis, [station.write(frames=frames)], random.choice([777, 9000, 100000]))


def test_a_tidy_file_is_hardly_read(revis, recording):
    station, frames = recording
    skimmed, full = check_alike(revis, [station.write(frames=frames)], 32000)
    size = Path("in.vdif").stat().st_size
    assert not skimmed["losses"]
    assert full["opening_bytes"] - skimmed["opening_bytes"] > 0.97 * size
    assert skimmed["bytes"] - skimmed["opening_bytes"] < 1.02 * size


def test_mark6_blocks_of_one_thread_each(revis, recording):
    keys = sorted(recording[1], key=lambda k: (k[0] // 1200, k[1]))
    disks = mark6([bytes(8) + recording[1][key] for key in keys], 1200, 4)
    del disks[2][3]
    skimmed, full = check_alike(revis, save_mark6(disks))
    assert skimmed["losses"]
    assert skimmed["opening_bytes"] < 0.2 * full["opening_bytes"]


def test_a_pause_and_a_wrong_clock(revis, recording):
    station, frames = recording
    late = [station.frame(i, t, late_s=100 * (i > 7000) + 3 * (t == 5)) for i, t in frames]
    skimmed, full = check_alike(revis, [save("in.vdif", *late)])
    assert len(skimmed["spans"]) == 2
    assert skimmed["opening_bytes"] < 0.3 * full["opening_bytes"]


def test_a_frame_far_from_its_place_is_lost(revis, recording):
    station, by_key = recording
    frames = dict(by_key)
    frames[4000, 2], frames[4200, 2] = frames[4200, 2], frames[4000, 2]
    path = station.write(frames=frames)
    (full, expected), (skimmed, found) = (read(revis, m, [path], 10**6) for m in ("scan", "skim"))
    assert not full["losses"]
    assert skimmed["losses"] == [[1, (321 + i) * 32, (322 + i) * 32] for i in (4000, 4200)]
    expected = np.frombuffer(expected, "u1").reshape(3, 12000, 32 * BYTES).copy()
    expected[1, [4000, 4200]] = 0
    assert found == expected.tobytes()

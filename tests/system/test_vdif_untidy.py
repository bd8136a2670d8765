"""Damaged VDIF: every frame that survives is used at its own time, and every fault is counted."""

import struct
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import vdif
from vdif import FILL, Station
from visibilities import read_uvh5

FILE_FAULTS = ("invalid_frames", "filled_frames", "truncated_frames", "fill_bytes", "junk_bytes")
THREAD_FAULTS = ("missing_frames", "duplicate_frames", "wild_frames")
FRAME_BYTES = Station().frame_bytes


def junk(count, seed=0):
    """Bytes that do not pass for an invalid frame, wherever a header is looked for."""
    return np.random.default_rng(seed).integers(128, size=count, dtype=np.uint8).tobytes()


def faults_of(facts):
    (file,) = facts["vdif"]["files"]
    counts = {key: file[key] for key in FILE_FAULTS}
    counts |= {key: sum(thread.get(key, 0) for thread in file["threads"]) for key in THREAD_FAULTS}
    return {key: count for key, count in counts.items() if count}


def verify(revis, station, frames, lost=(), options=(), **faults):
    """Checks values, weights, flags and counts. Returns the facts that `inspect` gives."""
    for key in lost:
        station.lose(*key)
    arguments = [station.write(frames=frames), *options]
    summary = vdif.correlate(
        revis, arguments, station.samples(), station.valid, spectra=station.frame_samples * 3 // 4
    )
    assert summary["losses"]["by_cause_samples"]["missing_frame"] == np.sum(~station.valid)
    facts = revis.inspect(*arguments)
    assert faults_of(facts) == faults
    assert vdif.says(summary, "skipped") == bool(faults.keys() - {"missing_frames"})
    return facts


@pytest.mark.parametrize("header", ["true", "zero", "ones"])
def test_invalid_frames(fast_revis, header):
    station = Station()
    frames, lost = station.frames(), [(3, 0), (3, 1), (7, 1)]
    for key in lost:
        frames[key] = {
            "true": station.frame(*key, invalid=True),
            "zero": struct.pack("<I", 1 << 31).ljust(FRAME_BYTES, b"\0"),
            "ones": b"\xff" * FRAME_BYTES,
        }[header]
    padded = [frames[3, 0]] * 70 + list(frames.values()) + [frames[3, 0]]
    verify(fast_revis, station, padded, lost, invalid_frames=74, missing_frames=3)


def test_megabytes_of_invalid_frames_open_a_file(fast_revis):
    station = Station()
    frames = [b"\xff" * FRAME_BYTES * 20000, *station.frames().values()]
    verify(fast_revis, station, frames, invalid_frames=20000)


@pytest.mark.parametrize(
    ("first", "end", "faults"),
    [
        (0, 2 * FRAME_BYTES, {"fill_bytes": 2 * FRAME_BYTES}),
        (0, FRAME_BYTES + 40, {"fill_bytes": 2 * FRAME_BYTES}),
        (FRAME_BYTES - 4, FRAME_BYTES, {"filled_frames": 1}),
        (40, 120, {"filled_frames": 1}),
        (100, FRAME_BYTES + 100, {"filled_frames": 1, "fill_bytes": FRAME_BYTES}),
    ],
    ids=["whole_frames", "ends_in_a_payload", "last_word", "inside_a_payload", "unaligned"],
)
def test_fill_pattern_over_frames(fast_revis, first, end, faults):
    station = Station()
    data, start = bytearray(b"".join(station.frames().values())), 8 * FRAME_BYTES
    data[start + first : start + end] = FILL * ((end - first) // 4)
    lost = [(4, 0), (4, 1)] if end > FRAME_BYTES else [(4, 0)]
    verify(fast_revis, station, [data], lost, missing_frames=len(lost), **faults)


@pytest.mark.parametrize("place", [0, 9, 24], ids=["first", "between", "last"])
@pytest.mark.parametrize(
    ("extra", "fault"),
    [
        (FILL * 101, "fill_bytes"),
        (bytes(FRAME_BYTES), "junk_bytes"),
        (junk(1), "junk_bytes"),
        (junk(1003), "junk_bytes"),
    ],
    ids=["fill", "zeros", "one_byte", "junk"],
)
def test_bytes_that_are_no_frame(fast_revis, place, extra, fault):
    station = Station()
    frames = list(station.frames().values())
    frames.insert(place, extra)
    verify(fast_revis, station, frames, **{fault: len(extra)})


@pytest.mark.parametrize("epoch", [0, 36])
def test_a_file_that_starts_in_mid_frame(revis, epoch):
    """With epoch 0, a header read a byte too early has a length of exactly 256 frames."""
    station = Station(epoch=epoch, n_frames=400)
    station.codes[:, 31::32, -1] = 8
    frames = station.frames()
    frames[0, 0] = frames[0, 0][50:]
    verify(revis, station, frames, [(0, 0)], junk_bytes=FRAME_BYTES - 50)


@pytest.mark.parametrize("kept", [32, 77, FRAME_BYTES - 1])
def test_frames_cut_short(revis, kept):
    station = Station()
    frames, lost = station.frames(), [(5, 0), (11, 1)]
    for key in lost:
        frames[key] = frames[key][:kept]
    verify(revis, station, frames, lost, truncated_frames=2, missing_frames=1)


@pytest.mark.parametrize(
    "order",
    [
        lambda index, thread: (index, -thread),
        lambda index, thread: index - 700 * (thread == 4),
        lambda index, thread: (thread, index),
        lambda index, thread: index ^ 5,
        lambda index, thread: index // 257 ^ 1,
    ],
    ids=["threads_reversed", "one_ahead", "one_after_another", "frames_swapped", "runs_swapped"],
)
def test_frames_in_any_order(revis, order):
    station = Station(threads=(1, 4, 9), rate=16000, n_frames=1200, first_frame=397)
    frames = station.frames()
    facts = verify(revis, station, [frames[key] for key in sorted(frames, key=lambda k: order(*k))])
    assert (facts["antennas"], facts["gaps"]) == (["Aa-1", "Aa-4", "Aa-9"], [])


def test_threads_that_start_and_stop_apart(revis):
    station = Station(threads=(0, 1, 2))
    lost = [(i, 0) for i in range(7, 12)] + [(i, 1) for i in range(4)] + [(0, 2), (11, 2)]
    frames = [frame for key, frame in station.frames().items() if key not in lost]
    (file,) = verify(revis, station, frames, lost)["vdif"]["files"]
    assert [(thread["start_utc"][17:], thread["duration_s"]) for thread in file["threads"]] == [
        ("00", 0.007),
        ("00.004", 0.008),
        ("00.001", 0.01),
    ]


@pytest.mark.parametrize("late_s", [3, 10**8])
def test_a_thread_whose_clock_disagrees(fast_revis, late_s):
    station = Station(threads=(0, 1, 2), n_frames=900, epoch=36)
    frames = [station.frame(i, t, late_s=late_s * (t == 1)) for i, t in station.frames()]
    path = station.write(frames=frames)
    message = vdif.refusal(fast_revis, path)
    assert f"disagree by {late_s} s" in message and "Aa-0 Aa-2; from" in message
    vdif.correlate(
        fast_revis, [path, f"--time-shift=Aa-1=-{late_s}"], station.samples(), spectra=999
    )


@pytest.mark.parametrize("index", [0, 1, 6, 11])
@pytest.mark.parametrize(
    "stamp", [{"late_s": 10**8}, {"late_s": -5}, {"late_s": 1}, {"number": 0xFFFFFF}], ids=str
)
def test_a_wild_time(fast_revis, index, stamp):
    station = Station()
    frames = station.frames()
    frames[index, 0] = station.frame(index, 0, **stamp)
    missing = {"missing_frames": 1} if 0 < index < 11 else {}
    verify(fast_revis, station, frames, [(index, 0)], wild_frames=1, **missing)


@pytest.mark.parametrize("late_s", [-1, 1])
def test_a_wild_time_gives_no_rate(fast_revis, late_s):
    station = Station(edv=0)
    frames = station.frames()
    frames[6, 0] = station.frame(6, 0, late_s=late_s)
    assert fast_revis.inspect(station.write(frames=frames))["sample_rate_hz"] is None


def test_a_copy_does_not_bear_out_a_wild_time(revis):
    station = Station()
    frames = station.frames()
    frames[6, 0] = station.frame(6, 0, late_s=30) * 2
    verify(revis, station, frames, [(6, 0)], wild_frames=2, missing_frames=1)


@pytest.mark.parametrize("n_lost", [1, 300, 2500])
def test_missing_frames(fast_revis, n_lost):
    station = Station(n_frames=n_lost + 8, first_frame=994)
    lost = [(4 + i, t) for i in range(n_lost) for t in station.threads]
    frames = station.frames()
    for key in lost:
        del frames[key]
    facts = verify(fast_revis, station, frames, lost, missing_frames=len(lost))
    assert [(gap["antenna"], gap["start_utc"], gap["duration_s"]) for gap in facts["gaps"]] == [
        (name, "2018-01-02T00:00:00.998", n_lost / 1000) for name in ("Aa-0", "Aa-1")
    ]


@pytest.mark.parametrize(("gap_s", "is_pause"), [(60, False), (61, True)])
def test_a_gap_of_over_a_minute_is_a_pause(fast_revis, gap_s, is_pause):
    station = Station(rate=128, edv=0, n_frames=4 * (gap_s + 4))
    frames = station.frames()
    for key in [(8 + i, t) for i in range(4 * gap_s) for t in station.threads]:
        del frames[key]
        station.lose(*key)
    path = station.write(frames=frames)
    rows = [0, 1, gap_s + 2, gap_s + 3] if is_pause else list(range(gap_s + 4))
    summary = vdif.correlate(
        fast_revis, [path], station.samples(), station.valid, rows, spectra=128
    )
    times_jd = read_uvh5(vdif.OUT).times_jd
    np.testing.assert_allclose((times_jd - 2458120.5) * 86400, np.add(rows, 0.5), atol=1e-4)
    assert (summary["losses"]["lost_samples"] == 0) == is_pause
    assert ("pauses" if is_pause else "lost") in vdif.refusal(fast_revis, path, "--strict")
    causes = {gap["cause"] for gap in fast_revis.inspect(path)["gaps"]}
    assert causes == {"pause" if is_pause else "missing_frame"}


def test_the_first_valid_copy_is_kept(revis):
    station, other = Station(), Station(seed=1)
    frames = station.frames()
    frames[0, 0] += other.frame(0, 0)
    frames[2, 1] = other.frame(2, 1, invalid=True) + frames[2, 1]
    frames[11, 1] += other.frame(3, 0) + frames[5, 1]
    facts = verify(revis, station, frames, duplicate_frames=3, invalid_frames=1)
    assert not vdif.says(facts, "two streams")


@pytest.mark.parametrize("seed", [0, 1], ids=["same", "differing"])
def test_every_frame_twice(fast_revis, seed):
    station, other = Station(), Station(seed=seed)
    frames = [frame + other.frame(*key) for key, frame in station.frames().items()]
    facts = verify(fast_revis, station, frames, duplicate_frames=24)
    assert vdif.says(facts, "two streams share its id") == bool(seed)


@pytest.mark.parametrize(
    ("word", "wrong_bits", "option", "words"),
    [
        (3, 7 << 26, "--bits=4", "5 bits"),
        (3, 12 << 26, "--bits=4", "16 bits"),
        (2, 16 << 24, "--frame-channels=4", "--frame-channels"),
        (3, 1 << 31, "--sampling=complex", "--nchan"),
    ],
)
def test_wrong_fields_are_overridden(fast_revis, word, wrong_bits, option, words):
    station = Station()
    frames = np.frombuffer(b"".join(station.frames().values()), "<u4").reshape(24, -1).copy()
    frames[:, word] ^= wrong_bits
    path = station.write(frames=[frames.tobytes()])
    assert words in vdif.refusal(fast_revis, path, status=2 if words == "--nchan" else 3)
    verify(fast_revis, station, [frames.tobytes()], options=[option])


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("is_signed", [False, True])
def test_twos_complement_is_noticed(fast_revis, bits, is_signed):
    station, middle = Station(bits), 1 << (bits - 1)
    noise = np.random.default_rng(0).normal(0, middle / 3, station.codes.shape)
    values = np.clip(np.rint(noise), -middle, middle - 1).astype(int)
    station.codes[:] = values % (2 * middle) if is_signed else values + middle
    assert vdif.says(fast_revis.inspect(station.write()), "--levels signed") == is_signed
    option = "--levels=signed" if is_signed else "--levels=offset"
    summary = vdif.correlate(fast_revis, ["in.vdif", option], values[..., 0] + 1j * values[..., 1])
    assert not vdif.says(summary, "--levels")


@pytest.mark.parametrize("edv", [None, 3])
@pytest.mark.parametrize("first_serial", [0, 0xFFFFFF00])
def test_packet_serial_numbers(revis, edv, first_serial):
    station = Station(edv=edv, first_frame=995)
    frames, lost = station.frames(), [(4, 1), (8, 0)]
    frames[4, 1] = station.frame(4, 1, invalid=True)
    frames[8, 0] = frames[8, 0][:-4]
    packets = [struct.pack("<Q", first_serial + i) + f for i, f in enumerate(frames.values())]
    faults = {"invalid_frames": 1, "truncated_frames": 1, "missing_frames": 2}
    facts = verify(revis, station, packets, lost, **faults)
    assert facts["vdif"]["files"][0]["packet_serial_numbers"]


def damage(station, random, serial):
    """The packets of a recording with faults of every kind, and the number of each.

    A fault has sound packets after it: a frame that is cut short and then runs into junk cannot be
    told from a whole one.
    """
    frames, packets, faults = station.frames(), [], Counter()
    lead = {thread: random.choice([0, 3, 200]) for thread in station.threads}
    jitter = random.choice([0, 4])
    keys = sorted(frames, key=lambda key: key[0] + lead[key[1]] + jitter * random.random())
    kinds = ["missing", "invalid", "filled", "fill", "truncated", "junk", "wild", "duplicate"]
    kinds = random.choice(kinds, random.integers(2, 9), replace=False)
    for i, key in enumerate(keys):
        frame, extra = frames[key], b""
        may_fail = i % 2 and 0 < key[0] < station.n_frames - 1 and i < len(keys) - 1
        kind = random.choice(kinds) if may_fail and random.random() < 0.2 else None
        if kind == "invalid":
            frame = junk(3, i) + b"\x80" + junk(len(frame) - 4, i)
        elif kind == "filled":
            frame = frame[:-24] + FILL * 6
        elif kind == "truncated":
            frame = frame[: random.integers(32, len(frame))]
        elif kind == "wild":
            frame = station.frame(*key, late_s=100 * (i + 1))
        elif kind == "duplicate":
            extra = serial + frame[:32] + junk(len(frame) - 32, i)
        elif kind == "junk":
            extra = junk(random.integers(1, 3 * len(frame)), i)
        elif kind == "fill":
            extra = FILL * random.integers(4, len(frame))

        if kind != "missing":
            packets.append(serial + frame + extra)
        if kind in ("junk", "fill"):
            faults["other_bytes"] += len(extra)
        elif kind and kind != "missing":
            faults[f"{kind}_frames"] += 1
        if kind and not extra:
            station.lose(*key)
            faults["missing_frames"] += 1
    return packets, faults


@pytest.mark.parametrize("seed", range(9))
def test_random_damage(revis, seed):
    random = np.random.default_rng(seed)
    bits, is_complex = int(random.choice([1, 2, 4, 8])), bool(random.integers(2))
    n_chans = int(random.choice([1, 4, 16]))
    frame_samples = 4096 // (bits * n_chans * (1 + is_complex))
    station = Station(
        bits,
        is_complex,
        n_chans,
        frame_samples,
        rate=2000 * frame_samples,
        threads=tuple(sorted(random.choice(1024, 3, replace=False).tolist())),
        n_frames=350,
        first_frame=int(random.integers(1600, 2000)),
        seed=seed,
    )
    packets, faults = damage(station, random, serial=bytes(8 * (seed % 3 == 0)))
    path = station.write(frames=packets)
    assert Path(path).stat().st_size > 3 * 128 << 10  # several segments of the index

    nchan = None if is_complex and seed % 2 else int(random.integers(5, 40))
    spectra = int(random.integers(50, 500))
    vdif.correlate(revis, [path], station.samples(), station.valid, nchan=nchan, spectra=spectra)
    found = Counter(faults_of(revis.inspect(path)))
    found["other_bytes"] = found.pop("junk_bytes", 0) + found.pop("fill_bytes", 0)
    assert found == faults


def test_strict_refuses_only_losses_in_the_selection(fast_revis):
    station = Station()
    frames = station.frames()
    frames[8, 1] = junk(50)
    path, samples = station.write(frames=frames), station.samples()
    message = vdif.refusal(fast_revis, path, "--strict")
    assert "00:00:00.008" in message and "--strict" in message
    assert [file.name for file in Path().iterdir()] == [path]
    vdif.correlate(fast_revis, [path, "--strict", "--select-antennas=0"], samples[:1])
    vdif.correlate(fast_revis, [path, "--strict", "--duration=8ms"], samples[:, :256])

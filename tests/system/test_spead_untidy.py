"""Captures with loss, disorder, damage and other traffic. Each fault costs only its own packet."""

import random

import captures
import pytest
from captures import (
    FENG_ID,
    FREQUENCY,
    TIMESTAMP,
    Cut,
    Mode,
    check,
    frame,
    noise,
    pcap,
    save,
    with_item,
)
from harness import BUILD, Revis

MODE = Mode()
VOLTAGES = noise(n_spectra=12 * MODE.spectra)
PACKETS = MODE.packets(VOLTAGES)
VICTIM = (5, 1, 2)
CAUSES = ["foreign", "duplicate", "late", "malformed", "fragmented", "cut", "wild", "unplaced"]


def check_capture(revis, data, lost=(), options=(), **counts):
    """The packets in `lost` and no others are missing, and inspect gives these counts."""
    arguments = [save(data), *MODE.options, *options]
    check(revis, arguments, VOLTAGES, MODE.valid(VOLTAGES, lost), n_spectra=MODE.spectra)
    packets = revis.inspect(*arguments)["spead"]["packets"]
    assert {cause: packets[cause] for cause in CAUSES} == dict.fromkeys(CAUSES, 0) | counts


def replacing(*frames):
    """A capture with these frames in the place of one packet."""
    lists = [frames if key == VICTIM else [frame(packet)] for key, packet in PACKETS.items()]
    return pcap(each for group in lists for each in group)


def test_lost_packets_heaps_and_times(revis):
    lost = [(0, 0, 0), VICTIM, (11, 2, 3)]
    lost += [key for key in PACKETS if key[:2] == (3, 0) or key[0] == 8]
    check_capture(revis, pcap(frame(p) for key, p in PACKETS.items() if key not in lost), lost)


def test_a_lost_packet_that_straddles_channels(revis):
    mode, lost = Mode(payload=360), [(1, 0, 0), (2, 1, 1), (3, 2, 2)]
    kept = [packet for key, packet in mode.packets(VOLTAGES).items() if key not in lost]
    check(revis, [captures.save_pcap(kept), *mode.options], VOLTAGES, mode.valid(VOLTAGES, lost))


def test_other_traffic(revis):
    arp = bytes(12) + b"\x08\x06" + bytes(28)
    others = [arp, frame(b"\0" * 40, port=53), frame(PACKETS[0, 0, 0], protocol=6), frame(b"")]
    check_capture(revis, replacing(*others, frame(PACKETS[VICTIM])), foreign=4)


def test_data_after_a_stop_heap(revis):
    stop = captures.packet({1: 999, 2: 1, 3: 0, 6: 2}, b"\0", addressed=[0])
    check_capture(revis, replacing(frame(stop), frame(PACKETS[VICTIM])))


def test_every_packet_twice(revis):
    frames = [frame(packet) for packet in PACKETS.values() for _ in range(2)]
    check_capture(revis, pcap(frames), duplicate=len(PACKETS))


def test_disorder_within_the_window_costs_nothing(revis):
    shuffle = random.Random(1)
    keys = sorted(PACKETS, key=lambda key: key[0] + 3 * shuffle.random())
    check_capture(revis, pcap(frame(PACKETS[key]) for key in keys))


def test_a_late_packet_in_a_file_is_counted_and_still_used(revis):
    keys = sorted(PACKETS, key=lambda key: 11.5 if key == VICTIM else key[0])
    data = pcap(frame(PACKETS[key]) for key in keys)
    check_capture(revis, data, [], ["--reorder-window=3"], late=1)
    check_capture(revis, data, [], ["--reorder-window=8"])


FAULTS = {
    "past-the-heap": (lambda p: frame(with_item(p, 3, 1000)), "malformed"),
    "past-the-datagram": (lambda p: frame(p[:-1]), "malformed"),
    "too-many-pointers": (lambda p: frame(p[:6] + b"\xff\xff" + p[8:]), "malformed"),
    "no-counter": (lambda p: frame(p.replace(b"\x80\x01", b"\x80\x77", 1)), "malformed"),
    "other-heap-size": (lambda p: frame(with_item(p, 2, 1 << 40)), "malformed"),
    "fragment": (lambda p: frame(p[:200], fragment=0x2000), "fragmented"),
    "snapshot-length": (lambda p: Cut(frame(p)), "cut"),
    "far-future": (lambda p: frame(with_item(p, TIMESTAMP, MODE.step << 28)), "wild"),
    "off-the-grid": (lambda p: frame(with_item(p, TIMESTAMP, 1005 * MODE.step + 1)), "wild"),
    "huge-feng-id": (lambda p: frame(with_item(p, FENG_ID, 1 << 47)), "wild"),
    "huge-frequency": (lambda p: frame(with_item(p, FREQUENCY, 1 << 40)), "wild"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_packet(revis, fault):
    spoil, cause = FAULTS[fault]
    check_capture(revis, replacing(spoil(PACKETS[VICTIM])), [VICTIM], **{cause: 1})


@pytest.mark.parametrize("fault", ["other-heap-size", "far-future", "off-the-grid"])
def test_a_faulty_first_packet_does_not_set_the_layout(revis, fault):
    spoil, cause = FAULTS[fault]
    frames = [spoil(PACKETS[VICTIM]), *map(frame, PACKETS.values())]
    check_capture(revis, pcap(frames), **{cause: 1})


@pytest.mark.parametrize("container", [pcap, captures.pcapng, None])
def test_a_killed_capture(revis, container):
    data = container(map(frame, PACKETS.values())) if container else b"".join(PACKETS.values())
    check_capture(revis, data[:-100], [max(PACKETS)], cut=1)


def test_damage_between_bare_packets(revis):
    data = b"".join(b"\xff" * 99 if key == VICTIM else p for key, p in PACKETS.items())
    check_capture(revis, data, [VICTIM], malformed=1)


@pytest.mark.parametrize(
    ("spoil", "hint"),
    [
        (lambda p: Cut(frame(p)), "snap"),
        (lambda p: frame(p[:200], fragment=0x2000), "fragment"),
        (lambda p: frame(bytes(len(p))), "F-engine"),
    ],
)
def test_a_useless_capture_says_why(revis, spoil, hint):
    name = save(pcap(map(spoil, PACKETS.values())))
    done = revis("correlate", name, *MODE.options, "--raw", "-o", captures.OUT, status=3)
    assert name in done.stderr and hint in done.stderr


@pytest.mark.parametrize("kind", ["tidy", "untidy", "pcapng", "bare", "broken"])
def test_threads_find_the_same_in_a_long_capture(kind):
    """Threads read ahead from guessed starts, in parts of 8 MiB."""
    revis = Revis(BUILD / ("sanitized/revis" if kind in ("untidy", "broken") else "revis"))
    mode, chance = Mode(payload=1024), random.Random(2)
    voltages = noise(n_antennas=2, n_chans=16, n_spectra=4000 * mode.spectra)
    packets = mode.packets(voltages)
    decoy = frame(bytes(8) + pcap(map(frame, [packets[0, 0, 0]] * 6))[24:], protocol=6)
    lost = set(chance.sample(sorted(packets), 50)) if kind == "untidy" else set()
    frames = []
    for key, packet in packets.items():
        frames += [decoy] if kind == "untidy" and chance.random() < 0.1 else []
        frames += [] if key in lost else [frame(packet)]
    data = {
        "pcapng": lambda: captures.pcapng(frames, n_interfaces=2),
        "bare": lambda: b"".join(packets.values()),
        "broken": lambda: pcap(frames[:24000]) + b"\xff" * 16 + pcap(frames[24000:])[24:],
    }.get(kind, lambda: pcap(frames))()
    if kind == "broken":
        voltages = voltages[:, :, : 3000 * mode.spectra]
    valid = mode.valid(voltages, lost)
    notes = [
        check(revis, [save(data), *mode.options, f"-j{n}"], voltages, valid).summary["notes"]
        for n in (1, 3)
    ]
    assert notes[0] == notes[1]
    counts = revis.inspect("feng.pcap", *mode.options)["spead"]["packets"]
    assert counts["used"] == voltages.size // 1024 - len(lost)
    assert counts["foreign"] == frames.count(decoy)

"""What `revis replay` sends, as spead2 receives it and packet by packet."""

import json
import signal
import subprocess

import listener
import mwa
import numpy as np
import pytest
from harness import ENVIRONMENT
from listener import COUNTER, FENG_ID, FENG_RAW, FREQUENCY, HEAP_BYTES, LENGTH, OFFSET, TIMESTAMP
from vdif import Station

SPECTRA = 256
GENTLY = "--rate=40Mbps"


def replay(revis, to, *arguments):
    return json.loads(revis("replay", "--json", "--to", to, GENTLY, *arguments).stdout)


def check_heaps(heaps, voltages, expected, step, first_timestamp=0, first_chan=0):
    """`expected` lists (heap time, frequency, feng_id) in order. Time wraps, as in a loop."""
    assert [(h.timestamp, h.frequency, h.feng_id) for h in heaps] == [
        (first_timestamp + t * step, frequency, a) for t, frequency, a in expected
    ]
    for heap, (t, frequency, a) in zip(heaps, expected, strict=True):
        first, chan = t * SPECTRA % voltages.shape[2], frequency - first_chan
        wanted = voltages[a, chan : chan + len(heap.feng_raw), first : first + SPECTRA]
        assert heap.feng_raw.dtype == np.int8
        np.testing.assert_array_equal(heap.feng_raw, wanted)


def data_packets(revis, *arguments):
    with listener.packet_receiver() as got:
        facts = replay(revis, got.to, *arguments)
    return [p for p in got.packets if FENG_RAW in p.addressed], facts


def test_spead2_receives_mwa_bands_cut_into_groups_and_looped(revis):
    tiles = mwa.write_metafits()
    bands = [mwa.noise(2 * SPECTRA, seed) for seed in range(2)]
    paths = [mwa.write_dat(band, channel=109 + i)[0] for i, band in enumerate(bands)]
    chosen = [1, 13]
    with listener.spead2_receivers(4) as got:
        arguments = [mwa.selecting(tiles, chosen), "--duration=55ms", "--loop=2"]
        facts = replay(revis, got.to, *paths, *arguments)
    voltages = listener.mwa_voltages(np.concatenate(bands, 1), tiles.positions[chosen])
    for i, heaps in enumerate(got.heaps):
        expected = [(t, 64 * i, a) for t in range(4) for a in range(2)]
        check_heaps(heaps, voltages, expected, 2 * 256 * SPECTRA)
    assert (facts["n_heaps"], facts["heap_channels"], facts["lost_heaps"]) == (32, 64, 0)


@pytest.mark.parametrize(
    ("bits", "levels", "options"),
    [
        (1, None, ["--packet-size=1000"]),
        (2, "signed", ["--no-offload"]),
        (4, None, ["--packet-size=9128"]),
        (8, "offset", ["--clip"]),
        (8, "signed", []),
    ],
)
def test_spead2_receives_vdif_less_the_heap_with_a_gap(revis, bits, levels, options):
    station = Station(bits, n_chans=16, threads=(0, 1, 2), n_frames=24)
    frames = station.frames()
    del frames[9, 2]
    options = [*options, f"--levels={levels}"] if levels else options
    with listener.spead2_receivers() as got:
        facts = replay(revis, got.to, station.write(frames=frames), *options)
    voltages = listener.vdif_voltages(station, levels).clip(-127 if "--clip" in options else -128)
    expected = [(t, 0, a) for t in range(3) for a in range(3) if (t, a) != (1, 2)]
    check_heaps(got.heaps[0], voltages, expected, 2 * 16 * SPECTRA)
    assert facts["lost_heaps"] == 1


@pytest.mark.parametrize("name", ["clean.pcap", "damaged.pcapng"])
def test_spead2_receives_the_whole_heaps_of_a_capture(revis, data, name):
    voltages = np.load(data / "meerkat" / "feng4_voltages.npy")
    valid = np.load(data / "meerkat" / "feng4_damaged_valid.npy") | name.startswith("clean")
    whole = valid.reshape(4, 16, 8, SPECTRA).all(axis=(1, 3))
    with listener.spead2_receivers() as got:
        replay(revis, got.to, data / "meerkat" / f"feng4_{name}", "--loop=2")
    expected = [(t, 0, a) for t in range(16) for a in range(4) if whole[a, t % 8]]
    check_heaps(got.heaps[0], voltages, expected, 1 << 21, 92358758629376)


def test_a_capture_is_cut_into_groups_and_clipped(revis, data):
    packets = np.fromfile(data / "meerkat" / "feng4_clean.spead", np.int8).reshape(-1, 1120)
    voltages = np.load(data / "meerkat" / "feng4_voltages.npy")
    packets[:, 96::4] = voltages[..., 0, 0] = -128
    packets.tofile("in.spead")
    with listener.spead2_receivers(2) as got:
        replay(revis, got.to, "in.spead", "--clip", "--select-antennas=1,3", "--start=2ms")
    for i, heaps in enumerate(got.heaps):
        expected = [(t, 8 * i, a) for t in range(2, 8) for a in (1, 3)]
        check_heaps(heaps, voltages.clip(-127), expected, 1 << 21, 92358758629376)


def test_packets_repeat_their_pointers_and_counters_never_clash(revis):
    with listener.packet_receiver() as got:
        replay(revis, got.to, Station(threads=(0, 1, 2), n_frames=16).write(), "--loop=2")
    descriptors, *packets, stop = got.packets
    assert set(descriptors.addressed) == {listener.DESCRIPTOR}
    assert [p.immediate[OFFSET] for p in packets] == [0, 1024, 2048, 3072] * 12
    for packet in packets:
        items = packet.immediate
        assert set(items) == {COUNTER, HEAP_BYTES, OFFSET, LENGTH, TIMESTAMP, FENG_ID, FREQUENCY}
        assert packet.addressed == {FENG_RAW: 0}
        assert items[COUNTER] % 3 == items[FENG_ID]
    counters = [p.immediate[COUNTER] for p in [descriptors, *packets[::4], stop]]
    assert counters == sorted(set(counters))


def test_faults_are_counted_and_follow_the_seed(revis):
    path = Station(n_frames=64).write()

    def order(*options):
        packets, facts = data_packets(revis, path, *options)
        return [(p.immediate[COUNTER], p.immediate[OFFSET], p.payload) for p in packets], facts

    clean, _ = order()
    late, facts = order("--reorder=0.5")
    assert late != clean == sorted(late)
    assert 16 < facts["reordered_packets"] < 48
    faults = ["--drop=20%", "--duplicate=0.2", "--reorder=0.2"]
    damaged, facts = order(*faults, "--seed=1")
    assert set(damaged) < set(clean)
    assert len(clean) - len(set(damaged)) == facts["dropped_packets"]
    assert len(damaged) - len(set(damaged)) == facts["duplicated_packets"] > 0
    assert order(*faults, "--seed=1")[0] == damaged != order(*faults, "--seed=2")[0]


@pytest.mark.parametrize("rate", ["2x", "16.384Mbps"])
def test_pacing(fast_revis, rate):
    """A busy machine may end late, so only the best of some runs is held to the rate."""
    arguments = [Station(n_frames=64).write(), "--loop=20", f"--rate={rate}"]
    with listener.deaf_receiver() as to:
        for _ in range(5):
            ratio = replay(fast_revis, to, *arguments)["wall_s"] / 0.64
            assert ratio > 0.99
            if ratio < 1.01:
                return
    pytest.fail(f"took {ratio} of the time")


@pytest.mark.parametrize(("loop", "status"), [("forever", 0), ("1000", 75)])
def test_a_signal_ends_the_heap_and_the_stream(revis, loop, status):
    with listener.bound() as receiver:
        to = f"--to=127.0.0.1:{receiver.getsockname()[1]}"
        command = [revis.path, "replay", Station().write(), to, "--rate=1bps", f"--loop={loop}"]
        with subprocess.Popen(command, env=ENVIRONMENT) as process:
            try:
                receiver.settimeout(listener.PATIENCE_S)
                receiver.recv(65536)
                receiver.recv(65536)
            finally:
                process.send_signal(signal.SIGTERM)
            assert len(listener.until_stop(receiver)) == 3 + 1
    assert process.returncode == status


IN_NAMESPACE = """
import socket, subprocess, sys
import listener
RECEIVE_TTL, group = 12, "239.1.2.3"
with listener.bound(group, 7148) as receiver:
    request = socket.inet_aton(group) + socket.inet_aton("127.0.0.1")
    receiver.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
    receiver.setsockopt(socket.IPPROTO_IP, RECEIVE_TTL, 1)
    subprocess.run([*sys.argv[1:], f"--to={group}:7148"], check=True)
    receiver.settimeout(listener.PATIENCE_S)
    assert int.from_bytes(receiver.recvmsg(65536, 64)[1][0][2], sys.byteorder) == 7
    assert sum(len(p.payload) for p in listener.until_stop(receiver)) == 2 * 4096 + 1
"""


@pytest.mark.parametrize("packet_size", ["1KiB", "2KiB"])
def test_multicast_on_a_private_network_with_a_small_mtu(revis, packet_size):
    command = [revis.path, "replay", Station().write(), "--interface=lo", "--ttl=7", "--rate=max"]
    command += [f"--packet-size={packet_size}", "--json"]
    done = listener.on_private_network(IN_NAMESPACE, *command)
    assert packet_size == "1KiB" or not json.loads(done.stdout)["offload"]


@pytest.mark.parametrize(
    ("station", "options", "status", "words"),
    [
        ({"is_complex": False}, [], 3, "samples are real"),
        ({"bits": 2}, [], 3, "--levels offset"),
        ({"n_chans": 1}, ["--nchan=4"], 2, "--nchan"),
        ({"n_frames": 7}, [], 2, "no whole heap"),
        ({}, ["--rate=2"], 2, "--rate '2'"),
        ({}, ["--rate=1GB/s"], 2, "--rate '1GB/s'"),
        ({}, ["--packet-size=9KiB"], 2, "9128"),
        ({}, ["--drop=1.5"], 2, "--drop '1.5'"),
        ({}, ["--interface=lo"], 2, "not a multicast group"),
        ({"n_chans": 512}, ["--loop=2000000000"], 2, "48 bits"),
    ],
)
def test_refusals(revis, station, options, status, words):
    with listener.deaf_receiver() as to:
        done = revis("replay", Station(**station).write(), "--to", to, *options, status=status)
    assert words in done.stderr


def test_the_destination_is_never_assumed_and_must_fit(revis):
    path = Station().write()
    assert "no destination" in revis("replay", path, status=2).stderr
    with listener.deaf_receiver() as to:
        assert "equally" in revis("replay", path, "--to", to.replace(":", "+2:"), status=2).stderr

"""Measures one MeerKAT stream, from a file and on loopback. Usage: meerkat.py BUILD_DIRECTORY"""

import json
import logging
import os
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import spead2
import spead2.recv
import spead2.send
import timing
from timing import BUILD, CORES, REVIS, floor_s, row, run, start

PAIR = CORES[:2]
ANTENNAS, CHANNELS, SPECTRA, HEAP_TIMES = 64, 16, 256, 816
HEAP_BYTES, N_HEAPS = 4 * CHANNELS * SPECTRA, ANTENNAS * HEAP_TIMES
DATA_S = HEAP_TIMES * 2**21 / 1712e6
MULTIPLY_ADDS = 4 * (128 * 129 // 2) * CHANNELS * SPECTRA * HEAP_TIMES
JOB = ["--raw", "--spectra", 408 * SPECTRA, "--device", "cpu", "--overwrite"]
SOCKET_BYTES, SO_RCVBUFFORCE = 128 << 20, 33  # what revis asks for
TRIAL_S, SEARCH_STEPS = 8, 6


def simulate(directory, n_times):
    duration = f"{(n_times - 0.5) * DATA_S / HEAP_TIMES}s"
    options = ["--antennas", ANTENNAS, "--duration", duration]
    run(REVIS, "simulate", "spead", "-o", directory, *options, cores=CORES)
    assert json.loads((directory / "truth.json").read_text())["heap_times"] == n_times
    return directory / "feng.pcap"


def correlate(capture, cores=CORES[:1]):
    return run(REVIS, "correlate", capture, "-o", capture.with_suffix(".uvh5"), *JOB, cores=cores)


def bound():
    receiver = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        receiver.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BYTES)
    except PermissionError:
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BYTES)
    receiver.bind(("127.0.0.1", 0))
    return receiver


def deaf():
    """Takes a few packets and drops the rest, so that only the sender is measured."""
    receiver = bound()
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
    return receiver


def replay(capture, port, *options):
    to = f"--to=127.0.0.1:{port}"
    text = run(REVIS, "replay", capture, to, "--json", *options, cores=PAIR).text
    return json.loads(text[text.index("{\n") :])


def replay_s(capture, *options):
    with deaf() as receiver:
        return replay(capture, receiver.getsockname()[1], *options)["wall_s"]


def spead2_sender_s(packet_bytes):
    """As many heaps of the same form, which it has ready in memory."""
    flavour, heaps = spead2.Flavour(4, 64, 48), []
    for _ in range(ANTENNAS):
        items = spead2.send.ItemGroup(flavour=flavour)
        for key in (0x1600, 0x4101, 0x4103):
            items.add_item(key, str(key), "", (), format=[("u", 48)], value=0)
        items.add_item(0x4300, "raw", "", (HEAP_BYTES,), "i1", value=np.ones(HEAP_BYTES, "i1"))
        heaps.append(items.get_heap(descriptors="none"))
        heaps[-1].repeat_pointers = True
    group = spead2.send.HeapReferenceList([spead2.send.HeapReference(h) for h in heaps] * 16)
    config = spead2.send.StreamConfig(max_packet_size=packet_bytes + 72, max_heaps=len(group))
    with deaf() as receiver:
        stream = spead2.send.UdpStream(spead2.ThreadPool(), [receiver.getsockname()], config)
        began = time.monotonic()
        for _ in range(N_HEAPS // len(group)):
            stream.send_heaps(group, spead2.send.GroupMode.SERIAL)
        return time.monotonic() - began


def feed(capture, port, rate):
    """Gives the replay's facts, or None if it could not keep up the rate."""
    loops = f"--loop={round(TRIAL_S * rate / (6 * DATA_S / HEAP_TIMES))}"
    facts = replay(capture, port, f"--rate={rate}x", loops)
    return facts if facts["duration_s"] / facts["wall_s"] > 0.98 * rate else None


def revis_takes(capture, rate):
    with bound() as receiver:
        port = receiver.getsockname()[1]
    out = capture.with_suffix(".uvh5")
    command = [REVIS, "correlate", f"udp://127.0.0.1:{port}", "-o", out, "--summary=-", *JOB]
    with start(command, PAIR) as child:
        next(line for line in child.stdout if "listening on" in line)
        sent = feed(capture, port, rate)
        time.sleep(1)  # the stop heap may have been dropped
        child.terminate()
        text = child.stdout.read()
    used = json.loads(text[text.index("{\n") :])["spead"]["packets"]["used"]
    return sent and used == sent["n_packets"]


def spead2_takes(capture, rate):
    pool = spead2.MemoryPool(0, HEAP_BYTES, 8192, 8192)
    config = spead2.recv.StreamConfig(memory_allocator=pool)
    stream = spead2.recv.Stream(
        spead2.ThreadPool(), config, spead2.recv.RingStreamConfig(heaps=6144)
    )

    def discard():
        """In bursts, so that Python is not woken for each heap."""
        while True:
            try:
                stream.get_nowait()
            except spead2.Empty:
                time.sleep(0.005)
            except spead2.Stopped:
                return

    with bound() as receiver:
        stream.add_udp_reader(receiver)
        thread = threading.Thread(target=discard)
        thread.start()
        sent = feed(capture, receiver.getsockname()[1], rate)
        thread.join(1)
        stream.stop()
        thread.join()
    stats = stream.stats
    lost = stats["incomplete_heaps_evicted"] + stats["incomplete_heaps_flushed"]
    return sent and not lost and stats["heaps"] >= sent["n_heaps"]


def loss_free_rates(capture):
    """Bisects both at once, in multiples of real time. A rate has two tries."""
    brackets = {revis_takes: [0.25, 4], spead2_takes: [0.25, 4]}
    found = dict.fromkeys(brackets, float("nan"))
    for step in range(SEARCH_STEPS):
        print(f"search {step + 1} of {SEARCH_STEPS}", file=sys.stderr)
        for takes, bracket in brackets.items():
            rate = (bracket[0] * bracket[1]) ** 0.5
            if takes(capture, rate) or takes(capture, rate):
                found[takes] = bracket[0] = rate
            else:
                bracket[1] = rate
    return found.values()


def pacing_error(capture):
    """By the kernel's clock of arrivals, over three seconds at a tenth of the telescope's rate."""
    with bound() as receiver:
        receiver.setsockopt(socket.SOL_SOCKET, 35, 1)  # SO_TIMESTAMPNS
        to = f"--to=127.0.0.1:{receiver.getsockname()[1]}"
        options = ["--rate=0.1x", "--loop=40", "--packet-size=8KiB"]
        with start([REVIS, "replay", capture, to, *options], PAIR):
            arrivals, size = [], 0
            while size != 57:  # the stop heap
                data, [(_, _, stamp)], _, _ = receiver.recvmsg(9000, 64)
                size = len(data)
                arrivals.append(np.frombuffer(stamp, np.int64) @ [1, 1e-9])
    return (arrivals[-1] - arrivals[1]) / (10 * 40 * 6 * DATA_S / HEAP_TIMES) - 1


def main():
    os.sched_setaffinity(0, PAIR)
    logging.getLogger("spead2").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        capture, brief = simulate(Path(scratch, "1"), HEAP_TIMES), simulate(Path(scratch, "0"), 6)
        kernel = timing.vector_kernel(capture, "-o", capture.with_suffix(".uvh5"), *JOB)
        trials = {
            "multiply floor": lambda: floor_s("multiply", kernel, MULTIPLY_ADDS),
            "libpcap floor": lambda: floor_s("pcap", capture),
            "correlate": lambda: correlate(capture).cpu_s,
            "correlate, wall, two cores": lambda: correlate(capture, PAIR).wall_s,
        }
        for kib in (1, 8):
            options = ["--rate=max", f"--packet-size={kib}KiB"]
            trials[f"replay, {kib} KiB"] = lambda options=options: replay_s(capture, *options)
            trials[f"spead2 sender, {kib} KiB"] = lambda kib=kib: spead2_sender_s(kib << 10)
        s = timing.best_s(trials)
        ours, theirs = loss_free_rates(brief)
        error = pacing_error(brief)
        longer = simulate(Path(scratch, "4"), 4 * HEAP_TIMES)
        peaks = [correlate(path, PAIR).peak_mib for path in (capture, longer)]

    timing.print_seconds(kernel, s)
    floors = s["multiply floor"] + s["libpcap floor"]
    row("correlate / both floors", s["correlate"] / floors, "at most 2")
    row("correlate on two cores, x real time", DATA_S / s["correlate, wall, two cores"], "over 1")
    for kib in (1, 8):
        seconds = s[f"replay, {kib} KiB"]
        row(f"replay at {kib} KiB, x real time", DATA_S / seconds, "at least 1")
        row("the same, x spead2's sender", s[f"spead2 sender, {kib} KiB"] / seconds, "at least 1")
    row("live without loss, x real time", ours)
    row("the same for spead2's receiver", theirs)
    row("live / spead2's receiver", ours / theirs, "at least 0.7")
    row("error of pacing, %", 100 * error, "within 1")
    row("peak memory, MiB", peaks[0])
    row("peak memory with four times the data, MiB", peaks[1], "the same")


main()

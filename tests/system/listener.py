"""Receives on loopback what revis sends: heaps through spead2, or datagrams as they are."""

import os
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import numpy as np
import spead2
import spead2.recv
from harness import ENVIRONMENT, lacking, run, tool

COUNTER, HEAP_BYTES, OFFSET, LENGTH, DESCRIPTOR, CONTROL = range(1, 7)
TIMESTAMP, FENG_ID, FREQUENCY, FENG_RAW = 0x1600, 0x4101, 0x4103, 0x4300
PATIENCE_S = 20
MOST = 2**31 - 1


def bound(host="127.0.0.1", port=0):
    receiver = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20)
    receiver.bind((host, port))
    return receiver


def on_private_network(script, *arguments):
    """Runs Python in a network namespace that has only loopback, with Ethernet's MTU."""
    private = [tool("unshare"), "--user", "--map-root-user", "--net"]
    if run(*private, "true", status=None).returncode:
        lacking("network namespaces")
    setup = ["sh", "-c", f'{tool("ip")} link set lo up mtu 1500 && exec "$@"', "sh"]
    environment = ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return run(*private, *setup, sys.executable, "-c", script, *arguments, env=environment)


def decoded(stream):
    """Each heap's items, known to spead2 only by the descriptors in the stream."""
    items, heaps = spead2.ItemGroup(), []
    for heap in stream:
        values = {name: np.array(item.value) for name, item in items.update(heap).items()}
        if values:
            heaps.append(SimpleNamespace(counter=heap.cnt, **values))
    assert stream.stats["incomplete_heaps_evicted"] == stream.stats["incomplete_heaps_flushed"] == 0
    return heaps


@contextmanager
def spead2_receivers(n_addresses=1):
    """Gives `to`, and afterwards the `heaps` at each address. Each must get a stop heap."""
    with ExitStack() as stack:
        sockets = [stack.enter_context(bound())]
        port = sockets[0].getsockname()[1]
        sockets += [
            stack.enter_context(bound(f"127.0.0.{i + 1}", port)) for i in range(1, n_addresses)
        ]
        pool, futures = stack.enter_context(ThreadPoolExecutor(n_addresses)), []
        for receiver in sockets:
            ring = spead2.recv.RingStreamConfig(heaps=4096)
            stream = spead2.recv.Stream(spead2.ThreadPool(), ring_config=ring)
            stack.callback(stream.stop)
            stream.add_udp_reader(receiver)
            futures.append(pool.submit(decoded, stream))
        more = f"+{n_addresses - 1}" if n_addresses > 1 else ""
        got = SimpleNamespace(to=f"127.0.0.1{more}:{port}")
        yield got
        got.heaps = [future.result(PATIENCE_S) for future in futures]


def parse(datagram):
    assert datagram[:6] == b"\x53\x04\x02\x06\x00\x00"
    words = struct.unpack_from(f">{datagram[7]}Q", datagram, 8)
    items = [(word >> 63, word >> 48 & 0x7FFF, word & (1 << 48) - 1) for word in words]
    return SimpleNamespace(
        immediate={key: value for mode, key, value in items if mode},
        addressed={key: value for mode, key, value in items if not mode},
        datagram=datagram,
        payload=datagram[8 + 8 * len(words) :],
    )


def until_stop(receiver):
    receiver.settimeout(PATIENCE_S)
    packets = []
    while not packets or packets[-1].immediate.get(CONTROL) != 2:
        packets.append(parse(receiver.recv(65536)))
    return packets


@contextmanager
def packet_receiver():
    """Gives `to`, and afterwards the `packets` up to the stop heap."""
    with bound() as receiver, ThreadPoolExecutor(1) as pool:
        future = pool.submit(until_stop, receiver)
        got = SimpleNamespace(to=f"127.0.0.1:{receiver.getsockname()[1]}")
        yield got
        got.packets = future.result()


@contextmanager
def deaf_receiver():
    """Holds a port, and reads nothing."""
    with bound() as receiver:
        yield f"127.0.0.1:{receiver.getsockname()[1]}"


def parts(samples):
    """From complex to [..][re, im]."""
    return np.stack([samples.real, samples.imag], -1).astype(np.int64)


def mwa_voltages(packed, positions):
    """From bytes [time][channel][position] to [antenna][channel][time][pol][re, im]."""
    chosen = packed[:, :, positions].transpose(2, 1, 0, 3)
    return np.stack([(chosen << 4).view(np.int8) >> 4, chosen.view(np.int8) >> 4], -1)


def vdif_voltages(station, levels=None):
    """The same for VDIF, with zeros for the second polarisation."""
    first = parts(station.samples(levels)).swapaxes(1, 2)
    return np.stack([first, np.zeros_like(first)], 3)


def xeng_raw(voltages, lossy=()):
    """One dump of [antenna][channel][time][pol][re, im], by katgpucbf's rules."""
    v = voltages[..., 0] + 1j * voltages[..., 1]
    products = []
    for b in range(len(v)):
        for a in range(b + 1):
            for p, q in [(0, 0), (1, 0), (0, 1), (1, 1)]:
                sums = parts((v[a, ..., p] * v[b, ..., q].conj()).sum(axis=1))
                missing = np.full_like(sums, (-(2**31), 1))
                products.append(missing if a in lossy or b in lossy else sums.clip(-MOST, MOST))
    return np.stack(products, 1)


def check_dumps(heaps, voltages, n_spectra, lossy=None):
    """`lossy` gives the antennas with losses, by dump."""
    assert len(heaps) == voltages.shape[2] // n_spectra
    for t, heap in enumerate(heaps):
        dump = voltages[:, :, t * n_spectra : (t + 1) * n_spectra]
        assert heap.xeng_raw.dtype == np.int32
        np.testing.assert_array_equal(heap.xeng_raw, xeng_raw(dump, (lossy or {}).get(t, ())))

"""Makes X-engine output from NumPy sums, with the real spead2 sender."""

import struct

import numpy as np
import spead2
import spead2.send

LAYOUTS = ["katgpucbf", "skarab", "prototype"]
START, STEP, FIRST_CHANNEL = 0x53FFF3000000, 1 << 21, 256
FLAVOUR = spead2.Flavour(4, 64, 48, 0)


def sums(n_dumps, n_chans, n_antennas):
    """x[a,p] conj(x[b,q]) of seeded voltages, as [dump][channel][a][p][b][q]."""
    shape = (2, n_dumps, n_chans, n_antennas, 2, 16)
    real, imag = np.random.default_rng(1).integers(-127, 128, shape)
    return np.einsum("dcaps,dcbqs->dcapbq", real + 1j * imag, real - 1j * imag)


def baselines(layout, n):
    if layout == "katgpucbf":
        return [(a, b) for b in range(n) for a in range(b + 1)]
    if layout == "skarab":
        near = [(a, b) for b in range(n) for a in range(max(0, b - n // 2), b + 1)]
        return near + [(a, b) for a in range(n) for b in range(a + n // 2 + 1, n)]
    halves = baselines("katgpucbf", n // 2)
    return [(2 * a + i, 2 * b + j) for i in (0, 1) for j in (0, 1) for a, b in halves]


def lay_out(values, layout):
    """xeng_raw, as [dump][channel][product][re, im]."""
    a, b = np.array(baselines(layout, values.shape[2])).T[..., None]
    p, q = ([0, 1, 0, 1], [0, 1, 1, 0]) if layout == "skarab" else ([0, 1, 0, 1], [0, 0, 1, 1])
    raw = values[:, :, a, p, b, q].reshape(*values.shape[:2], -1)
    raw = raw.conj() if layout == "prototype" else raw
    return np.stack([raw.real, raw.imag], -1).astype(">i4" if layout == "skarab" else "<i4")


def split(data):
    at = 0
    while at < len(data):
        n_items, length = struct.unpack_from(">H28xI", data, at + 6)
        yield data[at : at + 8 + 8 * n_items + length]
        at += 8 + 8 * n_items + length


def stream(raw, layout, frequency, sequence, packet_bytes, start):
    """One X-engine's packets. Only katgpucbf's descriptors have a heap of their own, and the
    prototype has none, nor item pointers after a heap's first packet."""
    config = spead2.send.StreamConfig(max_packet_size=packet_bytes)
    sender = spead2.send.BytesStream(spead2.ThreadPool(), config)
    sender.set_cnt_sequence(*sequence)
    items = spead2.send.ItemGroup(flavour=FLAVOUR)
    items.add_item(0x1600, "timestamp", "", shape=(), format=[("u", 48)])
    items.add_item(0x4103, "frequency", "", shape=(), format=[("u", 48)], value=frequency)
    items.add_item(0x1800, "xeng_raw", "", shape=raw.shape[1:], dtype=raw.dtype)
    if layout == "katgpucbf":
        sender.send_heap(items.get_heap(descriptors="all", data="none"))
    for i, dump in enumerate(raw):
        items["timestamp"].value = start + i * STEP
        items["xeng_raw"].value = np.ascontiguousarray(dump)
        describes = layout == "skarab" and i == 0 and packet_bytes > 1000
        heap = items.get_heap(descriptors="all" if describes else "none", data="all")
        heap.repeat_pointers = layout != "prototype"
        sender.send_heap(heap)
    sender.send_heap(items.get_end())
    return list(split(sender.getvalue()))


def packets(values, layout, heap_chans, packet_bytes=1100, start=START):
    """The packets of an X-engine for each `heap_chans` channels, interleaved."""
    raw = lay_out(values, layout)
    n = raw.shape[1] // heap_chans
    streams = [
        stream(part, layout, FIRST_CHANNEL + i * heap_chans, (i + 1, n), packet_bytes, start)
        for i, part in enumerate(np.split(raw, n, axis=1))
    ]
    return [packet for turn in zip(*streams, strict=True) for packet in turn]

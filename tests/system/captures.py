"""Makes captures of F-engine packets, and checks what revis makes of them.

Voltages are int8 [antenna][channel][spectrum][polarisation][re, im].
"""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import spead2
import spead2.send
from visibilities import read_uvh5

OUT = "out.uvh5"
SYNC_TIME = 1600000000
TIMESTAMP, FENG_ID, FREQUENCY, FENG_RAW = 0x1600, 0x4101, 0x4103, 0x4300
REFERENCE = "-30:42:39.8, 21:26:38.0, 1086.6"

# The link type, and what comes before the IP header.
LINKS = {
    "ethernet": (1, bytes(12) + b"\x08\x00"),
    "vlan": (1, bytes(12) + b"\x81\x00\x00\x07\x08\x00"),
    "stacked-vlan": (1, bytes(12) + b"\x88\xa8\x00\x07\x81\x00\x00\x09\x08\x00"),
    "sll": (113, bytes(14) + b"\x08\x00"),
    "sll2": (276, b"\x08\x00" + bytes(18)),
    "raw": (101, b""),
    "ipv4": (228, b""),
    "loopback": (0, struct.pack("<I", 2)),
}


def noise(n_antennas=3, n_chans=4, n_spectra=256, seed=1):
    shape = (n_antennas, n_chans, n_spectra, 2, 2)
    return np.random.default_rng(seed).integers(-128, 128, shape, dtype=np.int8)


def packet(items, payload=b"", addressed=(FENG_RAW,)):
    """SPEAD-64-48, from a dictionary of immediate items."""
    words = [1 << 63 | key << 48 | value for key, value in ({4: len(payload)} | items).items()]
    words += [key << 48 for key in addressed]
    return struct.pack(f">4B2H{len(words)}Q", 0x53, 4, 2, 6, 0, len(words), *words) + payload


def with_item(packet, key, value):
    for at in range(8, 8 + 8 * packet[7], 8):
        if struct.unpack_from(">H", packet, at)[0] == 0x8000 | key:
            return packet[: at + 2] + value.to_bytes(6, "big") + packet[at + 8 :]
    raise KeyError(key)


@dataclass
class Mode:
    """How voltages are cut into heaps and packets."""

    nchan: int = 4096
    spectra: int = 64
    decimation: int = 1
    first_chan: int = 32
    payload: int = 256
    first_heap: int = 1000

    @property
    def step(self):
        return 2 * self.nchan * self.decimation * self.spectra

    @property
    def options(self):
        narrow = [f"--decimation={self.decimation}"] if self.decimation > 1 else []
        return [f"--nchan={self.nchan}", f"--spectra-per-heap={self.spectra}", *narrow]

    def heaps(self, voltages, feng_ids=None):
        """Yields the heap time, the antenna, the immediate items and the data of each heap."""
        for time in range(voltages.shape[2] // self.spectra):
            for antenna, feng_id in enumerate(feng_ids or range(len(voltages))):
                items = {
                    TIMESTAMP: (self.first_heap + time) * self.step,
                    FENG_ID: feng_id,
                    FREQUENCY: self.first_chan,
                }
                spectra = slice(time * self.spectra, (time + 1) * self.spectra)
                yield time, antenna, items, np.ascontiguousarray(voltages[antenna, :, spectra])

    def packets(self, voltages, feng_ids=None):
        """By (heap time, antenna, number within the heap), in the order of sending."""
        packets = {}
        for counter, (time, antenna, items, heap) in enumerate(self.heaps(voltages, feng_ids)):
            data = heap.tobytes()
            for i, at in enumerate(range(0, len(data), self.payload)):
                header = {1: (self.first_chan << 24) + counter + 1, 2: len(data), 3: at}
                packets[time, antenna, i] = packet(header | items, data[at : at + self.payload])
        return packets

    def valid(self, voltages, lost):
        """[antenna][channel][spectrum], without the packets whose keys are in `lost`."""
        valid = np.ones(voltages.shape[:3], bool)
        for time, antenna, i in lost:
            heap = np.ones((voltages.shape[1], self.spectra), bool)
            heap.reshape(-1)[i * self.payload // 4 : (i + 1) * self.payload // 4] = False
            valid[antenna, :, time * self.spectra : (time + 1) * self.spectra] &= heap
        return valid


def datagram(payload, port=7148, fragment=0, protocol=17, options=b""):
    body = struct.pack(">4H", 7148, port, 8 + len(payload), 0) + payload
    size = 20 + len(options)
    fields = (0x40 | size // 4, 0, size + len(body), 1, fragment, 4, protocol, 0)
    return struct.pack(">2B3H2BH2I", *fields, 0x0A000001, 0xEF0A0002) + options + body


def frame(payload, link="ethernet", **options):
    return LINKS[link][1] + datagram(payload, **options)


class Cut(bytes):
    """A frame of which only the first 150 bytes are captured."""


def pcap(frames, link="ethernet", order="<", magic=0xA1B2C3D4):
    parts = [struct.pack(f"{order}I2H4I", magic, 2, 4, 0, 0, 65535, LINKS[link][0])]
    for i, whole in enumerate(frames):
        kept = whole[:150] if isinstance(whole, Cut) else whole
        parts += [struct.pack(f"{order}4I", SYNC_TIME, i, len(kept), len(whole)), kept]
    return b"".join(parts)


def pcapng(frames, link="ethernet", order="<", simple=False, n_interfaces=1):
    def block(kind, layout, *fields, data=b""):
        body = struct.pack(order + layout, *fields) + data + bytes(-len(data) % 4)
        length = struct.pack(f"{order}I", len(body) + 12)
        return struct.pack(f"{order}I", kind) + length + body + length

    parts = [block(0x0A0D0D0A, "I2Hq", 0x1A2B3C4D, 1, 0, -1)]
    parts += [block(1, "2HI", LINKS[link][0], 0, 65535)] * n_interfaces
    parts += [block(0x0BAD, "I", 0)]
    for i, data in enumerate(frames):
        fields = (i % n_interfaces, 0, i, len(data), len(data))
        parts += [
            block(3, "I", len(data), data=data) if simple else block(6, "5I", *fields, data=data)
        ]
    return b"".join(parts)


def sent_by_spead2(voltages, mode, address_bits, descriptors, repeat):
    config = spead2.send.StreamConfig(max_packet_size=max(mode.payload, 256) + 72)
    stream = spead2.send.BytesStream(spead2.ThreadPool(), config)
    send_heaps(stream, voltages, mode, address_bits, descriptors, repeat)
    return stream.getvalue()


def send_heaps(stream, voltages, mode, address_bits, descriptors, repeat):
    flavour = spead2.Flavour(4, 64, address_bits)
    group = spead2.send.ItemGroup(flavour=flavour)
    for key in (TIMESTAMP, FENG_ID, FREQUENCY):
        group.add_item(key, f"item{key}", "", (), format=[("u", address_bits)])
    group.add_item(FENG_RAW, "feng_raw", "", (voltages.shape[1], mode.spectra, 2, 2), np.int8)
    stream.send_heap(group.get_start())
    if descriptors:
        stream.send_heap(group.get_heap(descriptors="all", data="none"))
    for _, _, items, data in mode.heaps(voltages):
        for key, value in (items | {FENG_RAW: data}).items():
            group[key].value = value
        heap = group.get_heap(descriptors="none", data="all")
        heap.repeat_pointers = repeat
        stream.send_heap(heap)
    stream.send_heap(group.get_end())


def save(data, name="feng.pcap"):
    Path(name).write_bytes(data)
    return name


def save_pcap(packets, name="feng.pcap"):
    return save(pcap(map(frame, packets)), name)


def sky_options(n_antennas=3, receiver="l"):
    """What a capture needs besides its mode, unless it is correlated with --raw."""
    lines = [
        f"m{i:03}, {REFERENCE}, 13.5, {30 * i} {7 * i * i} {i / 4}\n" for i in range(n_antennas)
    ]
    Path("antennas.txt").write_text("".join(lines))
    return [f"--receiver={receiver}", f"--sync-time={SYNC_TIME}", "--antennas=antennas.txt"]


def correlate_raw(revis, *arguments):
    summary = revis.correlate(*arguments, "--raw", "--precision=double", "--overwrite", "-o", OUT)
    out = read_uvh5(OUT)
    out.summary = summary
    return out


def check(revis, arguments, voltages, valid=None, n_spectra=None):
    """Correlates in integrations of `n_spectra`, or else in one, and checks the output."""
    n_spectra = n_spectra or voltages.shape[2]
    out = correlate_raw(revis, *arguments, f"--spectra={n_spectra}")
    check_sums(out, voltages, valid, n_spectra)
    return out


def check_sums(out, voltages, valid, n_spectra):
    """Sums and weights must be NumPy's."""
    valid = np.ones(voltages.shape[:3]) if valid is None else valid.astype(float)
    v = (voltages[..., 0] + 1j * voltages[..., 1].astype(float)) * valid[..., None]
    v = v.reshape(*v.shape[:2], -1, n_spectra, 2)
    valid = valid.reshape(v.shape[:-1])
    assert len(out.names) == len(voltages)
    sums = np.einsum("bctsp,bctsq->tbcpq", v[out.first].conj(), v[out.second])
    np.testing.assert_array_equal(out.values, sums[..., [0, 1, 0, 1], [0, 1, 1, 0]])
    weights = np.einsum("bcts,bcts->tbc", valid[out.first], valid[out.second]) / n_spectra
    weights = np.broadcast_to(weights[..., None], out.weights.shape)
    np.testing.assert_allclose(out.weights, weights, rtol=1e-6)
    np.testing.assert_array_equal(out.flags, weights == 0)

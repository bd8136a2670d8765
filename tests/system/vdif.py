"""Writes VDIF frames and correlates samples in NumPy, sharing nothing with revis."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from harness import run, tool
from visibilities import read_uvh5

HIGH = 3.3359
FILL = struct.pack("<I", 0x11223344)
OUT = "out.uvh5"


def levels_of(bits, kind=None):
    """The value of each code, for a choice of --levels."""
    codes, middle = np.arange(1 << bits), 1 << (bits - 1)
    if kind is None and bits <= 2:
        return np.array([-1.0, 1] if bits == 1 else [-HIGH, -1, 1, HIGH])
    if kind == "signed":
        return np.where(codes < middle, codes, codes - 2 * middle).astype(float)
    return codes - middle + (0.5 if kind == "half" or (kind is None and bits == 8) else 0.0)


def decode(codes, levels):
    """Turns codes [...][part] into real or complex samples."""
    values = levels[codes]
    return values[..., 0] if codes.shape[-1] == 1 else values[..., 0] + 1j * values[..., 1]


def codes_from_baseband(samples, bits):
    """Undoes baseband's scaling of real or complex samples, and gives codes [...][part]."""
    parts = np.stack([samples.real, samples.imag] if np.iscomplexobj(samples) else [samples], -1)
    if bits <= 2:
        return np.digitize(parts, [0] if bits == 1 else [-2, 0, 2]).astype(np.uint8)
    return np.rint(parts * 2.95 + 8 if bits == 4 else parts * 35.5 + 127.5).astype(np.uint8)


def pack(codes, bits):
    groups = codes.reshape(-1, 8 // bits) << np.arange(0, 8, bits, dtype=np.uint8)
    return np.bitwise_or.reduce(groups, axis=1).tobytes()


@dataclass
class Station:
    """Random `codes` [thread][time][channel][part], and which are `valid` [thread][time][channel].

    Frames are counted from the first, which lies `first_frame` frames after `second`.
    """

    bits: int = 4
    is_complex: bool = True
    n_chans: int = 4
    frame_samples: int = 32
    rate: int = 32000
    threads: tuple = (0, 1)
    n_frames: int = 12
    first_frame: int = 0
    code: str = "Aa"
    epoch: int = 36  # 2018-01-01
    second: int = 86400
    edv: int | None = 3  # None for legacy headers
    seed: int = 0

    def __post_init__(self):
        shape = (len(self.threads), self.n_frames * self.frame_samples, self.n_chans)
        random = np.random.default_rng([self.seed, *self.code.encode()])
        self.codes = random.integers(1 << self.bits, size=(*shape, 1 + self.is_complex), dtype="u1")
        self.valid = np.ones(shape, bool)
        self.header_bytes = 16 if self.edv is None else 32
        self.frame_bytes = self.header_bytes + self.codes[0, self.times(0)].size * self.bits // 8

    def times(self, index):
        return slice(index * self.frame_samples, (index + 1) * self.frame_samples)

    def extended_words(self):
        if self.edv in (1, 3):
            khz = self.rate // (1000 if self.is_complex else 2000)
            return [self.edv << 24 | khz, 0xACABFEED, 0, 0]
        if self.edv == 0xAB:
            return [0xABADDEED, 0, 0, 0]
        return [] if self.edv is None else [self.edv << 24, 0, 0, 0]

    def frame(self, index, thread, late_s=0, number=None, extended=None, invalid=False):
        seconds, own_number = divmod(self.first_frame + index, self.rate // self.frame_samples)
        words = [
            invalid << 31 | (self.edv is None) << 30 | self.second + seconds + late_s,
            self.epoch << 24 | (own_number if number is None else number),
            1 << 29 | (self.n_chans.bit_length() - 1) << 24 | self.frame_bytes // 8,
            self.is_complex << 31
            | (self.bits - 1) << 26
            | thread << 16
            | int.from_bytes(self.code.encode(), "big"),
            *(extended or self.extended_words()),
        ]
        codes = self.codes[self.threads.index(thread), self.times(index)]
        return struct.pack(f"<{len(words)}I", *words) + pack(codes, self.bits)

    def frames(self):
        """By (index, thread), in the order of a tidy file."""
        return {(i, t): self.frame(i, t) for i in range(self.n_frames) for t in self.threads}

    def lose(self, index, thread):
        self.valid[self.threads.index(thread), self.times(index)] = False

    def write(self, path="in.vdif", frames=None):
        """`frames` is a list of bytes or a dict of them."""
        frames = self.frames() if frames is None else frames
        with open(path, "wb") as file:
            file.writelines(frames.values() if isinstance(frames, dict) else frames)
        return path

    def samples(self, levels=None):
        return decode(self.codes, levels_of(self.bits, levels))


def reference(samples, valid, nchan=None, spectra=None, average=1):
    """Sums of conj(v_a) * v_b and their weights, [time][a][b][channel], and spectra in each.

    `samples` and `valid` are [antenna][time][frame channel]. By default there is one integration.
    """
    n_antennas, n_times, n_bands = samples.shape
    voltages, fractions = samples * valid, valid.astype(float)
    if nchan:
        length = nchan if np.iscomplexobj(samples) else 2 * nchan
        shape, end = (n_antennas, -1, length, n_bands), n_times // length * length
        voltages = np.fft.fft(voltages[:, :end].reshape(shape), axis=2)[:, :, :nchan]
        voltages = voltages.swapaxes(2, 3).reshape(n_antennas, -1, n_bands * nchan)
        fractions = fractions[:, :end].reshape(shape).mean(axis=2).repeat(nchan, axis=2)
    spectra = spectra or voltages.shape[1]

    def by_integration(array):  # [time][channel][antenna][spectrum]
        array = np.pad(array, [(0, 0), (0, -array.shape[1] % spectra), (0, 0)])
        array = array.reshape(n_antennas, -1, spectra, array.shape[2])
        return np.ascontiguousarray(array.transpose(1, 3, 0, 2))

    v, w = by_integration(voltages), by_integration(fractions)
    values, weights = v.conj() @ v.swapaxes(2, 3), w @ w.swapaxes(2, 3)
    weights[:, :, range(n_antennas), range(n_antennas)] = w.sum(axis=3)

    n_natives = v.shape[1]
    starts = np.flatnonzero(np.arange(n_natives) % (nchan or n_natives) % average == 0)
    counts = spectra * np.diff(starts, append=n_natives)
    values, weights = (np.add.reduceat(np.moveaxis(x, 1, 3), starts, 3) for x in (values, weights))
    return values, weights / counts, counts


def check(path, samples, valid=True, rows=slice(None), **resolution):
    """Compares a file with the reference's integrations `rows`, and returns what it holds.

    Sums of integers must be exact. Others must lie within a thousandth of the thermal noise.
    """
    values, weights, counts = reference(
        samples, np.broadcast_to(valid, samples.shape), **resolution
    )
    out = read_uvh5(path)
    assert len(out.names) == len(samples)
    pairs = list(zip(out.first, out.second, strict=True))
    assert pairs == list(zip(*np.triu_indices(len(samples)), strict=True))
    power = np.einsum("taac->tac", values).real.max()
    values, weights = (x[rows][:, out.first, out.second] for x in (values, weights))

    assert out.values.shape == (*values.shape, 1)
    if not resolution.get("nchan") and np.array_equal(samples, np.round(samples)):
        np.testing.assert_array_equal(out.values[..., 0], values.astype(out.values.dtype))
    else:
        noise = power / np.sqrt(counts.max())
        np.testing.assert_allclose(out.values[..., 0], values, rtol=0, atol=1e-3 * noise)
    np.testing.assert_allclose(out.weights[..., 0], weights, rtol=1e-6)
    np.testing.assert_array_equal(out.flags[..., 0], weights == 0)
    return out


def correlate(revis, arguments, samples, valid=True, rows=slice(None), **resolution):
    """Correlates to OUT at a resolution of `reference`, checks it, and returns the summary."""
    if "spectra" not in resolution:
        length = resolution.get("nchan") or 1
        resolution["spectra"] = samples.shape[1] // (
            length if np.iscomplexobj(samples) else 2 * length
        )
    options = [f"--{name}={value}" for name, value in resolution.items() if value]
    summary = revis.correlate(
        "--raw", "--precision=double", "--overwrite", "-o", OUT, *options, *arguments
    )
    check(OUT, samples, valid, rows, **resolution)
    return summary


def refusal(revis, *arguments, status=3):
    """The messages of a correlation that must fail."""
    return revis("correlate", "--raw", "-o", "refused.uvh5", *arguments, status=status).stderr


def says(facts, words):
    """Whether a summary, or the facts of `inspect`, has a note with these words."""
    return any(words in note for note in facts["notes"])


def probe(revis, *arguments):
    """What tests/unit/probe_vdif.c prints, in the same build as `revis`."""
    return json.loads(run(tool(Path(revis.path).with_name("probe-vdif")), *arguments).stdout)


def mark6(packets, per_block, n_disks, version=2, spare=0, seed=0, packet_format=0):
    """The files of a scatter-gather set, each as its header and then its blocks."""
    size = len(packets[0])
    header = (0xFEED6666, version, 4 * version + per_block * size + spare, packet_format, size)
    disks = [[struct.pack("<5I", *header)] for _ in range(n_disks)]
    random = np.random.default_rng(seed)
    for number, first in enumerate(range(0, len(packets), per_block)):
        data = b"".join(packets[first : first + per_block])
        words = (number, 8 + len(data))[:version]
        disks[random.integers(n_disks)].append(struct.pack(f"<{version}I", *words) + data)
    return disks


def save(path, *parts):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(b"".join(parts))
    return str(path)


def save_mark6(disks, name="e_Aa_1.vdif", module="m"):
    return [save(f"{module}/{i}/{name}", *disk) for i, disk in enumerate(disks)]

"""Writes MWAX .sub files in NumPy, from the description of the format alone.

A recording is given as a function `received(row, first, end)`, which returns what one input's
receiver sent, as int8 [time][re, im]. Row 2 * a + p is polarisation p of the a-th tile, and samples
count from the obsid. `noise` and `from_array` make such functions. For example:

    tiles = write_metafits(n_tiles=3)
    write_sub(noise(), tiles.numbers, n_blocks=2)  # a file cut short after 100 ms
"""

from pathlib import Path

import mwa
import numpy as np
from astropy.io import fits

OBSID = 1400000000
RATE, OVERSAMPLED_RATE = 1_280_000, 1_638_400
SECONDS, N_BLOCKS, PACKET, HEADER_BYTES = 8, 160, 2048, 4096
CHANNELS = mwa.CHANNELS

# MWAX_SUB_VER, MWAX_U2S_VER, and the tables of block 0 in their order.
LAYOUTS = {
    "2021": (1, None, []),
    "delays": (1, "2.03-78", ["delays"]),
    "map": (1, "2.05-81", ["delays", "map"]),
    "margins": (1, "2.07-85", ["delays", "map", "margins"]),
    "v2": (2, "2.09-87", ["delays", "map", "margins"]),  # whose IDX_ keys are wrong
    "indexed": (2, "2.11-89", ["delays", "map", "margins"]),
    "arrivals": (2, "2.15-93", ["delays", "arrivals", "map", "margins"]),
    "v3": (3, "2.22-100", ["delays", "beams", "arrivals", "map", "margins"]),
}
INDEX_KEYS = {
    "delays": "IDX_DELAY_TABLE",
    "beams": "IDX_DELAY_TABLE2",
    "arrivals": "IDX_ARRIVAL_TIMES",
    "map": "IDX_PACKET_MAP",
    "margins": "IDX_MARGIN_DATA",
}
N_BEAMS = 2


def made_up_metafits(n_tiles=3, obsid=OBSID, radius_m=300, cables_m=None, gains=None, **keys):
    """Tiles numbered from 1000. `cables_m` is [row], and `gains` is [row][channel] in 64ths.

    Other keywords go into the header. As in real files, Y comes before X and Input has gaps.
    """
    rows = np.random.default_rng(1).permutation(n_tiles).repeat(2) * 2 + [1, 0] * n_tiles
    antenna = rows // 2
    place = np.random.default_rng(0).uniform(-radius_m, radius_m, (n_tiles, 3))[antenna]
    cables_m = np.zeros(2 * n_tiles) if cables_m is None else np.ravel(cables_m)
    columns = [
        ("Input", "I", np.arange(2 * n_tiles) + np.arange(2 * n_tiles) // 4 * 2),
        ("Antenna", "I", antenna),
        ("Tile", "I", 1000 + antenna),
        ("TileName", "8A", [f"T{a:03}" for a in antenna]),
        ("Pol", "A", ["Y", "X"] * n_tiles),
        ("Flag", "I", 0 * rows),
        ("Length", "14A", [f"EL_{length:.2f}" for length in cables_m[rows]]),
        ("North", "E", place[:, 1]),
        ("East", "E", place[:, 0]),
        ("Height", "E", mwa.CENTRE_HEIGHT_M + place[:, 2] / 100),
    ]
    if gains is not None:
        columns.append(("Gains", f"{len(CHANNELS)}I", np.asarray(gains)[rows]))
    primary = fits.PrimaryHDU()
    primary.header.update(GPSTIME=obsid, EXPOSURE=296, NINPUTS=2 * n_tiles, MODE="MWAX_VCS")
    primary.header.update(CHANNELS=",".join(map(str, CHANNELS)), **keys)
    table = [fits.Column(name, form, array=np.array(values)) for name, form, values in columns]
    return fits.HDUList([primary, fits.BinTableHDU.from_columns(table, name="TILEDATA")])


def write_metafits(path=None, **options):
    """Returns the tiles, as mwa.read_tiles() does for a real metafits."""
    path = path or f"{options.get('obsid', OBSID)}.metafits"
    made_up_metafits(**options).writeto(path, overwrite=True)
    return mwa.read_tiles(path)


def noise(seed=0):
    """Bytes of every value, which depend only on the seed, the row and the sample."""

    def received(row, first, end):
        x = np.arange(first, end).astype(np.uint32) + np.uint32(
            (seed * 4099 + row) * 104729 % 2**32
        )
        for _ in range(2):
            x = (x ^ x >> 15) * np.uint32(0x2C1B3C6D)
        return (x >> 16).astype("<u2").view(np.int8).reshape(-1, 2)

    return received


def from_array(voltages, start=0):
    """Rounds complex [row][time], which begins at sample `start`. All other samples are zero."""
    parts = np.stack([voltages.real, voltages.imag], -1).round().clip(-127, 127).astype(np.int8)

    def received(row, first, end):
        out = np.zeros((end - first, 2), np.int8)
        low, high = max(first, start), min(end, start + parts.shape[1])
        if low < high:
            out[low - first : high - first] = parts[row, low - start : high - start]
        return out

    return received


def as_complex(samples):
    return samples[..., 0] + 1j * samples[..., 1]


def sub_name(second=0, channel=109, obsid=OBSID):
    return f"{obsid}_{obsid + second}_{channel}.sub"


def delay_table(version, numbers, shifts):
    """Only ids, shifts and the count of pointings: the residual delays are left as zero."""
    table = np.zeros((len(shifts), (3220 if version == 1 else 6456) // 2), "<i2")
    table[:, 0] = 2 * np.repeat(numbers, 2) + [0, 1] * len(numbers)
    table[:, 1] = shifts
    table[:, 8 if version == 1 else 26] = 1
    return table


def header_keys(layout, n_rows, rate, obsid, second, channel, tables):
    version, writer, _ = LAYOUTS[layout]
    keys = {
        "HDR_SIZE": HEADER_BYTES,
        "POPULATED": 1,
        "OBS_ID": obsid,
        "SUBOBS_ID": obsid + second,
        "MODE": "MWAX_VCS",
        "OBS_OFFSET": second,
        "NBIT": 8,
        "NPOL": 2,
        "NTIMESAMPLES": rate // 20,
        "NINPUTS_XGPU": -(-n_rows // 32) * 32,
        "NINPUTS": n_rows,
        "CORR_COARSE_CHANNEL": 1,
        "COARSE_CHANNEL": channel,
        "SECS_PER_SUBOBS": SECONDS,
        "BANDWIDTH_HZ": RATE,
        "SAMPLE_RATE": rate,
        "MWAX_U2S_VER": writer,
        "MWAX_SUB_VER": version if version > 1 else None,
        "NCOHERENT_BEAMS": N_BEAMS if version > 2 else None,
    }
    offset = 0
    for name, table in tables.items() if version > 1 else ():
        keys[INDEX_KEYS[name]] = "0+200860892" if layout == "v2" else f"{offset}+{table.nbytes}"
        offset += table.nbytes
    return keys


def write_sub(
    received,
    numbers,
    second=0,
    channel=109,
    *,
    obsid=OBSID,
    rate=RATE,
    layout="arrivals",
    shifts=0,
    lost=(),
    n_blocks=N_BLOCKS,
    blocks=None,
    rows=None,
    keys=None,
    directory=".",
):
    """Writes the file that starts `second` after the obsid, for tiles with these `numbers`.

    shifts    the recorder's, [row]: stored sample s is the one received at s + shift
    lost      pairs of a row and a packet, from -1 to one past the file's last
    n_blocks  of 50 ms, after which the file is cut short
    blocks    those to fill, and `rows` likewise; the others are holes, which read as zero
    keys      changes to the header; None removes a key
    """
    n_rows, length, start = 2 * len(numbers), rate // 20, second * rate
    n_packets, shifts = SECONDS * rate // PACKET, np.broadcast_to(shifts, n_rows)
    rows = range(n_rows) if rows is None else rows
    arrived = np.ones((n_rows, n_packets + 2), bool)
    for row, packet in lost:
        arrived[row, packet + 1] = False

    def recorded(row, first, end):
        samples = received(row, start + first, start + end)
        if arrived[row].all():
            return samples
        return samples * arrived[row, np.arange(first, end) // PACKET + 1, None]

    margins = np.zeros((n_rows, 2, 2 * PACKET, 2), np.int8)
    for row in rows:
        margins[row] = [recorded(row, at - PACKET, at + PACKET) for at in (0, SECONDS * rate)]
    version, _, names = LAYOUTS[layout]
    tables = {
        "delays": delay_table(version, numbers, shifts),
        "beams": np.full((1 + N_BEAMS, n_rows, 16), 0x55, np.uint8),
        "arrivals": np.full((n_rows, n_packets + 2), 0.25, "<f4"),
        "map": np.packbits(arrived[:, 1:-1], axis=1),
        "margins": margins,
    }
    tables = {name: tables[name] for name in names}
    keys = header_keys(layout, n_rows, rate, obsid, second, channel, tables) | (keys or {})
    text = "".join(f"{key} {value}\n" for key, value in keys.items() if value is not None)

    path = Path(directory, sub_name(second, channel, obsid))
    with open(path, "wb") as file:
        file.write(text.encode().ljust(HEADER_BYTES, b"\0"))
        file.writelines(table.tobytes() for table in tables.values())
        for block in range(n_blocks) if blocks is None else blocks:
            for row in rows:
                first = block * length + int(shifts[row])
                file.seek(HEADER_BYTES + 2 * length * ((1 + block) * n_rows + row))
                file.write(recorded(row, first, first + length).tobytes())
        file.truncate(HEADER_BYTES + 2 * length * (1 + n_blocks) * n_rows)
    return path


def read_header(path):
    with open(path, "rb") as file:
        lines = file.read(HEADER_BYTES).rstrip(b"\0").decode().splitlines()
    return dict(line.split(" ", 1) for line in lines)


def read_stored(path):
    """The voltages as they lie in a file, int8 [row][time][re, im]."""
    keys = read_header(path)
    n_rows = int(keys["NINPUTS"])
    blocks = np.fromfile(path, np.int8, offset=HEADER_BYTES)
    blocks = blocks.reshape(-1, n_rows, int(keys["NTIMESAMPLES"]), 2)
    return blocks[1:].swapaxes(0, 1).reshape(n_rows, -1, 2)

"""Writes legacy MWA VCS data, and works out in NumPy what they should correlate to."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
from astropy.io import fits
from visibilities import read_uvh5

OBSID = 1220738720
RATE = 10_000  # time steps in a second, which is one file
N_CHANS, N_INPUTS = 128, 256
STEP_BYTES = N_CHANS * N_INPUTS
FILE_BYTES = RATE * STEP_BYTES
STREAM_CHANS, STREAM_INPUTS = 16, 64
LIGHT_M_S = 299_792_458
CENTRE_HEIGHT_M = 377.827

UNCORRECTED = ["--no-corrections", "--phase-centre=none"]
UVH5_PRODUCTS = [(0, 0), (1, 1), (0, 1), (1, 0)]
FITS_PRODUCTS = [(0, 0), (0, 1), (1, 0), (1, 1)]

# Of the made-up metafits: an odd number of tiles, fed by all four capture streams.
FEW = [0, 1, 2, 7, 13]
CHANNELS = [62, 63, 109, 110, 111, 128, 129, 187]


def made_up_metafits(obsid=OBSID, flagged=()):
    """128 tiles, numbered from 1000, whose inputs are in another order than their names."""
    inputs = np.arange(N_INPUTS)
    antenna = np.argsort(np.arange(128) * 37 % 128)[inputs // 2]
    place = np.random.default_rng(0).uniform(-300, 300, (128, 3))[antenna]
    columns = [
        ("Input", "I", inputs),
        ("Antenna", "I", antenna),
        ("Tile", "I", 1000 + antenna),
        ("TileName", "8A", [f"T{a:03}" for a in antenna]),
        ("Pol", "A", ["Y", "X"] * 128),
        ("Flag", "I", np.isin(antenna, flagged) & (inputs % 2 == 0)),
        ("Length", "14A", ["EL_-100.5"] * N_INPUTS),
        ("North", "E", place[:, 1]),
        ("East", "E", place[:, 0]),
        ("Height", "E", CENTRE_HEIGHT_M + place[:, 2] / 100),
    ]
    primary = fits.PrimaryHDU()
    primary.header.update(
        GPSTIME=obsid, EXPOSURE=296, NINPUTS=N_INPUTS, CHANNELS=",".join(map(str, CHANNELS))
    )
    table = [fits.Column(name, form, array=np.array(values)) for name, form, values in columns]
    return fits.HDUList([primary, fits.BinTableHDU.from_columns(table, name="TILEDATA")])


def write_metafits(path=f"{OBSID}.metafits", **options):
    made_up_metafits(**options).writeto(path, overwrite=True)
    return read_tiles(path)


def position_of(inputs):
    return inputs & 0xC0 | (inputs & 0x30) >> 4 | (inputs & 0x0F) << 2


def read_tiles(metafits):
    """The tiles in Antenna order. `positions` and `cables_m` are [tile][X, Y]."""
    rows = fits.getdata(metafits, "TILEDATA")
    rows = rows[np.lexsort((rows["Pol"], rows["Antenna"]))]
    inputs = rows["Input"].astype(int).reshape(-1, 2)
    x = rows[::2]
    return SimpleNamespace(
        names=np.array(list(x["TileName"])),
        numbers=np.array(x["Tile"]),
        flagged=rows["Flag"].reshape(-1, 2).any(axis=1),
        inputs=inputs,
        positions=position_of(inputs),
        cables_m=np.array([float(text[3:]) for text in rows["Length"]]).reshape(-1, 2),
        enu_m=np.stack([x["East"], x["North"], x["Height"]], 1).astype(float)
        - [0, 0, CENTRE_HEIGHT_M],
    )


def selecting(tiles, chosen=FEW):
    return "--select-antennas=" + ",".join(tiles.names[chosen])


def noise(n_steps, seed=0):
    """Bytes of every value, as [time][fine channel][position]."""
    packed = bytearray(np.random.default_rng(seed).bytes(n_steps * STEP_BYTES))
    return np.frombuffer(packed, np.uint8).reshape(n_steps, N_CHANS, N_INPUTS)


def dat_name(second=0, channel=109, obsid=OBSID):
    return f"{obsid}_{obsid + second}_ch{channel:03}.dat"


def write_dat(packed, second=0, channel=109, first_step=0, obsid=OBSID, directory="."):
    """Writes from `first_step` on, into later seconds too. Earlier steps are left as a hole."""
    paths = []
    while len(packed) or not paths:
        paths.append(Path(directory, dat_name(second + len(paths), channel, obsid)))
        with open(paths[-1], "wb") as file:
            file.seek(first_step * STEP_BYTES)
            file.write(packed[: RATE - first_step].data)
        packed, first_step = packed[RATE - first_step :], 0
    return paths


def write_silence(n_seconds, channels=(109,)):
    """Whole files that take no space on disk."""
    for second in range(n_seconds):
        for channel in channels:
            with open(dat_name(second, channel), "wb") as file:
                file.truncate(FILE_BYTES)


def products(packed):
    """The sum over time of v[a] * conj(v[b]), from bytes [time][input]."""
    assert len(packed) * 128 < 2**24, "float32 would round"
    real = ((packed << 4).view(np.int8) >> 4).astype(np.float32)
    imaginary = (packed.view(np.int8) >> 4).astype(np.float32)
    mixed = imaginary.T @ real
    return (real.T @ real + imaginary.T @ imaginary).astype(float) + 1j * (mixed - mixed.T)


def as_baselines(matrices, pols):
    """From [..][channel][input][input] to [..][baseline][channel][pol]."""
    first, second = np.triu_indices(matrices.shape[-1] // 2)
    picked = [matrices[..., 2 * first + p, 2 * second + q] for p, q in pols]
    return np.stack(picked, -1).swapaxes(-2, -3)


def correlate(bands, positions, n_spectra, average, pols=UVH5_PRODUCTS):
    """The `sums` V(a,b), their `counts` and `weights`, as [time][baseline][channel][pol].

    `bands` holds the bytes of each band, with zeros for what was lost.
    """
    positions = positions.ravel()
    groups = positions // STREAM_INPUTS
    starts, edges = range(0, len(bands[0]), n_spectra), np.arange(0, N_CHANS, average)
    shape = (len(starts), len(bands), len(edges), len(positions), len(positions))
    sums, counts = np.zeros(shape, complex), np.zeros(shape)
    for b, band in enumerate(bands):
        streams = band.reshape(len(band), -1, STREAM_CHANS, 4, STREAM_INPUTS)
        valid = streams.any(axis=4).any(axis=2).astype(np.float32)
        chosen = band.take(positions, axis=2)
        for t, start in enumerate(starts):
            steps = slice(start, start + n_spectra)
            for chan in range(N_CHANS):
                arrived = valid[steps, chan // STREAM_CHANS]
                sums[t, b, chan // average] += products(chosen[steps, chan])
                counts[t, b, chan // average] += (arrived.T @ arrived)[groups][:, groups]
    sums, counts = (as_baselines(x.reshape(shape[0], -1, *shape[3:]), pols) for x in (sums, counts))
    widths = np.tile(np.diff(edges, append=N_CHANS), len(bands))
    return SimpleNamespace(
        sums=sums,
        counts=counts,
        means=sums / np.maximum(counts, 1),
        weights=counts / (n_spectra * widths[:, None]),
    )


def frequencies_hz(channels, average):
    fine_hz = (np.arange(N_CHANS) - 64) * 10e3
    centres = [fine_hz[k : k + average].mean() for k in range(0, N_CHANS, average)]
    return np.add.outer(np.array(channels) * 1.28e6, centres).ravel()


def correlate_raw(revis, *arguments):
    """Runs revis for exact sums. Returns what it wrote, with its `summary`."""
    summary = revis.correlate(*arguments, "--raw", "--precision=double", "-o", "raw.uvh5")
    output = read_uvh5("raw.uvh5")
    output.summary = summary
    Path("raw.uvh5").unlink()
    return output


def assert_exact(output, expected):
    assert output.values.shape == expected.sums.shape
    assert np.array_equal(output.values, expected.sums.conj())
    assert np.array_equal(output.weights, expected.weights.astype(np.float32))
    assert np.array_equal(output.flags, expected.counts == 0)


def losses(summary):
    """The causes that lost any samples, with how many."""
    return {cause: n for cause, n in summary["losses"]["by_cause_samples"].items() if n}

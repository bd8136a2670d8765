"""A small, untidy recording in each input format, and ways to compare what jobs make of it."""

import json
import struct
from pathlib import Path

import captures
import eda2
import h5py
import mwa
import mwax
import numpy as np
import test_vlbi_chain
import vdif
from astropy.io import fits

import vlbi


def legacy(random):
    """Across a second, with a lost stream, a short file and a missing one."""
    mwa.write_metafits()
    for channel, n_steps in ((109, 60), (110, 47), (187, 30)):
        packed = mwa.noise(n_steps, channel)
        packed[3:17, 16:32, 64:128] = 0
        mwa.write_dat(packed, 0, channel, mwa.RATE - 30)
    resolution = [f"--spectra={random.choice([4, 7, 11])}", f"-c{random.choice([4, 32])}"]
    selection = ["--start=0.997s", "--duration=6ms", "--select-antennas=T000,T001,T007"]
    return [*map(str, Path().glob("*.dat")), *selection, *resolution, "--phase-centre=zenith"]


def subfiles(random):
    tiles = mwax.write_metafits()
    for channel in (109, 110):
        mwax.write_sub(mwax.noise(channel), tiles.numbers, 0, channel, n_blocks=2, lost=[(1, 3)])
    resolution = [f"-t{random.choice([5, 10])}ms", f"-f{random.choice([10, 160])}kHz"]
    return [
        *map(str, Path().glob("*.sub")),
        "--duration=80ms",
        *resolution,
        "--phase-centre=zenith",
    ]


def dumps(random):
    eda2.write_antennas(32)
    files = [eda2.write_hdf5(eda2.noise(900 - 200 * tile, 16, tile), tile) for tile in (0, 1)]
    resolution = [f"--spectra={random.choice([70, 129])}", "--select-antennas=0,1,20"]
    return [*files, "--antennas=antennas.txt", *resolution, "--phase-centre=zenith"]


def heaps(random):
    packets = []
    for first_chan in (32, 36):
        mode = captures.Mode(first_chan=first_chan)
        packets += mode.packets(captures.noise(n_spectra=1024, seed=first_chan)).items()
    packets = [packet for _, packet in sorted(packets) if random.random() > 0.02]
    options = [*mode.options, *captures.sky_options(), f"--spectra={random.choice([64, 100])}"]
    return [captures.save_pcap(packets), *options, "--phase-centre=zenith"]


def threads(random):
    """With a pause of over a minute."""
    station = vdif.Station(bits=2, is_complex=False, frame_samples=128, n_frames=40)
    frames = [station.frame(i, t, late_s=100 * (i > 24)) for i in range(40) for t in (0, 1)]
    del frames[11]
    resolution = [f"--nchan={random.choice([8, 12])}", f"--spectra={random.choice([15, 32])}"]
    return [station.write(frames=frames), "--raw", "--precision=double", *resolution]


def schedule(random):
    sites, job = test_vlbi_chain.mixture(1, n_frames=1010)
    vlbi.write_vex("t.vex", sites, scans=[(0, 1, "A"), (1, 1, "B", "Aa", "Cc")])
    resolution = [f"--nchan={random.choice([64, 100])}", f"-t{random.choice([0.2, 0.3])}s"]
    return [*job[:2], *job[4:], "--pcal", *resolution]


INPUTS = {f.__name__: f for f in (legacy, subfiles, dumps, heaps, threads, schedule)}
ROW_ARRAYS = ["time_array", "uvw_array", "ant_1_array", "ant_2_array", "phase_center_id_array"]
CUBES = ["visdata", "flags", "nsamples"]


# Version 1 of the state of --resume, less the losses by cause
STATE_HEAD = struct.Struct("<16s2I6qd120x")
TILE_HEAD = struct.Struct("<4siq8sd120x")


def record_of(path):
    with h5py.File(path) as file:
        return json.loads(file["Header/history"][()].decode().splitlines()[1])


def assert_pieces_tile(whole, pieces):
    """Each UVH5 piece has the whole's bits, and each value is in one piece."""
    with h5py.File(whole) as file:
        want = {name: file["Data"][name][:] for name in CUBES}
        want |= {name: file["Header"][name][:] for name in [*ROW_ARRAYS, "freq_array"]}
    counts = np.zeros(want["flags"].shape[:2], int)
    for path in pieces:
        place = record_of(path)["piece"]
        rows = slice(*np.multiply(place["integrations"], len(counts) // place["job_integrations"]))
        chans = slice(*np.multiply(place["bands"], counts.shape[1] // place["job_bands"]))
        counts[rows, chans] += 1
        with h5py.File(path) as file:
            for name in CUBES:
                assert file["Data"][name][:].tobytes() == want[name][rows, chans].tobytes(), name
            for name in ROW_ARRAYS:
                assert file["Header"][name][:].tobytes() == want[name][rows].tobytes(), name
            assert np.array_equal(file["Header/freq_array"], want["freq_array"][chans])
    assert (counts == 1).all()


def contents(path):
    """All of an output but its history and checksums."""
    if Path(path).suffix == ".uvh5":
        items = {}
        with h5py.File(path) as file:
            file.visititems(
                lambda name, item: (
                    items.update({name: np.asarray(item[()]).tobytes()})
                    if isinstance(item, h5py.Dataset) and "history" not in name
                    else None
                )
            )
        return items
    data = Path(path).read_bytes()
    if not data.startswith(b"SIMPLE"):
        return data
    with fits.open(path) as hdus:
        places = [hdu.fileinfo() for hdu in hdus]
        losses = [value for key, value in hdus[0].header.items() if key.startswith("NLOST")]
    return losses, [data[p["datLoc"] : p["datLoc"] + p["datSpan"]] for p in places]


def contents_of_folder(folder):
    return {str(p.relative_to(folder)): contents(p) for p in Path(folder).rglob("*") if p.is_file()}

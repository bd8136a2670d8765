"""EDA2 and AAVS station dumps, written by h5py, against NumPy."""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import eda2
import h5py
import mwa
import numpy as np
import pytest
from astropy.time import Time
from eda2 import noise, write_antennas, write_hdf5
from visibilities import open_strictly

import sky

SPECTRA = 170
VOLTAGES = noise(600)
CENTRE_HZ = eda2.CHANNEL * eda2.SPACING_HZ


def check(revis, voltages, *inputs):
    """Lost samples are those in which a whole tile is zero. Returns the output."""
    output = mwa.correlate_raw(revis, *inputs, f"--spectra={SPECTRA}", "-j3")
    signal = voltages[..., 0] + 1j * voltages[..., 1]
    valid = signal.reshape(len(signal), -1, 32).any(axis=2).repeat(32, axis=1).astype(float)

    def products(x):
        parts = [x[at : at + SPECTRA] for at in range(0, len(x), SPECTRA)]
        matrices = np.array([[part.T @ part.conj()] for part in parts])
        return mwa.as_baselines(matrices, mwa.UVH5_PRODUCTS)

    assert np.array_equal(output.values, products(signal).conj())
    assert np.array_equal(output.weights, (products(valid) / SPECTRA).astype(np.float32))
    return output


def write_tiles(voltages, tiles=(0, 1), **options):
    parts = np.split(voltages, len(tiles), axis=1)
    return [write_hdf5(part, tile, **options) for part, tile in zip(parts, tiles, strict=True)]


STORAGE = {
    "contiguous": {},
    "chunks": {"chunks": (70, 64)},
    "narrow-chunks": {"chunks": (70, 10)},
    "gzip": {"compression": "gzip", "chunks": (128, 64)},
    "lzf": {"compression": "lzf"},
}


@pytest.mark.parametrize("storage", STORAGE.values(), ids=STORAGE)
def test_a_merged_file_under_any_name(revis, storage):
    os.rename(write_hdf5(VOLTAGES // 16, storage=storage), "dump")
    output = check(revis, VOLTAGES // 16, "dump")
    assert list(output.freqs_hz) == [CENTRE_HZ]
    middle = Time(eda2.START_UNIX, SPECTRA / 2 * eda2.SAMPLE_S, format="unix")
    assert abs(output.times_jd[0] - middle.jd) * 86400 < 50e-6


def test_tiles_in_parts_are_put_together_by_their_attributes(revis):
    write_tiles(VOLTAGES[:400], (2, 11), part=9)
    write_tiles(VOLTAGES[400:], (2, 11), part=10, times=range(400, 600))
    VOLTAGES.tofile(eda2.name(ending=".bin"))
    Path("notes.txt").write_text("passed over")
    output = check(revis, VOLTAGES, ".", "--strict")
    assert output.names == [f"slot{a:03}" for a in [*range(32, 48), *range(176, 192)]]
    check(revis, VOLTAGES[:, 32:], ".", "--select-antennas=176-191")
    facts = revis.inspect(".")
    assert (facts["format"], facts["layout"], facts["n_files"]) == ("eda2", "tiles", 4)
    assert facts["start_utc"] == "2022-01-18T11:33:01.25"
    assert facts["duration_s"] == pytest.approx(600 * eda2.SAMPLE_S)
    [band] = facts["bands"]
    assert (band["id"], band["centre_hz"], band["width_hz"]) == (204, CENTRE_HZ, 781_250)


def test_dropped_buffers_a_late_tile_and_missed_packets_are_weights(revis):
    voltages = VOLTAGES.copy()
    voltages[200:300, :32] = voltages[:130, 32:] = voltages[550:570, 32:] = 0
    kept = np.r_[:200, 300:600]
    write_hdf5(voltages[kept, :32], 0, times=kept)
    write_hdf5(voltages[130:, 32:], 1, times=range(130, 600))
    summary = check(revis, voltages, ".").summary
    assert mwa.losses(summary) == {"absent_file": 230 * 32, "zero_filled": 20 * 32}
    gaps = [(gap["antenna"], gap["duration_s"]) for gap in revis.inspect(".")["gaps"]]
    assert gaps == [("slot000", pytest.approx(108e-6)), ("slot016", pytest.approx(140.4e-6))]
    revis("correlate", ".", "--raw", "--strict", "-o", "out.uvh5", status=3)


def test_the_bare_binary_in_parts(revis):
    voltages = noise(200, 256)
    voltages[190:, 64:96] = 0
    for part, rows in ((9, voltages[:77]), (10, voltages[77:])):
        rows.tofile(eda2.name(part=part, ending="_binary.bin"))
    check(revis, voltages, ".")
    assert revis.inspect(".")["start_utc"] is None
    os.rename(eda2.name(part=10, ending="_binary.bin"), eda2.name(part=11, ending=".bin"))
    assert "each by itself" in revis("inspect", ".", status=3).stderr
    voltages.tofile("dump")
    assert revis.inspect("dump", "--input-format=eda2")["n_antennas"] == 256


def test_what_a_file_does_not_say_is_asked_for(revis):
    noise(10, 256).tofile(path := eda2.name(ending=".bin"))
    write_antennas(256)
    options = {"--antennas": "antennas.txt", "--centre-frequency": "159.375MHz"}
    options["--sync-time"] = "2022-01-18T11:33:01.5"
    job = ["correlate", path, "--select-antennas=0-3", "-o", "out.uvh5"]
    for lacking in options:
        given = [f"{key}={value}" for key, value in options.items() if key != lacking]
        message = revis(*job, *given, status=2).stderr
        assert [key for key in options if key in message] == [lacking]
        assert ("positions" in message) == (lacking == "--antennas")
    summary = revis.correlate(*job[1:], *(f"{key}={value}" for key, value in options.items()))
    assert (summary["start_utc"], summary["band_ids"]) == (options["--sync-time"], [204])


@pytest.mark.parametrize("channels", [[], ["--nchan=5"]])
def test_a_source_off_the_centre_is_found(fast_revis, channels):
    """The station is made large, so that a wrong order of channels shows too."""
    n_samples, gps_s = 8000, Time(eda2.START_UNIX, format="unix").gps
    station = SimpleNamespace(
        enu_m=write_antennas(16, 300 if channels else 18), cables_m=np.zeros(2)
    )
    source = sky.seen_at(gps_s, 60, 65)
    delays_s = sky.delays_s(station, source, gps_s, 0).ravel()
    freqs_hz = CENTRE_HZ + np.fft.fftfreq(n_samples, eda2.SAMPLE_S)[:, None]
    spectrum = sky.gaussian(np.random.default_rng(0), n_samples, 1)
    spectra = spectrum * np.exp(-2j * np.pi * freqs_hz * delays_s)
    signal = 30 * np.fft.ifft(spectra, axis=0, norm="ortho")
    path = write_hdf5(np.stack([signal.real, signal.imag], -1).round().astype(np.int8), 0)
    job = [path, "--antennas=antennas.txt", "--phase-centre=zenith", "-t8.64ms", *channels]
    fast_revis("correlate", *job, "-o", "out.uvh5")

    observation = open_strictly("out.uvh5")
    assert observation.get_pols() == ["ee", "nn", "en", "ne"]
    offsets_hz = np.arange(-2, 3) * eda2.SPACING_HZ / 5 if channels else 0
    np.testing.assert_allclose(observation.freq_array, CENTRE_HZ + offsets_hz, rtol=1e-12)
    crosses = observation.ant_1_array != observation.ant_2_array
    values = observation.data_array[crosses]
    assert abs(values.mean()) < 0.3 * np.abs(values).mean()
    observation.phase(ra=np.radians(source[0]), dec=np.radians(source[1]), cat_name="source")
    values = observation.data_array[crosses]
    assert values.real.mean() > 0.99 * np.abs(values).mean()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffname,east,north,up\r\n\r\n{0}, 1, 2, 3 # first\r\n{1},4,5,-6\r\n",
        "idx name E N U flagged\n0 {0} 1 2 3 False\n1\t{1}\t4 5 -6e0 True",
    ],
)
def test_antenna_tables(revis, text):
    Path("table").write_text(text.format("Ant061", "Ant063"))
    facts = revis.inspect(write_hdf5(noise(5, 2)), "--antennas=table")
    assert facts["antennas"] == ["Ant061", "Ant063"]
    assert facts["positions_enu_m"] == [[1, 2, 3], [4, 5, -6]]
    assert facts["flagged_antennas"] == ["Ant063"] * ("True" in text)


def test_options_for_heaps_are_warned_of(revis):
    Path("table").write_text("a 1 2 3\nb 4 5 6\n")
    read = ["--antennas=table", "--sync-time=1600000000", "--centre-frequency=160MHz", "--nchan=4"]
    said = revis("inspect", write_hdf5(noise(5, 2)), *read, "--receiver=l").stderr
    assert "--receiver is ignored" in said and said.count("is ignored") == 1


def test_bad_antenna_tables(revis):
    path = write_hdf5(noise(5, 2))
    for text, words in [
        ("a 1 2 3\n", "lists 1 antennas"),
        ("a 1 2 3\nb 1 2\n", "line 2: expected a name"),
        ("a 1 x 3\nb 1 2 3\n", "line 1: east, north"),
        ("a 1 2 3\nA 1 2 4\n", "twice"),
        ("1 a 1 2 3 False\n", "count up from 0"),
    ]:
        Path("table").write_text(text)
        assert words in revis("inspect", path, "--antennas=table", status=3).stderr


def cut_short():
    os.truncate(write_hdf5(VOLTAGES), 30_000)


def powers():
    with h5py.File(eda2.name(), "w") as file:
        file["chan_/data"] = np.zeros((4, 32), np.uint16)


def two_channels():
    write_hdf5(VOLTAGES[:, :32], 0)
    write_hdf5(VOLTAGES[:, 32:], 1, channel_id=205)


BAD = {
    "cut short": cut_short,
    "8-bit members": powers,
    "one channel at a time": two_channels,
    "several channels": lambda: write_hdf5(VOLTAGES, 0, n_chans=2),
    "not 1.08 us": lambda: write_hdf5(VOLTAGES, tsamp=1.0),
    "past antenna": lambda: write_hdf5(VOLTAGES[:, :32], 1000),
    "not both": lambda: (write_hdf5(VOLTAGES), write_tiles(VOLTAGES)),
    "overlap": lambda: shutil.copy(write_hdf5(VOLTAGES), eda2.name(part=1)),
    "not an HDF5 file": lambda: VOLTAGES.tofile(eda2.name()),
    "empty": Path(eda2.name(ending=".bin")).touch,
}


@pytest.mark.parametrize("words", BAD)
def test_bad_dumps(revis, words):
    BAD[words]()
    [message] = revis("correlate", ".", "--raw", "-o", "out.uvh5", status=3).stderr.splitlines()
    assert words in message and "channel_cont_" in message

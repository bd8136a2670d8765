"""`revis simulate spead`, against spead2's reader and against geometry from astropy."""

import json
import shlex
from pathlib import Path

import captures
import numpy as np
import pytest
import spead2
import spead2.recv
from astropy.constants import c
from astropy.coordinates import AltAz, EarthLocation, SkyCoord
from astropy.time import Time
from captures import FENG_ID, FENG_RAW, FREQUENCY, TIMESTAMP
from visibilities import open_strictly

MEERKAT = EarthLocation.from_geodetic("21d26m38.0s", "-30d42m39.8s", 1086.6)


def simulate(revis, *options, directory="sim"):
    """Returns the truth, and the command that was suggested."""
    done = revis("simulate", "spead", "-o", directory, *options)
    command = shlex.split(done.stderr.split("to correlate it: revis ")[1])
    return json.loads(Path(directory, "truth.json").read_text()), command


@pytest.mark.parametrize("packet_size", ["1024", "8KiB", "1400"])
def test_spead2_reads_what_revis_correlates(revis, packet_size):
    options = ["--antennas=3", "--nchan=1024", "--channels=4", "--first-channel=8", "--streams=2"]
    options += ["--spectra-per-heap=1024", f"--packet-size={packet_size}", "--duration=3ms"]
    truth, command = simulate(revis, *options)
    assert truth["heap_times"] == 3

    stream = spead2.recv.Stream(spead2.ThreadPool())
    stream.add_udp_pcap_file_reader("sim/feng.pcap")
    voltages = np.full((3, 8, 3, 1024, 2, 2), -128, np.int8)
    for heap in stream:
        items = {item.id: item for item in heap.get_items()}
        time, rest = divmod(items[TIMESTAMP].immediate_value, 1 << 21)
        first = items[FREQUENCY].immediate_value - 8
        data = np.frombuffer(items[FENG_RAW], np.int8).reshape(4, 1024, 2, 2)
        voltages[items[FENG_ID].immediate_value, first : first + 4, time] = data
        assert rest == 0
    assert voltages.min() > -128 and abs(voltages.mean()) < 0.2 and abs(voltages.std() - 20) < 0.2
    captures.check(revis, command[1:-2], voltages.reshape(3, 8, -1, 2, 2))


def test_the_suggested_command_finds_the_sources(fast_revis):
    options = ["--receiver=uhf", "--first-channel=2000", "--start=2021-07-08T09:10:11"]
    options += ["--source=80,-45,2", "--source=100,-10", "--duration=50ms"]
    truth, command = simulate(fast_revis, *options, directory="Karoo's sky")
    fast_revis(*command)
    uv = open_strictly(command[-1])
    middle = Time(truth["start_utc"]).unix + truth["duration_s"] / 2
    frame, expected = AltAz(obstime=Time(middle, format="unix"), location=MEERKAT), 0
    for source in truth["sources"]:
        seen = SkyCoord(source["ra_deg"], source["dec_deg"], unit="deg").transform_to(frame)
        north, east, up = seen.cartesian.xyz.value
        turns = np.outer(uv.uvw_array @ [east, north, up] / c.value, uv.freq_array)
        expected += source["power"] / 4 * np.exp(2j * np.pi * turns)
    is_cross = uv.ant_1_array != uv.ant_2_array
    found = uv.data_array[is_cross] / (2 * 20**2)
    np.testing.assert_allclose(found[..., 0], expected[is_cross], atol=0.1)
    np.testing.assert_allclose(found[..., 1], expected[is_cross], atol=0.1)
    np.testing.assert_allclose(found[..., 2:], 0, atol=0.1)


def test_the_seed_alone_decides_the_bytes(revis):
    def capture(directory, *options):
        simulate(revis, "--duration=8ms", "--streams=2", *options, directory=directory)
        return Path(directory, "feng.pcap").read_bytes()

    assert capture("a", "--seed=5", "-j1") == capture("b", "--seed=5", "-j3") != capture("c")


@pytest.mark.parametrize(
    ("kind", "option"),
    [
        ("spead", "--receiver=x"),
        ("spead", "--first-channel=5"),
        ("spead", "--streams=257"),
        ("spead", "--spectra-per-heap=8"),
        ("spead", "--packet-size=9000"),
        ("spead", "--metafits=x"),
        ("vdif", "--receiver=l"),
        ("mwa", "--nchan=1024"),
    ],
)
def test_an_unusable_option_is_named(revis, kind, option):
    done = revis("simulate", kind, "-o", "sim", option, status=2)
    assert option.split("=")[0] in done.stderr and not Path("sim").exists()


def test_a_tracked_centre_is_never_applied_twice(revis):
    revis("simulate", "spead", "-o", "karoo", "--duration=5ms")
    truth = json.loads(Path("karoo/truth.json").read_text())
    source = "{ra_deg},{dec_deg}".format(**truth["sources"][0])
    job = ["karoo/feng.pcap", "--receiver=l", "--antennas=karoo/antennas.txt", "--overwrite"]
    job += ["--sync-time", truth["start_utc"], "--spectra=1024", "-o", "out.uvh5"]

    def values(*options):
        summary = revis.correlate(*job, *options)
        return summary, open_strictly("out.uvh5").data_array

    (_, plain), (phasing, phased) = values(), values(f"--phase-centre={source}")
    assert "--tracked-centre" in str(phasing["notes"])
    assert phased[..., :2].real.sum() > 0.99 * np.abs(phased[..., :2]).sum()
    tracking, tracked = values(f"--tracked-centre={source}")
    assert tracking["corrections"] == [] and tracking["phase_centre"] == phasing["phase_centre"]
    assert np.array_equal(tracked, plain)
    undoing, undone = values(f"--tracked-centre={source}", "--phase-centre=none")
    assert undoing["phase_centre"] is None
    np.testing.assert_allclose(undone * phased, plain**2, rtol=1e-4)

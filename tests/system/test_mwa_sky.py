"""pyuvdata reads our UVH5, and finds a simulated source where it was put."""

import json
from pathlib import Path

import mwa
import numpy as np
import pytest
from astropy.time import Time
from visibilities import open_strictly


def coherence(observation, ra_deg, dec_deg):
    """How well the XX and YY cross-correlations add up after phasing, from 0 to 1."""
    observation = observation.copy()
    observation.phase(ra=np.radians(ra_deg), dec=np.radians(dec_deg), cat_name="source")
    values = observation.data_array[observation.ant_1_array != observation.ant_2_array, :, :2]
    return values.real.sum() / np.abs(values).sum()


def remove_cables(observation, tiles):
    cables_m = dict(zip(tiles.numbers, tiles.cables_m, strict=True))
    first, second = (
        np.array([cables_m[number] for number in numbers])
        for numbers in (observation.ant_1_array, observation.ant_2_array)
    )
    turns = (second - first)[:, None, :] * observation.freq_array[:, None] / mwa.LIGHT_M_S
    observation.data_array[..., :2] *= np.exp(2j * np.pi * turns)


def simulate(revis, *options, directory="sky"):
    revis("simulate", "mwa", "-o", directory, *options)
    return json.loads(Path(directory, "truth.json").read_text())


def test_the_default_source_is_where_the_truth_says(fast_revis):
    [source] = simulate(fast_revis, "--duration=40ms")["sources"]
    fast_revis("correlate", "sky", "--duration=40ms", "-t40ms", "-c8", "-o", "out.uvh5", "--strict")
    observation = open_strictly("out.uvh5")
    assert coherence(observation, source["ra_deg"], source["dec_deg"]) > 0.99
    assert coherence(observation, source["ra_deg"], source["dec_deg"] + 2) < 0.5
    observation.data_array = observation.data_array.conj()
    assert coherence(observation, source["ra_deg"], source["dec_deg"]) < 0.5


def test_a_source_under_a_real_metafits_needs_its_cables_removed(fast_revis, data):
    metafits = data / "mwa" / "1220738720_metafits.fits"
    tiles = mwa.read_tiles(metafits)
    options = ["--duration=40ms", "--start=100s", "--bands=130", "--source=60,-10,2"]
    simulate(fast_revis, "--metafits", metafits, *options)
    selection = [mwa.selecting(tiles, range(0, 128, 3)), "--duration=40ms"]
    fast_revis("correlate", "sky", *selection, "-t20ms", "-o", "corrected.uvh5")
    assert coherence(open_strictly("corrected.uvh5"), 60, -10) > 0.99
    fast_revis("correlate", "sky", *selection, *mwa.UNCORRECTED, "-t20ms", "-o", "out.uvh5")
    observation = open_strictly("out.uvh5")
    assert coherence(observation, 60, -10) < 0.5
    remove_cables(observation, tiles)
    assert coherence(observation, 60, -10) > 0.99


@pytest.mark.parametrize(
    ("name", "channel"), [("1220738720_metafits.fits", 132), ("1119683928.metafits", 188)]
)
def test_times_uvw_and_frequencies(revis, data, name, channel):
    metafits, obsid = data / "mwa" / name, int(name[:10])
    tiles = mwa.read_tiles(metafits)
    paths = mwa.write_dat(mwa.noise(3), second=5, channel=channel, obsid=obsid)
    options = ["--metafits", metafits, "--duration=300us", "--spectra=1", "-c64", *mwa.UNCORRECTED]
    revis("correlate", *paths, *options, "-o", "out.uvh5")
    observation = open_strictly("out.uvh5")

    middles = Time(obsid + 5, np.array([50e-6, 150e-6, 250e-6]), format="gps").utc.jd
    assert np.abs(np.unique(observation.time_array) - middles).max() * 86400 < 50e-6
    assert (observation.integration_time == 1e-4).all()
    assert observation.extra_keywords["STARTGPS"] == obsid + 5
    assert np.array_equal(observation.freq_array, mwa.frequencies_hz([channel], 64))
    assert observation.get_pols() == ["ee", "nn", "en", "ne"]

    first, second = (np.tile(indices, 3) for indices in np.triu_indices(128))
    assert list(observation.telescope.antenna_names) == list(tiles.names)
    assert np.array_equal(observation.ant_1_array, tiles.numbers[first])
    assert np.array_equal(observation.ant_2_array, tiles.numbers[second])
    uvw_m = tiles.enu_m[second] - tiles.enu_m[first]
    np.testing.assert_allclose(observation.uvw_array, uvw_m, atol=1e-6)
    np.testing.assert_allclose(observation.telescope.get_enu_antpos(), tiles.enu_m, atol=1e-6)
    location = observation.telescope.location
    place = (location.lat.deg, location.lon.deg, location.height.value)
    assert place == pytest.approx((-26.7033194056, 116.6708152361, 377.827), abs=1e-7)
    assert observation.phase_center_catalog[0]["cat_type"] == "unprojected"
    # UT1 - UTC, which these metafits do not give, is under a second.
    assert np.abs(observation.phase_center_app_ra - observation.lst_array).max() < 7.3e-5
    flagged = tiles.flagged[first] | tiles.flagged[second]
    assert (observation.flag_array == flagged[:, None, None]).all()


def test_the_history_records_how_the_file_was_made(revis):
    tiles = mwa.write_metafits()
    [path] = mwa.write_dat(mwa.noise(5))
    command = ["correlate", str(path), mwa.selecting(tiles), "--duration=1ms", "-o", "out.uvh5"]
    revis(*command)
    prose, record = open_strictly("out.uvh5").history.splitlines()[:2]
    record = json.loads(record)
    assert "unphased" in prose
    assert revis("--version").stdout.startswith(f"{record['program']} {record['version']}\n")
    assert record["command"][1:] == command
    assert (record["inputs"], record["metadata"]) == ([str(path)], f"{mwa.OBSID}.metafits")
    assert record["corrections"] == ["cable_delays", "passband", "flag_centre"]
    assert record["losses"]["lost_fraction"] == 0.5


def test_the_simulator_depends_on_its_seed_and_not_on_threads(revis):
    def recording(seed, n_threads):
        directory = Path(f"{seed}-{n_threads}")
        simulate(revis, "--duration=21ms", f"--seed={seed}", f"-j{n_threads}", directory=directory)
        return [path.read_bytes() for path in sorted(directory.iterdir())]

    first = recording(5, 1)
    assert first == recording(5, 3)
    [voltages] = [content for content in first if len(content) == 210 * mwa.STEP_BYTES]
    assert voltages not in recording(6, 3)

"""UVH5, UVFITS and FITS-IDI hold the same VLBI scans, to pyuvdata, casacore and astropy."""

import os
import re
import warnings
from itertools import combinations_with_replacement
from types import SimpleNamespace

import casa
import h5py
import numpy as np
import pytest
import visibilities  # noqa: F401, which keeps astropy off the network
from astropy.coordinates import EarthLocation
from astropy.io import fits
from harness import BUILD, run, tool
from pyuvdata import UVData
from pyuvdata.utils import ECEF_from_ENU

# What scans.c makes up.
MIDNIGHT_MJD, START_S, STEP_S = 59471, 86398, 0.5
FREQS_HZ = np.add.outer([8400.75e6, 8402.25e6, 8403e6, 86220.49e6], [125e3, 625e3, 1125e3])
SOURCES_RAD = np.array([(5.99, 0.28), (0.1, -0.2), (3, 1.2)])
SOURCE_NAMES = ["3C454.3", "A name of over sixteen letters", "A name of over sixteen characters"]
CUT_NAMES = ["3C454.3", "A name of over~2", "A name of over~3"]
SITE = EarthLocation.from_geodetic(np.degrees(-2.1), np.degrees(0.6), 0)
ENU_M = [(4e5, 1.5e6, -2e5), (1.7e6, -3e5, -2.5e5), (-3.3e6, -1e6, -1e6), (2e5, 1e5, -4e3)]
PLACES_M = ECEF_from_ENU(np.array(ENU_M), center_loc=SITE)
MOUNTS = ["alt-az", "equatorial", "alt-az+nasmyth-l", "x-y"]

# Feeds, bands in a tile, and each scan's start, integrations, source and stations.
JOBS = {
    "one source": ("XY", 1, [(0, 2, 0, 0b1111)]),
    "a station absent": ("RL", 2, [(0, 5, 0, 0b1111), (100, 2, 1, 0b1101), (200, 1, 0, 0b0110)]),
    "subarrays": (
        "L",
        4,
        [(0, 4, 0, 3), (1, 4, 1, 12), (1.25, 1, 2, 0), (2.25, 2, 2, 1), (60, 1, 0, 7)],
    ),
    "subarrays by band": ("RL", 1, [(0, 9, 1, 0b0101), (0, 2, 0, 0b1010), (2.1, 2, 0, 0b1010)]),
}


def integrations_of(scans):
    """Each one's middle, scan, number, source and stations, in order of time."""
    rows = [
        (start + (step + 0.5) * STEP_S, scan, source, [a for a in range(4) if stations >> a & 1])
        for scan, (start, length, source, stations) in enumerate(scans)
        for step in range(length)
    ]
    return sorted((time, scan, i, *rest) for i, (time, scan, *rest) in enumerate(rows))


def expected(job, with_absent=False):
    """Values are v1 conj(v2)."""
    feeds, _, scans = job
    n_pols, chans = len(feeds), np.arange(FREQS_HZ.size)[:, None]
    p, q = np.array([(0, 0), (1, 1), (0, 1), (1, 0)][: n_pols**2]).T
    rows = []
    for time, scan, number, source, stations in integrations_of(scans):
        for a, b in combinations_with_replacement(range(4) if with_absent else stations, 2):
            i, j, has = a * n_pols + p, b * n_pols + q, a in stations and b in stations
            values = 1000 * number + 50 * chans + i * j + 1j * (j - i) * (chans + 1)
            weights = (i + j + chans // 3) % 5 / 4
            rows.append((START_S + time, scan, source, (a, b), has * values, has * weights))
    names = ["seconds", "scans", "sources", "pairs", "values", "weights"]
    return SimpleNamespace(
        **{name: np.array([row[i] for row in rows]) for i, name in enumerate(names)}
    )


def write(job, path):
    feeds, tile_bands, scans = job
    words = [",".join(map(str, scan)) for scan in scans]
    planned = int(run(tool(BUILD / "sanitized" / "scans"), path, feeds, tile_bands, *words).stdout)
    assert path.endswith("uvh5") or planned == os.path.getsize(path)
    return path


def open_with_pyuvdata(path):
    """Also returns by how many metres it says that uvw are wrong. Nothing else may be."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        observation = UVData.from_file(path, fix_autos=False)
    found = [re.match(r"The uvw_array .* discrepancy is (\S+) m", str(w.message)) for w in caught]
    assert all(found), [str(w.message) for w in caught]
    return observation, max((float(match[1]) for match in found), default=0)


def check_sources(observation, wanted, names):
    ids = sorted(observation.phase_center_catalog)
    assert np.array_equal(np.searchsorted(ids, observation.phase_center_id_array), wanted.sources)
    for i, number in enumerate(ids):
        source = observation.phase_center_catalog[number]
        assert (source["cat_name"], source["cat_frame"]) == (names[i], "icrs")
        assert (source["cat_lon"], source["cat_lat"]) == pytest.approx(SOURCES_RAD[i], abs=1e-13)


@pytest.mark.parametrize("kind", ["uvh5", "uvfits"])
@pytest.mark.parametrize("name", JOBS)
def test_pyuvdata_reads_every_scan(name, kind):
    job, overlap = JOBS[name], "subarrays" in name
    observation, uvw_error_m = open_with_pyuvdata(write(job, f"out.{kind}"))
    wanted = expected(job, with_absent=kind == "uvh5" and not overlap)
    assert np.array_equal(observation.data_array, wanted.values.conj())
    assert np.array_equal(observation.nsample_array, wanted.weights)
    assert np.array_equal(observation.flag_array, wanted.weights == 0)
    telescope = observation.telescope
    pairs = np.stack([observation.ant_1_array, observation.ant_2_array], axis=1)
    assert np.array_equal(pairs, np.array(telescope.antenna_numbers)[wanted.pairs])
    seconds = (observation.time_array - 2400000.5 - MIDNIGHT_MJD) * 86400
    assert np.abs(seconds - wanted.seconds).max() < 25e-6
    assert observation.blt_order == (None if overlap else ("time", "baseline"))
    assert np.array_equal(observation.freq_array, FREQS_HZ.ravel())
    assert np.array_equal(observation.flex_spw_id_array, np.arange(12) // 3)
    first = {"XY": -5, "RL": -1, "L": -2}[job[0]]
    assert list(observation.polarization_array) == [first - i for i in range(len(job[0]) ** 2)]
    check_sources(observation, wanted, SOURCE_NAMES if kind == "uvh5" else CUT_NAMES)

    assert [name.strip() for name in telescope.antenna_names] == ["BR", "FD", "MK", "HOBART12M"]
    assert list(telescope.mount_type) == MOUNTS
    feeds = ["".join(letters).upper() for letters in telescope.feed_array]
    assert feeds == [job[0]] * 3 + ["YX"[: len(job[0])]]
    assert np.degrees(telescope.feed_angle[3]) == pytest.approx([90, 0][: len(job[0])])
    centre_m = [axis.value for axis in telescope.location.geocentric]
    assert np.abs(telescope.antenna_positions + centre_m - PLACES_M).max() < 1e-6
    # For UVFITS it works out the apparent place for itself, and with polar motion.
    assert uvw_error_m < (1e-9 if kind == "uvh5" else 25)
    if kind == "uvh5":
        with h5py.File("out.uvh5") as file:
            assert np.array_equal(file["Header/scan_number_array"], wanted.scans + 1)
            assert len(file["Header/scan_names"]) == len(job[2])


@pytest.mark.parametrize("kind", ["idifits", "uvfits"])
@pytest.mark.parametrize("name", JOBS)
def test_casacore_imports_every_scan(fast_revis, name, kind):
    job = JOBS[name]
    ours, wanted = casa.read(write(job, f"out.{kind}")), expected(job)
    assert np.array_equal(ours.values, wanted.values)
    assert np.array_equal(ours.flags, wanted.weights == 0)
    assert np.array_equal(ours.pairs, wanted.pairs)
    assert np.abs(ours.mjd_s - 86400 * MIDNIGHT_MJD - wanted.seconds).max() < 25e-6
    assert (ours.interval_s == STEP_S).all()
    assert np.abs(ours.freqs_hz - FREQS_HZ).max() < 1e-4
    first = {"XY": 9, "RL": 5, "L": 8}[job[0]]
    assert list(ours.column("POLARIZATION", "CORR_TYPE")[0] - first) == [*range(len(job[0]) ** 2)]

    assert np.array_equal(ours.fields, wanted.sources)
    n_sources = max(scan[2] for scan in job[2]) + 1
    assert ours.column("FIELD", "NAME") == CUT_NAMES[:n_sources]
    directions = ours.column("FIELD", "PHASE_DIR")[:, 0]
    assert np.abs(np.exp(1j * directions) - np.exp(1j * SOURCES_RAD[:n_sources])).max() < 1e-13
    last = "HOBART~4" if kind == "idifits" else "HOBART12M"
    assert ours.column("ANTENNA", "STATION") == ["BR", "FD", "MK", last]
    assert np.abs(ours.column("ANTENNA", "POSITION") - PLACES_M).max() < 1e-6
    assert list(ours.column("ANTENNA", "OFFSET")[:, 0]) == [2.125, 6.5, 0, 0]
    assert [mount.lower() for mount in ours.column("ANTENNA", "MOUNT")] == MOUNTS

    with h5py.File(write(job, "out.uvh5")) as file:
        uvw_m = file["Header/uvw_array"][:][file["Data/nsamples"][:].any(axis=(1, 2))]
    np.testing.assert_allclose(ours.uvw_m, -uvw_m, rtol=1e-7)
    report = fast_revis("compare", f"out.{kind}", "out.uvh5").stdout
    assert report.startswith(f"identical\ncompared    {np.count_nonzero(wanted.weights)} values")


@pytest.mark.parametrize("name", JOBS)
def test_weights_and_tones_of_fits_idi(name):
    feeds, _, scans = job = JOBS[name]
    with fits.open(write(job, "out.idifits")) as file:
        weights = file["UV_DATA"].data["WEIGHT"]
        assert np.array_equal(weights, expected(job).weights[:, ::3].reshape(len(weights), -1))
        assert list(file["ANTENNA"].data["NO_LEVELS"]) == [4, 2, 4, 256]
        assert file["UV_DATA"].header["OBSCODE"] == "it's"
        header, tones = file["PHASE-CAL"].header, file["PHASE-CAL"].data
    rows = [(*row[:4], a) for row in integrations_of(scans) for a in row[4]]
    times, _, numbers, sources, stations = np.array(rows).T
    assert (header["NO_POL"], header["NO_TONES"], header["RDATE"]) == (len(feeds), 2, "2021-09-14")
    assert np.abs(tones["TIME"] * 86400 - START_S - times).max() < 1e-9
    assert tones["TIME_INTERVAL"] * 86400 == pytest.approx(STEP_S)
    assert np.array_equal([tones["SOURCE_ID"], tones["ANTENNA_NO"]], [sources + 1, stations + 1])
    assert np.isnan(tones["CABLE_CAL"]).all() and len(tones.names) == 7 + 5 * len(feeds)
    hz = 1e6 * np.array([8401, np.nan, 8402, 8403, 8403, 8404, 8404, 8405])
    for pol in range(len(feeds)):
        inputs = len(feeds) * stations + pol
        for key, cells in [
            ("FREQ", hz),
            ("REAL", numbers[:, None]),
            ("IMAG", inputs[:, None]),
            ("RATE", 0),
        ]:
            cells = np.broadcast_to(cells + 0 * hz, (len(rows), len(hz)))
            np.testing.assert_array_equal(tones[f"PC_{key}_{pol + 1}"], cells)


def test_uvfits_has_a_source_table_only_for_several_sources():
    for name, tables in [("one source", []), ("a station absent", ["AIPS SU"])]:
        run(tool("fitsverify"), "-e", write(JOBS[name], f"{name}.uvfits"))
        with fits.open(f"{name}.uvfits") as file:
            assert [hdu.name for hdu in file[1:]] == ["AIPS FQ", "AIPS AN", *tables]
            assert ("SOURCE" in file[0].data.parnames) == bool(tables)
            assert file[0].header["OBJECT"] == ("MULTI" if tables else "3C454.3")

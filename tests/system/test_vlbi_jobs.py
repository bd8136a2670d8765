"""Which scans, stations and bands a VLBI job takes, and what it says of the others."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import vdif
from vdif import says
from visibilities import read_uvh5

import vlbi
from vlbi import Channel, Site

SCANS = [(0, 1, "A"), (10, 1, "B", "Aa", "Cc"), (200, 1, "A"), (300, 1, "B")]
JOB = ["--vex", "t.vex", "--nchan=64", "-t", "0.25s", "-o", "out.uvh5"]


def record(code, second, n_frames=40, threads=(0, 1), name=None, first_frame=-2):
    """Frames of 32 ms that start a little before a second of the schedule."""
    station = vdif.Station(2, False, 1, 4000, 128000, threads, n_frames, first_frame, code, edv=0)
    station.second += second
    Path("data").mkdir(exist_ok=True)
    return station.write(f"data/{name or f't_{code.lower()}_{second}.vdif'}")


@pytest.fixture
def sites():
    """Recordings of the first three scans."""
    both = [Channel(5e9, "R", thread=0), Channel(5e9, "L", thread=1)]
    sites = [Site(code, list(both), 64000.0) for code in ("Aa", "Bb", "Cc")]
    vlbi.write_vex("t.vex", sites, scans=SCANS)
    for second, _, _, *codes in SCANS[:3]:
        for code in codes or ("Aa", "Bb", "Cc"):
            record(code, second)
    return sites


def scans_of(summary):
    return {scan["name"]: "".join(scan["stations"]) for scan in summary["scans"]}


def failures_of(summary):
    return [(failure["scan"], failure["station"]) for failure in summary["failures"]]


def test_scans_are_found_from_the_datas_times(revis, sites):
    summary = revis.correlate(*JOB, "data")
    assert scans_of(summary) == {"s1": "AaBbCc", "s2": "AaCc", "s3": "AaBbCc"}
    assert not summary["failures"]
    assert summary["losses"]["lost_samples"] == 0
    assert says(summary, "Give an IERS table with --eop")
    out = read_uvh5("out.uvh5")
    seconds = (out.times_jd - 2458120.5) * 86400
    np.testing.assert_allclose(
        seconds, np.add.outer([0, 10, 200], np.arange(4) / 4 + 0.125).ravel(), atol=5e-5
    )
    absent = np.zeros(out.weights.shape, bool)
    absent[4:8, (out.first == 1) | (out.second == 1)] = True
    np.testing.assert_array_equal(out.weights, ~absent)


@pytest.mark.parametrize(
    ("selection", "rows"),
    [
        (["--scan", "S3"], slice(8, 12)),
        (["--scan", "1,3"], [0, 1, 2, 3, 8, 9, 10, 11]),
        (["--start", "0.5s", "--duration", "200s"], slice(2, 10)),
        (["--start", "2018-01-02T00:03:20.25"], slice(9, 12)),
    ],
)
def test_a_selection_gives_the_whole_jobs_bits(revis, sites, selection, rows):
    revis.correlate(*JOB, "data")
    whole = read_uvh5("out.uvh5")
    revis.correlate(*JOB, "data", "--overwrite", *selection)
    part = read_uvh5("out.uvh5")
    np.testing.assert_array_equal(part.times_jd, whole.times_jd[rows])
    if selection[0] == "--scan":
        np.testing.assert_array_equal(part.values, whole.values[rows])
    np.testing.assert_allclose(part.values, whole.values[rows], atol=1e-6)


def test_one_file_may_hold_many_scans(revis, sites):
    revis.correlate(*JOB, "data")
    apart = read_uvh5("out.uvh5").values
    for code in ("aa", "bb", "cc"):
        parts = sorted(Path("data").glob(f"t_{code}_*"))
        Path(f"{code}.vdif").write_bytes(b"".join(path.read_bytes() for path in parts))
    revis.correlate(*JOB, "--overwrite", "aa.vdif", "bb.vdif", "cc.vdif")
    np.testing.assert_array_equal(read_uvh5("out.uvh5").values, apart)


def test_what_fails_is_reported_and_the_rest_goes_on(revis, sites):
    Path("data/t_bb_0.vdif").write_bytes(b"junk" * 1000)
    Path("data/t_cc_10.vdif").unlink()
    record("Cc", 200, threads=(5,))
    record("Zz", 0, name="stranger.vdif")
    record("Aa", 5000)
    files = sorted(Path("data").iterdir())
    summary = revis.correlate(*JOB, *files)
    assert scans_of(summary) == {"s1": "AaCc", "s3": "AaBbCc"}
    assert sorted(failures_of(summary), key=str) == sorted(
        [(None, None), (None, "Bb"), (None, "Aa"), ("s2", None), ("s3", "Cc")], key=str
    )
    for words in (
        "Write CODE=FILE",
        "only one station",
        "--time-shift",
        "lacks 2 of the 2 channels",
    ):
        assert says(summary, words)
    out = read_uvh5("out.uvh5")
    assert out.weights[:4, 2].all()
    assert out.weights[4:, 1].all()
    assert not out.weights[4:, out.second == 2].any()

    assert (
        "--strict" in revis("correlate", *JOB, *files, "--overwrite", "--strict", status=3).stderr
    )


def test_a_missing_thread_has_no_weight(revis, sites):
    record("Bb", 0, threads=(1,))
    assert says(revis.correlate(*JOB, "data", "--scan=1"), "lacks 1 of the 2 channels")
    np.testing.assert_array_equal(
        read_uvh5("out.uvh5").weights[0, 1, 0], [0, 1, 0, 0] + np.array([0, 0, 1, 0])
    )


def test_a_model_that_lacks_a_station_or_a_scan(revis, sites):
    summary = revis.correlate(*JOB, "data", "--im", vlbi.write_im("t.im", sites[:2]))
    assert scans_of(summary) == {"s1": "AaBb"}
    assert ("s1", "Cc") in failures_of(summary)
    assert ("s3", "Aa") in failures_of(summary)


def test_bands_that_do_not_match_are_listed(revis, sites):
    sites[0].channels[1] = Channel(6e9, "L", thread=1)
    sites[1].channels[1] = Channel(5e9, "R", thread=1)
    sites[2].channels = [Channel(5e9, "X", True, 0), Channel(5e9 + 1000, "Y", False, 1)]
    vlbi.write_vex("t.vex", sites, scans=SCANS)
    summary = revis.correlate(*JOB, "data")
    assert summary["bands"] == [{"id": 0, "lowest_hz": 5e9, "width_hz": 64000}]
    listed = [(b["station"], b["lowest_hz"], b["reason"]) for b in summary["uncorrelated"]]
    assert listed == [
        ("Aa", 6e9, "no other station has it"),
        ("Bb", 5e9, "it is recorded twice"),
        ("Cc", 5e9 + 1000, "no other station has it"),
    ]
    assert says(summary, "6000-6000.064 MHz L")
    assert says(summary, "mix circular and linear")

    for i, site in enumerate(sites):
        site.channels = [Channel(1e9 * (i + 1))]
    vlbi.write_vex("t.vex", sites, scans=SCANS)
    message = revis("correlate", *JOB, "data", "--overwrite", status=3).stderr
    assert "no two stations have a band with the same edges (Aa 1000-1000.064 MHz, Bb" in message


def test_codes_shifts_and_choices(revis, sites):
    revis.correlate(*JOB, "data", "--scan=1", "--select-antennas", "aa,2", "--clock", "cc=3us,1e-9")
    want = read_uvh5("out.uvh5")
    assert want.names == ["Aa", "Cc"]
    late = vdif.Station(2, False, 1, 4000, 128000, (0, 1), 40, -2, "Cc", second=86403, edv=0)
    shutil.copy("data/t_aa_0.vdif", "x")
    Path("clocks").write_text("# from a search\nCc=3us,1e-9\n")
    options = ["--time-shift", "Cc=-3", "--clock", "@clocks", "--overwrite"]
    summary = revis.correlate(*JOB, "x", f"CC={late.write('t_bb.vdif')}", *options)
    np.testing.assert_array_equal(read_uvh5("out.uvh5").values, want.values)
    assert summary["clocks"][1] | {"valid_from_utc": 0} == {
        "station": "Cc",
        "offset_s": 3e-6,
        "rate": 1e-9,
        "epoch_utc": "2018-01-02T00:00:00",
        "valid_from_utc": 0,
    }


def test_datastreams_in_files_of_their_own(revis, sites):
    """Both have thread 0, as in VGOS."""
    revis.correlate(*JOB, "data", "--scan=1")
    want = read_uvh5("out.uvh5").values
    text = Path("t.vex").read_text()
    head, tail = text.split("$DATASTREAMS;")
    tail = tail.replace(
        "datastream = &D : VDIF;", "datastream = &D : VDIF : r; datastream = &E : VDIF : l;", 1
    )
    tail = tail.replace("thread = &D : &T1 : 1", "thread = &E : &T1 : 0", 1).replace(
        "channel = &D : &T1", "channel = &E : &T1", 1
    )
    Path("t.vex").write_text(f"{head}$DATASTREAMS;{tail}")
    station = vdif.Station(2, False, 1, 4000, 128000, (0, 1), 40, -2, "Aa", edv=0)
    station.write("t_aa_r.vdif", [station.frame(i, 0) for i in range(40)])
    station.codes = station.codes[::-1]
    station.write("second", [station.frame(i, 0) for i in range(40)])
    others = ["data/t_bb_0.vdif", "data/t_cc_0.vdif", "--overwrite"]
    revis.correlate(*JOB, "t_aa_r.vdif", "Aa-l=second", *others)
    np.testing.assert_array_equal(read_uvh5("out.uvh5").values, want)
    assert says(revis.correlate(*JOB, "Aa=second", *others), "which datastream")


SETUP = """[defaults]
channels = 5000 MHz, upper, 64 kHz, R L
[source]
name = A
ra = 01:00:00
dec = 80:00:00
"""


def test_a_setup_file_stands_in_for_the_schedule(revis, sites):
    revis.correlate(*JOB, "data", "--scan=1")
    want = read_uvh5("out.uvh5").values
    places = [
        f"[station {s.code}]\nposition = {x}, {y}, {z}\n"
        for s, (x, y, z) in zip(sites, vlbi.SITES, strict=False)
    ]
    Path("t.ini").write_text(SETUP + "".join(places))
    job = ["--setup", "t.ini", *JOB[2:], "data", "--overwrite"]
    summary = revis.correlate(*job, "--start", "2018-01-02T00:00:00", "--duration", "1s")
    np.testing.assert_array_equal(read_uvh5("out.uvh5").values, want)
    assert says(summary, "no clock for Aa, Bb, Cc")
    assert len(revis.correlate(*job)["scans"]) == 2  # the pause between them is over a minute

    Path("t.ini").write_text(SETUP + "[station Aa]\n[station Bb]\n[station Cc]\n")
    assert "every station's position" in revis("correlate", *job, status=2).stderr
    summary = revis.correlate(*job, "--raw", "--duration", "1s")
    assert summary["placeholders"]
    assert summary["start_utc"] == "2018-01-01T23:59:59.9375"


def test_a_dry_run_lists_bands_and_scans(revis, sites):
    text = revis("correlate", *JOB, "data", "--dry-run").stdout
    assert "band 0      5000 to 5000.064 MHz, RL" in text
    assert "scan        s2, B, 1 s from 2018-01-02T00:00:10: Aa Cc" in text
    assert not Path("out.uvh5").exists()


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--scan", "s9"], 2, "from s1 to s4, or places in it, from 1 to 4"),
        (["--scan", "s4"], 3, "no station has usable data from 2018-01-02T00:05:00"),
        (["--clock", "Xx=1us"], 2, "no station 'Xx'. Choose from Aa, Bb, Cc"),
        (["--clock", "Aa=1"], 2, "unit"),
        (["Xx=data/t_aa_0.vdif"], 2, "no station 'Xx'"),
        (["--bands", "1"], 2, "Choose from 0 to 0"),
        (["--average", "5"], 2, "does not divide"),
        (["--start", "2019-01-01T00:00:00"], 3, "--start"),
        (["--duration", "1us"], 2, "not one spectrum"),
        (["--setup", "t.ini"], 2, "only one"),
        (["--phase-centre", "none"], 2, "not for VLBI"),
        (["--format", "gpubox"], 2, "cannot hold VLBI scans"),
        (["--memory", "1MiB"], 2, "Raise --memory"),
        (["--im", "absent.im"], 3, "absent.im"),
        (["--format=uvh5", "--overwrite", "-o", "t.vex"], 2, "inputs are never replaced"),
    ],
)
def test_refusals(revis, sites, options, status, words):
    assert words in revis("correlate", *JOB, "data", *options, status=status).stderr
    assert not list(Path().glob("out*"))


def test_vlbi_options_need_a_setup(revis, sites):
    assert "Give --vex" in revis("correlate", *JOB[2:], "data", "--pcal", status=2).stderr

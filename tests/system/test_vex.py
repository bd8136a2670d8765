"""VEX schedules, as the library reads them."""

import json

import numpy as np
import pytest
from harness import BUILD, run, tool
from schedules import (
    ARCSEC,
    SCHEDULE,
    TRACKS,
    WITH_DATASTREAMS,
    WITH_THREADS,
    column,
    line_of,
    probe,
    refusal,
    write,
)


def read(*changes):
    return probe("vex", write("a.vex", SCHEDULE, *changes))


def test_a_real_schedule(data):
    e = probe("vex", data / "vdif/model/ma008.vex")
    assert [len(e[key]) for key in ("stations", "sources", "scans", "notes")] == [15, 4, 73, 0]
    assert e["sources"]["3C279"] == pytest.approx([3.38675080462416, -0.101042564542168], abs=1e-14)
    scan = next(scan for scan in e["scans"] if scan["name"] == "No0108")
    assert (scan["start"], scan["source"]) == ("2017-04-04T01:30:00", "3C279")
    assert scan["stations"]["Eb"] == [0, 440]
    (clock,) = e["stations"]["Eb"]["clocks"]
    assert clock[1:] == [pytest.approx(-28.3816667e-6), "2017-04-01T00:59:38", 5.78703704e-14]

    calc = probe("calc", data / "vdif/model/ma008_1.calc")
    assert [row[0] for row in e["eop"]] == list(range(57845, 57850))
    assert np.allclose(e["eop"], calc["eop"], rtol=1e-14, atol=0)
    assert e["stations"]["Eb"]["itrf_m"][0] == pytest.approx(4033947.2036, abs=1e-4)
    for code in ("Eb", "On", "Ys"):
        ours, theirs = e["stations"][code], calc["stations"][code.upper()]
        assert ours["itrf_m"] == pytest.approx(theirs["itrf_m"], abs=1e-4)
        assert ours["axis_offset_m"] == theirs["axis_offset_m"]

    setups = e["modes"]["3mm_ddc"]
    assert not any(item["problem"] for item in [*setups.values(), *e["scans"]])
    assert [len(setups[code]["channels"]) for code in ("Ef", "Eb", "Ys", "Aa")] == [2, 4, 32, 64]
    assert column(setups["Eb"], "edge_hz") == [86140e6, 86140e6, 86268e6, 86268e6]
    assert column(setups["Eb"], "pol") == list("RLRL")
    assert column(setups["Eb"], "tones_hz") == [[5e6, 0]] * 4
    assert column(setups["Fd"], "tones_hz") == [[0, 0]] * 4
    assert setups["Eb"]["streams"][0]["threads"] == [0, 1, 2, 3]


def test_stations_sources_and_scans():
    e = read()
    assert (e["name"], e["notes"]) == ("t1", [])
    a, b = e["stations"].values()
    years = (3653 + 9 / 24) / 365.25
    assert a["itrf_m"] == pytest.approx([4e6 + 0.02 * years, 5e5 - 0.01 * years, 4.9e6], abs=1e-8)
    assert (a["mount"], a["axis_offset_m"], b["mount"], b["axis_offset_m"]) == (
        "azel",
        2.5,
        "equa",
        0,
    )
    assert a["clocks"] == [
        ["2021-09-14T00:00:00", -1.5e-6, "2021-09-13T12:30:15.5", -4e-13],
        ["2021-09-14T10:00:00", 2e-6, "2021-09-14T11:00:00", pytest.approx(3e-13, abs=1e-25)],
    ]
    assert b["clocks"] == [[None, 7e-9, None, 0]]
    assert e["sources"] == {"J0000-00": pytest.approx(np.radians([337.5, -0.5]), abs=1e-15)}
    assert [(s["name"], s["start"], s["stations"], s["problem"]) for s in e["scans"]] == [
        ("early", "2021-09-14T09:00:00", {"Aa": [5, 30], "Bb": [0, 60]}, None),
        ("late", "2021-09-14T09:30:00", {"Bb": [0, 60]}, None),
    ]
    assert np.allclose(
        np.array(e["eop"]) / [1, 1, 1, ARCSEC, ARCSEC],
        [
            [59470, 37, -0.1139, 0.239, 0.308],
            [59471, 37, -0.1132, 0.238, 0.307],
            [59472, 37, -0.1124, 0.237, 0.305],
        ],
        rtol=1e-12,
    )


def test_each_station_has_its_own_channels_in_the_order_of_their_links():
    a, b = read()["modes"]["m"].values()
    assert column(a, "edge_hz") == column(b, "edge_hz") == [8420490000] * 3
    assert column(a, "width_hz") == [16e6] * 3
    assert column(a, "sideband") == list("UUL")
    assert (column(a, "pol"), column(b, "pol")) == (list("RLR"), list("XYX"))
    assert column(a, "tones_hz") == [[5e6, 1e4], [0, 0], [5e6, 1e4]]
    assert column(b, "tones_hz") == [[1e6, 0], [0, 0], [1e6, 0]]
    assert column(a, "place") == [[0, -1, -1]] * 3


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r").replace(" ", "\t"),
        lambda text: text.replace(" = ", "=").replace(" : ", ":").replace(" MHz", "MHz").strip(),
        lambda text: text.replace(" : ", " * note\0\0\n\n : "),
        lambda text: text.replace("chan_def", "CHAN_DEF").replace("$SITE", "$site"),
        lambda text: text.replace(":Aa", ":AA").replace("MHz", "mhz").replace("&B1 : 1", "b1 : 1"),
        lambda text: text.replace(": : H", ": H").replace("VEX_rev = 1.5", "VEX_rev = 2.0"),
        lambda text: text.replace(TRACKS, ""),
        lambda text: text.replace("2011y257d", "55818").replace("= 2.5 m", "= el : 250 cm"),
        lambda text: text.replace("source = s;", "source = x : 1 : 0; source = s : 0 : 1;"),
    ],
)
def test_other_spellings(change):
    assert change(SCHEDULE) != SCHEDULE
    assert probe("vex", write("b.vex", change(SCHEDULE))) == read()


@pytest.mark.parametrize(
    ("name", "threads", "centred"),
    [
        ("VDIF5032", [], False),
        ("VDIFC/8032/2", [], False),
        ("VDIFD/8032/2", [], True),
        ("VDIFL_8000-4096-2-2", [], False),
        ("INTERLACEDVDIF/5,3,640/5032/2", [5, 3, 640], False),
        ("INTERLACEDVDIFD/2:1:0/5032/2", [2, 1, 0], True),
    ],
)
def test_tracks(name, threads, centred):
    (stream,) = read(("= VDIF;", f"= {name};"))["modes"]["m"]["Aa"]["streams"]
    assert (stream["threads"], stream["centred"]) == (threads, centred)


def test_datastreams():
    a, b = read(*WITH_DATASTREAMS)["modes"]["m"].values()
    assert [(s["label"], s["centred"]) for s in a["streams"]] == [("low", False), ("high", True)]
    assert column(a, "place") == [[0, 7, 1], [1, 1023, 0], [0, 7, 0]]
    assert (column(a, "sideband"), column(a, "pol")) == (list("LUU"), list("RRL"))
    assert column(b, "place") == [[0, -1, -1]] * 3


def test_threads_come_before_tracks_and_may_leave_channels_out():
    a, b = read(*WITH_THREADS, ("= VDIF;", "= MARK5B;"))["modes"]["m"].values()
    assert column(a, "place") == [[0, 4, 1], [0, 4, 0]]
    assert (column(a, "sideband"), column(a, "pol")) == (list("UL"), list("LR"))
    assert "MARK5B" in b["problem"]


@pytest.mark.parametrize(
    ("axes", "mount"),
    [
        ("x : yew", "xyew"),
        ("x : yns", "xyns"),
        ("az : el; nasmyth = &X : right", "nasr"),
        ("az : el; nasmyth = &X : left; nasmyth = &S : left", "nasl"),
        ("az : el; nasmyth = &X : left; nasmyth = &S : right", "azel"),
    ],
)
def test_mounts(axes, mount):
    assert read(("az : el", axes))["stations"]["Aa"]["mount"] == mount


def test_large_clock_rates_without_a_unit():
    large = ("-4e-13", "-4e-7")
    e = read(large)
    assert e["stations"]["Aa"]["clocks"][0][3] == -4e-7
    assert line_of("a.vex", "-4e-7") in e["notes"][0]
    for rate in (large, ("-4e-13", "-4e-13")):
        e = read(rate, ("exper_name = t1;", "target_correlator = JIVE;"))
        rates = [clock[3] for clock in e["stations"]["Aa"]["clocks"]]
        assert rates == pytest.approx([-4e-13, 3e-13], abs=1e-25)
        assert ["usec/sec" in note for note in e["notes"]] == [True] * (rate == large)


@pytest.mark.parametrize(
    ("base", "old", "new", "words"),
    [
        ([], "= f:Aa:Bb", "= absent:Aa; ref $FREQ = f:Bb", "$FREQ has no def 'absent'"),
        ([], ": A : R :", ": A : Q :", "the polarisation"),
        ([], ": 5 MHz :", ": 5 :", "a frequency with its unit"),
        ([], "az : el", "sp : ace", "axes 'space'"),
        ([], "= 2.5 m", "= 2.5 km", "at most 100 m"),
        ([], "axis_offset", "antenna_motion = az : 1 deg/min axis_offset", "missing ';'"),
        ([], "= fixed", "= earth_orbit", "a fixed site"),
        ([], "= 4000000 m", "= 400 m", "not on the Earth's surface"),
        ([], "0.02 m/yr", "0.02", "a drift with its unit"),
        ([], "2011y257d", "2011y366d", "a date such as"),
        ([], ": 2 usec", ": 2e usec", "a time with its unit"),
        ([], "3e-7 usec/sec", "3 sec/usec", "a rate such as"),
        (WITH_DATASTREAMS, ": VDIF : low", ": CODIF : low", "only VDIF"),
        (WITH_DATASTREAMS, ": high", ": " + "h" * 17, "at most 16"),
        (WITH_DATASTREAMS, ": 1023", ": 1024", "from 0 to 1023"),
        (WITH_DATASTREAMS, ": 32 Ms/sec :", ": 64 Ms/sec :", "oversamples"),
        (WITH_DATASTREAMS, "&t0 : &CH03", "&t1 : &CH03", "the link of a thread"),
        (WITH_DATASTREAMS, "&two : &t0 : &CH01", "&six : &t0 : &CH01", "of a datastream"),
        (WITH_DATASTREAMS, "&t0 : &CH02 : 0", "&t0 : &CH02 : 1", "no other channel has"),
        (WITH_THREADS, "= CH02 : 4", "= CH09 : 4", "chan_defs"),
    ],
)
def test_a_fault_of_one_station_spares_the_other(base, old, new, words):
    e = read(*base, (old, new))
    a, b = e["modes"]["m"].values()
    assert a["problem"].startswith(line_of("a.vex", new)) and words in a["problem"]
    assert (a["channels"], b["problem"], len(b["channels"])) == ([], None, 3)
    assert [scan["problem"] for scan in e["scans"]] == [None, None]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("= VDIF;", "= Mark4;", "the format is Mark4"),
        ("= VDIF;", "= INTERLACEDVDIF/1,1/5032/2;", "listed twice"),
        (": L : 16 MHz", ": D : 16 MHz", "the sideband"),
        (": L : 16 MHz", ": L : 16 GHz", "between 0 and 10 THz"),
        ("= 32 Ms/sec", "= 64 Ms/sec", "oversamples"),
        ("&CH02 : &B2", "&CH02 : &B9", "$BBC assigns"),
        ("2 : &IF_B", "2 : &IF_Z", "$IF defines"),
        ("def f;", "def f;" + "chan_def = : 1 GHz : U : 16 MHz : &C : &B1;\n" * 4094, "4096"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_in_shared_channels(old, new, words):
    assert all(words in setup["problem"] for setup in read((old, new))["modes"]["m"].values())


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("09h30m00s", "24h30m00s", "a date such as"),
        ("2021y257d09h30m", "1970y257d09h30m", "from 1980"),
        ("start = 2021y257d09h30m00s;", "stop = 0;", "has no start"),
        ("mode = m;", "mode = n;", "$MODE has no def 'n'"),
        ("source = s;", "source = u;", "$SOURCE has no def 'u'"),
        ("= Bb : 0 sec", "= Zz : 0 sec", "$STATION has no def 'Zz'"),
        (": 60 sec", ": 60 :", "a time with its unit"),
        (": 60 sec", ": 1e9 sec", "to 1000000 sec"),
        ("1;\nendscan", "1; station = BB : 0 sec : 1 sec;\nendscan", "each station once"),
        ("1;\nendscan", "1 station = Aa : 0 sec : 1 sec;\nendscan", "missing ';'"),
    ],
)
def test_a_fault_of_one_scan_spares_the_other(old, new, words):
    problems = {scan["name"]: scan["problem"] for scan in read((old, new))["scans"]}
    assert problems["late"].startswith(line_of("a.vex", new)) and words in problems["late"]
    assert problems["early"] is None


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("= J2000", "= B1950", "in J2000"),
        ("22h30m00.0s", "22.5", "'22.5,"),
        ("-00d", "-91d", "-91d"),
    ],
)
def test_a_faulty_source_is_a_fault_of_its_scans(old, new, words):
    e = read((old, new))
    assert all(words in scan["problem"] for scan in e["scans"])
    assert e["sources"] == {"J0000-00": [None, None]}


def test_a_file_cut_after_a_statement():
    early, late = probe("vex", write("a.vex", SCHEDULE.rsplit("  station", 1)[0]))["scans"]
    assert "no endscan" in early["problem"] and late["problem"] is None


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (" : 0.237 asec", "", "field 3 of x_wobble"),
        ("-0.1139 sec", "-37.1139 sec", "cannot be right"),
        ("$CLOCK = maser", "$CLOCK = absent", "$CLOCK has no def 'absent'"),
        ("$SOURCE;", "def b; enddef; $SOURCE;", "$ANTENNA already has a def 'b'"),
        ("source = s;", "source = s; source = t;", "several sources"),
    ],
)
def test_warnings(old, new, words):
    e = read((old, new))
    assert [words in note for note in e["notes"]] == [True]
    assert not any(item["problem"] for item in [*e["modes"]["m"].values(), *e["scans"]])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not a VEX file"),
        ("[station Aa]\n; note", "not a VEX file"),
        (SCHEDULE.replace("1.5;", "3.0;", 1), "1.5 or 2.0"),
        (SCHEDULE.split("$SCHED;")[0], "no scans"),
        (SCHEDULE[:-20], "ends inside a statement"),
        (SCHEDULE.replace("end_literal", "end"), "ends inside a literal"),
        (SCHEDULE + 'x = "y;', "never closed"),
        (SCHEDULE.replace("def f;", "def f"), "line 33: 'def f sample_rate' is not a keyword"),
        (SCHEDULE.replace("enddef;\n$BBC", "enddef\n$BBC"), "'enddef $BBC' is not a statement"),
        (SCHEDULE.replace("def Bb;", "def AA;"), "a second station"),
        (SCHEDULE.replace("def Bb;", f"def {'B' * 17};"), "at most 16"),
        (SCHEDULE + "$STATION;" + "".join(f"def s{i};" for i in range(254)), "more than 255"),
        (SCHEDULE.replace("ra =", "\0ra ="), "line 30: longer than 64 KiB, or not text"),
    ],
    ids=lambda value: value[-20:].replace("\0", ""),
)
def test_files_that_cannot_be_read(text, words):
    message = refusal("vex", write("a.vex", text))
    assert message.startswith("a.vex") and words in message


def test_a_file_past_the_limit_is_not_read():
    with open("a.vex", "wb") as file:
        file.truncate(64 * 2**20 + 1)
    assert "larger than the 64 MiB" in refusal("vex", "a.vex")
    assert "not a regular file" in refusal("vex", ".")


def test_many_scans_each_with_its_own_source():
    n = 20_000
    sources = "".join(f"def s{i}; ra = 1h; dec = {i / 1000}d; enddef;\n" for i in range(n))
    scans = "".join(
        f"scan n{i}; start = 2022y{300 - i // 1000}d{23 - i % 1000 // 50}h{59 - i % 50}m; mode = m;"
        f"source = s{i}; station = Aa : 0 sec : 30 sec; endscan;\n"
        for i in range(n)
    )
    path = write("a.vex", f"{SCHEDULE}{scans}$SOURCE;{sources}")
    e = json.loads(run(tool(BUILD / "probe"), "vex", path).stdout)
    assert [scan["source"] for scan in e["scans"][2:]] == [f"s{i}" for i in reversed(range(n))]

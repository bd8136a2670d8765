"""Set-up files and tables of Earth orientation, as the library reads them."""

import re

import astropy_iers_data
import erfa
import numpy as np
import pytest
from astropy.utils import iers
from harness import ROOT
from schedules import ARCSEC, C04_14, ERP, FINALS, SETUP, column, line_of, probe, refusal, write


def read(*changes):
    return probe("setup", write("a.ini", SETUP, *changes))


def test_a_setup_says_what_the_schedule_does(data):
    ours, theirs = read(), probe("vex", data / "vdif/difx3/sima.vex")
    assert ours["sources"] == theirs["sources"]
    for code, station in ours["stations"].items():
        assert station | {"clocks": 0} == theirs["stations"][code] | {"clocks": 0}
        assert (
            ours["modes"]["setup"][code]["channels"] == theirs["modes"]["mode1"][code]["channels"]
        )


def test_clocks_orientation_and_the_one_scan():
    e = read()
    assert e["name"] == "t2"
    assert e["stations"]["BR"]["clocks"] == []
    (clock,) = e["stations"]["FD"]["clocks"]
    assert clock == [None, pytest.approx(4.21e-7, abs=1e-20), "2021-09-14T09:00:00", 2e-12]
    assert np.allclose(e["eop"], [[0, 0, -0.11294, 0.23766 * ARCSEC, 0.30627 * ARCSEC]], atol=0)
    assert [(scan["start"], list(scan["stations"])) for scan in e["scans"]] == [
        (None, ["BR", "FD"])
    ]


def test_stations_override_defaults_wherever_those_stand():
    text = """[station a]
        [station b]
        channels = 1.4 GHz 1500 1600 MHz, L, 16 MHz, H V, thread 3
        channels = 1700 MHz, U, 16 MHz, thread 3
        channels = 1800 MHz, U, 8 MHz, L, thread 0, index 5
        tones = none
        centred = no
        mount = xy-ns
        [defaults]
        channels = 100 MHz, upper, 1 MHz
        threads = 9, 2-4
        tones = 5 MHz
        tone-base = 10 kHz
        centred = yes
        ascends = yes
        mount = equatorial"""
    e = probe("setup", write("a.ini", text))
    a, b = e["modes"]["setup"].values()
    assert (column(a, "pol"), column(a, "tones_hz")) == ([""], [[5e6, 1e4]])
    assert a["streams"] == [
        {"label": "", "centred": True, "ascends": True, "threads": [9, 2, 3, 4]}
    ]
    assert (b["streams"][0]["centred"], b["streams"][0]["ascends"]) == (False, True)
    assert column(b, "edge_hz") == [1.4e9, 1.5e9, 1.6e9] * 2 + [1.7e9, 1.8e9]
    assert column(b, "pol") == [*"XXXYYY", "", "L"]
    assert column(b, "sideband") == list("LLLLLLUU")
    assert column(b, "place") == [[0, 3, i] for i in range(7)] + [[0, 0, 5]]
    assert column(b, "tones_hz")[0][0] == 0
    assert [s["mount"] for s in e["stations"].values()] == ["equa", "xyns"]
    assert e["stations"]["a"]["itrf_m"] == [None] * 3 and e["sources"] == {"source": [None] * 2}


def test_the_manuals_examples():
    page = (ROOT / "man/revis-setup.5").read_text()
    small, vgos = (
        probe("setup", write("a.ini", text))["modes"]["setup"]
        for text in re.findall(r"\.Bd -literal\n(version.*?)\.Ed", page, re.DOTALL)
    )
    assert column(small["FD"], "pol") == list("RLRL")
    assert column(vgos["K2"], "pol") == (["X"] * 8 + ["Y"] * 8) * 4


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "  ; note\r\n\r\n# " + "x" * 300 + "\r\n"),
        lambda text: text.replace("\n", "\r  ").replace(" ", "\t").strip(),
        lambda text: text.replace(" = ", ":").replace(" MHz", "mhz").replace(", ", ","),
        lambda text: text.replace("axis-", "AXIS_").replace("[station ", "[ Station  "),
        lambda text: text.replace("version = 1", "").replace("[defaults]", "[DEFAULT]"),
        lambda text: re.sub("= (.*)", r'= "\1"', text).replace(" ", "\xa0"),
        lambda text: text.replace("upper", "USB").replace("R L", "rcp, lcp"),
        lambda text: text.replace("22:53:57.747932", "22h53m57.747932s").replace(" arcsec", ""),
        lambda text: text.replace("2062, -3705356.5048,", "2062 -3705356.5048"),
    ],
)
def test_other_spellings(change):
    assert change(SETUP) != SETUP
    assert probe("setup", write("b.ini", change(SETUP))) == read()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("version = 1", "version = 2", "newer revis"),
        ("version = 1", "My stations", "expected [SECTION] or KEY = VALUE"),
        ("[station FD]", "[station FD", "expected [SECTION] or KEY = VALUE"),
        ("[station FD]", "[FD]", "not a section"),
        ("[station FD]", "[station br]", "already has a section, on line 20"),
        ("[station FD]", f"[station {'F' * 17}]", "at most 16"),
        ("tones = 1", "tonnes = 1", "Use one of channels, threads, tones"),
        ("tones = 1 MHz", "tones = 1 #", "such as 5 MHz"),
        ("tones = 1 MHz", "ascends = up", "yes or no"),
        ("tones = 1 MHz", "mount = fixed", "az-el, equatorial"),
        ("tones = 1 MHz", "threads = 1-3, 2", "thread 2 is listed twice"),
        ("tones = 1 MHz", "position = 1, 2, 3", "one station's"),
        ("axis-offset = 2.129 m", "tones = 2 MHz", "already given on line 17"),
        ("-2112065.2062,", "-2112065,2062,", "geocentric"),
        ("-2112065.2062, -3705356.5048, 4726813.6759", "48.1, -119.7, 250", "geocentric"),
        ("0.421 us", "0.421,", "the rate and the epoch are optional"),
        ("+16:08", "+96:08", "-05:47:21.52"),
        ("ra = 22:53:57.747932\ndec = +16:08:53.56089", "ra = 12", "without dec"),
        ("-0.11294 s", "-113", "cannot be right"),
        ("8404.75 MHz", "8404.75,", "frequencies with their unit"),
        ("8404.75 MHz", "8404,75 MHz", "frequencies with their unit"),
        ("lower, 4 MHz", "4 MHz, lower", "the sideband"),
        ("lower, 4 MHz", "lower, 4,", "the width"),
        ("lower, 4 MHz", "lower, 40 GHz", "between 0 and 10 THz"),
        ("lower, 4 MHz, R L", "lower, 4 MHz, R R", "polarisations"),
        ("lower, 4 MHz, R L", "lower, 4 MHz, index 1", 'Add "thread N"'),
        ("lower, 4 MHz, R L", "lower, 4 MHz, thread 1", "for all or for none"),
        ("8404.75 MHz", "8404.75 " * 25 + "MHz", "several lines"),
    ],
)
def test_faults_name_their_line(old, new, words):
    message = refusal("setup", write("a.ini", SETUP, (old, new)))
    assert message.startswith(line_of("a.ini", new)) and words in message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "names no station"),
        ("[station a]\n" + "channels = 1 GHz, U, 1 MHz, thread 2, index 0\n" * 2, "already taken"),
        (
            "[station a]\n" + "channels = 1 2 3 4 GHz, U, 1 MHz, R L\n" * 513,
            "line 514: more than 4096",
        ),
        ("".join(f"[station s{i}]\n" for i in range(256)), "line 256: more than 255"),
    ],
    ids=range(4),
)
def test_limits(text, words):
    assert words in refusal("setup", write("a.ini", text))


def test_a_station_without_channels_has_a_problem():
    e = probe("setup", write("a.ini", "[station a]\nchannels = 1 GHz, U, 1 MHz\n[station b]"))
    a, b = e["modes"]["setup"].values()
    assert a["problem"] is None and "line 3: station b has no channels" in b["problem"]


@pytest.mark.parametrize(
    ("path", "reader", "suffix"),
    [
        (astropy_iers_data.IERS_A_FILE, iers.IERS_A, "_A"),
        (astropy_iers_data.IERS_B_FILE, iers.IERS_B, ""),
    ],
    ids=["finals2000A", "C04"],
)
@pytest.mark.filterwarnings("ignore::erfa.ErfaWarning")
def test_the_iers_tables_as_astropy_reads_them(path, reader, suffix):
    table = reader.read(path)
    table = table[table["MJD"].value >= 41317]
    mjd, ut1, x, y = (
        np.array(table[key].value)
        for key in ["MJD", *(k + suffix for k in ("UT1_UTC", "PM_x", "PM_y"))]
    )
    expected = np.transpose(
        [mjd, erfa.dat(*erfa.jd2cal(erfa.DJM0, mjd)), ut1, x * ARCSEC, y * ARCSEC]
    )
    assert len(expected) > 18_000
    assert np.allclose(probe("eop", path)["eop"], expected, rtol=1e-14, atol=0)


@pytest.mark.parametrize(
    "text",
    [
        FINALS,
        C04_14,
        ERP,
        "\ufeffFinals\r\n" + re.sub(" +", "\t", FINALS * 2).replace("\n", "\r\n"),
    ],
    ids=["finals", "C04", "erp", "untidy"],
)
def test_each_layout_across_a_leap_second(text):
    rows = np.array(probe("eop", write("eop", text))["eop"]) / [1, 1, 1, ARCSEC, ARCSEC]
    expected = [
        [57752, 36, -0.4069, 0.082, 0.2630],
        [57753, 36, -0.4078, -0.081, 0.2631],
        [57754, 37, 0.5913, 0.080, 0.2632],
    ]
    assert np.allclose(rows, expected, rtol=1e-12, atol=0)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<html>Please log in</html>", "holds no Earth orientation"),
        (FINALS.split("913")[0], "line 3: this row is cut short"),
        (C04_14.split("913")[0], "line 7: this row is cut short"),
        (C04_14.replace("57753", "57735"), "line 6: this row is cut short or damaged"),
        (C04_14.replace("0.263100", "263.1000"), "line 6: UT1-UTC of -0.4078 s and a pole at"),
    ],
    ids=range(5),
)
def test_faulty_tables(text, words):
    assert words in refusal("eop", write("eop", text))

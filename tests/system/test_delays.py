"""revis delays, the built-in model, and DiFX's .calc and .im files."""

from pathlib import Path

import astropy_iers_data
import erfa
import numpy as np
import pytest
from schedules import SCHEDULE, SETUP, Im, line_of, probe, refusal, write

LIGHT_M_US = 299.792458
JOBS = {
    "ma008": ("model/ma008_1", "model/ma008.vex", "--scan=No0108", "--select-antennas=Eb,On,Ys"),
    "sima": ("difx3/sima", "difx3/sima.vex"),
}


def delays(revis, *arguments):
    assert revis("delays", *arguments, "-o", "out.im", "--overwrite", "-q").stderr == ""
    return Im("out.im")


def of_setup(revis, *changes, start="2021-09-14T09:17:43", duration="1s", more=()):
    path = write("a.ini", SETUP, *changes)
    return delays(revis, "--setup", path, "--start", start, "--duration", duration, *more)


def largest(difference):
    return np.abs(difference).max()


@pytest.fixture
def calc(data):
    return (data / "vdif/model/ma008_1.calc").read_text()


@pytest.fixture
def im(data):
    return (data / "vdif/model/ma008_1.im").read_text()


@pytest.mark.parametrize("kind", ["calc", "vex"])
@pytest.mark.parametrize("job", JOBS)
def test_the_model_is_calcs(revis, data, job, kind):
    stem, vex, *selection = JOBS[job]
    given = [data / "vdif" / vex, *selection] if kind == "vex" else [data / f"vdif/{stem}.calc"]
    ours, theirs = delays(revis, f"--{kind}", *given), Im(data / f"vdif/{stem}.im")

    # DiFX reads by position: the same keys, and values that start in the same column.
    assert [key for key, _ in ours.pairs] == [key for key, _ in theirs.pairs]
    assert [pair for pair in ours.pairs[3:] if not pair[0].startswith("SRC")] == [
        pair for pair in theirs.pairs[3:] if not pair[0].startswith("SRC")
    ]

    def errors(quantity):
        return np.array(
            [ours.values(s, quantity) - theirs.values(s, quantity) for s in ours.stations]
        )

    whole_ns = 1e3 * errors("DELAY")
    vacuum_ns = whole_ns + 1e3 * (errors("DRY") + errors("WET"))
    worst = [largest(e) for ns in (vacuum_ns, whole_ns) for e in (ns, np.ptp(ns, axis=0))]
    print("vacuum and whole, by station and by baseline, in ns:", np.round(worst, 3))
    assert max(worst[:2]) < 0.1 and max(worst[2:]) < 0.5
    assert largest(errors("AZ")) < 1e-4 and largest(errors("EL")) < 1e-4

    # ma008 has the error of one-sided steps of 1e-4 rad, west and north; sima has the troposphere.
    uvw = np.array([errors(axis) for axis in "UVW"])
    if job == "ma008":
        v, w = (np.array([ours.values(s, axis) for s in ours.stations]) for axis in "VW")
        uvw -= 0.5e-4 * np.array([np.tan(-0.10104) * v - w, w, 0 * w])
    print("u, v and w, in m:", np.abs(uvw).max(axis=(1, 2, 3)).round(3))
    assert largest(uvw) < {"ma008": 0.1, "sima": 4}[job]


def test_a_setup_file_and_the_iers_table(revis, data):
    theirs = Im(data / "vdif/difx3/sima.im")
    tables = astropy_iers_data.IERS_A_FILE, astropy_iers_data.IERS_B_FILE
    models = [of_setup(revis)]
    models += [of_setup(revis, ("-0.11294", "0.5"), more=["--eop", path]) for path in tables]
    for ours in models:
        assert all(largest(ours.vacuum_us(s) - theirs.vacuum_us(s)) < 2e-4 for s in ours.stations)


@pytest.mark.parametrize(
    "mount", ["az-el", "nasmyth-left", "nasmyth-right", "equatorial", "xy-ew", "xy-ns"]
)
def test_axis_offsets(fast_revis, mount):
    plain, offset = (
        of_setup(fast_revis, ("= 2.129 m", f"= {metres} m\nmount = {mount}")) for metres in (0, 8)
    )
    az, el = (np.radians(plain.values("BR", angle)) for angle in ("AZ", "EL"))
    _, latitude, _ = erfa.gc2gd(1, [-2112065.2062, -3705356.5048, 4726813.6759])
    axis = {
        "equatorial": [0, np.cos(latitude), np.sin(latitude)],
        "xy-ew": [1, 0, 0],
        "xy-ns": [0, 1, 0],
    }.get(mount, [0, 0, 1])
    source = np.stack([np.cos(el) * np.sin(az), np.cos(el) * np.cos(az), np.sin(el)], axis=-1)
    nearer_m = 8 * np.linalg.norm(np.cross(source, axis), axis=-1)
    gained_us = offset.values("BR", "DELAY") - plain.values("BR", "DELAY")
    assert largest(gained_us * LIGHT_M_US - nearer_m) < 1e-5


def test_a_whole_day_follows_erfa_and_has_no_steps(fast_revis):
    model = of_setup(fast_revis, start="2021-09-14T00:00:00", duration="24h")
    az, el, delay_us, dry_us = (
        model.values("BR", q, step_s=40) for q in ("AZ", "EL", "DELAY", "DRY")
    )
    place = erfa.gc2gd(1, [-2112065.2062, -3705356.5048, 4726813.6759])
    day = (120 * np.arange(len(el))[:, None] + [0, 40, 80, 120]) / 86400
    source, pole = (5.9950422055939434, 0.2818394565108626), np.radians([0.23766, 0.30627]) / 3600
    azimuth, zenith, *_ = erfa.atco13(
        *source, 0, 0, 0, 0, 2459471.5, day, -0.11294, *place, *pole, 0, 0, 0, 0
    )
    assert el.min() < -20 and largest(el - 90 + np.degrees(zenith)) < 1e-5
    assert largest((az - np.degrees(azimuth) + 180) % 360 - 180) < 1e-5
    assert largest(delay_us[1:, 0] - delay_us[:-1, -1]) < 1e-8
    assert dry_us.min() > 0.007 and dry_us.max() < 0.3


@pytest.mark.parametrize("where", ["the nadir", "the pole", "the Sun"])
def test_awkward_directions(revis, where):
    sun = erfa.c2s(-erfa.epv00(2459471.5, 0.388)[0]["p"])
    ra, dec = {"the nadir": (193.3, -47.9), "the pole": (0, 90), "the Sun": np.degrees(sun)}[where]
    model = of_setup(revis, ("22:53:57.747932", f"{ra}"), ("+16:08:53.56089", f"{dec}"))
    length_m = np.linalg.norm([model.values("BR", axis) for axis in "UVW"], axis=0)
    assert largest(length_m / np.linalg.norm([2112065.2, 3705356.5, 4726813.7]) - 1) < 1e-3


def test_a_leap_second_does_not_jolt_the_earth(revis):
    table = ["--eop", astropy_iers_data.IERS_B_FILE]
    model = of_setup(revis, start="2016-12-31T23:57:00", duration="200s", more=table)
    assert list(model.polys[0, 1, "BR", "DELAY"]) == [
        (57753, 86160),
        (57753, 86280),
        (57754, 0),
        (57754, 120),
    ]
    polys = probe("im", "out.im", "br", "3c454.3", "2016-12-31T23:57:00", "2017-01-01T00:03:00")
    assert [poly["length_s"] for poly in polys] == [120, 121, 120, 120]
    for poly, following in zip(polys, polys[1:], strict=False):
        delay = np.polynomial.Polynomial(poly["terms"][:10])
        assert abs(delay(poly["length_s"]) - following["terms"][0]) < 1e-14
        assert abs(delay.deriv()(poly["length_s"]) - following["terms"][1]) < 1e-14


def test_phase_centres_and_scans_of_a_calc_file(revis, calc):
    more = """SOURCE 1 NAME: near
        SOURCE 1 RA: 3.3867508046241599\nSOURCE 1 DEC: -0.1010415645421680
        SCAN 1 IDENTIFIER: b\nSCAN 1 START (S): 440\nSCAN 1 DUR (S): 10\nSCAN 1 POINTING SRC: 0
        SCAN 1 NUM PHS CTRS: 2\nSCAN 1 PHS CTR 0: 1\nSCAN 1 PHS CTR 1: 0\n"""
    counts = [("SOURCES:        1", "SOURCES: 2"), ("SCANS:          1", "SCANS: 2")]
    model = delays(revis, "--calc", write("a.calc", more + calc, *counts))
    pointing, near, same = (model.values("YS", "W", 1, centre) for centre in range(3))
    assert np.array_equal(pointing, same) and np.array_equal(pointing, model.values("YS", "W")[3:])
    assert largest(near - pointing - 1e-6 * model.values("YS", "V", 1)) < 1e-4

    times = "2017-04-04T01:37:30", "2017-04-04T01:38:30"
    for name, centre in (("NEAR", 1), ("3C279", 2)):
        polys = probe("im", "out.im", "Ys", name, *times)
        assert [poly["terms"][70:76] for poly in polys] == [
            list(terms) for terms in model.polys[1, centre, "YS", "W"].values()
        ]
    assert "towards 'other'" in refusal("im", "out.im", "Ys", "other", *times)


def test_selection(revis):
    path = write("a.vex", SCHEDULE)
    whole = delays(revis, "--vex", path)
    assert whole.stations == ["AA", "BB"] and {name[0] for name in whole.polys} == {0, 1}
    for options, scan, code in (
        (["--scan=LATE"], 1, "BB"),
        (["--scan=2-9"], 1, "BB"),
        (["--select-antennas=aa"], 0, "AA"),
    ):
        part = delays(revis, "--vex", path, *options)
        assert part.stations == [code] and {name[0] for name in part.polys} == {0}
        assert np.array_equal(part.values(code, "DELAY"), whole.values(code, "DELAY", scan))


@pytest.mark.parametrize(
    ("old", "new", "words", "stations"),
    [
        ("source = s;", "source = u;", "scan late is left out. a.vex, line", ["AA", "BB"]),
        ("= fixed", "= earth_orbit", "station Aa has no usable position. a.vex, line", ["BB"]),
        ("2021y256d;", "2021y250d;", "no Earth orientation for 2 of 2 scans", ["AA", "BB"]),
        ("$EOP;", "$OTHER;", "Give --eop", ["AA", "BB"]),
    ],
)
def test_warnings(revis, old, new, words, stations):
    done = revis("delays", "--vex", write("a.vex", SCHEDULE, (old, new)), "-o", "out.im", "-q")
    assert words in done.stderr and Im("out.im").stations == stations


def test_the_recording_format_does_not_matter(revis):
    assert len(delays(revis, "--vex", write("a.vex", SCHEDULE, ("VDIF", "MARK5B"))).stations) == 2


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("", 2, "no input"),
        ("a.vex", 2, "Name the input with --vex"),
        ("--vex a.vex --setup a.ini", 2, "just one"),
        ("--setup a.ini", 2, "Give --start and --duration"),
        ("--setup a.ini --start 2s --duration 1s", 2, "expected a date"),
        ("--setup a.ini --start gps:1e9 --duration 1s", 2, "--start"),
        ("--setup a.ini --start gps:1000000000 --duration 300h", 2, "at most 1000000 s"),
        ("--setup b.ini --start gps:1000000000 --duration 1s", 3, "Add ra and dec"),
        ("--vex a.vex --duration 1s", 2, "Choose scans with --scan"),
        ("--vex a.vex --scan 3", 2, "from early to late"),
        ("--vex a.vex --select-antennas Zz", 2, "Choose from Aa, Bb"),
        ("--vex a.vex --scan late --select-antennas Aa", 3, "no selected station takes part"),
        ("--vex a.vex --eop a.ini", 3, "a.ini: it holds no Earth orientation"),
        ("--calc a.vex", 3, "a.vex: it has no line 'START YEAR'"),
        ("--vex absent", 3, "absent: cannot open"),
        ("--vex a.vex -o a.ini", 2, "--overwrite"),
        ("--vex a.vex -o a.vex --overwrite", 2, "inputs are never replaced"),
    ],
)
def test_refusals(revis, arguments, status, words):
    given = {write("a.vex", SCHEDULE), write("a.ini", SETUP), write("b.ini", "[station a]")}
    assert words in revis("delays", "-o", "out.im", *arguments.split(), status=status).stderr
    assert set(Path().iterdir()) == given


def untidy(text):
    return "\ufeff# title: x\r\n" + text.replace(": ", " :\t").replace("\n", " \r\n\r\n").lower()


def test_untidy_difx_files(calc, im):
    shuffled = "\n".join(sorted(calc.splitlines()))
    assert probe("calc", write("a", untidy(shuffled))) == probe("calc", write("b", calc.lower()))
    query = "Eb", "3C279", "2017-04-04T01:30:00", "2017-04-04T01:40:00"
    assert probe("im", write("a", untidy(im)), *query) == probe("im", write("b", im), *query)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("SPACECRAFT:     0", "SPACECRAFT: 1", "no spacecraft"),
        ("TELESCOPES:     3", "TELESCOPES: 256", "from 1 to 255"),
        ("SCANS:          1", "SCANS: 999999", "a whole number"),
        ("1 MOUNT:  AZEL", "1 MOUNT: SPACE", "'SPACE' is unknown"),
        ("4033947.203647", "4033947,203647", "TELESCOPE 0 X (M) is"),
        ("3.3867508046241599", "194.05", "SOURCE 0 RA is '194.05'"),
        ("PHS CTR 0:   0", "PHS CTR 0: 1", "from 0 to 0"),
    ],
)
def test_faulty_calc_files(calc, old, new, words):
    message = refusal("calc", write("a.calc", calc, (old, new)))
    assert message.startswith(line_of("a.calc", new)) and words in message


def test_incomplete_calc_files(calc):
    assert "no line 'EOP 2 " in refusal("calc", write("a", calc.split("EOP 2")[0]))
    assert "another value" in refusal("calc", write("a", calc + "START DAY: 5\n"))


def test_a_track_of_a_real_model(data):
    path = data / "vdif/model/ma008_1.im"
    (poly,) = probe("im", path, "on", "unnamed", "2017-04-04T01:30:30", "2017-04-04T01:31:00")
    assert (poly["start"], poly["length_s"]) == ("2017-04-04T01:30:00", 120)
    terms = np.reshape(poly["terms"], (8, 10))
    assert 1e6 * np.polyval(terms[0, ::-1], 60) == pytest.approx(7760.837814389, abs=1e-9)
    scales = [1e6] * 3 + [180 / np.pi] * 2 + [1] * 3
    for i, quantity in enumerate(["DELAY", "DRY", "WET", "AZ", "EL", "U", "V", "W"]):
        expected = Im(path).polys[0, 1, "ON", quantity][57847, 5400]
        assert np.allclose(terms[i] * scales[i], [*expected, 0, 0, 0, 0], rtol=1e-15, atol=0)


@pytest.mark.parametrize(
    ("change", "station", "times", "words"),
    [
        (str, "Ef", "30:00 31:00", "no station Ef, only EB, ON, YS"),
        (str, "Eb", "29:59 31:00", "just after 2017-04-04T01:29:59"),
        (str, "Eb", "30:00 40:01", "just after 2017-04-04T01:40:00"),
        (lambda im: im.replace("  5640", " 6000"), "Eb", "30:00 39:00", "after 2017-04-04T01:34"),
        (lambda im: im.replace("22917e+04", "22917e+09"), "Eb", "30:00 31:00", "beyond 10 s"),
        (lambda im: im[:-30], "Eb", "30:00 31:00", "expected 6 numbers"),
        (lambda im: im.replace("1.0264224127022917e+04", "nan"), "Eb", "30:00 31:00", "line 24:"),
        (lambda im: im.split("SRC 1 ANT 2 U")[0], "Eb", "30:00 31:00", "lacks DELAY, U, V or W"),
        (lambda im: im.split("SCAN 0 POLY 4")[0], "Eb", "30:00 31:00", "ends before its last"),
        (lambda im: im.replace("SRC 1 ANT 2", "SRC 2 ANT 2"), "Eb", "30:00 31:00", "not follow"),
        (lambda im: im.replace("ORDER:   5", "ORDER: 10"), "Eb", "30:00 31:00", "from 1 to 9"),
        (lambda im: im.split("NUM SCANS")[0], "Eb", "30:00 31:00", "no delay polynomials"),
    ],
)
def test_faulty_models(im, change, station, times, words):
    first, last = (f"2017-04-04T01:{time}" for time in times.split())
    message = refusal("im", write("a.im", change(im)), station, "3C279", first, last)
    assert message.startswith("a.im") and words in message

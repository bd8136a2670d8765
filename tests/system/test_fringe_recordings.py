"""From voltages, real and simulated, to fringes and clocks, and back."""

import json
from pathlib import Path

import numpy as np
import pytest
from fringes import column, search
from visibilities import open_strictly

import vlbi


def named(found, *baseline):
    return [fringe for fringe in found["fringes"] if fringe["baseline"] == list(baseline)]


@pytest.mark.parametrize("integration", [[], ["--spectra=39"], ["--spectra=5"]])
def test_the_delays_of_sample_vdif(revis, data, integration):
    revis(
        "correlate", data / "vdif/sample.vdif", "--raw", "--nchan=64", *integration, "-o", "s.uvh5"
    )
    found = search(revis, "s.uvh5")
    for pair, amplitude, delay_s, snr in (
        ("23", 0.169, -14.9e-9, 33.8),
        ("45", 0.066, 120.1e-9, 13.2),
    ):
        (fringe,) = named(found, *(f"sample-{thread}" for thread in pair))
        assert fringe["detected"]
        assert fringe["delay_s"] == pytest.approx(delay_s, abs=2e-9)
        assert (fringe["amplitude"], fringe["snr"]) == pytest.approx((amplitude, snr), rel=0.05)
        assert abs(fringe["rate_hz"]) <= 2 * (fringe["rate_error_hz"] or 0)


@pytest.mark.parametrize("tones_hz", [5e6, 0])
@pytest.mark.parametrize("integration", [[], ["--spectra=467"], ["--spectra=58"]])
def test_the_tones_of_vgos_are_no_fringe(fast_revis, data, tones_hz, integration):
    fast_revis("correlate", *vlbi.vgos(data, tones_hz)[0], *integration, "-o", "v.uvh5")
    found = search(fast_revis, "v.uvh5")
    assert (len(found["fringes"]), len(found["multiband"]), found["clocks"]) == (128, 4, [])
    assert column(found["fringes"] + found["multiband"], "false_probability").min() > 1e-3
    assert column(search(fast_revis, "v.uvh5", "--keep-lines")["fringes"], "detected").sum() > 5


@pytest.mark.parametrize(("n_chans", "tones_hz"), [(8, 5e6), (32, 5e6), (32, 0)])
def test_nor_are_they_in_wide_channels(fast_revis, data, n_chans, tones_hz):
    job = [*vlbi.vgos(data, tones_hz)[0], f"--nchan={n_chans}"]
    for integration in "1s", "256us":
        fast_revis("correlate", *job, "-t", integration, "-o", "v.uvh5", "--overwrite")
        found = search(fast_revis, "v.uvh5")
        assert not column(found["fringes"] + found["multiband"], "detected").any()


def difx3(data, *options):
    folder = data / "vdif" / "difx3"
    model = ["--vex", folder / "sima.vex", "--im", folder / "sima.im"]
    return [
        *model,
        *folder.glob("sima_*.vdif"),
        "--nchan=128",
        "-t",
        "64ms",
        "--overwrite",
        *options,
    ]


@pytest.mark.parametrize("name", ["x.uvh5", "x.uvfits", "x.idifits"])
def test_difx3_without_its_clocks(revis, fast_revis, data, name):
    fast_revis(
        "correlate", *difx3(data, *(f"--clock={code}=0" for code in ("BR", "FD", "MK"))), "-o", name
    )
    found = search(revis, name)
    assert column(found["fringes"], "detected").all()
    for baseline, delay_ns in (("BR", "FD"), 420.6), (("BR", "MK"), 0.3), (("FD", "MK"), -420.5):
        fringes = [fringe for fringe in named(found, *baseline) if fringe["pol"] == "RR"]
        assert column(fringes, "delay_s") * 1e9 == pytest.approx([delay_ns] * 2, abs=1)
        # The raw correlation is 0.255, for 4.27 integrations.
        assert column(fringes, "snr") == pytest.approx(
            [0.255 * (8e6 * 0.064 * 4.27) ** 0.5] * 2, rel=0.07
        )
    phases = {fringe["pol"]: fringe["phase_deg"] for fringe in named(found, "BR", "MK")}
    assert phases == pytest.approx({"RR": 0, "LL": 0, "RL": 40, "LR": -40}, abs=2)
    assert column(found["clocks"], "offset_s") == pytest.approx([0, 421e-9, 0], abs=1e-10)


def test_the_schedules_clock_is_in_the_total(fast_revis, data):
    fast_revis("correlate", *difx3(data), "-o", "x.uvh5")
    clocks = search(fast_revis, "x.uvh5")["clocks"]
    assert column(clocks, "offset_s") == pytest.approx([0, 421e-9, 0], abs=1e-10)
    assert column(clocks, "residual_offset_s") == pytest.approx([0, 0, 0], abs=1e-10)


def pulls(clocks, key, error_key, want):
    return (column(clocks, key) - want)[1:] / column(clocks[1:], error_key)


@pytest.mark.parametrize("sideband", ["upper", "lower"])
@pytest.mark.parametrize("sampling", ["", "complex-", "centred-"])
def test_simulated_clocks_are_found_and_taken_out(fast_revis, sampling, sideband):
    errors = ["--clock=Ab=1.2345us,3e-10", "--clock=Ac=-0.61us,-700ps/s"]
    bands = [f"--band-type={sampling}{sideband}", "--subbands=2", "--pols=R", "--pcal=1MHz"]
    fast_revis("simulate", "vdif", "-o", "in", "--antennas=3", "--duration=0.16s", *errors, *bands)
    truth = json.loads(Path("in/truth.json").read_text())
    job = ["--vex", *Path("in").glob("*.vex"), "in", "--nchan=128", "-t", "16ms", "--overwrite"]
    fast_revis("correlate", *job, "-o", "x.uvh5")
    clocks = search(fast_revis, "x.uvh5", "--clocks=clocks.txt")["clocks"]
    rates = np.array([0, 3e-10, -7e-10])
    after = np.datetime64(clocks[0]["epoch_utc"]) - np.datetime64(truth["start_utc"])
    offsets_s = [0, 1.2345e-6, -0.61e-6] + rates * (after / np.timedelta64(1, "s"))
    assert abs(pulls(clocks, "offset_s", "offset_error_s", offsets_s)).max() < 4
    assert abs(pulls(clocks, "rate", "rate_error", rates)).max() < 4
    assert (clocks[1]["offset_error_s"] < 1e-9, clocks[1]["rate_error"] < 1e-11) == (True, True)

    fast_revis("correlate", *job, "--clock=@clocks.txt", "-o", "x.uvh5")
    again = search(fast_revis, "x.uvh5")["clocks"]
    assert abs(pulls(again, "residual_offset_s", "offset_error_s", 0)).max() < 2
    assert abs(pulls(again, "residual_rate", "rate_error", 0)).max() < 2
    assert abs(pulls(again, "offset_s", "offset_error_s", offsets_s)).max() < 4


def test_two_scans_that_end_within_an_integration(fast_revis):
    """The clock gains 60 ns between them."""
    sky = ["--source=10,60", "--source=100,70", "--pols=R", "--duration=0.11s"]
    fast_revis("simulate", "vdif", "-o", "in", "--antennas=2", "--clock=Ab=1us,1e-9", *sky)
    fast_revis("correlate", "--vex=in/sim.vex", "in", "--nchan=64", "-t20ms", "-o", "x.uvfits")
    found = search(fast_revis, "x.uvfits")
    entries = found["multiband"]
    assert [(entry["scan"], entry["source"]) for entry in entries] == [(1, "SIM1"), (2, "SIM2")]
    for entry in entries:
        want_hz = 1e-9 * entry["frequency_hz"]
        assert entry["rate_hz"] == pytest.approx(want_hz, abs=4 * entry["rate_error_hz"])
    clock = found["clocks"][1]
    assert clock["offset_s"] == pytest.approx(1.03006e-6, abs=4 * clock["offset_error_s"])


def test_clock_files_as_people_save_them(revis, data):
    def applied(*options, **status):
        done = revis(
            "correlate",
            *difx3(data, *options),
            "-o",
            "x.uvh5",
            "--dry-run",
            "--summary=-",
            **status,
        )
        return done.stderr if status else json.loads(done.stdout)["clocks"]

    want = applied("--clock=FD=-0.5us,2e-12,2021-09-14T09:00:00", "--clock=MK=0")
    assert (want[1]["offset_s"], want[1]["rate"]) == (-0.5e-6, 2e-12)
    line = " fd\t= -500 ns , +2 ps/s, 2021y257d09h00m00s # GPS"
    text = f"\ufeff# Revis clocks 1\r\n\r\nFD=9s\r\n{line}\r\nMK=0"
    Path("clocks").write_text(text, newline="")
    assert applied("--clock=@clocks") == want
    for text, words in [
        ("FD=0.5", "line 1: the offset must be a number with its unit"),
        ("\nFD=0,5us", "line 2: the rate"),
        ("FD=0,421", "the rate is more than"),
        ("FD=1us,0,14/09/2021", "the epoch"),
        ("FD=1us,0,2s", "the epoch"),
        ("FD 1us", "no station's code"),
        ("# revis clocks 2\nFD=1us", "newer revis"),
        ("# nothing", "holds no clocks"),
    ]:
        Path("clocks").write_text(text)
        assert words in applied("--clock=@clocks", status=2)


def test_an_mwa_source_away_from_the_phase_centre(fast_revis):
    """Also as pyuvdata rewrites it, with every baseline reversed."""
    fast_revis("simulate", "mwa", "-o", "in", "--duration=40ms")
    (source,) = json.loads(Path("in/truth.json").read_text())["sources"]
    centre = f"--phase-centre={source['ra_deg']},{source['dec_deg'] + 10}"
    fast_revis("correlate", "in", centre, "--duration=40ms", "-t20ms", "-c4", "-o", "m.uvh5")
    observation = open_strictly("m.uvh5")
    observation.select(antenna_nums=observation.telescope.antenna_numbers[::16])
    towards = observation.copy()
    towards.phase(ra=np.radians(source["ra_deg"]), dec=np.radians(source["dec_deg"]), cat_name="s")
    late_s = (observation.uvw_array - towards.uvw_array)[:, 2] / 299792458
    names = dict(
        zip(observation.telescope.antenna_numbers, observation.telescope.antenna_names, strict=True)
    )
    ends = zip(observation.ant_1_array, observation.ant_2_array, strict=True)
    want_s = {(names[a], names[b]): late for (a, b), late in zip(ends, late_s, strict=True)}
    observation.conjugate_bls("ant2<ant1")
    observation.write_uvh5("theirs.uvh5")
    observation.write_uvfits("theirs.uvfits")
    chosen = ",".join(sorted({name for pair in want_s for name in pair}))
    for path in "m.uvh5", "theirs.uvh5", "theirs.uvfits":
        fringes = search(fast_revis, path, "--pols=XX,YY", "--select-antennas", chosen)["fringes"]
        assert (len(fringes), column(fringes, "detected").all()) == (56, True)
        delays_s = np.array([want_s[tuple(fringe["baseline"])] for fringe in fringes])
        assert delays_s.std() > 30 * column(fringes, "delay_error_s").max()
        assert (
            abs((column(fringes, "delay_s") - delays_s) / column(fringes, "delay_error_s")).max()
            < 4
        )


def test_the_clock_errors_of_many_antennas_on_a_strong_source(fast_revis):
    """Half of each pull's variance is the reference's, and is common to all."""
    fast_revis("simulate", "mwa", "-o", "in", "--duration=40ms")
    (source,) = json.loads(Path("in/truth.json").read_text())["sources"]
    centre = f"--phase-centre={source['ra_deg']},{source['dec_deg']}"
    fast_revis("correlate", "in", centre, "--duration=40ms", "-t20ms", "-c8", "-o", "m.uvh5")
    clocks = search(fast_revis, "m.uvh5", "--pols=XX")["clocks"]
    assert len(clocks) == 128
    assert 0.5 < 2**0.5 * pulls(clocks, "offset_s", "offset_error_s", 0).std() < 1.1

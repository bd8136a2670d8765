"""Beams against our own visibilities, for every input, and in other programs' readers."""

import json
from pathlib import Path

import mwa
import numpy as np
import pytest
import solutions
import spectra
import your
from astropy.io import fits
from harness import run, tool
from long_jobs import INPUTS, legacy
from visibilities import read_uvh5

FLOATS = ["--output-bits=32", "--overwrite"]
TOWARDS = ["351.2,-25.1", "340.9,-31", "0.5,-20", "355,-40", "348,-27", "330,-15"]


def beam(revis, *arguments):
    """The values of each beam, as [time][product][channel], with frequency ascending."""
    summary = json.loads(revis("beam", *arguments, *FLOATS, "-o", "b.fil", "--summary=-").stdout)
    return [spectra.read(p)[1][..., ::-1] for p in summary["outputs"] if p.endswith(".fil")]


def phased_sum(revis, *arguments, weights=None, autos_only=False):
    """I, Q, U and V, with X as the first feed, from all ordered pairs."""
    revis("correlate", *arguments, "-o", "v.uvh5", "--overwrite")
    v = read_uvh5("v.uvh5")
    w = np.array([(weights or {}).get(name, 1) for name in v.names])
    is_auto = v.first == v.second
    pairs = w[v.first] * w[v.second] * np.where(is_auto, 0.5, 0 if autos_only else 1)
    sums = np.einsum("b,tbcp->ptc", pairs, v.values.astype(complex).conj())
    sums = np.pad(sums, [(0, 4 - len(sums)), (0, 0), (0, 0)])
    xx, yy, xy = 2 * sums[0].real, 2 * sums[1].real, sums[2] + sums[3].conj()
    used = w[v.first[is_auto]]
    scale = (used**2).sum() if autos_only else used.sum() ** 2
    return np.stack([xx + yy, xx - yy, 2 * xy.real, 2 * xy.imag], 1) / scale


def assert_close(got, want, tolerance=1e-4):
    np.testing.assert_allclose(got, want, atol=tolerance * abs(want).max())


@pytest.fixture
def job():
    """Two bands of noise from five tiles."""
    for channel in (109, 110):
        mwa.write_dat(mwa.noise(40, channel), channel=channel)
    tiles = mwa.write_metafits()
    return [".", "--duration=4ms", "--spectra=10", "-c4", mwa.selecting(tiles), "--no-flag-centre"]


def test_tied_beams_are_phased_sums_of_visibilities(revis, job):
    """The MWA's X is east-west, so its Q and V change sign."""
    pointings = [f"--pointing={place}" for place in TOWARDS]
    *tied, incoherent = beam(revis, *job, *pointings, "--incoherent", "--stokes=IQUV")
    signs = np.array([1, -1, 1, -1])[:, None]
    for values, place in zip(tied, TOWARDS, strict=True):
        assert_close(values, signs * phased_sum(revis, *job, f"--phase-centre={place}"), 1e-3)
    autos = phased_sum(revis, *job, f"--phase-centre={TOWARDS[0]}", autos_only=True)
    assert_close(incoherent, signs * autos)
    assert_close(beam(revis, *job, pointings[3])[0], tied[3][:, :1])


def test_solutions_and_weights(revis, job):
    jones = solutions.random_jones(1, 128, 32)
    jones[0, 2] = np.nan
    job += [f"--solutions={solutions.write_ocal('s.bin', jones)}", f"--phase-centre={TOWARDS[0]}"]
    Path("weights").write_bytes(b"Tile\tWeight\r\n\r\nt001\t0.5 # weak\r\n1007,2\r\n")
    [got] = beam(revis, *job, "--weights=weights")
    weights = {"T001": 0.5, "T007": 2, "T002": 0}
    assert_close(got, phased_sum(revis, *job, weights=weights)[:, :1], 1e-3)


def test_flagged_tiles_and_channels_are_left_out(revis, job):
    mwa.write_metafits(flagged=[7])
    job += [f"--phase-centre={TOWARDS[0]}", "-c1"]
    job.remove("-c4")
    [got] = beam(revis, *job, "--flag-edges=20kHz")
    want = phased_sum(revis, *job, weights={"T007": 0})[:, :1]
    want[..., np.isin(np.arange(256) % 128, [0, 1, 126, 127])] = 0
    assert_close(got, want, 1e-3)


FENGINES = ["sky/feng.pcap", "--receiver=l", "--sync-time=1542722400", "--nchan=4096"]
FENGINES += ["--antennas=sky/antennas.txt", "--phase-centre=298.43728,-26.53117"]
SIMULATED = {
    "mwax": [
        "sky",
        "--duration=40ms",
        "-t10ms",
        "-f40kHz",
        "--no-flag-centre",
        "--passband=none",
        "--phase-centre=33.47401,-22.59469",
    ],
    "spead": [*FENGINES, "--spectra=256"],
    "vdif": ["sky", "--raw", "--nchan=32", "--spectra=250"],
    "vdif --vlbi": [
        "sky",
        "--vex=sky/sim.vex",
        "--raw",
        "--nchan=32",
        "--duration=20ms",
        "--spectra=500",
    ],
}


@pytest.mark.parametrize("kind", SIMULATED)
def test_other_inputs_give_phased_sums(revis, fast_revis, kind):
    """The two programs renew their phases at different times, and --raw has its own scale."""
    fast_revis("simulate", *kind.split(), "-o", "sky", "--duration=40ms")
    [got] = beam(revis, *SIMULATED[kind])
    want = phased_sum(revis, *SIMULATED[kind])[:, :1]
    scale = got.mean() / want.mean() if "--raw" in SIMULATED[kind] else 1
    assert_close(got, want * scale, 5e-3)


def test_an_incoherent_beam_is_not_called_phased(revis, fast_revis):
    fast_revis("simulate", "spead", "-o", "sky", "--duration=10ms")
    job = ["beam", *FENGINES[:-1], "-o", "b.fil", "--overwrite"]
    tied = "--pointing=298.4,-26.5"
    for options, words in [
        (["--incoherent"], "incoherent"),
        ([tied], "phased"),
        ([tied, "--incoherent"], "phased and incoherent"),
    ]:
        assert f"antennas, {words}.\n" in revis(*job, *options).stderr
        assert f"mean powers, {words}\n" in revis(*job, *options, "--dry-run").stdout


def test_snr_grows_with_the_antennas(fast_revis):
    """In step with them when tied, and as their square root when not."""
    source = "--source=351,-25,0.001"
    pulse = "--burst=dm=0,time=0.05s,width=20ms,power=0.02"
    fast_revis("simulate", "mwa", "-o", "sky", "--duration=0.1s", source, pulse)
    names = fast_revis.inspect("sky")["antennas"]

    def snrs(count):
        job = ["sky", "--duration=0.1s", f"--select-antennas={','.join(names[:count])}"]
        beams = beam(fast_revis, *job, "--pointing=351,-25", "--incoherent", "--no-flag-start")
        series = [values[:, 0].sum(1) for values in beams]
        return np.array([(x[450:550].mean() - x[:250].mean()) / x[:250].std() for x in series])

    tied, incoherent = snrs(128) / snrs(32)
    assert tied == pytest.approx(4, rel=0.15) and incoherent == pytest.approx(2, rel=0.2)


@pytest.mark.parametrize("name", ["b.fil", "b.sf"])
def test_your_opens_the_beams(revis, job, name):
    job += ["--pointing=My source=23:24:48,-25:06:00", "--spectra=1"]
    job.remove("--spectra=10")
    [floats] = beam(revis, *job)
    revis("beam", *job, "-o", name, "--overwrite")
    file = your.Your(name)
    header, values = file.your_header, file.get_data(0, 40).astype(float)
    assert (header.source_name, header.nchans, header.nbits) == ("My source", 64, 8)
    assert (header.ra_deg, header.dec_deg) == pytest.approx((351.2, -25.1))
    assert header.tsamp == pytest.approx(1e-4) and header.tstart_utc.startswith(
        "2018-09-11T22:05:0"
    )
    np.testing.assert_allclose(file.chan_freqs[::-1] * 1e6, mwa.frequencies_hz([109, 110], 4))
    for chan in range(64):
        assert np.corrcoef(values[:, 63 - chan], floats[:, 0, chan])[0, 1] > 0.995
    assert revis("inspect", "--verify", name).returncode == 0


def test_psrfits_keeps_the_scale_of_every_product(revis, job):
    job += [f"--pointing={TOWARDS[0]}", "--stokes=IQUV"]
    [floats] = beam(revis, *job)
    revis("beam", *job, "-o", "b.sf")
    run(tool("fitsverify"), "-q", "-e", "b.sf")
    with fits.open("b.sf", checksum=True) as hdus:
        row, keys = hdus["SUBINT"].data[0], hdus["SUBINT"].header
        steps = row["DAT_SCL"].reshape(4, 64)
        values = (row["DATA"].reshape(-1, 4, 64) - keys["ZERO_OFF"]) * steps
        values += row["DAT_OFFS"].reshape(4, 64)
    assert (keys["POL_TYPE"], keys["NSTOT"]) == ("IQUV", 4)
    assert (abs(values[:4] - floats[..., ::-1]) <= 0.51 * steps).all()
    assert spectra.psrchive("psrstat", "-Qq", "-c", "nchan,npol", "b.sf").stdout.split() == [
        "64",
        "4",
    ]


def test_lost_data_become_the_usual_level(revis):
    packed = mwa.noise(2000)
    packed[500:900, :, :64] = 0
    packed[1500:1600] = 0
    mwa.write_dat(packed)
    mwa.write_metafits()
    revis("beam", ".", "--duration=0.2s", "-t1ms", "-c8", "--incoherent", "-o", "b.fil")
    series = spectra.read("b.fil")[1].mean((1, 2))
    assert abs(series - 128).max() < 20 and abs(series[50:90].mean() - 128) < 3
    assert (series[150:160] == 128).all()


def values_of(path):
    return (
        fits.getdata(path, "SUBINT").tobytes() if path.endswith("sf") else Path(path).read_bytes()
    )


@pytest.mark.parametrize("ending", ["fil", "sf"])
@pytest.mark.parametrize("name", ["legacy", "subfiles", "dumps", "heaps"])
def test_any_division_gives_the_single_runs_bits(revis, name, ending):
    random = np.random.default_rng([len(ending), *name.encode()])
    job = ["beam", *INPUTS[name](random), "--incoherent"]
    job += ["--bands=109,110"] if name == "legacy" else []
    revis(*job, "-j1", "-o", f"whole.{ending}")
    Path("pieces").mkdir()
    n_shards = int(random.integers(2, 5))
    for shard in range(n_shards):
        revis(*job, f"--shard={shard}/{n_shards}", "-j3", "--resume", "-o", f"pieces/b.{ending}")
    revis("merge", *Path("pieces").glob(f"*.{ending}"), "-o", f"merged.{ending}")
    for number in ("000", "001"):
        merged, whole = (f"{stem}_beam{number}.{ending}" for stem in ("merged", "whole"))
        assert values_of(merged) == values_of(whole)
        revis("inspect", "--verify", merged)


def test_a_changed_byte_is_found(revis, job):
    revis("beam", *job, "--incoherent", "-o", "b.fil")
    data = bytearray(Path("b.fil").read_bytes())
    data[-9] ^= 1
    Path("b.fil").write_bytes(data)
    assert "b.fil" in revis("inspect", "--verify", "b.fil", status=3).stderr


@pytest.mark.parametrize(
    "text",
    [
        "351.2 -25.1\nB 340.9 -31\n",
        "\ufeffRA,Dec\r\n23:24:48,-25:06:00\r\n\r\n# next\r\nB,22:43:36,-31:00:00",
        "23 24 48\t-25 06 00\nB\t22h43m36s\t-31d00m00s\n",
    ],
)
def test_lists_of_pointings(revis, job, text):
    Path("list").write_text(text, newline="")
    done = revis("beam", *job, "--pointings=list", "-o", "b.fil", "--dry-run", "--summary=-")
    beams = json.loads(done.stdout)["beams"]
    assert [b["name"] for b in beams] == ["J2324-2506", "B"]
    places = [b[key] for b in beams for key in ("ra_deg", "dec_deg")]
    assert places == pytest.approx([351.2, -25.1, 340.9, -31])


@pytest.mark.parametrize(
    ("options", "text", "status", "words"),
    [
        (["--pointings=list"], "1 2\n1 2 3 4\n", 3, "list, line 2: expected [NAME] RA DEC"),
        (["--pointings=list"], "name,Dec,RA\nA,22,33\n", 3, "Dec before RA"),
        (["--pointings=list"], "33,5\t22\n", 3, "decimal comma"),
        (["--pointings=list"], "# nothing\n", 3, "lists nothing"),
        (["--incoherent", "--weights=list"], "T999 1\n", 3, "no antenna has the name"),
        (["--incoherent", "--weights=list"], "T001 -1\n", 3, "a weight from 0"),
        (["--incoherent", "--bands=109,187"], "", 2, "are not adjacent"),
        (["--incoherent", "--bands=109", "-o", "b.uvh5"], "", 2, ".fil or .sf"),
        (["--bands=109"], "", 2, "Give --pointing"),
    ],
)
def test_refusals(revis, options, text, status, words):
    Path("list").write_text(text)
    job = legacy(np.random.default_rng(0))[:-1]
    job += [] if any("--bands" in option for option in options) else ["--bands=109"]
    assert words in revis("beam", *job, "-o", "b.fil", *options, status=status).stderr
    assert not list(Path().glob("b.*"))

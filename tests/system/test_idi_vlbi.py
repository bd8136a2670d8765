"""Correlated VLBI scans, as casacore imports them: against DiFX, and against the simulated sky."""

import json
import os
from pathlib import Path

import casa
import numpy as np
import pytest
from astropy.io import fits
from test_vlbi_outputs import open_with_pyuvdata

PRODUCTS = ["RR", "LL", "RL", "LR"]
LIGHT_M_S = 299792458


def correlate_difx3(revis, folder, path):
    job = ["--vex", folder / "sima.vex", "--im", folder / "sima.im", *folder.glob("*.vdif")]
    revis(
        "correlate",
        *job,
        "--start=2021-09-14T09:17:43",
        "--nchan=128",
        "-t64ms",
        "--pcal",
        "-o",
        path,
    )
    return path


def test_casacore_gets_what_difx_gives(revis, data):
    folder = data / "vdif" / "difx3"
    ours = casa.read(correlate_difx3(revis, folder, "out.idifits"))
    difx = dict(np.load(folder / "sima_difx.npz"))
    assert np.abs(ours.freqs_hz - difx["frequency"][::-1]).max() < 1e-4
    assert [name.upper() for name in ours.column("ANTENNA", "NAME")] == list(difx["stations"])
    calc = dict(line.split(":", 1) for line in (folder / "sima.calc").read_text().splitlines())
    places_m = [[float(calc[f"TELESCOPE {i} {axis} (m)"]) for axis in "XYZ"] for i in range(3)]
    assert np.abs(ours.column("ANTENNA", "POSITION") - places_m).max() < 1e-3
    assert ours.column("FIELD", "NAME") == ["3C454.3"]
    direction = ours.column("FIELD", "PHASE_DIR")[0, 0] % (2 * np.pi)
    assert direction == pytest.approx(
        [float(calc[f"SOURCE 0 {key}"]) for key in ("RA", "DEC")], abs=1e-12
    )

    whole = np.flatnonzero(difx["weight"] > 0.999)
    assert len(whole) == 4 * 6 * 2 * 4
    mjd_s, pairs = (
        86400.0 * difx["mjd"] + difx["seconds"],
        np.stack(divmod(difx["baseline"], 256), 1) - 1,
    )
    for i in whole:
        [row] = np.flatnonzero(
            (abs(ours.mjd_s - mjd_s[i]) < 2e-6) & (ours.pairs == pairs[i]).all(1)
        )
        spectrum = ours.values[row].reshape(2, 128, 4)[
            1 - difx["band"][i], :, PRODUCTS.index(difx["pol"][i])
        ]
        wanted = difx["vis"][i]
        scale = np.linalg.norm(spectrum) / np.linalg.norm(wanted)
        assert np.linalg.norm(spectrum - scale * wanted) < 1e-3 * np.linalg.norm(spectrum)
        if pairs[i, 0] != pairs[i, 1]:  # DiFX's are not yet coefficients
            assert scale == pytest.approx(1 / (4.3048 * 0.882518), rel=0.01)
        np.testing.assert_allclose(ours.uvw_m[row], -difx["uvw"][i], rtol=1e-7)
        assert ours.interval_s[row] == pytest.approx(0.064)


def read_pcal(path):
    """{(MJD, letter, MHz): tone} of DiFX's text."""
    tones = {}
    for words in (line.split() for line in path.read_text().splitlines() if line[0] != "#"):
        for at in range(6, len(words), 4):
            mhz, letter, *parts = words[at : at + 4]
            tones[round(float(words[1]), 8), letter, float(mhz)] = complex(*map(float, parts))
    return tones


def test_phase_cal_has_the_tones_of_the_text(fast_revis, data):
    folder = data / "vdif" / "difx3"
    with fits.open(correlate_difx3(fast_revis, folder, "out.idifits")) as file:
        rows, codes = file["PHASE-CAL"].data, file["ARRAY_GEOMETRY"].data["ANNAME"]
    for number, code in enumerate(codes, 1):
        table = {
            (round(59471 + row["TIME"], 8), letter, hz / 1e6): complex(re, im)
            for row in rows[rows["ANTENNA_NO"] == number]
            for pol, letter in enumerate("RL", 1)
            for hz, re, im in zip(
                *(row[f"PC_{key}_{pol}"] for key in ("FREQ", "REAL", "IMAG")), strict=True
            )
        }
        [ours] = (
            path
            for path in Path().rglob("*PCAL_*")
            if path.name.upper().endswith(code.strip().upper())
        )
        assert table == pytest.approx(read_pcal(ours), abs=1e-6)
        difx = read_pcal(folder / f"PCAL_59471_033463_{code.strip().upper()}")
        sound = sorted(difx)[16:64]  # DiFX's first line is wrong, and its last is short
        assert max(abs(table[key] - difx[key]) for key in sound) < 1e-4


@pytest.mark.parametrize("pols", ["RL", "Y"])
def test_scans_of_sources_off_centre_in_every_format(fast_revis, pols):
    sky = ["--scans=4", f"--pols={pols}", "--offset=2mas,-1mas", "--duration=64ms"]
    fast_revis("simulate", "vdif", "-o", "sky", *sky)
    truth = json.loads(Path("sky/truth.json").read_text())
    os.remove("sky/sim_Ab_No0002.vdif")
    for kind in ("uvh5", "uvfits", "idifits"):
        fast_revis(
            "correlate",
            "--vex=sky/sim.vex",
            "sky",
            "--nchan=32",
            "-c8",
            "-t32ms",
            "-o",
            f"out.{kind}",
        )

    tables = {fast_revis("fringe", f"out.{kind}").stdout for kind in ("uvfits", "idifits")}
    assert len(tables) == 1 and "scan 4: SIM1" in tables.pop()

    idi, uvfits = casa.read("out.idifits"), casa.read("out.uvfits")
    whole, uvw_error_m = open_with_pyuvdata("out.uvh5")
    assert 1 < uvw_error_m < 1.1e-4 * np.linalg.norm(whole.uvw_array, axis=1).max()
    present = ~whole.flag_array.all(axis=(1, 2))
    assert (len(present), present.sum()) == (4 * 2 * 10, 4 * 2 * 10 - 2 * 4)
    assert np.array_equal(open_with_pyuvdata("out.uvfits")[0].data_array, whole.data_array[present])
    for ours in (idi, uvfits):
        assert np.array_equal(ours.values, whole.data_array[present].conj())
        assert np.abs(ours.freqs_hz.ravel() - whole.freq_array).max() < 1e-4
        np.testing.assert_allclose(ours.uvw_m, -whole.uvw_array[present], rtol=1e-7)
        assert list(ours.fields[ours.pairs.sum(1) == 0][::2]) == [
            scan["source"] for scan in truth["scans"]
        ]

    cross = idi.pairs[:, 0] != idi.pairs[:, 1]
    turns = np.outer(idi.uvw_m[cross, :2] @ truth["offset_rad"], idi.freqs_hz) / LIGHT_M_S
    centred = (idi.values[cross, :, 0] * np.exp(-2j * np.pi * turns)).mean(axis=1)
    assert np.abs(turns).max() > 1
    assert np.abs(np.angle(centred, deg=True)).max() < 5
    power = 0.1 if pols == "RL" else 0.1 * (1 - 0.3 * np.cos(np.radians(40)))
    assert np.abs(centred).mean() == pytest.approx(power / (1 + power), rel=0.05)


def test_raw_sums_without_positions_say_so(revis, data):
    channels = (
        "channels = 8420.49 MHz, upper, 4 MHz, R L\nchannels = 8404.75 MHz, lower, 4 MHz, R L"
    )
    Path("a.ini").write_text(
        f"[source]\nra = 10\ndec = 20\n[defaults]\n{channels}\n[station BR]\n[station FD]"
    )
    inputs = [f"{code}={data}/vdif/difx3/sima_{code}.vdif" for code in ("BR", "FD")]
    job = ["correlate", "--setup=a.ini", *inputs, "--raw", "--nchan=8", "--duration=8ms", "-o"]
    revis(*job, "out.uvh5")
    whole, uvw_error_m = open_with_pyuvdata("out.uvh5")
    [source] = whole.phase_center_catalog.values()
    assert (source["cat_type"], whole.extra_keywords["PLACEHLD"], uvw_error_m) == (
        "unprojected",
        1,
        0,
    )
    for path in ("out.uvfits", "out.idifits"):
        revis(*job, path)
        assert (fits.getval(path, "PLACEHLD"), fits.getval(path, "RAWSUMS")) == (1, 1)
        assert np.array_equal(casa.read(path).values, whole.data_array.conj())

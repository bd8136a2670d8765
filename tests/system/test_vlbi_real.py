"""The VLBI correlator against DiFX and CorrelX."""

import re

import h5py
import numpy as np
import pytest
from visibilities import read_uvh5

import vlbi

DIFX_PRODUCTS = ["RR", "LL", "RL", "LR"]


def correlate_sima(revis, data, *options, im=True):
    folder = data / "vdif" / "difx3"
    model = ["--im", folder / "sima.im"] if im else []
    job = ["--vex", folder / "sima.vex", *model, "--nchan=128", "-t", "64ms", "-o", "out.uvh5"]
    summary = revis.correlate(*job, *sorted(folder.glob("*.vdif")), *options)
    return summary, read_uvh5("out.uvh5")


def difx_result(data, name="sima_difx.npz"):
    """In the layout and signs of read_uvh5(): values, weights, and uvw [time][baseline]."""
    rows = np.load(data / "vdif" / "difx3" / name)
    pairs = [256 * a + b for a in (1, 2, 3) for b in range(a, 4)]
    values, weights = np.zeros((5, 6, 2, 128, 4), complex), np.zeros((5, 6, 2, 128, 4))
    uvw = np.zeros((5, 6, 3))
    times = np.unique(rows["seconds"], return_inverse=True)[1]
    keys = ("baseline", "band", "pol", "vis", "weight", "uvw")
    for time, pair, band, pol, vis, weight, place in zip(
        times, *(rows[k] for k in keys), strict=True
    ):
        at = (time, pairs.index(pair), 1 - band, slice(None), DIFX_PRODUCTS.index(pol))
        values[at], weights[at], uvw[at[:2]] = vis.conj(), weight, place
    return values.reshape(5, 6, 256, 4), weights.reshape(5, 6, 256, 4), uvw


def worst_error(ours, theirs):
    """The norm of the difference over that of the spectrum, in integrations 0 to 3."""
    ours, theirs = (x[:4].reshape(4, 6, 2, 128, 4) for x in (ours, theirs))
    return (np.linalg.norm(ours - theirs, axis=3) / np.linalg.norm(theirs, axis=3)).max()


def coefficients(values, out, efficiency):
    bands = values.reshape(5, 6, 2, 128, 4)
    rms = np.sqrt(bands[:, out.first == out.second, ..., :2].real.mean(3, keepdims=True))
    divisors = rms[:, out.first][..., [0, 1, 0, 1]] * rms[:, out.second][..., [0, 1, 1, 0]]
    divisors *= efficiency
    divisors[:, out.first == out.second, ..., :2] /= efficiency
    return (bands / divisors).reshape(values.shape)


@pytest.mark.parametrize("has_clocks", [True, False])
def test_sums_weights_and_uvw_are_difxs(revis, data, has_clocks):
    clocks = [] if has_clocks else ["--clock", "fd=0"]
    _, out = correlate_sima(revis, data, "--raw", *clocks)
    values, weights, uvw = difx_result(
        data, "sima_difx.npz" if has_clocks else "sima_difx_noclock.npz"
    )
    assert worst_error(out.values / (2000 * 256), values) < 1e-5
    np.testing.assert_allclose(out.weights, weights, atol=2e-3)
    frequencies = np.load(data / "vdif" / "difx3" / "sima_difx.npz")["frequency"]
    np.testing.assert_allclose(out.freqs_hz, frequencies[::-1].ravel(), rtol=1e-15)
    seconds = (out.times_jd - 2459471.5) * 86400
    np.testing.assert_allclose(seconds, 33463.032 + 0.064 * np.arange(5), atol=5e-5)
    with h5py.File("out.uvh5") as file:
        np.testing.assert_allclose(file["Header/uvw_array"][:].reshape(5, 6, 3), uvw, atol=1e-3)


@pytest.mark.parametrize(("options", "efficiency"), [([], 0.882518), (["--no-van-vleck"], 1)])
def test_coefficients_are_difxs_normalised(revis, data, options, efficiency):
    _, out = correlate_sima(revis, data, *options)
    assert worst_error(out.values, coefficients(difx_result(data)[0], out, efficiency)) < 1e-4
    if not options:  # the truth that the voltages were made with
        inner = out.values[:4, out.first != out.second].reshape(4, 3, 2, 128, 4)[..., 8:120, :2]
        assert abs(inner.mean()) == pytest.approx(0.294, abs=0.001)


def test_tones_are_difxs(revis, data):
    summary, _ = correlate_sima(revis, data, "--pcal")
    for code in ("BR", "FD", "MK"):
        name = f"PCAL_59471_033463_{code}"
        assert name in summary["outputs"]
        (header, ours), (want_header, theirs) = (
            vlbi.read_pcal(p) for p in (name, data / "vdif" / "difx3" / name)
        )
        assert header[1:] == want_header[1:]
        assert [row[0] for row in ours] == [row[0] for row in theirs]
        for got, want in zip(ours[1:4], theirs[1:4], strict=True):
            np.testing.assert_array_equal(got[1], want[1])
            np.testing.assert_array_equal(got[2], want[2])
            np.testing.assert_allclose(got[3], want[3], rtol=2e-5)


def test_the_built_in_model_finds_the_same_fringe(revis, data):
    _, out = correlate_sima(revis, data, "--no-van-vleck", im=False)
    theirs = coefficients(difx_result(data)[0], out, 1)
    cross = out.first != out.second
    ours, theirs = (x[:4, cross, :, :2].mean(0).reshape(3, 2, 128, 2) for x in (out.values, theirs))
    delays_s = np.linspace(-10e-9, 10e-9, 201)
    ramps = np.exp(2j * np.pi * np.outer(delays_s, np.arange(128) * 31250))
    peaks = abs(np.einsum("dk,abkp->dabp", ramps, ours)) / 128
    np.testing.assert_allclose(peaks.max(0), abs(theirs.mean(2)), rtol=0.01)
    assert abs(delays_s[peaks.argmax(0)]).max() < 2e-9


def correlx_spectra(data):
    pattern = r"px-0\.(\d)-1\.(\d)-a\.(\d+)\.0\.\d+-"
    for line in (data / "vdif" / "vgos" / "OUT_s0_v0.out").read_text().splitlines():
        if match := re.match(pattern, line):
            yield *map(int, match.groups()), np.array([complex(v) for v in line.split()[-128:]])


@pytest.mark.parametrize("as_listed", [False, True])
def test_vgos_spectra_are_correlxs(revis, data, as_listed):
    job, bands_hz = vlbi.vgos(data, as_listed=as_listed)
    job += ["--ascending", "all"] if as_listed else []
    revis.correlate(
        *job, "--start", vlbi.VGOS_START, "--spectra=467", "--no-van-vleck", "-o", "out.uvh5"
    )
    out = read_uvh5("out.uvh5")
    references = list(correlx_spectra(data))
    assert len(references) == 128
    for p, q, band, want in references:
        first = np.argmin(abs(out.freqs_hz - bands_hz[band]))
        got = out.values[0, 1, first : first + 128, vlbi.PRODUCTS.index((p, q))].conj() / 128
        overlap = np.vdot(want, got) / (np.linalg.norm(got) * np.linalg.norm(want))
        assert abs(overlap) > 0.9999
        assert abs(np.angle(overlap, deg=True)) < 0.2
        assert np.linalg.norm(got) == pytest.approx(np.linalg.norm(want), rel=0.005)


def test_vgos_tones_are_the_readmes(revis, data):
    job, _ = vlbi.vgos(data)
    revis.correlate(*job, "--pcal", "-o", "out.idifits")
    readme = (data / "vdif" / "README.md").read_text()
    for code in ("GS", "K2"):
        amplitudes, phases = (
            np.array(re.search(rf"\| {code} {name} \|(.*)\|", readme)[1].split("|"), float)
            for name in ("amplitude", "phase, degrees")
        )
        [(_, mhz, pols, values)] = vlbi.read_pcal(f"PCAL_57350_068255_{code}")[1]
        assert list(mhz[0]) == list(range(3450, 3485, 5))
        assert pols[0, 0] == "X"
        assert abs(np.angle(values[0] * np.exp(1j * np.radians(phases)), deg=True)).max() < 0.2
        np.testing.assert_allclose(abs(values[0]) / np.sqrt(2 * 4.29), amplitudes, rtol=0.03)

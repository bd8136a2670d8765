"""The gridder and degridder against direct sums; weights, cubes and bad input."""

import json
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from harness import run, tool
from imaging import (
    START_JD,
    XX,
    YY,
    Table,
    direct_image,
    directions,
    make_image,
    predict,
    relative_error,
    write_model,
)

pytestmark = pytest.mark.filterwarnings("error::astropy.wcs.FITSFixedWarning")


def assert_matches(image, stokes, size=32, scale_deg=1.0, accuracy=1e-4):
    assert relative_error(image, direct_image(*stokes, directions(size, scale_deg))) < accuracy


def verified_wcs(path="out.fits"):
    assert "verification OK" in run(tool("fitsverify"), "-q", path).stdout
    return WCS(fits.getheader(path))


@pytest.mark.parametrize("accuracy", [0.1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6])
def test_both_ways_match_a_direct_sum(fast_revis, accuracy):
    """The model's one source is in the corner, where errors are greatest."""
    table, size, scale_deg = Table(150, uvw_m=(200, 200, 300)), 90, 0.25
    option = f"--accuracy={accuracy}"
    image, summary = make_image(fast_revis, table.write(), option, size=size, scale_deg=scale_deg)
    assert summary["n_w_planes"] > summary["support"] + 4
    assert_matches(image, table.stokes(), size, scale_deg, accuracy)

    model = np.zeros((size, size))
    model[0, 0] = 1
    write_model(model, scale_deg)
    want = np.exp(2j * np.pi * table.uvw @ directions(size, scale_deg)[0, 0])
    got = predict(fast_revis, option)[..., XX]
    assert relative_error(got[~table.is_auto], want[~table.is_auto]) < accuracy


@pytest.mark.parametrize(
    ("size", "scale_deg", "uvw_m", "kernel"),
    [
        (16, 1, (55, 55, 0), "auto"),  # to the edge of the grid, and flat
        (52, 1, (55, 55, 60), "c"),
        (48, 3, (18, 18, 5), "auto"),  # beyond the horizon
        (32, 1e-7, (4e8, 4e8, 4e8), "auto"),
    ],
)
def test_other_shapes(revis, size, scale_deg, uvw_m, kernel):
    table = Table(200, uvw_m=uvw_m)
    image, _ = make_image(revis, table.write(), "--kernel", kernel, size=size, scale_deg=scale_deg)
    assert_matches(image, table.stokes(), size, scale_deg)


@pytest.mark.parametrize("kernel", ["auto", "c"])
def test_the_degridder_is_the_adjoint(revis, kernel):
    """To far better than the accuracy, so they are not just two approximations of one sum."""
    table, options = Table(), ["--accuracy=0.1", "--kernel", kernel]
    model = np.random.default_rng(2).normal(size=(32, 32)).astype("f4")
    write_model(model)
    image, _ = make_image(revis, table.write(), *options)
    _, values, weights = table.stokes()
    table.values = predict(revis, *options)
    _, predicted, _ = table.stokes()
    difference = np.vdot(model, image) - np.vdot(predicted, weights * values).real / weights.sum()
    assert abs(difference) < 1e-6 * np.linalg.norm(model) * np.linalg.norm(image)


def test_batches_and_crowded_tiles_give_the_same_bits_on_any_threads(fast_revis):
    table = Table(1400, 150e6 + 1e4 * np.arange(500))
    table.write(chunks=(500, 70, 4))
    image, summary = make_image(fast_revis, "in.uvh5", "-j1")
    assert summary["n_visibilities"] > 1 << 19  # a batch
    want = direct_image(*table.stokes(), directions(32, 1)[3::9, 5::13])
    assert relative_error(image[3::9, 5::13], want) < 1e-4
    again, summary = make_image(fast_revis, "in.uvh5", "-j5", "--memory=160MiB")
    assert summary["n_threads"] == 5
    assert again.tobytes() == image.tobytes()

    table = Table(2100, 150e6 + 1e4 * np.arange(260))
    table.write()
    write_model(np.diag(np.arange(32) == 5) * 1.0)
    values = predict(fast_revis, "-j1")
    want = np.exp(2j * np.pi * table.uvw @ directions(32, 1)[5, 5])
    assert abs(values[..., YY] - want).max() < 3e-4
    assert predict(fast_revis, "-j3").tobytes() == values.tobytes()


@pytest.mark.parametrize("robust", [None, -0.5, 0, 1])
def test_uniform_and_robust_weights_and_the_psf(revis, robust):
    table = Table()
    uvw, values, weights = table.stokes()
    cells = np.rint(uvw[:, :2] * np.radians(32))
    together = (cells[:, None] == cells).all(-1) | (cells[:, None] == -cells).all(-1)
    density = together @ weights
    if robust is None:
        option, weights = "--weight=uniform", weights / density
    else:
        slope = (5 * 10.0**-robust) ** 2 / np.average(density, weights=weights)
        option, weights = f"--robust={robust}", weights / (1 + slope * density)
    image, _ = make_image(revis, table.write(), option, "--psf=psf.fits")
    assert_matches(image, (uvw, values, weights))
    assert_matches(fits.getdata("psf.fits")[0, 0], (uvw, 1, weights))
    verified_wcs("psf.fits")


def test_the_beam_has_the_shape_of_the_psf_at_its_peak(fast_revis):
    table = Table(uvw_m=(12, 4, 0))
    table.uvw_m[:, 1] += table.uvw_m[:, 0]
    make_image(fast_revis, table.write(), "--psf=psf.fits", "--accuracy=1e-6", scale_deg=0.1)
    psf, header = fits.getdata("psf.fits", header=True)
    east, north, _ = np.degrees(directions(32, 0.1)).transpose(2, 0, 1)
    along = (north + 1j * east) * np.exp(-1j * np.radians(header["BPA"]))
    beam = 0.5 ** (4 * (along.real / header["BMAJ"]) ** 2 + 4 * (along.imag / header["BMIN"]) ** 2)
    assert header["BMAJ"] > 3 * header["BMIN"]
    assert relative_error(1 - psf[0, 0, 14:19, 14:19], 1 - beam[14:19, 14:19]) < 0.01


def test_what_is_left_out_is_counted(revis):
    table = Table(uvw_m=(90, 90, 10))
    table.values[table.flags] = table.values[table.is_auto] = 1e9
    table.values[5, :, XX] = np.nan
    table.weights[6, :, YY] = 0
    stokes = table.stokes(abs(table.uvw[..., :2]).max(-1) < 0.5 / np.radians(1))
    image, summary = make_image(revis, table.write(vis_units="Jy"))
    assert_matches(image, stokes)

    n_good, header = len(table.stokes()[0]), fits.getheader("out.fits")
    assert summary["n_visibilities"] == header["NVIS"] == len(stokes[0])
    assert summary["n_too_long"] == header["NTOOLONG"] == n_good - len(stokes[0]) > 0
    assert summary["n_flagged"] == header["NFLAGGED"] == 270 * 3 - n_good
    assert "finer than two pixels" in summary["notes"][-1]
    assert header["BUNIT"] == "JY/BEAM"
    assert json.loads("".join(header["HISTORY"]))["inputs"] == ["in.uvh5"]


@pytest.mark.parametrize("codes", [[-3, -2, -4, -1], [-6], [1]])
def test_other_products(revis, codes):
    table = Table()
    for name in ("values", "weights", "flags"):
        setattr(table, name, getattr(table, name)[..., : len(codes)])
    image, summary = make_image(revis, table.write(polarization_array=codes))
    for name in ("values", "weights", "flags"):
        setattr(table, name, getattr(table, name)[..., [1, 3] if len(codes) > 1 else [0, 0]])
    assert_matches(image, table.stokes())
    assert any("one parallel hand" in note for note in summary["notes"]) == (codes == [-6])


def test_a_cube_of_intervals_and_bands(revis):
    """The rows are in no order, the channels descend, and one interval has no data."""
    table = Table(freqs_hz=[153e6, 152e6, 151e6, 150e6])
    table.steps = np.random.default_rng(3).choice([0, 1, 2, 3, 6], 300)
    cube, summary = make_image(revis, table.write(), "-t4s", "-f2MHz", "--png=out.png")
    assert cube.shape == (4, 2, 32, 32)
    assert np.isnan(cube[2]).all()
    assert len(summary["images"]) == 6
    for facts in summary["images"]:
        interval, band = facts["interval"], facts["band"]
        wanted = (table.steps[:, None] // 2 == interval) & ((table.freqs_hz > 151e6) == band)
        assert_matches(cube[interval, band], table.stokes(wanted))
        assert facts["peak"]["value"] == pytest.approx(cube[interval, band].max())
    assert summary["peak"]["value"] == pytest.approx(np.nanmax(cube))
    _, hz, _, when = verified_wcs().pixel_to_world(0, 0, 1, 0, 3)
    assert hz.to_value("Hz") == pytest.approx(152.5e6, abs=1)
    assert abs(when.jd - START_JD - 14 / 86400) < 1e-4 / 86400


@pytest.mark.parametrize(("last_hz", "axis"), [(170e6, "FREQ"), (177e6, "BAND")])
def test_several_files(revis, last_hz, axis):
    Path("bands").mkdir()
    Path("bands/notes.txt").write_text("not visibilities")
    firsts_hz = [150e6, 160e6, last_hz]
    tables = [Table(100, [hz, hz + 1e6], seed=i) for i, hz in enumerate(firsts_hz)]
    for i, table in enumerate(tables):
        table.write(f"bands/{2 - i}.uvh5")
    image, _ = make_image(revis, "bands")
    parts = zip(*(table.stokes() for table in tables), strict=True)
    assert_matches(image, [np.concatenate(part) for part in parts])

    cube, _ = make_image(revis, "bands", "--per-band")
    for image, table in zip(cube, tables, strict=True):
        assert_matches(image, table.stokes())
    wcs, header = verified_wcs(), fits.getheader("out.fits")
    assert header["CTYPE3"] == axis
    centre_hz = header["FREQ0003"] if axis == "BAND" else wcs.wcs_pix2world(0, 0, 2, 0, 0)[2]
    assert centre_hz == last_hz + 0.5e6


def test_a_model_of_any_shape_with_planes_in_frequency(revis):
    table = Table(100, uvw_m=(300, 300, 30))  # finer than the pixels
    table.write()
    model = np.random.default_rng(4).normal(size=(1, 2, 7, 20))
    model[0, 0, 1, 2] = np.nan
    axis = {"CTYPE3": "FREQ", "CRVAL3": 153e6, "CRPIX3": 2, "CDELT3": 3e6}
    write_model(model, CRPIX1=15, CRPIX2=-2, **axis)
    values = predict(revis)
    fringes = np.exp(2j * np.pi * table.uvw @ directions(32, 1)[19:26, 2:22].reshape(-1, 3).T)
    want = (fringes * np.nan_to_num(model).reshape(2, -1)[[0, 0, 1]]).sum(-1)
    assert relative_error(values[..., XX], want) < 1e-4
    assert (values[..., XX] == values[..., YY]).all()
    assert not values[..., 2:].any()
    assert not values[table.is_auto].imag.any()


def assert_refused(revis, status, words, *arguments):
    before = set(Path().iterdir())
    assert words in revis("image", *arguments, status=status).stderr
    assert set(Path().iterdir()) == before


def test_one_source_of_several(revis):
    table = Table()
    ids = 7 + table.steps % 2
    with h5py.File(table.write(phase_center_id_array=ids, cat_name="3C 84"), "r+") as file:
        catalogue = file["Header/phase_center_catalog"]
        catalogue.copy("7", "8")
        catalogue["8/cat_name"][()], catalogue["8/cat_lat"][()] = "Vela", -0.75
    pixels, summary = make_image(revis, "in.uvh5", "--source=vela")
    want = direct_image(*table.stokes((ids == 8)[:, None]), directions(32, 1))
    assert relative_error(pixels, want) < 1e-4
    assert summary["phase_centre"]["dec_deg"] == pytest.approx(np.degrees(-0.75))
    assert_refused(revis, 3, "--source (3C 84, Vela)", "in.uvh5", "-o", "o.fits")
    assert_refused(revis, 2, "one of: 3C 84, Vela", "in.uvh5", "-o", "o.fits", "--source=Crab")


def test_bad_input(revis):
    table = Table()
    for header, words in [
        ({"cat_type": "unprojected"}, "--phase-centre"),
        ({"cat_frame": "galactic"}, "--phase-centre"),
        ({"phase_center_id_array": 7 + table.steps}, "several phase centres"),
        ({"uvw_array": None}, "uvw_array"),
        ({"uvw_array": table.uvw_m[:, :2]}, "uvw_array"),
        ({"uvw_array": table.uvw_m * np.nan}, "impossible uvw"),
        ({"uvw_array": table.uvw_m * 0}, "no baseline"),
        ({"freq_array": [0, 1e6, 2e6]}, "sky frequencies"),
        ({"polarization_array": [-7, -8, -3, -4]}, "no Stokes I"),
        ({"ant_2_array": np.zeros(300, int)}, "is flagged or has no weight"),
    ]:
        assert_refused(revis, 3, words, table.write(**header), "-o", "o.fits", "--png=o.png")
    table.write()
    assert_refused(revis, 3, "from that of", "in.uvh5", table.write("b.h5", cat_lon=1), "-oo.fits")
    Path("cut").write_bytes(Path("in.uvh5").read_bytes()[:9000])
    Path("text").write_text("words")
    Path("empty").mkdir()
    for name, words in [("cut", "to its end"), ("text", "neither UVH5"), ("empty", "empty")]:
        assert_refused(revis, 3, words, name, "-o", "o.fits")


def test_bad_options(revis):
    Table().write()
    Table(uvw_m=(1, 1, 1e7)).write("deep.uvh5")
    Path("taken").write_text("mine")
    for options, words in [
        ("--size=33", "even number"),
        ("--scale=1", "1arcmin"),
        ("--accuracy=1e-9", "from 1e-06"),
        ("--weight=uniform --robust=0", "only one"),
        ("-t1s", "2 s apart"),
        ("--size=32768 --memory=1GiB", "--memory allows 1 GiB"),
        ("deep.uvh5 --scale=1deg", "w-planes"),
        ("--psf=o.fits", "two outputs"),
        ("--psf=in.uvh5 --overwrite", "never replaced"),
        ("--png=taken", "--overwrite"),
        ("-o o.uvh5", "--predict"),
        ("--predict=m.fits --size=64", "Leave out"),
    ]:
        assert_refused(revis, 2, words, "in.uvh5", "-o", "o.fits", *options.split())


def test_bad_models(revis):
    Table().write()
    job, flat = ["in.uvh5", "--predict=model.fits", "-o", "o.uvh5"], np.ones((32, 32))
    for pixels, keys, words in [
        (flat, {"CRVAL2": -59}, "1 pixels from the phase centre"),
        (flat, {"CTYPE1": "RA---TAN"}, "RA---SIN"),
        (flat, {"CDELT1": 1}, "east to the left"),
        (flat, {"CROTA2": 3}, "rotated"),
        (flat, {"CRPIX1": 16.5}, "whole numbers"),
        (flat, {"CRPIX1": 1e12}, "Crop it"),
        (np.ones((2, 32, 32)), {"CTYPE3": "STOKES"}, "not FREQ"),
    ]:
        write_model(pixels, **keys)
        assert_refused(revis, 3, words, *job)
    model = Path(write_model(flat))
    assert_refused(revis, 2, "one file", *job, Table().write("b.uvh5"))
    assert_refused(revis, 2, "with .uvh5", *job, "-o", "o.fits")
    whole = model.read_bytes()
    for damaged in (whole[:9000], whole.replace(b"         32", b" 2000000000", 1)):
        model.write_bytes(damaged)
        assert_refused(revis, 3, "cut short", *job)


def test_a_signal_leaves_nothing(fast_revis):
    job = [Table(2000, uvw_m=(200, 200, 2e4)).write(), "-oo.fits", "--size=1024", "--scale=4'"]
    with subprocess.Popen([fast_revis.path, "image", "-q", *job]) as child:
        while child.poll() is None and not Path("o.fits.partial").exists():
            time.sleep(0.01)
        child.send_signal(signal.SIGTERM)
    assert child.returncode == 75
    assert list(Path().iterdir()) == [Path("in.uvh5")]

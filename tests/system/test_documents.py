"""The commands of the README and the manual, typed as they stand.

A document that speaks of the reader's own data has a test here that lays out small stand-ins under
those names. The last test follows every other document.
"""

import json
import re
import shutil
import tarfile
from functools import partial
from pathlib import Path

import astropy_iers_data
import captures
import eda2
import numpy as np
import pytest
import solutions
import xeng
from astropy.io import fits
from documents import DOCUMENTS, building_commands, commands, displays, type_in
from harness import BUILD, ROOT, lacking, run, tool
from PIL import Image
from pyuvdata.data import DATA_PATH
from slurm import StandIn, assert_same_bits
from visibilities import read_uvh5

NOT_TYPED = {
    "./bootstrap demo": "a part of the next, whose picture is checked here",
    "./bootstrap check": "it runs these tests",
    "./bootstrap build": "test_install.py runs it",
    "./bootstrap bench": "it needs an idle machine, for longer than all the tests",
    **dict.fromkeys(building_commands(), "test_install.py takes it from the README"),
    "tcpdump -i eth0 -s 9230 -B 1000000 -w feng.pcap udp port 7148": "it needs a telescope",
    "hyperdrive di-calibrate -d cal.uvfits calibrator/*.metafits -s sources.yaml "
    "-o solutions.fits": "hyperdrive is in no distribution",
}
STAGED = set()


def following(name):
    """Gives a test `follow`, which types the document's commands."""
    STAGED.add(name)
    typed = [command for command in commands(name) if command not in NOT_TYPED]
    return pytest.mark.parametrize("follow", [partial(type_in, typed)], ids=[name])


@pytest.fixture
def cluster(fast_revis, tmp_path_factory):
    return StandIn(fast_revis, tmp_path_factory.mktemp("cluster"))


def run_queue(cluster, jobs):
    for job in jobs:
        last = job.options.get("--array", "").partition("-")[2]
        shards = range(int(last or 0) + 1) if "--array" in job.options else [None]
        assert set(cluster.finish(job, shards)) == {0}


def record_mwax(revis, folder, n_antennas=2, duration="50ms"):
    revis("simulate", "mwax", "-o", folder, "--antennas", n_antennas, "--duration", duration)


def write_solutions(path):
    no_tables = dict.fromkeys(["TIMEBLOCKS", "TILES", "CHANBLOCKS"])
    solutions.write_fits(path, solutions.random_jones(1, 2, 24 * 32), **no_tables)


def record_vlbi(revis, *options):
    revis("simulate", "vdif", "-o", "recordings", "--pcal=1MHz", "--antennas=2", *options)
    shutil.move("recordings/sim.vex", "n24c1.vex")


def capture_engines(layout):
    """The input of an X-engine, and the one dump that NumPy makes of it."""
    mode = captures.Mode(spectra=256, first_chan=xeng.FIRST_CHANNEL, payload=4096)
    mode.first_heap = xeng.START // mode.step
    voltages = captures.noise(4, 2, 104448) // 4
    sent = captures.sent_by_spead2(voltages, mode, 48, descriptors=True, repeat=True)
    captures.save_pcap(xeng.split(sent))
    v = voltages[..., 0] + 1j * voltages[..., 1].astype(float)
    sums = np.einsum("acsp,bcsq->capbq", v, v.conj(), optimize=True)
    captures.save_pcap(xeng.packets(sums[None], layout, 2), "xeng.pcap")


def assert_source_is_found(outcome, folder, within_deg=0.02):
    (source,) = json.loads(Path(folder, "truth.json").read_text())["sources"]
    peak = map(float, re.search(r"at RA (\S+), Dec (\S+)", outcome.stderr).groups())
    assert list(peak) == pytest.approx([source["ra_deg"], source["dec_deg"]], abs=within_deg)


def first_row(outcome):
    lines = [line.split() for line in outcome.stdout.splitlines() if not line.startswith("#")]
    return dict(zip(lines[0], map(float, lines[1]), strict=True))


def test_no_command_goes_without_its_prompt():
    """Or no test would see it."""
    for name in DOCUMENTS:
        for text in displays(name):
            assert not re.search(r"^revis |\s--?[a-z]", text.split("$ ")[0], re.M), name
        for command in commands(name):
            assert "\n" not in command or command.startswith("python3 -c"), name


def test_what_is_not_typed_is_still_there():
    assert set(NOT_TYPED) <= {command for name in DOCUMENTS for command in commands(name)}
    offered = re.findall(r"^  (\w+) ", run(ROOT / "bootstrap", "--help").stdout, re.M)
    assert {f"./bootstrap {word}" for word in offered} == {c for c in NOT_TYPED if "./boot" in c}


def test_the_readme_shows_the_demos_picture():
    made = BUILD / "demo/sky.png"
    if not made.exists():
        lacking("the picture of ./bootstrap demo")
    shown = ROOT / re.search(r'<img src="(.*?)"', DOCUMENTS["README"].read_text())[1]
    assert shown.stat().st_size < 150_000
    ours, theirs = (np.asarray(Image.open(path), int) for path in (shown, made))
    assert np.abs(ours - theirs).max() <= 2, f"copy {made} to {shown}"


@following("README")
def test_the_readme(follow, cluster):
    revis = cluster.revis
    record_mwax(revis, "1220738720", 3, "1s")
    revis("simulate", "mwa", "-o", "legacy", "--duration=5ms")
    (dat,), (metafits,) = (list(Path("legacy").glob(f"*.{end}")) for end in ("dat", "metafits"))
    with tarfile.open(dat.name.replace("ch109.dat", "combined.tar"), "w") as archive:
        archive.add(dat, dat.name)
    shutil.move(metafits, ".")
    record_vlbi(revis, "--clock=Ab=1us", "--duration=50ms")
    capture_engines("katgpucbf")

    said = follow(cluster.environment)
    assert np.nanmax(fits.getdata("sky.fits")) > 0 and Image.open("sky.png").width >= 512
    assert len(cluster.jobs()) == 2 and len(list(Path("fits").glob("*gpubox*"))) == 1
    clock_us = re.search(r"Ab=(\S+?)us", Path("clocks.txt").read_text())[1]
    assert float(clock_us) == pytest.approx(1, abs=0.01)
    assert "# Periods" in Path("found.txt").read_text()
    assert said.of("revis compare").stdout.startswith("identical")
    assert f"sent {4 * 4 * 408} heaps" in said.of("revis replay").stderr


@following("revis-mwa.7")
def test_the_mwa_tutorial(follow, fast_revis):
    tool("wsclean")
    record_mwax(fast_revis, "calibrator")
    Path("target").symlink_to("calibrator")
    shutil.copy(Path(DATA_PATH, "mwa_config_data/MWA_rev_cb_10khz_doubles.txt"), ".")
    write_solutions("solutions.fits")

    said = follow()
    assert_source_is_found(said.of("image sky.uvfits"), "sky")
    assert_source_is_found(said.of("image new.uvh5"), "new")
    ours, theirs = (np.nanmax(fits.getdata(name)) for name in ("new.fits", "new-dirty.fits"))
    assert theirs == pytest.approx(ours, rel=0.3)
    assert "solutions" in read_uvh5("target.uvh5").history
    assert len(list(Path("mwax").glob("*_ch*"))) == len(list(Path("legacy").glob("*gpubox*"))) == 2


@following("revis-eda2.7")
def test_the_eda2_tutorial(follow):
    """Antennas that all record the same see a source overhead."""
    common = eda2.noise(262144, 1)
    for tile in range(2):
        eda2.write_hdf5(np.tile(common, (1, 16, 1)), tile, buffer=262144)
    eda2.write_antennas(32)
    shutil.move("antennas.txt", "antenna_locations.txt")
    assert follow().warnings() == []
    image = fits.getdata("station.fits").squeeze()
    assert np.unravel_index(np.nanargmax(image), image.shape) == (len(image) // 2,) * 2


@following("revis-meerkat.7")
def test_the_meerkat_tutorial(follow):
    capture_engines("skarab")
    sender = "revis replay karoo/feng.pcap --to 239.10.0.0+3:7148 --interface eth2 --duration 9ms"
    said = follow(senders={"udp://239.10.0.0": sender}, statuses={"live.uvh5": 1})
    if "the kernel dropped none" in said.of("udp://127.0.0.1").stderr.split("so far")[-1]:
        assert said.of("compare raw.uvh5").stdout.startswith("identical")
    assert "warning" not in said.of("spead://").stderr
    (piece,) = Path().glob("run*.uvh5")
    assert read_uvh5(piece).values.shape == (1, 36, 16, 4)
    assert said.of("xeng.pcap").stdout.startswith("identical")


@following("revis-compare.1")
def test_the_example_of_compare(follow):
    capture_engines("katgpucbf")
    assert follow().of("revis compare").stdout.startswith("identical")


@following("revis-slurm.7")
def test_the_slurm_tutorial(follow, cluster):
    said = follow(cluster.environment, statuses={"timeout": 124})
    assert "50% done" in said.of("status sky.uvh5").stdout
    assert said.of("revis compare").stdout.startswith("identical")
    run_queue(cluster, cluster.jobs()[:2])
    assert_same_bits("big.uvh5", "whole.uvh5")
    assert "out/obs.uvh5" in cluster.jobs()[2].script.read_text().replace("//", "/")


@following("revis-submit.1")
def test_the_example_of_submit(follow, cluster):
    record_mwax(cluster.revis, "1220738720")
    follow(cluster.environment)
    assert cluster.jobs()[0].options["--account"] == "astro"
    run_queue(cluster, cluster.jobs())
    assert [path.name for path in Path().glob("*.uvh5")] == ["1220738720.uvh5"]


@following("revis-delays.1")
def test_the_examples_of_delays(follow, fast_revis, data):
    record_vlbi(fast_revis, "--scans=3", "--duration=2ms")
    Path("finals2000A.all").symlink_to(astropy_iers_data.IERS_A_FILE)
    Path("job_1.calc").symlink_to(data / "vdif/model/ma008_1.calc")
    follow()
    for model in ("No0003.im", "job_1.im"):
        assert re.search(r"^NUM SCANS: +1$", Path(model).read_text(), re.M)


@following("revis-vlbi.7")
def test_the_vlbi_tutorial(follow, fast_revis):
    follow()
    fringes = json.loads(fast_revis("fringe", "sim.idifits", "--json").stdout)["fringes"]
    assert all(fringe["detected"] for fringe in fringes)
    assert max(abs(fringe["delay_s"]) for fringe in fringes if fringe["pol"] == "RR") < 3e-9


@following("revis-pulsars.7")
def test_the_pulsar_tutorial(follow, cluster):
    record_mwax(cluster.revis, "1220738720")
    Path("grid.txt").write_text("A 33 -23\nB 34 -23\n")
    write_solutions("cal.fits")
    said = follow(cluster.environment)
    assert said.warnings() == []
    incoherent, tied = first_row(said.of("search all.fil")), first_row(said.of("search tied.fil"))
    assert incoherent["dm"] == pytest.approx(100, abs=2)
    assert incoherent["time_s"] == pytest.approx(0.3, abs=3e-3)
    assert tied["snr"] > 3 * incoherent["snr"]
    assert_source_is_found(said.of("revis image"), "sky")
    assert first_row(said.of("revis fold"))["period_s"] == pytest.approx(0.0073, abs=1e-7)
    assert Path("burst.png").exists() and Path("psr.pdf").exists()
    assert len(cluster.jobs()) == 2


@pytest.mark.parametrize("name", [n for n in DOCUMENTS if commands(n) and n not in STAGED])
def test_examples_that_make_their_own_data(fast_revis, name):
    """They succeed, and warn only of the clocks that a simulated schedule lacks."""
    assert [text for text in type_in(commands(name)).warnings() if "no clock" not in text] == []

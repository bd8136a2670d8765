"""Merged pieces are a single run's output, dataset by dataset and HDU by HDU."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
from datetime import timedelta
from pathlib import Path

import casa
import h5py
import mwa
import mwalib
import numpy as np
import pytest
import vdif
from astropy.io import fits
from test_vlbi_outputs import open_with_pyuvdata
from visibilities import open_strictly

import vlbi

BANDS = (62, 63, 109, 110)


def datasets_of(path):
    found = {}

    def add(name, item):
        if isinstance(item, h5py.Dataset) and name != "Header/history":
            found[name] = (item.dtype, item.shape, item.chunks, np.asarray(item[()]).tobytes())

    with h5py.File(path) as file:
        file.visititems(add)
    return found


def hdus_of(path):
    """Cards but for the record and the sum that covers it, and the bytes of the data."""
    found, whole = {}, Path(path).read_bytes()
    with fits.open(path) as file:
        for i, hdu in enumerate(file):
            cards = [card.image for card in hdu.header.cards if card.keyword != "CHECKSUM"]
            record = [n for n, card in enumerate(cards) if card.startswith('HISTORY {"program"')]
            place = file.fileinfo(i)
            found[f"header {i}"] = cards[: min(record, default=None)]
            found[f"data {i}"] = whole[place["datLoc"] :][: place["datSpan"]]
    return found


def contents_of(path):
    if path.name.startswith("PCAL_"):
        return {"text": path.read_bytes()}
    return datasets_of(path) if path.suffix == ".uvh5" else hdus_of(path)


def files_in(folder):
    return sorted(path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())


def check_same(revis, single="single", merged="merged"):
    assert files_in(single) == files_in(merged)
    for name in files_in(single):
        paths = [Path(single, name), Path(merged, name)]
        wanted, got = map(contents_of, paths)
        assert wanted.keys() == got.keys()
        assert [key for key in wanted if wanted[key] != got[key]] == [], name
        if name.name.startswith("PCAL_"):
            continue
        assert revis("inspect", "--verify", *paths).stdout.count(": sound") == 2
        if name.suffix != ".metafits":
            wanted, got = (revis.inspect(path)["record"] for path in paths)
            del wanted["command"], got["command"], got["merged"], wanted["notes"], got["notes"]
            assert got == wanted


def make_pieces(revis, job, name, n_shards, *options, folder="pieces"):
    os.makedirs(folder, exist_ok=True)
    for shard in range(n_shards):
        revis("correlate", *job, "-o", f"{folder}/{name}", f"--shard={shard}/{n_shards}", *options)


def merge_and_check(revis, fast_revis, job, name, n_shards, *options):
    os.mkdir("single"), os.mkdir("merged")
    single = fast_revis.correlate(*job, "-o", f"single/{name}")
    make_pieces(fast_revis, job, name, n_shards, *options)
    summary = json.loads(revis("merge", "pieces", "-o", f"merged/{name}", "--summary=-").stdout)
    assert summary["losses"] == single["losses"]
    assert summary["outputs"] == [path.replace("single", "merged") for path in single["outputs"]]
    check_same(fast_revis)
    again = fast_revis.correlate(*job, "-o", f"merged/{name}", "--resume", "--dry-run")
    assert again["shard"]["done_fraction"] == 1
    return single


@pytest.fixture(scope="module")
def voltages(tmp_path_factory):
    """70 steps of four bands in two runs, with a flagged tile, lost samples and a short file."""
    folder = tmp_path_factory.mktemp("voltages")
    tiles = mwa.write_metafits(folder / f"{mwa.OBSID}.metafits", flagged=[2])
    for channel in BANDS:
        packed = mwa.noise(45 if channel == 109 else 70, channel)
        packed[20:33] *= channel != 63
        mwa.write_dat(packed, channel=channel, directory=folder)
    yield [folder, "--duration=7ms", mwa.selecting(tiles)]
    shutil.rmtree(folder)


@pytest.fixture
def job(voltages):
    return [*voltages, "-t1ms", "-c16", "--phase-centre=zenith"]


@pytest.mark.parametrize(
    ("name", "options", "n_shards", "split"),
    [
        ("x.uvh5", "-t0.2ms -c8 --flag-edges=80kHz", 6, ["--split=0.8ms"]),
        ("x.uvh5", "-t0.1ms -c1 --raw --precision=double", 3, []),
        ("x.uvh5", "-t3ms -c48 --phase-centre=zenith", 16, []),
        ("x.uvfits", "-t1ms -c16 --phase-centre=zenith", 8, ["--split=3ms"]),
        ("x.uvfits", "-t2ms -c48 --phase-centre=zenith", 3, []),
        ("x.uvfits", "-t1ms -c4 --phase-centre=zenith --bands=62,63", 4, []),
        ("x.idifits", "-t1ms -c16 --phase-centre=zenith", 3, ["--split=2ms"]),
        ("x", "-t1ms -c64 --format=mwax-fits", 8, ["--split=3ms"]),
    ],
)
def test_mwa_pieces(revis, fast_revis, voltages, name, options, n_shards, split):
    single = merge_and_check(revis, fast_revis, voltages + options.split(), name, n_shards, *split)
    assert single["losses"]["lost_samples"] > 0


def test_gpubox_pieces_open_in_mwalib(fast_revis, data):
    metafits = shutil.copyfile(data / "mwa" / "1220738720_metafits.fits", "short_metafits.fits")
    fits.setval(metafits, "EXPOSURE", value=1)
    channels = fits.getval(metafits, "CHANNELS").split(",")[:2]
    paths = [mwa.write_dat(mwa.noise(30, int(c)), channel=int(c))[0] for c in channels]
    job = [*paths, "--metafits", metafits, "--duration=3ms", "-t1ms", "-c64", "--format=gpubox"]
    merge_and_check(fast_revis, fast_revis, job, "x", 6)
    for folder, n_times, n_bands in [("merged/x", 3, 2), ("pieces/x_5of6", 1, 1)]:
        [own], files = Path(folder).glob("*.metafits"), sorted(Path(folder).glob("*.fits"))
        context = mwalib.CorrelatorContext(str(own), list(map(str, files)))
        assert len(context.provided_timestep_indices) == n_times
        assert len(context.provided_coarse_chan_indices) == n_bands


@pytest.mark.parametrize("name", ["x.uvh5", "x.uvfits"])
def test_any_tiling_will_do(revis, fast_revis, job, name):
    os.mkdir("single"), os.mkdir("merged")
    fast_revis("correlate", *job, "-o", f"single/{name}")
    make_pieces(fast_revis, job, name, 4, "--split=2ms", folder="a")
    make_pieces(fast_revis, job, name, 4, "--split=3ms", folder="b")
    make_pieces(fast_revis, job, name, 7, folder="c")
    chosen = [*Path("a").glob("x_[02]of4_0000[012]*"), *Path("b").glob("x_[13]of4_0000[01]*")]
    chosen += Path("c").glob("x_6of7*")
    Path("list").write_text("# pieces\r\n" + "".join(f"{path}\r\n" for path in chosen))
    revis("merge", "@list", "-o", f"merged/{name}")
    check_same(fast_revis)
    open_strictly(next(Path("b").glob("x_3of4_00001*")))


SCHEDULES = {
    "across midnight": [(0, 1, "A"), (2, 1, "B", "Aa", "Cc"), (4, 1, "A")],
    "subarrays": [(0, 3, "A", "Aa", "Bb"), (1, 1, "B", "Cc", "Dd"), (2, 2, "A", "Cc", "Dd")],
}


def schedule(scans):
    """Four stations and two bands, from two seconds before midnight."""
    channels = [vlbi.Channel(5e9 + 64e3 * (i // 2), "RL"[i % 2], thread=i) for i in range(4)]
    sites = [vlbi.Site(c, channels, 64000.0, tones_hz=(2e4, 0)) for c in ("Aa", "Bb", "Cc", "Dd")]
    vlbi.write_vex("t.vex", sites, vlbi.START + timedelta(seconds=86398), scans)
    os.mkdir("data")
    for site in sites:
        station = vdif.Station(2, False, 1, 4000, 128000, (0, 1, 2, 3), 165, -2, site.code, edv=0)
        station.second += 86398
        station.write(f"data/t_{site.code.lower()}.vdif")
    return ["--vex=t.vex", "data", "--nchan=16", "-t0.25s", "--pcal"]


@pytest.mark.parametrize("name", ["x.uvh5", "x.uvfits", "x.idifits"])
@pytest.mark.parametrize("scans", SCHEDULES)
def test_vlbi_pieces(revis, fast_revis, scans, name):
    single = merge_and_check(
        revis, fast_revis, schedule(SCHEDULES[scans]), name, 2, "--split=1.25s"
    )
    assert len(single["scans"]) == 3
    assert len(single["pcal_files"]) == 4
    piece = max(Path("pieces").glob(f"*{name[1:]}"))
    facts = fast_revis.inspect(piece)
    assert facts["first_utc"].startswith("2018-01-03T00:00:0")
    if name == "x.idifits":
        assert len(casa.read(shutil.copy(piece, "piece.idifits")).mjd_s) == facts["n_rows"]
    else:
        assert open_with_pyuvdata(str(piece))[0].Nblts == facts["n_rows"]
    revis("merge", "pieces", "-o", f"merged/{name}", "--resume", "--remove-pieces")
    assert os.listdir("pieces") == []


def refusal(revis, *arguments, status=3):
    before = sorted(Path().rglob("*"))
    text = revis("merge", *arguments, status=status).stderr
    assert sorted(Path().rglob("*")) == before
    return text


@pytest.mark.parametrize(
    ("name", "n_shards", "split"),
    [("x.uvh5", 6, []), ("x.uvh5", 2, ["--split=3ms"]), ("x.idifits", 3, ["--split=2ms"])],
)
def test_each_missing_piece_is_named(fast_revis, job, name, n_shards, split):
    make_pieces(fast_revis, job, name, n_shards, *split)
    for path in Path("pieces").iterdir():
        piece = fast_revis.inspect(path)["record"]["piece"]
        (t0, t1), (b0, b1) = piece["integrations"], piece["bands"]
        path.rename(f"{path}.partial")
        text = refusal(fast_revis, "pieces", "-o", name)
        assert f"missing, with integrations {t0} to {t1 - 1} and bands {b0} to {b1 - 1}" in text
        assert f"--shard {piece['shard']}/{n_shards}: {path}." in text
        os.rename(f"{path}.partial", path)


def test_doubled_and_foreign_pieces(revis, job):
    make_pieces(revis, job, "x.uvh5", 2)
    both = ["pieces/x_0of2.uvh5", "pieces/x_1of2.uvh5"]
    assert f"{both[1]}: this piece is doubled" in refusal(revis, *both, both[1], "-oy.uvh5")
    assert "End the name with .uvh5" in refusal(revis, *both, "-oy.uvfits", status=2)
    assert "never replaced" in refusal(revis, *both, "-o", both[0], "--overwrite", status=2)
    revis("correlate", *job, "--shard=1/7", "-ox.uvh5")
    text = refusal(revis, *both, "x_1of7.uvh5", "-oy.uvh5")
    assert "x_1of7.uvh5: this piece is doubled: pieces/x_0of2.uvh5" in text
    revis("correlate", *job, "--shard=1/2", "-c32", "-ox.uvh5")
    for options in [], ["--force"]:
        text = refusal(revis, both[0], "x_1of2.uvh5", "-oy.uvh5", *options)
        assert "x_1of2.uvh5: it is from another job" in text
        assert "--freq-res was 160000.0, and is now 320000.0" in text

    shutil.copytree(job[0], "staged", copy_function=shutil.copyfile)
    revis("correlate", "staged", *job[1:], "--shard=1/2", "-oz.uvh5")
    assert "add --force" in refusal(revis, both[0], "z_1of2.uvh5", "-oy.uvh5")
    revis("merge", both[0], "z_1of2.uvh5", "-oy.uvh5", "--force")
    revis("merge", *both, "-ow.uvh5")
    assert datasets_of("y.uvh5") == datasets_of("w.uvh5")
    assert "y.uvh5: it is not a piece" in refusal(revis, "y.uvh5", "-ov.uvh5")


@pytest.mark.parametrize("name", ["x.uvh5", "x.uvfits", "x.idifits", "x"])
def test_damaged_pieces(revis, fast_revis, job, name):
    make_pieces(fast_revis, job + ["--format=mwax-fits"] * (name == "x"), name, 2)
    for path in [path for path in Path("pieces").rglob("*.*") if path.suffix != ".metafits"]:
        sound = path.read_bytes()
        at = len(sound) // 2 if name == "x.uvfits" else len(sound) - 3000
        if name == "x.uvh5":
            with h5py.File(path) as file:
                at = file["Data/visdata"].id.get_chunk_info(0).byte_offset + 77
        flipped = sound[:at] + bytes([sound[at] ^ 4]) + sound[at + 1 :]
        for damaged in flipped, sound[:-2880], b"":
            path.write_bytes(damaged)
            assert f"{path}: " in refusal(revis, "pieces", "-o", name)
        path.write_bytes(sound)


def test_a_directory_may_hold_other_things(revis, fast_revis, job):
    stem = "-a [1] $(b)\n'+1"
    make_pieces(fast_revis, job, f"{stem}.uvh5", 2, folder=".")
    make_pieces(fast_revis, job, f"{stem}.idifits", 2, folder=".")
    make_pieces(fast_revis, [*job, "-c32"], "other.uvh5", 2, folder=".")
    for ending in [".uvh5.plan", "_0of2.uvh5.partial", "_0of2.uvh5.resume", "_00001.log"]:
        Path(stem + ending).write_text("text")
    assert "other_0of2.uvh5" in refusal(revis, ".", "-o", "third.uvh5")
    command = [".", "-o", f"./{stem}.uvh5"]
    revis("merge", *command)
    assert "already exists" in refusal(revis, *command, status=2)
    revis("merge", *command, "--overwrite", "--remove-pieces")
    assert not list(Path().glob("-*of2.uvh5"))
    for path in Path().glob("*.idifits"):
        path.unlink()
    assert "complete already" in refusal(revis, *command, "--resume", "--remove-pieces", status=0)
    assert revis.inspect(f"./{stem}.uvh5")["n_channels"] == 32


@pytest.mark.parametrize("name", ["x.uvfits", "x"])
def test_resuming_an_output_of_several_files(revis, fast_revis, job, name):
    job += ["--format=mwax-fits"] * (name == "x")
    make_pieces(fast_revis, job, name, 4, folder=".")

    def merge(*options):
        return json.loads(revis("merge", ".", "-o", name, "--summary=-", *options).stdout)

    first = merge("--resume")
    os.remove(first["outputs"][0])
    assert not merge("--resume", "--remove-pieces")["was_complete"]
    assert not list(Path().glob("*of4*"))
    last = merge("--resume")
    assert last["was_complete"]
    assert last["losses"] == first["losses"]
    os.remove(first["outputs"][1])
    assert "no pieces" in refusal(revis, ".", "-o", name, "--resume")

    make_pieces(fast_revis, [*job, "-c32"], name, 2, folder=".")
    assert "already exists" in refusal(revis, ".", "-o", name, "--resume", status=2)


def test_an_old_output_does_not_excuse_bad_pieces(revis, fast_revis, job):
    fast_revis("correlate", *job, "-c32", "-o", "x.uvh5")
    make_pieces(fast_revis, job, "x.uvh5", 2, folder=".")
    os.truncate("x_0of2.uvh5", 5000)
    assert "x_0of2.uvh5: HDF5 cannot open it" in refusal(revis, ".", "-ox.uvh5", "--resume")


@pytest.mark.parametrize("name", ["x.uvh5", "x.uvfits"])
def test_many_pieces_need_few_open_files(fast_revis, voltages, name):
    job = [*voltages, "--spectra=1", "-c16", "--phase-centre=zenith"]
    os.mkdir("single"), os.mkdir("merged")
    fast_revis("correlate", *job, "-o", f"single/{name}")
    make_pieces(fast_revis, job, name, 2, "--split=0.1ms")
    assert len(os.listdir("pieces")) >= 70

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))

    fast_revis("merge", "pieces", "-o", f"merged/{name}", preexec_fn=limit)
    check_same(fast_revis)


@pytest.mark.parametrize("name", ["x.uvh5", "x.uvfits"])
def test_a_failed_write_leaves_the_pieces(fast_revis, job, name):
    make_pieces(fast_revis, job, name, 2)

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    before = files_in(".")
    done = fast_revis("merge", "pieces", "-o", name, "--remove-pieces", status=4, preexec_fn=limit)
    assert "cannot write" in done.stderr
    assert files_in(".") == before


def test_a_signal_stops_it(fast_revis, voltages):
    make_pieces(fast_revis, [*voltages, "--spectra=1", "-c1"], "x.uvh5", 1, "--split=0.1ms")
    before = files_in(".")
    with subprocess.Popen([fast_revis.path, "merge", "-q", "pieces", "-ox.uvh5"]) as merge:
        while not Path("x.uvh5.partial").exists() and merge.poll() is None:
            time.sleep(0.001)
        merge.send_signal(signal.SIGUSR1)
    assert merge.returncode == 75
    assert files_in(".") == before

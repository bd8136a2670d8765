"""Checksums in outputs, `inspect --verify`, and what `inspect` says of an output."""

import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from astropy.io import fits
from harness import run, tool
from test_merge import SCHEDULES, datasets_of, job, schedule, voltages  # noqa: F401, fixtures
from visibilities import open_strictly

NAMES = ["x.uvh5", "x.uvfits", "x.idifits", "x"]


@pytest.fixture
def write(fast_revis, job):  # noqa: F811
    def files(name, *options):
        options += ("--format=mwax-fits",) * (name == "x")
        return fast_revis.correlate(*job, "--bands=62,63", "-o", name, *options)["outputs"]

    return files


def sum32(*parts):
    total = sum(int(np.frombuffer(p + bytes(-len(p) % 4), ">u4").sum(dtype="u8")) for p in parts)
    return total and (total - 1) % 0xFFFFFFFF + 1


def check_sums(path):
    """With another program's arithmetic."""
    if not str(path).endswith("uvh5"):
        report = run(tool("fitsverify"), path, status=None).stdout
        assert "not in agreement" not in report
        assert "not consistent" not in report
        whole = Path(path).read_bytes()
        with fits.open(path) as file:
            assert file[0].header.get("NEXTEND", len(file) - 1) == len(file) - 1
            for i, hdu in enumerate(file):
                start, data, size = (file.fileinfo(i)[k] for k in ("hdrLoc", "datLoc", "datSpan"))
                assert int(hdu.header["DATASUM"]) == sum32(whole[data : data + size])
                assert sum32(whole[start : data + size]) == 0xFFFFFFFF
        return
    with h5py.File(path) as file:
        for name in [*datasets_of(path), "Header/history"]:
            item = file[name]
            if item.chunks:
                corners = [item.id.get_chunk_info(i) for i in range(item.id.get_num_chunks())]
                parts = [item.id.read_direct_chunk(c.chunk_offset)[1] for c in corners]
            else:
                parts = [item[...].tobytes()]
            assert item.attrs["revis_sum32"] == sum32(*parts), name


@pytest.mark.parametrize("name", NAMES)
def test_sums_are_right(revis, write, name):
    paths = write(name)
    for path in paths:
        check_sums(path)
    assert revis("inspect", "--verify", name).stdout.count(": sound") == len(paths)


@pytest.mark.parametrize("name", NAMES[:3])
def test_vlbi_sums_are_right(revis, name):
    revis("correlate", *schedule(SCHEDULES["subarrays"]), "-o", name)
    check_sums(name)


def damages(sound, count):
    rng = np.random.default_rng(len(sound))
    for at in rng.integers(len(sound), size=count):
        yield sound[:at] + bytes([sound[at] ^ 1 << rng.integers(8)]) + sound[at + 1 :]
    for at in rng.integers(len(sound), size=count // 4):
        length = min(int(rng.choice([8, 512, 4096, 40000])), len(sound) - at)
        yield sound[:at] + bytes(length) + sound[at + length :]
    for size in [*rng.integers(len(sound), size=8), *range(0, len(sound), 2880)]:
        yield sound[:size]


@pytest.mark.parametrize("name", NAMES)
def test_damage_is_found(fast_revis, write, name):
    """HDF5 leaves some bytes unused, and a change to those must change nothing that is read."""
    path = Path(write(name)[0])
    sound = path.read_bytes()
    os.mkdir("bad")
    for i, damaged in enumerate(d for d in damages(sound, 200) if d != sound):
        Path(f"bad/{i}{path.suffix}").write_bytes(damaged)
    done = fast_revis("inspect", "--verify", "--json", "bad", status=3)
    files = json.loads(done.stdout)["files"]
    missed = [file["path"] for file in files if not file["fault"]]
    assert len(files) > 240
    assert all(file["fault"] in done.stderr for file in files if file["fault"])
    assert len(missed) <= (len(files) // 5 if name == "x.uvh5" else 0)
    wanted = datasets_of(path) if missed else None
    assert all(datasets_of(other) == wanted for other in missed)
    assert all(file["n_unchecked_parts"] == 0 for file in files)


def test_damage_to_each_kind_of_hdf5_structure_is_found(fast_revis, write):
    sound = Path(write("x.uvh5")[0]).read_bytes()
    os.mkdir("bad")
    marks = [b"OHDR", b"OCHK", b"FRHP", b"FHDB", b"FHIB", b"FSHD", b"FSSE", b"BTHD", b"BTLF"]
    for mark in [*marks, b"FAHD", b"FADB"]:
        for at in {sound.find(mark) + 9, sound.rfind(mark) + 9} - {8}:
            Path(f"bad/{at}.uvh5").write_bytes(
                sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]
            )
    files = json.loads(fast_revis("inspect", "--verify", "--json", "bad", status=3).stdout)["files"]
    assert len(files) > 10
    wanted = datasets_of("x.uvh5")
    assert all(file["fault"] or datasets_of(file["path"]) == wanted for file in files)


def test_the_damaged_part_is_named(revis, write):
    write("x.uvh5"), write("x.idifits")
    with h5py.File("x.uvh5", "r+") as file:
        file["Header/uvw_array"][3, 1] += 1
    with open("x.idifits", "r+b") as file:
        file.seek(-4000, os.SEEK_END)
        file.write(b"spoilt")
    text = revis("inspect", "--verify", "x.uvh5", "x.idifits", status=3).stderr
    assert "x.uvh5: Header/uvw_array fails its checksum" in text
    assert "x.idifits: the data unit of HDU 6 (UV_DATA) fails its checksum" in text


@pytest.mark.filterwarnings("ignore:.*antenna numbers > 255")
def test_files_without_checksums_pass(revis, write):
    observation = open_strictly(write("x.uvh5")[0])
    observation.write_uvh5("old.uvh5")
    observation.write_uvfits("old.uvfits")
    assert revis("inspect", "--verify", "old.uvh5", "old.uvfits").stdout.count("no checksums") == 2


@pytest.mark.parametrize("name", NAMES[:2])
def test_a_model_has_its_own_sums(revis, write, name):
    write(name)
    revis("image", name, "-o", "sky.fits", "--size=32")
    revis("image", name, "--predict", "sky.fits", "-o", f"model_{name}")
    check_sums(f"model_{name}")
    assert "sound" in revis("inspect", "--verify", f"model_{name}").stdout


@pytest.mark.parametrize("name", ["own_metafits.uvh5", "PCAL_on.uvfits"])
def test_inspect_knows_an_output_named_like_a_companion(revis, write, name):
    assert revis.inspect(write(name)[0])["record"]["program"] == "revis"


@pytest.mark.parametrize("name", NAMES)
def test_inspect_shows_shape_and_provenance(revis, write, name):
    path = write(name, "--shard=0/1", "--split=4ms")[0]
    facts = revis.inspect(path)
    record = facts["record"]
    assert (facts["n_integrations"], facts["n_antennas"], facts["freq_res_hz"]) == (4, 5, 160e3)
    assert name == "x" or (facts["n_rows"], facts["n_channels"]) == (4 * 15, 16)
    assert record["losses"]["by_cause_samples"]["zero_filled"] == 13 * 128 * 10
    assert "--split=4ms" in record["command"]
    text = revis("inspect", path).stdout
    for words in [record["version"], record["inputs"][0], "zero_filled", *record["corrections"]]:
        assert words in text
    assert "integrations 0 to 3 of 7" in text

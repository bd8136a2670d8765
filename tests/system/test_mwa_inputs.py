"""The ways of naming MWA input: files, directories, lists, tar files, and their metafits."""

import io
import os
import tarfile
from pathlib import Path

import mwa
import numpy as np
import pytest
from visibilities import open_strictly

TAR = f"{mwa.OBSID}_{mwa.OBSID}_combined.tar"
ICS = f"{mwa.OBSID}_{mwa.OBSID}_ics.dat"
METAFITS = f"{mwa.OBSID}.metafits"
N_STEPS = 10


@pytest.fixture
def tiles():
    return mwa.write_metafits()


@pytest.fixture
def bands():
    return {channel: mwa.noise(N_STEPS, channel) for channel in (110, 62, 109)}


def write_files(bands, directory="."):
    Path(directory).mkdir(exist_ok=True)
    return [mwa.write_dat(bands[c], channel=c, directory=directory)[0] for c in bands]


def write_tar(bands, tar_format=tarfile.GNU_FORMAT, prefix=""):
    members = {"README": b"odd length", ICS: bytes(700)}
    members |= {mwa.dat_name(channel=c): packed.tobytes() for c, packed in bands.items()}
    with tarfile.open(TAR, "w", format=tar_format) as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(prefix + name)
            member.size, member.mtime = len(content), 0.5
            tar.addfile(member, io.BytesIO(content))


def assert_reads(revis, tiles, bands, *inputs):
    output = mwa.correlate_raw(revis, *inputs, mwa.selecting(tiles), "--duration=1ms", "-c16")
    ascending = [bands[channel] for channel in sorted(bands)]
    assert output.summary["band_ids"] == sorted(bands)
    mwa.assert_exact(output, mwa.correlate(ascending, tiles.positions[mwa.FEW], mwa.RATE, 16))
    return output.summary


def test_files_in_any_order_with_the_ics_and_the_metafits(revis, tiles, bands):
    Path(ICS).write_bytes(bytes(1000))
    assert_reads(revis, tiles, bands, ICS, *write_files(bands), METAFITS)


def test_a_directory_with_other_files(revis, tiles, bands):
    write_files(bands, "combined")
    for name in (ICS, "notes.txt", mwa.dat_name(channel=111) + ".partial"):
        Path("combined", name).write_bytes(b"\x11" * mwa.STEP_BYTES)
    assert_reads(revis, tiles, bands, "combined")


def test_a_list(revis, tiles, bands):
    paths = write_files(bands, "with space")
    Path("list").write_text("# three bands\n\n" + "\r\n".join(map(str, paths)))
    assert_reads(revis, tiles, bands, "@list")


def test_a_channel_without_leading_zeros(revis, tiles, bands):
    write_files(bands)
    os.rename(mwa.dat_name(channel=62), f"{mwa.OBSID}_{mwa.OBSID}_ch62.dat")
    assert_reads(revis, tiles, bands, ".")


def test_of_two_copies_the_longer_is_used(revis, tiles, bands):
    write_files({110: mwa.noise(4)}, "first try")
    write_tar(bands)
    summary = assert_reads(revis, tiles, bands, "first try", TAR)
    assert "the same second" in str(summary["notes"])


@pytest.mark.parametrize(
    ("tar_format", "prefix"),
    [
        (tarfile.GNU_FORMAT, ""),
        (tarfile.GNU_FORMAT, "long/" * 130),
        (tarfile.PAX_FORMAT, "./"),
        (tarfile.PAX_FORMAT, "långt/" * 130),
        (tarfile.USTAR_FORMAT, "long/" * 25),
    ],
    ids=["gnu", "gnu-long", "pax", "pax-long", "ustar-long"],
)
def test_a_tar_is_read_in_place(revis, tiles, bands, tar_format, prefix):
    write_tar(bands, tar_format, prefix)
    assert not assert_reads(revis, tiles, bands, TAR, "--device=cpu")["notes"]


@pytest.mark.parametrize("kept_bytes", [4 * mwa.STEP_BYTES + 9, 0, -200, -512])
def test_a_truncated_tar_gives_what_it_has(revis, tiles, bands, kept_bytes):
    """It is cut in the data of its last member, before them, in its header, or before that."""
    write_tar(bands)
    with tarfile.open(TAR) as tar:
        last = tar.getmembers()[-1]
    os.truncate(TAR, last.offset_data + kept_bytes)
    if kept_bytes < 0:
        del bands[109]
    else:
        bands[109][kept_bytes // mwa.STEP_BYTES :] = 0
    assert "cut short" in str(assert_reads(revis, tiles, bands, TAR)["notes"])
    assert "end is missing" in revis("correlate", TAR, "--strict", "-o", "s.uvh5", status=3).stderr


@pytest.mark.parametrize(
    "name", [METAFITS, f"{mwa.OBSID}_metafits.fits", f"{mwa.OBSID}_metafits_ppds.fits"]
)
def test_the_metafits_is_found_beside_the_data(revis, bands, name):
    paths = write_files(bands, "data")
    tiles = mwa.write_metafits(f"data/{name}")
    mwa.write_metafits("data/1000000000.metafits", obsid=1000000000)
    assert assert_reads(revis, tiles, bands, *paths)["metadata"] == f"data/{name}"


def test_only_raw_may_go_without_a_metafits(revis):
    packed = mwa.noise(N_STEPS)
    job = [*mwa.write_dat(packed), "--duration=1ms", "-t1ms", "-c64"]
    refusal = revis("correlate", *job, "-o", "out.uvh5", status=3).stderr
    assert "--metafits" in refusal and "--raw" in refusal

    inputs = np.arange(256).reshape(-1, 2)[:, ::-1]  # even inputs are Y
    output = mwa.correlate_raw(revis, *job)
    mwa.assert_exact(output, mwa.correlate([packed], mwa.position_of(inputs), 10, 64))
    assert np.array_equal(output.freqs_hz, mwa.frequencies_hz([109], 64))
    assert "placeholders" in str(output.summary["notes"])

    revis("correlate", *job, "--raw", "-o", "out.uvh5")
    assert "are placeholders" in open_strictly("out.uvh5").history


def test_inspect_describes_a_recording(revis, tiles):
    packed = np.full((N_STEPS, mwa.N_CHANS, mwa.N_INPUTS), 0x11, np.uint8)
    packed[..., tiles.positions[3, 1]] = 0x88
    for channel in (109, 187):
        mwa.write_dat(packed, second=4, channel=channel)
    facts = revis.inspect(".")
    assert (facts["format"], facts["n_antennas"], facts["n_inputs"]) == ("mwa", 128, 256)
    assert (facts["start_utc"], facts["duration_s"]) == ("2018-09-11T22:05:06", 1)
    assert facts["antennas"] == list(tiles.names)
    bands = [(band["id"], band["centre_hz"], band["width_hz"]) for band in facts["bands"]]
    assert bands == [(109, 139.52e6, 1.28e6), (187, 239.36e6, 1.28e6)]
    odd = [(x["antenna"], x["pol"], x["mean"]) for x in facts["levels"] if x["mean"] != 1]
    assert odd == [("T003", "Y", -8)]
    assert "T003 Y: rms 8.000" in revis("inspect", ".").stdout

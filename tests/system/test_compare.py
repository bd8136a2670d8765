"""`revis compare`, on X-engine output sent by spead2 and on UVH5 rewritten by pyuvdata."""

import json
import shutil
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
import xeng
from visibilities import open_strictly
from xeng import FIRST_CHANNEL, START, STEP

SUMS = xeng.sums(n_dumps=3, n_chans=32, n_antennas=6)
N_VALUES = 3 * 32 * 21 * 4


@pytest.fixture(scope="module")
def unstamped(fast_revis, tmp_path_factory):
    """A UVH5 file of six MWA tiles, with SUMS in place of its values."""
    folder = tmp_path_factory.mktemp("compare")
    path = folder / "mwa.uvh5"
    fast_revis("simulate", "mwa", "-o", folder / "sky", "--duration=3ms")
    options = ["--raw", "--precision=double", "-t1ms", "-c4", "--select-antennas=11-16"]
    options += ["--duration=3ms"]
    fast_revis("correlate", folder / "sky", "-o", path, *options)
    a, b = np.array(np.triu_indices(6))[..., None]
    values = SUMS[:, :, a, [0, 1, 0, 1], b, [0, 1, 1, 0]].conj()
    with h5py.File(path, "r+") as file:
        file["Data/visdata"][:] = values.swapaxes(1, 2).reshape(-1, 32, 4)
    return path


@pytest.fixture
def ours(unstamped):
    """The same as if it came from F-engines."""
    with h5py.File(shutil.copy(unstamped, "ours.uvh5"), "r+") as file:
        header = file["Header"]
        for name in ("antenna_numbers", "ant_1_array", "ant_2_array"):
            header[name][:] = header[name][:] - 11
        header["extra_keywords/NAVERAGE"][()] = 1
        header["extra_keywords"].update(ADCSTAMP=START, ADCSTEP=STEP, FENGCHAN=FIRST_CHANNEL)
    return "ours.uvh5"


def save(packets, path="x.spead"):
    Path(path).write_bytes(b"".join(packets))
    return path


def capture(values, layout="katgpucbf", **options):
    return save(xeng.packets(values, layout, 8, **options), f"{layout}.spead")


def compare(revis, *arguments, status=0):
    return json.loads(revis("compare", "--json", *arguments, status=status).stdout)


def left_out(report, side):
    return {cause: n for cause, n in report[side]["left_out"].items() if n}


def where(difference):
    return [difference[key] for key in ("timestamp", "channel", "antennas", "product")]


@pytest.mark.parametrize("layout", xeng.LAYOUTS)
def test_one_wrong_value_is_found(revis, ours, layout):
    option = f"--xeng-layout={layout}"
    report = compare(revis, ours, capture(SUMS, layout), option)
    assert (report["verdict"], report["n_compared"]) == ("identical", N_VALUES)
    assert left_out(report, "a") == left_out(report, "b") == {}

    wrong = SUMS.copy()
    wrong[1, 19, 0, 1, 5, 0] += 1j
    report = compare(revis, capture(wrong, layout), ours, option, status=1)
    assert (report["verdict"], report["n_different"]) == ("different", 1)
    assert where(report["first"]) == [START + STEP, FIRST_CHANNEL + 19, [0, 5], "YX"]
    assert report["first"]["b"]["imag"] == SUMS[1, 19, 0, 1, 5, 0].imag


def test_differences_cluster(revis, ours):
    wrong = SUMS.copy()
    wrong[:, 4:6, 2] += 1
    wrong[:, 4:6, :2, :, 2] += 1
    wrong[2, 5, 2, 0, 3, 1] += 100
    text = revis("compare", ours, capture(wrong), status=1).stdout
    assert text.startswith("different\n")
    assert f"first       dump 0 (time stamp {START}), channel 260" in text
    assert "antennas 2 and 3, XY" in text.split("worst")[1]
    assert "differences: 2 (100%), 0 (16.7%)" in text
    assert "2 of 32; share of the differences: 260 (50%), 261 (50%)" in text
    report = compare(revis, ours, "katgpucbf.spead", "--tolerance=1e-4", status=1)
    assert (report["n_different"], report["n_tolerated"]) == (1, 143)
    report = compare(revis, ours, "katgpucbf.spead", "--tolerance=1e-2")
    assert report["verdict"] == "within tolerance"


def test_captures_of_64_antennas_in_two_layouts(revis):
    values = xeng.sums(n_dumps=1, n_chans=8, n_antennas=64)
    paths = [capture(values, layout, packet_bytes=8192) for layout in ("prototype", "skarab")]
    report = compare(revis, *paths, "--xeng-layout=prototype,skarab")
    assert report["n_compared"] == 8 * 2080 * 4
    assert "--xeng-layout" in revis("compare", *paths, "--xeng-layout=prototype", status=2).stderr


@pytest.mark.parametrize(("layout", "marker"), [("katgpucbf", -(2**31) + 1j), ("skarab", 0)])
def test_missing_inputs_are_left_out(revis, ours, layout, marker):
    values = SUMS.copy()
    values[1, :8, 3] = values[1, :8, :, :, 3] = marker
    report = compare(revis, ours, capture(values, layout), "--xeng-layout", layout)
    assert left_out(report, "b") == {"empty_values": 8 * 6 * 4}
    values[0, 0, 1, 0, 1, 0] = 0
    report = compare(revis, ours, capture(values, layout), "--xeng-layout", layout, status=1)
    assert report["n_different"] == 1
    done = revis(
        "compare", ours, capture(0 * SUMS + marker, layout), "--xeng-layout", layout, status=3
    )
    assert "nothing was compared" in done.stderr


def test_saturation(revis, ours):
    with h5py.File(ours, "r+") as file:
        file["Data/visdata"][0, 0, 0] = 2**40 + 0j
    values = SUMS.copy()
    values[0, 0, 0, 0, 0, 0] = 2**31 - 1
    assert compare(revis, ours, capture(values))["n_saturated"] == 1


def test_lost_reordered_and_repeated_packets(revis, ours):
    """Only the first packet of a heap says where it belongs."""
    packets = xeng.packets(SUMS, "prototype", 8, packet_bytes=1064)
    assert len(packets[5]) == 40 + 1024
    n_pieces = (len(packets) - 4) // 12
    damaged = [p for i, p in enumerate(packets) if i not in (0, 5)]
    report = compare(revis, ours, save(damaged[::-1] + damaged[50:60]), "--xeng-layout=prototype")
    lost = left_out(report, "b")
    assert lost["unplaced_packets"] == n_pieces - 1
    assert 0 < lost["absent_values"] - 8 * 21 * 4 <= 1024 // 8
    assert report["n_compared"] + lost["absent_values"] == N_VALUES


def heap(counter, timestamp, frequency, size, payload):
    items = {1: counter, 2: size, 3: 0, 4: len(payload), 0x1600: timestamp, 0x4103: frequency}
    words = [1 << 63 | key << 48 | value for key, value in items.items()]
    return struct.pack(">8Q", 0x5304020600000007, *words, 0x1800 << 48) + payload


def test_wild_heaps_are_counted(revis, ours):
    size = 8 * 21 * 32
    wild = [
        heap(901, START, FIRST_CHANNEL, 2**47, bytes(8)),
        heap(902, START, 2**47, size, bytes(8)),
        heap(903, 2**48 - 1, FIRST_CHANNEL, size, bytes(8)),
    ]
    report = compare(revis, ours, save(wild + xeng.packets(SUMS, "katgpucbf", 8)))
    assert report["n_compared"] == N_VALUES
    assert left_out(report, "b") == {"wild_heaps": 2, "unmatched_dumps": 1}
    assert "heaps claim" in revis("compare", ours, save(wild[:1]), status=3).stderr


def test_more_heaps_than_the_index_holds(fast_revis):
    heaps = [heap(i, i, 0, 32, struct.pack("<i28x", i)) for i in range(140_000)]
    report = compare(fast_revis, save(heaps), save(heaps[::-1], "back.spead"))
    assert report["n_compared"] == 4 * len(heaps)


def test_partial_overlap_and_none(revis, ours):
    report = compare(revis, ours, capture(SUMS[1:, :16, :4, :, :4], start=START + STEP))
    unmatched = {"unmatched_dumps": 1, "unmatched_channels": 16, "unmatched_antennas": 2}
    assert (report["n_compared"], left_out(report, "a")) == (2 * 16 * 10 * 4, unmatched)
    assert "A: unmatched dumps 1, unmatched" in revis("compare", ours, "katgpucbf.spead").stdout
    done = revis("compare", ours, capture(SUMS, start=START + 1), status=3)
    assert "no dump in common" in done.stderr
    assert not done.stdout


def test_without_time_stamps_order_decides(revis, unstamped):
    done = revis("compare", unstamped, capture(SUMS))
    assert done.stdout.startswith(f"identical\ncompared    {N_VALUES} values")
    assert "matched by their order" in done.stderr


def test_rewritten_by_pyuvdata(revis, ours):
    data = open_strictly(ours)
    data.conjugate_bls("ant2<ant1")
    data.reorder_blts("baseline")
    data.reorder_pols([3, 1, 0, 2])
    data.reorder_freqs(channel_order="-freq")
    data.select(blt_inds=np.flatnonzero(data.time_array > data.time_array.min()))
    data.write_uvh5("theirs.uvh5")
    for other in (ours, capture(SUMS)):
        report = compare(revis, "theirs.uvh5", other)
        assert report["n_compared"] == N_VALUES * 2 // 3
        assert left_out(report, "b") == {"unmatched_dumps": 1}


def test_weights_and_flags_count_between_files(revis, unstamped):
    with h5py.File(shutil.copy(unstamped, "other.uvh5"), "r+") as file:
        file["Data/nsamples"][1, 2, 3] = 0
        file["Data/flags"][30, 2, 3] = True
    report = compare(revis, unstamped, "other.uvh5", "--tolerance=0.1", status=1)
    assert report["n_different"] == report["n_weight_only"] == 2
    assert where(report["first"]) == [None, 2, [11, 12], "YX"]


def test_refusals(revis, ours):
    path = capture(SUMS)
    Path("text").write_text("not visibilities")
    Path("cut.uvh5").write_bytes(Path(ours).read_bytes()[:5000])
    with h5py.File(shutil.copy(ours, "means.uvh5"), "r+") as file:
        file["Header/extra_keywords/RAWSUMS"][()] = 0
    h5py.File("empty.h5", "w").close()
    for arguments, status, words in [
        ([ours], 2, "two files"),
        ([ours, path, "--tolerance=-1"], 2, "--tolerance"),
        ([ours, path, "--xeng-layout=other"], 2, "skarab"),
        ([ours, path, "--xeng-antennas=5"], 2, "cannot hold 5 antennas"),
        ([ours, "text"], 3, "not UVH5, UVFITS, FITS-IDI or a capture"),
        ([ours, "cut.uvh5"], 3, "cut.uvh5"),
        ([ours, "empty.h5"], 3, "Data/visdata"),
        (["means.uvh5", path], 3, "--raw"),
    ]:
        assert words in revis("compare", *arguments, status=status).stderr

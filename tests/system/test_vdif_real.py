"""Real VDIF recordings, against NumPy on the codes that baseband decodes."""

import re

import numpy as np
import pytest
import vdif
from baseband.vdif import VDIFFrame
from visibilities import open_strictly

VGOS = ["vgos/v15327_gs_328-185735_3m.vdif", "vgos/expxx_stnxx_328-185735_3m.vdif"]
DIFX = [f"difx3/sima_{code}.vdif" for code in ("BR", "FD", "MK")]
DRAO = "sample_drao_corrupted.vdif"


@pytest.fixture
def folder(data):
    return data / "vdif"


def decoded(*paths):
    """Samples [thread][time][channel] of files that lack no frame, but may end in part of one."""
    streams = []
    for path in paths:
        threads = {}
        with open(path, "rb") as file:
            frame_bytes = VDIFFrame.fromfile(file, verify=False).nbytes
            file.seek(0)
            for _ in range(path.stat().st_size // frame_bytes):
                frame = VDIFFrame.fromfile(file, verify=False)
                threads.setdefault(frame["thread_id"], []).append(frame.data)
        streams += [np.concatenate(threads[thread]) for thread in sorted(threads)]
    bits = frame.header.bps
    return vdif.decode(vdif.codes_from_baseband(np.array(streams), bits), vdif.levels_of(bits))


@pytest.mark.parametrize(
    ("names", "options", "resolution"),
    [
        (["sample.vdif"], [], {"nchan": 64, "spectra": 100}),
        (["sample_arochime.vdif"], ["--sample-rate=390625Hz"], {}),
        (["sample_arochime.vdif"], ["--sample-rate=390625Hz"], {"spectra": 2, "average": 8}),
    ],
)
def test_small_recordings(revis, folder, names, options, resolution):
    paths = [folder / name for name in names]
    vdif.correlate(revis, [*paths, *options, "--strict"], decoded(*paths), **resolution)
    open_strictly(vdif.OUT)


@pytest.mark.parametrize("resolution", [{"spectra": 32000}, {"nchan": 128}])
def test_vgos(fast_revis, folder, resolution):
    paths = [folder / name for name in VGOS]
    arguments = [f"GS={paths[0]}", f"K2={paths[1]}", "--sample-rate=32MHz"]
    summary = vdif.correlate(fast_revis, arguments, decoded(*paths), **resolution)
    assert summary["antennas"] == ["GS-0", "K2-0"]
    open_strictly(vdif.OUT)


def test_difx_stations_with_a_counted_rate(fast_revis, folder):
    paths = [folder / name for name in DIFX]
    arguments = [*paths, "--duration=48ms"]  # the second changes after 32 ms
    vdif.correlate(fast_revis, arguments, decoded(*paths)[:, :384000], nchan=100, spectra=500)
    facts = fast_revis.inspect(folder / "difx3")
    assert (facts["sample_rate_hz"], facts["vdif"]["sample_rate_origin"]) == (8e6, "counted")
    assert (facts["start_utc"], facts["duration_s"]) == ("2021-09-14T09:17:42.968", 0.288)
    assert facts["n_antennas"] == 12


@pytest.mark.parametrize(
    "options", [["--spectra=1"], ["--select-antennas=3"], ["--select-antennas=3", "--spectra=1"]]
)
def test_pyuvdata_opens_the_smallest_shapes(fast_revis, folder, options):
    path = folder / "sample.vdif"
    fast_revis.correlate(path, "--raw", "--nchan=1000", "-o", vdif.OUT, *options)
    out = open_strictly(vdif.OUT)
    assert out.Ntimes == (20 if "--spectra=1" in options else 1)
    assert out.Nbls == (1 if "--select-antennas=3" in options else 36)


def test_facts_of_the_vlba_recording(revis, folder):
    facts = revis.inspect(folder / "sample.vdif")
    assert (facts["format"], facts["bits"], facts["complex"]) == ("vdif", 2, False)
    assert (facts["start_utc"], facts["duration_s"]) == ("2014-06-16T05:56:07", 40000 / 32e6)
    assert (facts["sample_rate_hz"], facts["vdif"]["sample_rate_origin"]) == (32e6, "header")
    assert facts["antennas"] == [f"sample-{thread}" for thread in range(8)]
    assert [(band["centre_hz"], band["width_hz"]) for band in facts["bands"]] == [(None, 16e6)]
    assert (facts["gaps"], facts["notes"]) == ([], [])
    (file,) = facts["vdif"]["files"]
    keys = ("station_id", "edv", "frame_bytes", "frame_samples", "n_frames")
    assert [file[key] for key in keys] == [65532, 3, 5032, 20000, 16]


@pytest.mark.parametrize("name", ["sample.vdif", "sample_arochime.vdif", *VGOS])
def test_code_counts_and_levels(fast_revis, folder, name):
    facts = fast_revis.inspect(folder / name)
    for samples, found in zip(decoded(folder / name), facts["levels"], strict=True):
        parts = samples.view(float)
        counts = [np.count_nonzero(parts == level) for level in vdif.levels_of(facts["bits"])]
        assert found["code_counts"] == counts
        assert found["rms"] == pytest.approx(np.sqrt(np.mean(parts**2)))
        assert found["mean"] == pytest.approx(parts.mean())


def test_facts_of_the_chime_recording(revis, folder):
    path = folder / "sample_arochime.vdif"
    facts = revis.inspect(path)
    assert (facts["sample_rate_hz"], facts["start_utc"], facts["duration_s"]) == (None,) * 3
    assert "--sample-rate" in vdif.refusal(revis, path)

    facts = revis.inspect(path, "--sample-rate=390625Hz")
    assert facts["start_utc"] == "2016-04-22T08:45:31.78875904"
    assert (facts["antennas"], facts["bits"], facts["complex"]) == (["AQ-0", "AQ-1"], 4, True)
    assert facts["bands"][0]["n_channels"] == 1024
    assert vdif.says(facts, "4 leap seconds") and vdif.says(facts, "--time-shift STATION=4")
    facts = revis.inspect(path, "--sample-rate=390625Hz", "--time-shift=AQ=4")
    assert facts["start_utc"] == "2016-04-22T08:45:35.78875904"


def test_facts_of_the_vgos_directory(fast_revis, folder):
    facts = fast_revis.inspect(folder / "vgos", "--sample-rate=32MHz")
    assert (facts["start_utc"], facts["duration_s"]) == ("2015-11-24T18:57:35", 0.00304)
    keys = ("station_id", "frame_bytes", "frame_samples", "n_frames", "truncated_frames")
    assert [[file[key] for key in keys] for file in facts["vdif"]["files"]] == [
        [station, 32800, 1024, 95, 1] for station in (3035, 2779)
    ]
    (note,) = [note for note in facts["notes"] if "no VDIF frames" in note]
    assert "(7)" in note and "media.ini" in note


def test_disagreeing_clocks_are_diagnosed_and_can_be_mended(revis, folder):
    path, samples = folder / "sample_vlbi.vdif", decoded(folder / "sample.vdif")
    message = vdif.refusal(revis, path, "--nchan=64")
    assert "--select-antennas" in message and "--time-shift" in message
    assert vdif.says(revis.inspect(path), "clocks disagree")
    seconds = re.search(r"disagree by (\d+) s", message)[1]
    early, late = (group.split() for group in re.findall(r"from \S+: ([^;)]+)", message))
    assert early == [f"sample_vlbi-{thread}" for thread in (0, 2, 4, 6)]

    shifts = [f"--time-shift={name}={seconds}" for name in early]
    summary = vdif.correlate(revis, [path, *shifts], samples, nchan=64)
    assert summary["start_utc"] == "2014-06-16T05:56:07"
    for names, threads in (early, samples[0::2]), (late, samples[1::2]):
        vdif.correlate(revis, [path, "--select-antennas", ",".join(names)], threads, nchan=64)


def test_a_mislabelled_depth_is_diagnosed_and_can_be_overridden(revis, folder):
    message = vdif.refusal(revis, folder / DRAO)
    assert "5 bits" in message and "--bits 4" in message

    # baseband refuses this file. Its last frame is six seconds late, and three ids come twice.
    frames = np.fromfile(folder / DRAO, np.uint8).reshape(10, 5032)[:-1]
    words = frames.view("<u4").astype(int)
    numbers, ids = words[:, 1] & 0xFFFFFF, words[:, 3] >> 16 & 1023
    firsts = np.unique(ids, return_index=True)[1]
    samples = np.zeros((len(firsts), np.ptp(numbers) + 1, 625, 8), complex)
    valid = np.zeros(samples.shape, bool)
    for antenna, i in enumerate(firsts):
        payload, place = frames[i, 32:].reshape(625, 8), (antenna, numbers[i] - numbers.min())
        samples[place] = vdif.decode(np.stack([payload & 15, payload >> 4], -1), vdif.levels_of(4))
        valid[place] = True
    samples, valid = (array.reshape(len(firsts), -1, 8) for array in (samples, valid))
    arguments = [folder / DRAO, "--bits=4", "--sample-rate=390625Hz"]
    summary = vdif.correlate(revis, arguments, samples, valid, spectra=625)
    assert vdif.says(summary, "two streams share its id") and vdif.says(summary, "wild time: 1")

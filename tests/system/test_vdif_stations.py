"""How VDIF files become stations on one clock, and how their sample rate is found."""

from pathlib import Path

import numpy as np
import pytest
import vdif
from vdif import Station


def together(*stations):
    return np.concatenate([station.samples() for station in stations])


def test_stations_with_different_frames_epochs_and_headers(revis):
    first = Station(first_frame=990, n_frames=20)
    # Epoch 35 is 184 days earlier.
    second = Station(
        code="Bb",
        frame_samples=80,
        first_frame=396,
        n_frames=8,
        epoch=35,
        second=185 * 86400,
        edv=None,
        threads=(9,),
    )
    arguments = [first.write("a"), second.write("b"), "--strict"]
    summary = vdif.correlate(revis, arguments, together(first, second), spectra=50)
    assert summary["antennas"] == ["Aa-0", "Aa-1", "Bb-9"]


@pytest.mark.parametrize(
    ("cuts", "order"),
    [((8, 16), (0, 1, 2)), ((8, 16), (2, 0, 1)), ((7, 15), (0, 1, 2))],
    ids=["in_order", "middle_last", "cut_between_threads"],
)
def test_one_station_in_several_files(revis, cuts, order):
    station = Station()
    frames, edges = list(station.frames().values()), (0, *cuts, None)
    paths = [station.write(f"{i}.vdif", frames[edges[i] : edges[i + 1]]) for i in order]
    summary = vdif.correlate(revis, paths, station.samples(), spectra=100)
    assert summary["antennas"] == ["Aa-0", "Aa-1"]
    assert vdif.says(summary, "taken as one station")


@pytest.mark.parametrize(("prefix", "label"), [("", "Aa"), ("Wz=", "Wz")])
def test_a_file_for_each_thread(fast_revis, prefix, label):
    station = Station()
    paths = [
        prefix + station.write(f"{t}.vdif", [station.frame(i, t) for i in range(12)])
        for t in (1, 0)
    ]
    summary = vdif.correlate(fast_revis, paths, station.samples())
    assert summary["antennas"] == [f"{label}-0", f"{label}-1"]


@pytest.mark.parametrize(
    ("arguments", "labels"),
    [
        (["x.vdif", "y.vdif"], ["x", "y"]),
        (["Ef=x.vdif", "On=y.vdif"], ["Ef", "On"]),
        (["x.vdif", "On=y.vdif"], ["Aa", "On"]),
        (["x.vdif", "y.vdif", "./x.vdif"], ["x", "y"]),
        (["@list"], ["x", "y"]),
    ],
)
def test_stations_that_share_an_id(fast_revis, arguments, labels):
    x, y = Station(threads=(0,)), Station(threads=(0,), seed=1)
    Path("list").write_text(f"{x.write('x.vdif')}\n{y.write('y.vdif')}\n")
    summary = vdif.correlate(fast_revis, arguments, together(x, y))
    assert summary["antennas"] == [f"{label}-0" for label in labels]


def test_a_station_with_a_wrong_clock_is_shifted(revis):
    right, wrong = Station(), Station(code="Bb", second=86400 + 18)
    paths = [right.write("a"), wrong.write("b")]
    assert "disagree by 18 s" in vdif.refusal(revis, *paths)
    assert "no station" in vdif.refusal(revis, *paths, "--time-shift=Cc=1", status=2)
    vdif.correlate(revis, [*paths, "--time-shift=Bb=-18"], together(right, wrong))


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"bits": 8}, "files of one kind"),
        ({"n_chans": 8}, "files of one kind"),
        ({"is_complex": False}, "files of one kind"),
        ({"rate": 64000}, "one sample rate"),
    ],
)
def test_mismatched_stations_are_refused(fast_revis, other, words):
    paths = Station().write("a"), Station(code="Bb", **other).write("b")
    assert words in vdif.refusal(fast_revis, *paths)


def test_one_code_needs_one_frame_length(revis):
    paths = Station().write("a"), Station(frame_samples=64).write("b")
    assert "one length" in vdif.refusal(revis, *(f"Ef={path}" for path in paths))


@pytest.mark.parametrize(
    ("layout", "options", "origin"),
    [
        ({"edv": 1}, [], "header"),
        ({"edv": 3, "is_complex": False}, [], "header"),
        ({"edv": 0, "first_frame": 999}, [], "counted"),
        ({"edv": 0}, ["--sample-rate=32kHz"], "given"),
    ],
)
def test_sources_of_the_rate(fast_revis, layout, options, origin):
    facts = fast_revis.inspect(Station(**layout).write(), *options)
    assert (facts["sample_rate_hz"], facts["vdif"]["sample_rate_origin"]) == (32000, origin)
    assert (facts["duration_s"], facts["notes"]) == (0.012, [])


def test_a_rate_in_megahertz(fast_revis):
    station, words = Station(), [3 << 24 | 1 << 23 | 16, 0xACABFEED, 0, 0]
    frames = [station.frame(*key, extended=words) for key in station.frames()]
    assert fast_revis.inspect(station.write(frames=frames))["sample_rate_hz"] == 16e6


@pytest.mark.parametrize("per_second", [2, 10])
def test_the_count_takes_the_longest_second_of_any_thread(revis, per_second):
    station = Station(edv=0, rate=32 * per_second, n_frames=4 * per_second + 2)
    frames = station.frames()
    for key in (2 * per_second - 1, 0), (2 * per_second - 1, 1), (3 * per_second - 1, 0):
        del frames[key]
        station.lose(*key)
    summary = vdif.correlate(
        revis, [station.write(frames=frames)], station.samples(), station.valid
    )
    assert summary["freq_res_hz"] == station.rate


def test_a_station_takes_its_rate_from_another(revis):
    stated, silent = Station(), Station(code="Bb", edv=0)
    vdif.correlate(revis, [silent.write("b"), stated.write("a")], together(silent, stated))


def test_lost_frames_do_not_lower_a_stated_rate(fast_revis):
    station = Station(first_frame=994)
    frames = station.frames()
    for key in (5, 0), (5, 1):
        del frames[key]
        station.lose(*key)
    summary = vdif.correlate(
        fast_revis, [station.write(frames=frames)], station.samples(), station.valid
    )
    assert vdif.says(summary, "taken to be lost")


@pytest.mark.parametrize("stated_khz", [16, 64])
def test_a_count_overrules_a_header_that_is_out_by_two(fast_revis, stated_khz):
    station, words = Station(first_frame=994), [1 << 24 | stated_khz, 0xACABFEED, 0, 0]
    frames = [station.frame(*key, extended=words) for key in station.frames()]
    facts = fast_revis.inspect(station.write(frames=frames))
    assert facts["sample_rate_hz"] == 32000 and vdif.says(facts, "contradict")


def test_a_given_rate_overrules_the_header_with_a_warning(fast_revis):
    facts = fast_revis.inspect(Station().write(), "--sample-rate=64kHz")
    assert facts["sample_rate_hz"] == 64000 and vdif.says(facts, "32 kHz, but 64 kHz is used")


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ([], 3, "--sample-rate"),
        (["--sample-rate=32001Hz"], 3, "do not divide a second"),
        (["--sample-rate=16kHz"], 3, "frame number 611"),
        (["--sample-rate=32000.5Hz"], 2, "whole number"),
    ],
)
def test_unknown_and_impossible_rates_are_refused(revis, options, status, words):
    path = Station(edv=0, first_frame=600).write()
    assert words in vdif.refusal(revis, path, *options, status=status)

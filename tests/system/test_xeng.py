"""Visibilities sent as `xeng_raw`, decoded by spead2 and compared with NumPy's."""

import listener
import mwa
import numpy as np
import pytest
import vdif
from listener import MOST, check_dumps
from vdif import Station


def received(revis, *arguments, n_addresses=1):
    with listener.spead2_receivers(n_addresses) as got:
        revis("correlate", "-o", f"spead://{got.to}", *arguments)
    return got.heaps


def test_mwa_bands_go_to_their_own_addresses_in_time_order(revis):
    tiles = mwa.write_metafits()
    bands = [mwa.noise(600, seed) for seed in range(2)]
    paths = [mwa.write_dat(band, channel=109 + i)[0] for i, band in enumerate(bands)]
    arguments = [*paths, mwa.selecting(tiles, [0, 1]), "--duration=60ms", "--spectra=100", "-j4"]
    for i, heaps in enumerate(received(revis, *arguments, n_addresses=2)):
        check_dumps(heaps, listener.mwa_voltages(bands[i], tiles.positions[:2]), 100)
        assert [h.timestamp for h in heaps] == [t * 100 * 2 * 256 for t in range(6)]
        assert {(int(h.frequency), h.counter % 2) for h in heaps} == {(128 * i, i)}


def test_an_antenna_with_any_loss_is_marked_for_the_dump(revis):
    station = Station(threads=(0, 1, 2))
    frames = station.frames()
    del frames[5, 1]
    (heaps,) = received(revis, station.write(frames=frames), "--spectra=128")
    check_dumps(heaps, listener.vdif_voltages(station), 128, {1: [1]})


def test_sums_are_clipped(revis):
    station = Station(bits=8, n_chans=1, frame_samples=4000, n_frames=20)
    station.codes[0], station.codes[1] = 0, 255
    (heaps,) = received(revis, station.write(), "--levels=offset", "--spectra=80000")
    check_dumps(heaps, listener.vdif_voltages(station, "offset"), 80000)
    assert heaps[0].xeng_raw[0, ::4, 0].tolist() == [MOST, -MOST, MOST]


def test_a_capture_keeps_its_time_stamps_and_feng_ids(revis, data):
    voltages = np.load(data / "meerkat" / "feng4_voltages.npy")
    arguments = [data / "meerkat" / "feng4_damaged.pcapng", "--spectra=512"]
    (heaps,) = received(revis, *arguments, "--select-antennas=0,1,3")
    check_dumps(heaps, voltages, 512, {0: [1, 2], 1: [0, 2, 3], 2: [1, 2], 3: [0, 2]})
    assert [h.timestamp for h in heaps] == [92358758629376 + (t << 22) for t in range(4)]


@pytest.mark.parametrize(
    ("station", "options"), [({"bits": 2}, []), ({"n_chans": 1}, ["--nchan=4"])]
)
def test_only_integers_are_sent(revis, station, options):
    with listener.deaf_receiver() as to:
        arguments = [Station(**station).write(), "-o", f"spead://{to}", *options]
        assert "holds integers" in vdif.refusal(revis, *arguments, status=2)

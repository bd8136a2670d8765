"""Correlating captures of F-engine heaps, against NumPy's sums."""

from pathlib import Path

import captures
import h5py
import numpy as np
import pytest
from astropy.time import Time
from captures import LINKS, OUT, Mode, check, frame, noise, pcap, pcapng, save, save_pcap
from visibilities import open_strictly

MODE = Mode()


@pytest.mark.parametrize("name", ["feng4_clean.pcap", "feng4_clean.spead", "feng4_damaged.pcapng"])
def test_sample_captures(revis, data, name):
    folder = data / "meerkat"
    voltages = np.load(folder / "feng4_voltages.npy")
    valid = np.load(folder / "feng4_damaged_valid.npy") if "damaged" in name else None
    arguments = [folder / name, "--nchan=4096"]
    out = check(revis, arguments, voltages, valid)
    assert out.summary["losses"]["lost_samples"] == (0 if valid is None else 22 * 256 * 2)
    check(revis, [*arguments, "-j3"], voltages, valid, n_spectra=128)


@pytest.mark.parametrize("link", LINKS)
def test_link_types(revis, link):
    voltages = noise()
    frames = [frame(packet, link) for packet in MODE.packets(voltages).values()]
    for container in (pcap, pcapng):
        check(revis, [save(container(frames, link), "capture"), *MODE.options], voltages)


CONTAINERS = {
    "big-endian": lambda packets: pcap(map(frame, packets), order=">"),
    "nanoseconds": lambda packets: pcap(map(frame, packets), magic=0xA1B23C4D),
    "big-nanoseconds": lambda packets: pcap(map(frame, packets), order=">", magic=0xA1B23C4D),
    "ip-options": lambda packets: pcap(frame(p, options=b"\1" * 8) for p in packets),
    "checksum-kept": lambda packets: pcap(frame(p) + b"\xde\xad\xbe\xef" for p in packets),
    "big-pcapng": lambda packets: pcapng(map(frame, packets), order=">"),
    "simple-blocks": lambda packets: pcapng(map(frame, packets), simple=True),
    "two-interfaces": lambda packets: pcapng(map(frame, packets), n_interfaces=2),
    "two-sections": lambda p: pcapng(map(frame, p[:21])) + pcapng(map(frame, p[21:])),
    "bare": b"".join,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(revis, container):
    voltages = noise()
    name = save(CONTAINERS[container](list(MODE.packets(voltages).values())), "capture")
    check(revis, [name, *MODE.options], voltages, n_spectra=64)


# Callanan 2020, Tables 5.1 and 5.2. In each channel: h and v of antenna 17, H and V of antenna 50,
# then h h*, h v*, v h*, v v*, H h*, H v*, V h* and V v*.
VECTORS = """
-8+2j -1-2j 1+8j 6+4j 68 4-18j 4+18j 5 8-66j -17-6j -40-44j -14+8j
-2+4j 1-1j 2-8j 8+6j 20 -6+2j -6-2j 2 -36+8j 10-6j 8-44j 2+14j
-1+6j 2+1j 4-2j -8+6j 37 4+13j 4-13j 5 -16-22j 6-8j 44+42j -10+20j
1+8j 4+2j 6-1j -2+8j 65 20+30j 20-30j 20 -2-49j 22-16j 62+24j 8+36j
2-8j 6+4j 8+1j -1-2j 68 -20-56j -20+56j 52 8+66j 52-26j 14-12j -14-8j
4-2j 8+6j -8+2j 1-1j 20 20-40j 20+40j 100 -36-8j -52+64j 6-2j 2-14j
6-1j -8+8j -2+4j 2+1j 37 -56-40j -56+40j 128 -16+22j 48-16j 11+8j -8-24j
8+1j -2-8j -1+6j 4+2j 65 -24+62j -24-62j 68 -2+49j -46-20j 34+12j -24+28j
-8+2j -1-2j 1+8j 6+4j 68 4-18j 4+18j 5 8-66j -17-6j -40-44j -14+8j
-2+4j 1-1j 2-8j 8+6j 20 -6+2j -6-2j 2 -36+8j 10-6j 8-44j 2+14j
-1+6j 2+1j 5-2j -8+8j 37 4+13j 4-13j 5 -17-28j 8-9j 56+40j -8+24j
1+8j 4+2j 6-1j -2-8j 65 20+30j 20-30j 20 -2-49j 22-16j -66+8j -24-28j
2-8j 6+4j 8+1j -1-8j 68 -20-56j -20+56j 52 8+66j 52-26j 62-24j -38-44j
4+4j -2+8j -8+2j 1-1j 32 24-40j 24+40j 68 -24+40j 32+60j 0-8j -10-6j
6-1j -8+8j -2+4j 2+1j 37 -56-40j -56+40j 128 -16+22j 48-16j 11+8j -8-24j
8+1j -2-8j -1+6j 4+2j 65 -24+62j -24-62j 68 -2+49j -46-20j 34+12j -24+28j
"""


def test_published_vectors_and_zeros_elsewhere(revis):
    table = np.array([complex(word) for word in VECTORS.split()]).reshape(16, 12)
    parts = np.stack([table.real, table.imag], axis=-1)
    voltages = np.zeros((64, 16, 512, 2, 2), np.int8)
    voltages[17], voltages[50] = parts[:, None, 0:2], parts[:, None, 2:4]
    mode = Mode(spectra=256, payload=1024)
    name = save_pcap(mode.packets(voltages).values())
    out = captures.correlate_raw(revis, name, *mode.options, "--spectra=512")
    values = dict(zip(zip(out.first, out.second, strict=True), out.values[0] / 512, strict=True))
    np.testing.assert_array_equal(values.pop((17, 17)), table[:, [4, 7, 6, 5]])
    np.testing.assert_array_equal(values.pop((17, 50)), table[:, [8, 11, 10, 9]])
    assert values.pop((50, 50)).any() and not np.any(list(values.values()))
    assert (out.weights == 1).all()


def test_zeros_are_data_and_a_signal_does_not_leak(revis):
    voltages = np.zeros_like(noise())
    check(revis, [save_pcap(MODE.packets(voltages).values()), *MODE.options], voltages)
    voltages[1, 2, :, 1] = -128
    out = check(revis, [save_pcap(MODE.packets(voltages).values()), *MODE.options], voltages)
    assert np.count_nonzero(out.values) == 1


@pytest.mark.parametrize("address_bits", [48, 40])
@pytest.mark.parametrize("descriptors", [False, True])
@pytest.mark.parametrize("repeat", [False, True])
def test_what_spead2_sends(revis, address_bits, descriptors, repeat):
    voltages, mode = noise(n_chans=16), Mode(payload=1024)
    name = save(
        captures.sent_by_spead2(voltages, mode, address_bits, descriptors, repeat), "feng.spead"
    )
    check(revis, [name, *([] if descriptors else mode.options)], voltages, n_spectra=64)


@pytest.mark.parametrize(
    ("receiver", "adc_hz", "centre_hz", "n_chans", "mode"),
    [
        ("l", 1712e6, 1284e6, 16, Mode(4096, 256, first_chan=0, payload=1024)),
        ("UHF", 1088e6, 816e6, 4, Mode(1024, 1024, first_chan=1020, payload=8192)),
        ("s0", 1750e6, 2187.5e6, 128, Mode(32768, 32, first_chan=16384, payload=8192)),
        ("s4", 1750e6, 3062.5e6, 8, Mode(8192, 128, payload=1400, first_heap=1 << 26)),
        ("l", 1712e6, 1420e6, 32, Mode(32768, 32, decimation=8, payload=1024)),
    ],
)
def test_modes_times_and_frequencies(fast_revis, receiver, adc_hz, centre_hz, n_chans, mode):
    voltages = noise(3, n_chans, 4 * mode.spectra)
    options = [*mode.options, *captures.sky_options(3, receiver)]
    options += [f"--centre-frequency={centre_hz}Hz"] if mode.decimation > 1 else []
    name = save_pcap(mode.packets(voltages).values())
    check(fast_revis, [name, *options], voltages)

    fast_revis.correlate(name, *options, f"--spectra={2 * mode.spectra}", "--overwrite", "-o", OUT)
    uv = open_strictly(OUT)
    width_hz = adc_hz / 2 / mode.decimation / mode.nchan
    chans = mode.first_chan + np.arange(n_chans) - mode.nchan / 2
    np.testing.assert_allclose(uv.freq_array, centre_hz + chans * width_hz, rtol=0, atol=1e-3)
    np.testing.assert_allclose(uv.channel_width, width_hz)
    np.testing.assert_allclose(uv.integration_time, 2 * mode.step / adc_hz)
    middles_s = (mode.first_heap + np.array([1, 3])) * mode.step / adc_hz
    found_s = Time(np.unique(uv.time_array), format="jd").unix - captures.SYNC_TIME
    np.testing.assert_allclose(found_s, middles_s, rtol=0, atol=5e-5)
    assert uv.telescope.name == "MeerKAT"


def test_sparse_feng_ids_keep_their_numbers_and_names(revis):
    voltages, feng_ids = noise(), [2, 17, 63]
    name = save_pcap(MODE.packets(voltages, feng_ids).values())
    for options in ([], captures.sky_options(64)):
        out = check(revis, [name, *MODE.options, *options], voltages)
        with h5py.File(OUT) as file:
            assert list(file["Header/antenna_numbers"]) == feng_ids
    assert out.names == ["m002", "m017", "m063"]
    arguments = [name, *MODE.options, *options, "--select-antennas=m002,63"]
    check(revis, arguments, voltages[[0, 2]])


@pytest.mark.parametrize("split", ["none", "by-group", "by-antenna", "in-time"])
def test_several_files_and_channel_groups(revis, split):
    voltages = noise(n_chans=12)
    modes = [Mode(first_chan=first) for first in (32, 36, 400)]
    packets = {
        (*key, group): packet
        for group, mode in enumerate(modes)
        for key, packet in mode.packets(voltages[:, 4 * group : 4 * group + 4]).items()
    }
    files = {}
    for i, key in enumerate(sorted(packets)):
        number = {"none": 0, "by-group": key[3], "by-antenna": key[1], "in-time": i // 50}[split]
        files.setdefault(number, []).append(packets[key])
    Path("dir").mkdir()
    names = [save_pcap(content, f"dir/{9 - number}.pcap") for number, content in files.items()]
    check(revis, [*names, *MODE.options], voltages, n_spectra=64)
    out = check(revis, ["dir", *MODE.options, *captures.sky_options()], voltages)
    chans = np.r_[32:40, 400:404]
    np.testing.assert_allclose(out.freqs_hz, 856e6 + chans * 856e6 / 4096, rtol=0, atol=1e-3)
    check(revis, ["dir", *MODE.options, "--bands=400"], voltages[:, 8:])


def test_what_the_packets_leave_unsaid_is_asked_for(revis):
    name, needed = save_pcap(MODE.packets(noise()).values()), captures.sky_options()
    for absent in needed:
        options = [option for option in needed if option != absent]
        done = revis("correlate", name, *MODE.options, *options, "-o", OUT, status=None)
        assert done.returncode in (2, 3) and absent.split("=")[0] in done.stderr
    done = revis("correlate", name, *MODE.options, "--receiver=x", "--raw", "-o", OUT, status=2)
    assert "uhf" in done.stderr
    done = revis("correlate", name, *MODE.options, *captures.sky_options(2), "-o", OUT, status=None)
    assert done.returncode in (2, 3) and "antennas.txt" in done.stderr
    assert not Path(OUT).exists()


def test_a_32k_mode_is_not_guessed(revis):
    voltages = noise(n_chans=8)
    narrow = Mode(nchan=32768, spectra=32, decimation=8)
    name = captures.save_pcap(narrow.packets(voltages).values())
    assert "--decimation" in revis("inspect", name, "--nchan=32768", status=2).stderr
    assert revis.inspect(name, "--nchan=32768", "--decimation=8")["spead"]["heap_channels"] == 8

    shape = ["--nchan=32768", "--spectra-per-heap=32", "--channels=128", "--duration=5ms"]
    revis("simulate", "spead", "-o", "wide", *shape)
    assert revis.inspect("wide/feng.pcap", "--nchan=32768")["spead"]["spectra_per_heap"] == 32

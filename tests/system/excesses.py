"""Inputs that go just beyond a limit. Each writes a file called "big", and what a job needs too."""

import os
from pathlib import Path

import captures
import h5py
import imaging
import mwa
import numpy as np
import schedules
import spectra
import vdif
from astropy.io import fits

import vlbi

BIG = Path("big")


def sparse(size, start=b""):
    with open(BIG, "wb") as file:
        file.write(start)
        file.truncate(size)


def lines(pattern, count, before=""):
    """`pattern` may take the line's number, as {0}."""
    many = map(pattern.format, range(count)) if "{" in pattern else [pattern * count]
    BIG.write_text(before + "".join(many))


def headers(seconds, numbers=0, threads=0, station=1, log_chans=0, frame_bytes=40):
    """VDIF of real 8-bit samples, as [frame][word]. Only short frames have their payloads."""
    seconds, numbers, threads = np.broadcast_arrays(seconds, numbers, threads)
    words = np.zeros((len(seconds), 10), "<u4")
    words[:, 0], words[:, 1] = 86400 + seconds, 36 << 24 | numbers
    words[:, 2], words[:, 3] = log_chans << 24 | frame_bytes // 8, 7 << 26 | threads << 16 | station
    return words


def threads():
    """4096 in four other files."""
    for station, n_threads in enumerate([1024] * 4 + [1]):
        numbers, ids = np.divmod(np.arange(4 * n_threads), n_threads)
        headers(0, numbers, ids, station + 1).tofile(f"{station}.vdif" if n_threads > 1 else BIG)


def long_frames(payload_bytes, log_chans=0):
    frames = headers(0, np.arange(4), log_chans=log_chans, frame_bytes=32 + payload_bytes)[:, :8]
    frames[:, 3] &= (1 << 26) - 1  # of one bit
    BIG.write_bytes(b"".join(frame.tobytes() + bytes(payload_bytes) for frame in frames))


def pauses():
    runs, numbers = np.divmod(np.arange(4 * 4097), 4)
    headers(100 * runs, numbers).tofile(BIG)


def wild_frames():
    """Each third frame is sound, so as not to lose the thread."""
    index = np.arange(3 * 2**19 + 99)
    is_wild = (index % 3 > 0) & (index > 30)
    sound = np.cumsum(~is_wild)
    headers(is_wild * (1000 + index * 7919 % 100_000), sound).tofile(BIG)


def mark6_blocks():
    """Of version 2, with a word in each."""
    blocks = np.zeros((2**22 + 1, 3), "<u4")
    blocks[:, 0], blocks[:, 1] = np.arange(len(blocks)), 12
    BIG.write_bytes(np.array([0xFEED6666, 2, 20, 0, 4], "<u4").tobytes() + blocks.tobytes())


def plain_vdif(**layout):
    vdif.Station(**layout).write(BIG)


def legacy():
    mwa.write_metafits()
    mwa.write_dat(mwa.noise(1))


def tile_table():
    legacy()
    units = mwa.made_up_metafits()
    units[1] = fits.BinTableHDU.from_columns(units[1].columns, nrows=4098, name="TILEDATA")
    units.writeto(BIG)


def heaps(times=range(3), feng_ids=(0,), frequencies=(0,), heap_bytes=256):
    """Only the first packet of each, for 4096 channels and 64 spectra."""
    packets = [
        captures.packet(
            {1: 1, 2: heap_bytes, 3: 0}
            | {captures.TIMESTAMP: time << 19, captures.FENG_ID: i, captures.FREQUENCY: frequency},
            bytes(256),
        )
        for time in times
        for i in feng_ids
        for frequency in frequencies
    ]
    BIG.write_bytes(b"".join(packets))


def dishes():
    heaps()
    BIG.rename("in.pcap")
    lines(f"a{{0}}, {captures.REFERENCE}, 1, {{0}}\n", 2049)


def described_heaps(n_antennas=1, **layout):
    captures.sky_options(n_antennas)
    heaps(feng_ids=range(n_antennas), **layout)


def separate_streams():
    described_heaps(frequencies=range(0, 2 * 513, 2))


def schedule(*changes, more=""):
    schedules.write(BIG, schedules.SCHEDULE + more, *changes)


def numbered(pattern, count):
    return "".join(map(pattern.format, range(count)))


CHANNEL = "chan_def = : 1 GHz : U : 16 MHz : &C{0} : &B2;\n"
SCAN = "scan {0};start=2021y257d;mode={1};source=s;station=Aa:0sec:9sec;endscan;\n"


def many_stations():
    schedule(more="$STATION;" + numbered("def s{0};", 254))


def many_sources():
    schedule(more="$SOURCE;" + numbered("def {0};ra=1h0m0s;dec=1d0'0\";enddef;\n", 2**20))


def many_modes(count, n_channels=0):
    """Each is used by a scan."""
    mode = "def m{0}; ref $FREQ = f; ref $BBC = b; ref $IF = circular; enddef;\n"
    scans = "".join(SCAN.format(i, f"m{i}") for i in range(count))
    more = "$MODE;" + numbered(mode, count) + "$SCHED;" + scans
    schedule(("def f;", "def f;" + numbered(CHANNEL, n_channels)), more=more)


def many_scans():
    schedule(more=numbered("scan a;start=2021y257d;mode=m;source=s;endscan;\n", 2**20))


def setup(*changes):
    schedules.write(BIG, schedules.SETUP, *changes)


def recordings(width_hz=64000.0, **facts):
    """Of two stations, as data/, with their schedule."""
    sites = [vlbi.Site(code, [vlbi.Channel(5e9)], width_hz, **facts) for code in ("Aa", "Bb")]
    vlbi.write_vex(BIG, sites)
    Path("data").mkdir()
    for code in ("Aa", "Bb"):
        station = vdif.Station(2, False, 1, 4000, int(2 * width_hz), (0,), 8, code=code, edv=0)
        station.write(f"data/t_{code}_0.vdif")
    return sites


def many_channels():
    recordings()
    BIG.write_text(BIG.read_text().replace(" chan_def", numbered(CHANNEL, 4096) + " chan_def"))


def many_datastreams():
    recordings()
    more = numbered("datastream = &s{0} : VDIF;", 64)
    BIG.write_text(BIG.read_text().replace(" datastream =", more + " datastream ="))


def model(change=lambda text: text):
    """The schedule is then t.vex."""
    sites = recordings()
    BIG.rename("t.vex")
    BIG.write_text(change(vlbi.write_im(Path("t.im"), sites).read_text()))


def many_polynomials(text):
    """Records of two stations in turn."""
    head = text[: text.index("SRC 0 ANT 0")].replace("ORDER:   5", "ORDER: 1")
    return head + "SRC 0 ANT 0 U (m): 0 0\nSRC 0 ANT 1 U (m): 0 0\n" * (2**19 + 1)


def table(n_rows=4, n_chans=1, **header):
    """UVH5 whose values and weights are all 1, and are not stored."""
    index = np.arange(n_rows)
    shape = {"freqs_hz": 1e9 + 1e6 * np.arange(n_chans)}
    facts = {"uvw_array": np.ones((n_rows, 3)), "phase_center_id_array": np.full(n_rows, 7)}
    facts |= {"ant_1_array": 0 * index, "ant_2_array": 0 * index + 1}
    facts |= {"time_array": imaging.START_JD + index / 86400}
    imaging.Table(1, **shape).write(BIG, **facts | header)
    with h5py.File(BIG, "r+") as file:
        for name, array in list(file["Data"].items()):
            del file["Data"][name]
            fill = np.array(name != "flags", array.dtype)
            file["Data"].create_dataset(name, (n_rows, n_chans, 4), array.dtype, fillvalue=fill)


def long_scan():
    """Integrations of 0.2 ms, of which the later are seconds apart."""
    seconds = np.r_[0:0.2:0.0002, 1:900:4]
    times = {"time_array": imaging.START_JD + seconds / 86400}
    table(len(seconds), 2, integration_time=np.full(len(seconds), 0.0002), **times)


def deep_table():
    imaging.Table(uvw_m=(1, 1, 1e7)).write(BIG)


def filterbank(path=BIG, **keys):
    spectra.Spectra(4096, 4).write(path, **keys)


def long_filterbank():
    filterbank(tsamp=1e-6, fch1=400)
    os.truncate(BIG, 2**36)


def separate_filterbanks():
    filterbank("first")
    filterbank(tstart=60000 + 64 / 86400)

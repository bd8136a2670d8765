"""A small job in each form of input, with something untidy where opening would find it.

Each function writes data/ and returns the options. A job has four equal parts in time, or in bands.
"""

import io
import os
import tarfile
from contextlib import chdir
from pathlib import Path

import captures
import eda2
import mwa
import mwax
import numpy as np
import vdif
from visibilities import read_uvh5

import vlbi

BANDS = (62, 63, 109, 110)
MWA_JOB = ["--raw", "--select-antennas=slot000,slot001,slot070", "-c32"]


def dat():
    for channel in BANDS:
        mwa.write_dat(mwa.noise(20, channel), channel=channel, directory="data")
    return [*MWA_JOB, "--duration=2ms"]


def write_tar(second, channels=(109,), n_steps=4):
    path = f"data/{mwa.OBSID}_{mwa.OBSID + second}_combined.tar"
    with tarfile.open(path, "w") as archive:
        for channel in channels:
            member = tarfile.TarInfo(mwa.dat_name(second, channel))
            member.size = n_steps * mwa.STEP_BYTES
            archive.addfile(member, io.BytesIO(mwa.noise(n_steps, second + channel).tobytes()))
    return path


def tar():
    for second in range(4):
        write_tar(second)
    return MWA_JOB


def write_sub(channel, **options):
    options |= {"n_blocks": 1, "lost": [(1, 3)], "shifts": [0, 2, -3, 1], "directory": "data"}
    return mwax.write_sub(mwax.noise(channel), [11, 12], channel=channel, **options)


def sub():
    for channel in BANDS:
        write_sub(channel)
    return ["--raw", "--duration=50ms", "-f320kHz"]


def station(**storage):
    with chdir("data"):
        for part in range(4):
            times = 400 * part + np.arange(400)
            eda2.write_hdf5(eda2.noise(400, 16, part), 0, part, times, storage=storage or None)
    return ["--raw", "--spectra=400"]


def compressed_station():
    return station(compression="gzip", chunks=(100, 32))


def frames(code):
    """About 2 MB, less a frame, and with a wild one."""
    recording = vdif.Station(frame_samples=1000, n_frames=256, rate=200_000, code=code)
    found = recording.frames()
    del found[40, 1]
    found[200, 0] = recording.frame(200, 0, late_s=500)
    return list(found.values())


VDIF_JOB = ["--raw", "--spectra=64000"]


def plain_vdif():
    for code in ("Aa", "Bb"):
        vdif.save(f"data/{code}.vdif", b"junk" * 5, *frames(code))
    return VDIF_JOB


def mark6():
    """Its files have one name, size and time, and only their folders tell them apart."""
    header, *blocks = vdif.mark6(frames("Aa")[:504], 21, 1)[0]
    for path in vdif.save_mark6([[header, *blocks[i::2]] for i in (0, 1)], module="data"):
        os.utime(path, (1e9, 1e9))
    return [*VDIF_JOB, "data/0", "data/1"]


def mark6_disk():
    vdif.save("data/e_Aa_1.vdif", *vdif.mark6(frames("Aa")[:60], 7, 1)[0])
    return VDIF_JOB


def flexbuff():
    whole = b"".join(frames("Aa"))
    for i, at in enumerate(range(0, len(whole), 300_000)):
        vdif.save(f"data/e_Aa_1/e_Aa_1.{i:08}", whole[at : at + 300_000])
    return VDIF_JOB


def capture(wrap=lambda packets: captures.pcap(map(captures.frame, packets))):
    mode = captures.Mode(payload=4096)
    packets = list(mode.packets(captures.noise(2, 16, 16384)).values())
    captures.save(wrap(packets[:100] + packets[101:256]), "data/a")
    captures.save(wrap(packets[256:])[:-9], "data/b")
    return ["--raw", "--spectra=4096", *mode.options]


def bare_capture():
    return capture(b"".join)


def schedule():
    channels = [vlbi.Channel(5e9, "R", thread=0), vlbi.Channel(5e9, "L", thread=1)]
    sites = [vlbi.Site(code, channels, 64000.0) for code in ("Aa", "Bb")]
    vlbi.write_vex("t.vex", sites, scans=[(10 * i, 1, "A") for i in range(4)])
    for code in ("Aa", "Bb"):
        for i in range(4):
            recording = vdif.Station(2, False, 1, 4000, 128000, (0, 1), 40, -2, code, edv=0, seed=i)
            recording.second += 10 * i
            recording.write(f"data/t_{code}_{i}.vdif")
    return ["--vex=t.vex", "--nchan=64", "-t1s"]


FORMS = [dat, tar, sub, station, compressed_station, plain_vdif, mark6, flexbuff]
FORMS += [capture, bare_capture, schedule]


def make(form):
    Path("data").mkdir()
    options = form()
    return [
        *options,
        *([] if "data/0" in options or "@list" in options else ["data"]),
        "-o",
        "out.uvh5",
        "--overwrite",
    ]


def result(run):
    """What a run found and wrote, in a form that can be compared."""
    out = read_uvh5(run.summary["outputs"][0])
    arrays = [out.values, out.weights, out.flags, out.times_jd, out.freqs_hz]
    return [array.tobytes() for array in arrays], out.names, run.summary["losses"]

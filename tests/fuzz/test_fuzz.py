"""Runs each libFuzzer target briefly, from seeds made here.

REVIS_FUZZ_SECONDS=N runs each for N seconds from a random seed instead. A failure prints its input.
"""

import io
import json
import os
import re
import struct
import tarfile
from pathlib import Path

import captures
import eda2
import imaging
import inputs
import long_jobs
import mwax
import numpy as np
import pytest
import schedules
import solutions
import spectra
import xeng
from harness import BUILD, run, tool


def values_seeds(_):
    quantities = ["50ms", "1.5 h", "40 kHz", "2GiB", "109,120-123, 4..5", "gps:1220738720.5"]
    times = ["2016-12-31T23:59:60.5Z", "2018y254d22h05m02s", "2018-254T22:05:02", "20180911T220502"]
    directions = ["83.63,22.01", "05:34:32,+22:00:52", "5h34m32s,-22d0'52\""]
    others = ["udp://127.0.0.1+3:7148", "spead://239.1.2.255+1:9", "2-12:30", "1:30:00", "4G"]
    return [text.encode() for text in quantities + times + directions + others]


def numbers_seeds(_):
    return [b"\xef\xbb\xbfgain\r\n0.5\r\n1e0 # centre\r\n", b"[1, -2, 0x10]"]


def list_seeds(_):
    return [b"a\nEf=d/b c\n", b'\xef\xbb\xbf# title\r\n"a" # note\r\n\r\nd\r\n', b"a" * 4095]


def catalogue_seeds(_):
    yield from [b"1_2_ch109.dat", b"d/1_2_combined.tar", b"1_metafits_ppds.fits"]
    for layout in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w", format=layout) as tar:
            for name in ("1_2_ics.dat", "d" * 100 + "/1_2_ch110.dat", "1_2_ch109.dat"):
                member = tarfile.TarInfo(name)
                member.size = 32768 if "109" in name else 5
                tar.addfile(member, io.BytesIO(bytes(member.size)))
        yield buffer.getvalue()
        yield buffer.getvalue()[:4096]


def eda2_seeds(_):
    yield from [b"# title\r\na\t1 2 3\r\n'b',-1e1,2,3", b"idx name E N U flagged\n0 a 1 2 3 True\n"]
    yield b"channel_cont_1_2_4.bin"


def uvfits_seeds(revis):
    mode = captures.Mode()
    capture = captures.save_pcap(mode.packets(captures.noise(n_antennas=2)).values())
    job = [capture, *mode.options, *captures.sky_options(2), "--spectra=128"]
    revis("correlate", *job, "--phase-centre=zenith", "-o", "seed.uvfits")
    return [Path("seed.uvfits").read_bytes()]


def metafits_seeds(revis):
    """The copy that goes with two tiles' visibilities is small, and so quick to read."""
    revis("simulate", "mwa", "-o", "sky", "--duration", "1ms")
    revis("correlate", "sky", "-o", "two", "--format", "mwax-fits", "--select-antennas", "11,12")
    whole = next(Path("two").glob("*.metafits")).read_bytes()
    return [whole, whole.replace(b"NAXIS2  =  ", b"NAXIS2  = \xff")]


def solutions_seeds(_):
    jones = solutions.random_jones(2, 2, 3)
    yield solutions.write_ocal("a.bin", jones, 1.2e9, 1.3e9).read_bytes()
    for flag_form in "BLX":
        yield solutions.write_fits("a.fits", jones, flag_form=flag_form).read_bytes()


def sub_seeds(_):
    """Each starts with the `choices` of sub.c."""
    for i, layout in enumerate(mwax.LAYOUTS):
        rate = (mwax.RATE, mwax.OVERSAMPLED_RATE)[i % 2]
        options = {"layout": layout, "rate": rate, "shifts": [3, -5], "lost": [(0, 0), (1, -1)]}
        data = mwax.write_sub(mwax.noise(), [7], n_blocks=0, **options).read_bytes()
        text = data[: mwax.HEADER_BYTES].rstrip(b"\0")
        yield (
            struct.pack("<HhBB", len(text), 9 - 3 * i, 161 if i % 3 else 2, i)
            + text
            + data[4096:20000]
        )


def small_frames(path, thread, edv_words=None, legacy=False):
    """A simulated file's first frames, with their payloads cut to 32 bytes."""
    data = path.read_bytes()
    length = 8 * (struct.unpack_from("<I", data, 8)[0] & 0xFFFFFF)
    for i in range(6):
        words = list(struct.unpack_from("<8I", data, i * length))
        words[0] += i // 3 + (legacy << 30)
        words[1] = words[1] & ~0xFFFFFF | i % 3
        words[2] = words[2] & ~0xFFFFFF | (6 if legacy else 8)
        words[3] |= thread << 16
        words = words[:4] + ([] if legacy else edv_words or words[4:])
        yield struct.pack(f"<{len(words)}I", *words) + data[i * length + 32 : i * length + 64]


def vdif_seeds(revis):
    revis("simulate", "vdif", "-o", "real", "--duration", "10ms", "--antennas", 1)
    options = ["--sampling", "complex", "--bits", 4, "--frame-channels", 4]
    revis("simulate", "vdif", "-o", "complex", "--duration", "2ms", "--antennas", 1, *options)
    masked, mark5b = [4 << 24 | 4 << 16, 0xACABFEED, 0b1011, 0], [0xAB << 24, 0, 0, 0]
    for path in (Path("real/Aa.vdif"), Path("complex/Aa.vdif")):
        for kind in ({}, {"legacy": True}, {"edv_words": masked}, {"edv_words": mark5b}):
            threads = [list(small_frames(path, thread, **kind)) for thread in (0, 1)]
            mixed = [frame for pair in zip(*threads, strict=True) for frame in pair]
            for split, files in (
                (0, b"".join(mixed[:4]) + b"\x44\x33\x22\x11" * 20 + b"".join(mixed[5:])),
                (0, b"".join(bytes(8) + frame for frame in mixed)),
                (128, b"".join(threads[0] + threads[1])),
            ):
                yield bytes([split, 0, 0, 0, 0, 0, 0, 0, 3, 20]) + files  # `choices` in vdif.c


def spead_seeds(_):
    mode, voltages = captures.Mode(16, 4, first_chan=2, payload=16), captures.noise(2, 2, 12)
    packets = list(mode.packets(voltages).values())
    other = captures.Mode(16, 4, first_chan=6, payload=16).packets(voltages).values()
    antennas = f"name, place\na, {captures.REFERENCE}, 13.5, 1 2 3\n'b'\t-30.7\t21.4\t9".encode()
    files = [b"".join(packets), b"".join([*packets, *other])]
    files += [captures.sent_by_spead2(voltages, mode, bits, True, bits == 48) for bits in (40, 48)]
    for link in ("ethernet", "stacked-vlan", "sll2", "raw"):
        frames = [captures.frame(packet, link) for packet in packets]
        files += [captures.pcap(frames, link), captures.pcapng(frames[::-1], link)]
    for data in files:  # each starts with the `choices` of spead.c
        yield bytes([0, 0, 0, 5, 0, 0, 0, 0, 1, 6]) + data
        yield bytes([128, len(antennas), 1, 5, 4, 0, 2, 1, 3, 20]) + antennas + data + data


def xeng_seeds(_):
    values = xeng.sums(n_dumps=2, n_chans=4, n_antennas=2)
    for i, layout in enumerate(xeng.LAYOUTS):
        yield bytes([i, 0]) + b"".join(xeng.packets(values, layout, 2, packet_bytes=160))


def vex_seeds(_):
    jive = [("exper_name = t1", "target_correlator = JIVE"), ("-4e-13", "-4e-7 : 1e-20 sec/sec^2")]
    listed = [
        ("= VDIF", "= INTERLACEDVDIFD/2:1,0/5032/2"),
        ("az : el", "az : el; nasmyth = : left"),
    ]
    for changes in ([], schedules.WITH_DATASTREAMS, schedules.WITH_THREADS, jive + listed):
        yield schedules.write("seed", schedules.SCHEDULE, *changes).read_bytes()


def setup_seeds(_):
    more = """threads = 3, 5-6 ; note\nmount = xy-ns\ncentred = yes\nascends = no
        tone-base = 10 kHz
        channels = 1 2 GHz, L, 8 MHz, H V, thread 2, index 1
        channels = 3 GHz, U, 1 MHz, thread 2"""
    return [schedules.SETUP.encode(), (schedules.SETUP + more).encode()]


def eop_seeds(_):
    return [text.encode() for text in (schedules.FINALS, schedules.C04_14, schedules.ERP)]


def im_seeds(revis):
    revis("delays", "--vex", schedules.write("a", schedules.SCHEDULE), "--scan=early", "-o", "a.im")
    yield re.sub(rb"(\.\d)\d+e", rb"\1e", Path("a.im").read_bytes())
    calc = """START YEAR: 2021, START MONTH: 9, START DAY: 14, START HOUR: 9, START MINUTE: 0
        START SECOND: 0, NUM TELESCOPES: 1, TELESCOPE 0 NAME: AA, TELESCOPE 0 MOUNT: XYEW
        TELESCOPE 0 OFFSET (m): 8, TELESCOPE 0 X (m): 4e6, TELESCOPE 0 Y (m): 5e5
        TELESCOPE 0 Z (m): 4.9e6, NUM SOURCES: 1, SOURCE 0 NAME: s, SOURCE 0 RA: 3, SOURCE 0 DEC: 1
        NUM SCANS: 1, SCAN 0 IDENTIFIER: a, SCAN 0 START (S): 0, SCAN 0 DUR (S): 9
        SCAN 0 POINTING SRC: 0, SCAN 0 NUM PHS CTRS: 1, SCAN 0 PHS CTR 0: 0, NUM SPACECRAFT: 0
        NUM EOPS: 1, EOP 0 TIME (mjd): 59471.375, EOP 0 UT1_UTC (sec): -0.1
        EOP 0 XPOLE (arcsec): 0.2, EOP 0 YPOLE (arcsec): 0.3, OBSCODE: t1"""
    yield calc.replace(",", "\n").encode()


def clocks_seeds(_):
    return [b"# revis clocks 1\nEf=-28.4us,0.06ps/s,2017-04-01T01:00:00\r\nOn=0 # a note\n"]


def idi_seeds(revis):
    revis("simulate", "vdif", "-o", "sky", "--pcal=1MHz", "--antennas=2", "--duration=2ms")
    revis("correlate", "--vex=sky/sim.vex", "sky", "--nchan=4", "--pcal", "-o", "seed.idifits")
    return [Path("seed.idifits").read_bytes()]


def checkpoint_seeds(revis):
    capture = captures.save_pcap(captures.Mode().packets(captures.noise()).values())
    options = [*captures.Mode().options, "--raw", "--spectra=64", "--shard=1/2"]
    revis("correlate", capture, *options, "-o", "a.uvh5")
    record = json.dumps(long_jobs.record_of("a_1of2.uvh5"), separators=(",", ":")).encode()
    head = long_jobs.STATE_HEAD.pack(b"revis resume\n", 1, 0, len(record), 4, 1, 2, 4, 256, 0)
    return [head + record + long_jobs.TILE_HEAD.pack(b"tile", 2, 0, b"\1\1\1", 0) + bytes(104)]


def merge_seeds(revis):
    revis("simulate", "vdif", "-o", "sky", "--pcal=1MHz", "--antennas=2", "--duration=2ms")
    for ending in (".uvfits", ".idifits"):
        revis(
            "correlate", "--vex=sky/sim.vex", "sky", "--nchan=4", "--shard=0/1", "-o", "a" + ending
        )
        yield Path("a_0of1" + ending).read_bytes()
    revis("beam", "sky", "--vex=sky/sim.vex", "--nchan=4", "-t100us", "--shard=0/1", "-o", "a.sf")
    yield Path("a_0of1.sf").read_bytes()


def companions_seeds(revis):
    revis("simulate", "vdif", "-o", "sky", "--pcal=1MHz", "--antennas=2", "--duration=2ms")
    job = ["sky", "--nchan=4", "--shard=0/1", "--vex=sky/sim.vex"]
    revis("correlate", *job, "--pcal", "-o", "vis.uvfits")
    revis("beam", *job, "-t100us", "-o", "beam.fil")
    return [path.read_bytes() for path in (Path("beam_0of1.fil.json"), *Path().glob("*.PCAL_*"))]


def hdf5_seeds(revis):
    """Each kind of `change` of hdf5.c, made to items all through the files."""
    capture = captures.save_pcap(captures.Mode().packets(captures.noise(2)).values())
    job = [capture, *captures.Mode().options, *captures.sky_options(2), "--spectra=128"]
    revis("correlate", *job, "--phase-centre=zenith", "--shard=0/1", "-o", "a.uvh5")
    os.rename("a_0of1.uvh5", "0.h5")
    os.rename(eda2.write_hdf5(eda2.noise(40, 16), 0, buffer=10), "1.h5")
    for which, n_items in enumerate((60, 5)):
        yield bytes([which])
        for item in range(n_items):
            for action in range(5) if which else [item % 4]:
                yield bytes([which, item, action, 1 + item % 3, item, *range(2, 18)])


def model_seeds(_):
    for pixels in (np.ones((4, 6), "f4"), np.ones((1, 3, 2, 2), "i2")):
        bands = {"CTYPE3": "FREQ", "CRVAL3": 150e6, "CDELT3": 1e6, "CRPIX3": 1, "BSCALE": 2.0}
        imaging.write_model(pixels, **bands)
        yield Path("model.fits").read_bytes()


def cgroup_seeds(_):
    mount = "30 24 0:26 / /cg rw shared:9 - "
    yield f"0::/a\n\0{mount}cgroup2 cgroup2 rw\n\0max 100000\n\x004096\n".encode()
    yield f"4:cpu,memory:/a/b\n\0{mount}cgroup cgroup rw,cpu\0\0\x0050000\x00100000".encode()


def options_seeds(revis):
    """Every option that a command's help lists, with the example that it gives, or another."""
    values = ["3", "1,2,3", "a=1,2", "0:5", "2s", "1/2", "dm=5,period=1s", "Aa=1us,2ps/s", "1x"]
    for command in re.findall(r"^  (\w+) ", revis("--help").stdout, re.MULTILINE):
        options = re.findall(r"\[(--[\w-]+)(?:=([^]|]*))?", revis(command, "--usage").stdout)
        for i, (name, example) in enumerate(options):
            is_value = not re.match("[A-Z]|$", example)
            value = example if is_value else values[i % len(values)]
            yield f"{command}\0{name}{f'={value}' * bool(example)}\0vdif".encode()


def slurm_seeds(_):
    submissions = [{"id": 7, "user_id": 1, "shards": [0, 1], "cluster": "c"}, {"id": 8}]
    ledger = {"version": 1, "n_shards": 2, "n_integrations": 4, "n_bands": 2, "max_shards": 8}
    ledger = json.dumps(ledger | {"merges": True, "submissions": submissions})
    log = "revis task: started as job 7\nrevis: error: e\nrevis task: ended with status 3\n"
    for name, answer in [
        ("0of2_00001.uvh5.resume", "7_0 FAILED\n7_1 RUNNING\n8 PENDING\n"),
        ("1of2_beam000.uvh5.partial", "Submitted batch job 5\n9;c\nMaxArraySize = 1001\n"),
        ("--split=1s", "[-qv] [-o OUT] [--shard=I/N] [--split=8s]\nrevis: note: n\n"),
        ("-qo", '["[--shard=I/N] [-o OUT]"]'),
    ]:
        yield "\0".join([ledger, log, name, answer]).encode()


def plan_seeds(revis):
    """saved_plan.c finds the inputs in the folders 0, 1 and so on."""
    forms = [inputs.tar, inputs.sub, inputs.station, inputs.plain_vdif, inputs.capture]
    for i, form in enumerate([*forms, inputs.mark6_disk]):
        revis("correlate", *inputs.make(form), "--dry-run", "--save-plan")
        Path("data").rename(str(i))
        yield bytes([i]) + Path("out.uvh5.plan").read_bytes()[:-4]


def candidates_seeds(_):
    yield from [b"0.1 10\n33ms 5 1e-9\n", b"# P (ms),DM,accel,epoch\r\n5,6,7,60000\r\n"]
    yield b'{"epoch_mjd": 6e4, "periodic": [{"period_s": 1, "dm": 2, "accel_m_s2": 3}]}'
    yield from [b"RA Dec\nCrab 05 34 32 +22 00 52\n1.5,-3\n", b"Tile weight\na 0.5\n7 2\n"]


def spectra_seeds(revis):
    for bits, n_chans in ((1, 8), (4, 2), (8, 5), (16, 3), (32, 1)):
        yield Path(spectra.Spectra(40, n_chans).write(bits=bits)).read_bytes()
    data = spectra.Spectra(1024, 1).add_pulse(0.2, 0, 0.002, 20).write(bits=32)
    revis("search", data, "--presto=a")
    yield Path("a_DM0.00.inf").read_bytes()
    revis("fold", data, "--period=4ms", "--subints=2", "-o", "a.fits")
    yield Path("a.fits").read_bytes()
    revis("simulate", "vdif", "-o", "sky", "--duration=1ms")
    revis("beam", "sky", "--raw", "--nchan=4", "-t100us", "-o", "a.sf")
    yield Path("a.sf").read_bytes()


# For these, each word of the seeds goes in a dictionary, and so do some awkward ones.
WORDY = {"vex", "setup", "eop", "im"}
AWKWARD = [b"nan", b"inf", b"1e308", b"-0", b"2147483648", b"$BITSTREAMS;", b"2016y366d23h59m60s"]

TARGETS = {
    "values": (values_seeds, 100_000),
    "numbers": (numbers_seeds, 2_000),
    "list": (list_seeds, 20_000),
    "catalogue": (catalogue_seeds, 10_000),
    "eda2": (eda2_seeds, 10_000),
    "uvfits": (uvfits_seeds, 2_000),
    "metafits": (metafits_seeds, 5_000),
    "solutions": (solutions_seeds, 3_000),
    "sub": (sub_seeds, 2_000),
    "spead": (spead_seeds, 500),
    "vdif": (vdif_seeds, 1_000),
    "xeng": (xeng_seeds, 200),
    "vex": (vex_seeds, 1_500),
    "setup": (setup_seeds, 2_000),
    "eop": (eop_seeds, 5_000),
    "im": (im_seeds, 500),
    "clocks": (clocks_seeds, 5_000),
    "checkpoint": (checkpoint_seeds, 5_000),
    "merge": (merge_seeds, 300),
    "idi": (idi_seeds, 1_000),
    "plan": (plan_seeds, 500),
    "candidates": (candidates_seeds, 3_000),
    "spectra": (spectra_seeds, 2_000),
    "cgroup": (cgroup_seeds, 2_000),
    "companions": (companions_seeds, 300),
    "hdf5": (hdf5_seeds, 200),
    "model": (model_seeds, 1_500),
    "options": (options_seeds, 10_000),
    "slurm": (slurm_seeds, 1_500),
}


@pytest.mark.parametrize("name", TARGETS)
def test_fuzz(name, fast_revis):
    program = tool(BUILD / "fuzz" / f"fuzz-{name}")
    make_seeds, n_runs = TARGETS[name]
    Path("corpus").mkdir()
    seeds = list(make_seeds(fast_revis))
    for i, seed in enumerate(seeds):
        Path("corpus", str(i)).write_bytes(seed)
    seconds = int(os.environ.get("REVIS_FUZZ_SECONDS", 0))
    limits = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={n_runs}"]
    if name in WORDY:
        words = sorted({*re.findall(rb"[$&a-zA-Z][\w/-]{1,30}", b" ".join(seeds)), *AWKWARD})
        Path("words").write_bytes(b"".join(b'"%s"\n' % word for word in words))
        limits.append("-dict=words")
    if name == "options":  # it prints
        limits.append("-close_fd_mask=3")
    if not seconds:  # leaks are then found once, at the end
        limits += ["-detect_leaks=0", "-print_funcs=0"]
    done = run(program, *limits, "-timeout=25", "corpus", status=None, timeout=seconds + 600)
    culprits = [path.read_bytes().hex() for path in Path().glob("**/*-" + "?" * 40)]
    assert done.returncode == 0, f"{done.stderr[-6000:]}\ninput, in hex: {culprits}"

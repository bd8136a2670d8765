"""Each limit in the manual is passed, with little memory and time, and must be refused well."""

import re
import resource
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import excesses as big
import numpy as np
import pytest
from harness import ENVIRONMENT, ROOT

MIB = 1 << 20


@dataclass
class Limit:
    """The refusal of `command` must start with the culprit, and give the cause."""

    command: str
    cause: str
    write: object = None
    culprit: str = "big"
    is_counted: bool = False  # only as it is read, which takes more memory and time


def option(command, name, value, cause, write=None, times=1):
    return Limit(command + f" {name}={value}" * times, cause, write, name)


def then(*steps):
    return lambda: [step() for step in steps]


RAW = "correlate --raw -o out.uvh5"
MWA = "correlate . -o out.uvh5"
HEAPS = "big --input-format=spead --nchan=4096 --spectra-per-heap=64"
SPEAD = f"{RAW} {HEAPS}"
MEERKAT = f"correlate {HEAPS} --receiver=l --sync-time=1600000000 --antennas=antennas.txt"
MEERKAT += " --phase-centre=zenith"
VLBI = "correlate data -o out.uvh5 --nchan=64"
VEX = "delays -o out.im --vex=big"
SETUP = "delays -o out.im --start=2021-09-14T09:00:00 --duration=1s --setup=big"
IMAGE = "image big -o out.fits --size=16 --scale=1deg"
TOO_LARGE = partial(big.sparse, 64 * MIB + 1)


def simulated(kind, *arguments, **options):
    return option(f"simulate {kind} -o out", *arguments, **options)


# By page, and by the figure as it is written there. The table of revis-conventions(7) goes by its
# first column too.
LIMITS = {
    "revis-conventions.7": {
        "4096 inputs": Limit(f"{RAW} 0.vdif 1.vdif 2.vdif 3.vdif big", "4096", big.threads),
        "4096 inputs, of the MWA": Limit(f"{MWA} --metafits=big", "4096", big.tile_table),
        "4096 inputs, of MeerKAT": Limit(f"{RAW} in.pcap --antennas=big", "2048", big.dishes),
        "2^20 channels in a band": Limit(
            f"{RAW} big", "1048576", partial(big.long_frames, MIB // 4, 21)
        ),
        "2^20 channels in a band, asked for": option(
            f"{RAW} big", "--nchan", 2**20 + 1, "1048576", big.plain_vdif
        ),
        "2^24 channels in all selected bands": Limit(
            f"{RAW} big --nchan={2**20}", "16777216", partial(big.plain_vdif, n_chans=32)
        ),
        "2^22 input files": Limit(
            f"{RAW} @big", "4194304", partial(big.lines, "big\n", 2**22 + 1), is_counted=True
        ),
        "1e8 an integration": option(
            f"{RAW} big", "--time-res", "1.1e8s", "100000000 s", big.plain_vdif
        ),
        "64 a metafits": Limit(
            f"{MWA} --metafits=big",
            "64 MiB",
            then(big.legacy, partial(big.sparse, 64 * MIB + 1, b"SIMPLE  =")),
        ),
        "4 a file of solutions": Limit(
            f"{MWA} --solutions=big",
            "4 GiB",
            then(big.legacy, partial(big.sparse, 2**32 + 1, b"MWAOCAL")),
        ),
        "2^22 numbers in a passband or filter": Limit(
            f"{MWA} --passband=big", "2^22", then(big.legacy, partial(big.lines, "1\n", 2**22 + 1))
        ),
        "1 a VDIF frame": Limit(
            f"{RAW} big --input-format=vdif", "1 MiB", partial(big.long_frames, MIB - 24)
        ),
        "1e12 VDIF sample rate": option(
            f"{RAW} big", "--sample-rate", "1001GHz", "1e12", big.plain_vdif
        ),
        "4095 pauses in a VDIF file": Limit(
            f"{RAW} big --sample-rate=32Hz", "jump about", big.pauses
        ),
        "2^20 wild frames in a VDIF file": Limit(
            f"{RAW} big --sample-rate=8MHz", "jump about", big.wild_frames
        ),
        "255 VLBI stations": Limit(
            f"{VLBI} --vex=big", "255", then(big.recordings, big.many_stations)
        ),
        "4096 channels of a VLBI station": Limit(f"{VLBI} --vex=big", "4096", big.many_channels),
        "1e-4 a clock's rate": Limit(
            f"{VLBI} --vex=big", "0.0001", partial(big.recordings, clock=(0, 1.1e-4)), "Aa"
        ),
        "4096 tones in a band": Limit(
            f"{VLBI} --vex=big --pcal", "4096", partial(big.recordings, tones_hz=(10, 0))
        ),
        "2^18 the period of their spacing": Limit(
            f"{VLBI} --vex=big --pcal",
            "262144",
            partial(big.recordings, 256e3, tones_hz=(10001, 0)),
        ),
        "2047 a feng_id": Limit(SPEAD, "2047", partial(big.heaps, feng_ids=[2048])),
        "1024 SPEAD streams": Limit(SPEAD, "1024", partial(big.heaps, frequencies=range(1025))),
        "16 an F-engine's heap": Limit(
            SPEAD, "16 MiB", partial(big.heaps, heap_bytes=16 * MIB + 256)
        ),
        "1 all heaps of one time stamp": Limit(
            SPEAD, "1 GiB", partial(big.heaps, feng_ids=range(1025), heap_bytes=MIB)
        ),
        "1023 gaps of over 2^31 ADC samples": Limit(
            SPEAD, "1023", partial(big.heaps, [(i // 2 << 13) + i % 2 for i in range(2050)])
        ),
    },
    "revis.1": {
        "64": option(f"{RAW} big", "--time-shift", "Aa=1", "64", times=65),
        "4096": option(f"{RAW} big", "--reorder-window", 4097, "4096"),
    },
    "revis-beam.1": {
        "1000": Limit(
            "beam . -o out.fil --pointings=big",
            "1000",
            then(big.legacy, partial(big.lines, "p{0} 1 2\n", 1001)),
        ),
        "65536": Limit(
            "beam big --raw --nchan=65537 -o out.fil",
            "65536",
            partial(big.plain_vdif, n_chans=1, frame_samples=8000),
        ),
    },
    "revis-correlate.1": {
        "512": Limit(
            f"{MEERKAT} -o out.uvfits",
            "512",
            big.separate_streams,
            "out.uvfits",
        ),
        "4096": option(f"{RAW} big", "--threads", 4097, "4096"),
        "100000": option(
            f"{RAW} big --spectra=1",
            "--split",
            "31.25us",
            "100000",
            partial(big.plain_vdif, frame_samples=4000, n_frames=26),
        ),
    },
    "revis-delays.1": {
        "255": Limit(VEX, "255", big.many_stations),
        "1e6": Limit(
            f"{VEX} --scan=late", "1000000", partial(big.schedule, ("60 sec", "1000001 sec"))
        ),
        "64 MiB of schedule": Limit(VEX, "64 MiB", TOO_LARGE),
        "4096 modes": Limit(VEX, "4096", partial(big.many_modes, 4096)),
        "4096 channels": Limit(f"{VLBI} --vex=big", "4096", big.many_channels),
        "64 datastreams": Limit(f"{VLBI} --vex=big", "64", big.many_datastreams),
        "2^20 scans": Limit(VEX, "1048576", big.many_scans, is_counted=True),
        "2^20 sources": Limit(VEX, "1048576", big.many_sources, is_counted=True),
        "2^20 channels in all modes": Limit(VEX, "1048576", partial(big.many_modes, 257, 4093)),
        "64 MiB of .calc": Limit("delays -o out.im --calc=big", "64 MiB", TOO_LARGE),
        "64 MiB of orientation": Limit(
            "delays -o out.im --vex=t.vex --eop=big", "64 MiB", then(big.model, TOO_LARGE)
        ),
        "2047": Limit(
            f"{VLBI} --vex=t.vex --im=big",
            "2047 MiB",
            then(big.model, partial(big.sparse, 2047 * MIB + 1)),
        ),
        "2^20 polynomials": Limit(
            f"{VLBI} --vex=t.vex --im=big",
            "1048576",
            partial(big.model, big.many_polynomials),
            is_counted=True,
        ),
        "9": Limit(
            f"{VLBI} --vex=t.vex --im=big",
            "9",
            partial(big.model, lambda text: text.replace("ORDER:   5", "ORDER: 10")),
        ),
    },
    "revis-fold.1": {
        "100000": Limit(
            "fold in.fil --candidates=big",
            "100000",
            then(partial(big.filterbank, "in.fil"), partial(big.lines, "0.1 10\n", 100001)),
        ),
    },
    "revis-fringe.1": {
        "4096": Limit(
            "fringe big", "4096", partial(big.table, 4096, ant_2_array=np.arange(1, 4097))
        ),
        "65536 bands": Limit(
            "fringe big", "65536", partial(big.table, 1, 65537, flex_spw_id_array=np.arange(65537))
        ),
        "65536 scans": Limit(
            "fringe big", "65536", partial(big.table, 65537, scan_number_array=np.arange(1, 65538))
        ),
        "65536 intervals": option(
            "fringe big", "--time-res", "1s", "65536", partial(big.table, 65600)
        ),
        "2^22": Limit("fringe big", "2^22", big.long_scan),
    },
    "revis-idifits.5": {
        "255": Limit(
            f"{MEERKAT} -o out.idifits",
            "255",
            partial(big.described_heaps, 256),
            "out.idifits",
        ),
    },
    "revis-image.1": {
        "9999": option(IMAGE, "--freq-res", "1MHz", "9999", partial(big.table, 4, 10000)),
        "1048576": option(
            f"{IMAGE} --freq-res=1MHz",
            "--time-res",
            "1s",
            "1048576",
            partial(big.table, 1025, 1024),
        ),
        "65536": Limit(IMAGE, "65536", big.deep_table, "--size"),
        "32768": option("image big -o out.fits", "--size", 32770, "32768"),
    },
    "revis-search.1": {
        "2^20": option("search big --no-periodic", "--dm", "0:1e5", "2^20", big.long_filterbank),
        "1024": option("search big", "--downsample", 2048, "1024"),
        "a minute": Limit("search first big --dm=0:9", "a minute", big.separate_filterbanks),
    },
    "revis-selftest.1": {"1000": option("selftest --bench", "--runs", 1001, "1000")},
    "revis-setup.5": {
        "255": Limit(SETUP, "255", partial(big.lines, "[station s{0}]\n", 256)),
        "16 characters": Limit(SETUP, "16", partial(big.setup, ("FD]", "F" * 17 + "]"))),
        "4096": Limit(
            SETUP, "4096", partial(big.lines, "channels = 1 GHz, U, 1 MHz\n", 4097, "[defaults]\n")
        ),
        "47": Limit(SETUP, "47", partial(big.setup, ("3C454.3", "x" * 48))),
        "197": Limit(SETUP, "197", partial(big.setup, ("= t2", "=" + " " * 185 + "t2"))),
        "16 MiB": Limit(SETUP, "16 MiB", partial(big.sparse, 16 * MIB + 1)),
    },
    "revis-simulate.1": {
        "64 sources": simulated("mwa", "--source", "1,2", "64", times=65),
        "24 hours": simulated("mwa", "--duration", "25h", "24"),
        "24 bands": simulated("mwa", "--bands", "100-124", "24"),
        "676 tiles": simulated("mwax", "--antennas", 677, "676"),
        "676 stations": simulated("vdif", "--antennas", 677, "676"),
        "2048 F-engines": simulated("spead", "--antennas", 2049, "2048"),
        "255": simulated("vdif --vlbi", "--antennas", 256, "255"),
        "64 frequencies": simulated("vdif --vlbi", "--frequency", "5GHz", "64", times=65),
        "256": simulated("vdif --vlbi --frequency=5GHz --frequency=9GHz", "--subbands", 129, "256"),
        "1000": simulated("vdif --vlbi", "--scans", 1001, "1000"),
        "a degree": simulated("vdif --vlbi", "--offset", "1.1deg,0deg", "degree"),
        "10": simulated("vdif", "--clock", "Aa=11s", "10 s"),
        "1024": simulated("spead", "--streams", 1025, "1024"),
    },
    "revis-vdif.7": {"4194304": Limit(f"{RAW} big", "4194304", big.mark6_blocks, is_counted=True)},
}

# Figures that are worded as limits, but beyond which nothing is refused.
NOT_REFUSALS = {
    "revis.1": "16",  # a longer code is part of the file's name
    "revis-conventions.7": "2^53 5",
    "revis-correlate.1": "16 20",  # further GPUs stay idle
    "revis-delays.1": "5.5",
    "revis-eda2.7": "60",
    "revis-fold.1": "15",
    "revis-fringe.1": "40 512",
    "revis-idifits.5": "1",
    "revis-inspect.1": "24 96",
    "revis-merge.1": "64",
    "revis-search.1": "7 16",
    "revis-simulate.1": "50",
    "revis-submit.1": "1000",
    "revis-vdif.7": "32768",
}

ROWS = [(page, name) for page, limits in LIMITS.items() for name in limits]

# A sentence after the cause, or the values that would do.
REMEDY = r"\. [A-Z][a-z]* .*\.$|: expected .+\.$|at most \d+ may be given"


@pytest.mark.parametrize(("page", "name"), ROWS)
def test_beyond_a_limit(fast_revis, page, name):
    limit = LIMITS[page][name]
    if limit.write:
        limit.write()
    before = set(Path().rglob("*"))
    mib, cpu_s = (1024, 60) if limit.is_counted else (400, 15)

    def confine():
        resource.setrlimit(resource.RLIMIT_AS, (mib * MIB, mib * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_s, cpu_s))

    # Each thread's stack and arena count, so there are as few as on any other machine.
    small = ENVIRONMENT | {"SLURM_CPUS_PER_TASK": "2", "MALLOC_ARENA_MAX": "1"}
    done = fast_revis(*limit.command.split(), status=None, preexec_fn=confine, env=small)
    assert done.returncode in (2, 3), done.stderr
    message = done.stderr.partition("revis: error: ")[2]
    assert limit.culprit in message
    assert limit.cause in message
    assert re.search(REMEDY, message), message
    assert set(Path().rglob("*")) == before


FIGURE = r"(?<![\w^.-])(2\^\d+|\d+(?:\.\d+)?(?:e-?\d+)?)(?![\w^])"


def stated_figures(page):
    text = page.read_text()
    section = re.search(r"(?ims)^\.S[hs] LIMITS$(.*?)(?=^\.S[hs] |\Z)", text)
    prose = re.sub(r"(?m)^\..*\n", "", section[1]) if section else ""
    worded = re.findall(rf"(?i)(?:up\sto|at\smost|no\smore\sthan|may\shave)\s{FIGURE}", text)
    return {*worded, *re.findall(FIGURE, prose)}


@pytest.mark.parametrize("page", sorted((ROOT / "man").glob("*.[157]")), ids=lambda path: path.name)
def test_each_figure_that_reads_as_a_limit_has_a_row(page):
    known = {name.split()[0] for name in LIMITS.get(page.name, {})}
    assert stated_figures(page) - known - set(NOT_REFUSALS.get(page.name, "").split()) == set()


def test_the_table_of_limits_is_the_one_tested():
    section = (ROOT / "man" / "revis-conventions.7").read_text().partition(".Ss Limits")[2]
    stated = {f"{figure} {what}" for what, figure in re.findall(r"\.It (.*) Ta (\S+)", section)}
    assert stated == {name.partition(",")[0] for name in LIMITS["revis-conventions.7"]}

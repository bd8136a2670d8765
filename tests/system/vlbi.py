"""VLBI schedules and models, and the FX chain in NumPy, sharing nothing with revis."""

import configparser
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import vdif
from visibilities import read_uvh5

MJD_ZERO = datetime(1858, 11, 17, tzinfo=UTC)
START = datetime(2018, 1, 2, tzinfo=UTC)  # that of a vdif.Station
SITES = [
    (1130729.9, -4831246.0, 3994228.3),
    (-5543831.7, -2054585.6, 2387828.9),
    (4033947.2, 486990.9, 4900431.0),
    (3370965.9, 711466.2, 5349664.2),
    (4848761.8, -261484.2, 4123085.0),
    (-2112065.2, -3705356.5, 4726813.7),
]
PRODUCTS = [(0, 0), (1, 1), (0, 1), (1, 0)]


@dataclass
class Channel:
    lowest_hz: float
    pol: str = "R"
    is_lower: bool = False
    thread: int = 0
    index: int = 0


@dataclass
class Site:
    """A station. `delay_us` is a polynomial in seconds from the model's start."""

    code: str
    channels: list
    width_hz: float
    sampling: str = "real"  # or complex, or complexDSB
    ascends: bool = False
    delay_us: tuple = (0,)
    clock: tuple = (0, 0)  # clock_early and its rate, from the schedule's start
    tones_hz: tuple = (0, 0)  # spacing and base
    recording: vdif.Station | None = field(default=None, repr=False)

    def zero_hz(self, channel):
        if self.sampling == "complexDSB":
            return channel.lowest_hz + self.width_hz / 2
        is_top = channel.is_lower and not (self.sampling == "complex" and self.ascends)
        return channel.lowest_hz + is_top * self.width_hz


def vex_date(t):
    return t.strftime("%Yy%jd%Hh%Mm%Ss")


def site_blocks(site, position, start):
    code, rate = site.code, site.width_hz * (2 if site.sampling == "real" else 1)
    threads = sorted({c.thread for c in site.channels})
    numbered = [(f"&CH{i:03}", c) for i, c in enumerate(site.channels)]
    pols = sorted({c.pol for c in site.channels})
    edges = [c.lowest_hz + c.is_lower * site.width_hz for c in site.channels]
    return {
        "STATION": [f"ref ${block} = {code}" for block in ("SITE", "ANTENNA", "CLOCK")],
        "SITE": ["site_position = {} m : {} m : {} m".format(*position)],
        "ANTENNA": ["axis_type = az : el", "axis_offset = 0 m"],
        "CLOCK": [
            f"clock_early = : {site.clock[0] * 1e6!r} usec : {vex_date(start)} : {site.clock[1]}"
        ],
        "FREQ": [
            f"chan_def = : {edge!r} Hz : {'UL'[c.is_lower]} : {site.width_hz!r} Hz"
            f" : {link} : &B{c.pol} :"
            for (link, c), edge in zip(numbered, edges, strict=True)
        ],
        "BBC": [f"BBC_assign = &B{pol} : {i + 1} : &I{pol}" for i, pol in enumerate(pols)],
        "IF": [
            "if_def = &I{0} : : {0} : 100 MHz : U : {1} Hz : {2} Hz".format(pol, *site.tones_hz)
            for pol in pols
        ],
        "DATASTREAMS": [
            "datastream = &D : VDIF",
            *(
                f"thread = &D : &T{t} : {t} : 1 : {rate / 1e6} Ms/sec : 2 : {site.sampling} : 8000"
                for t in threads
            ),
            *(f"channel = &D : &T{c.thread} : {link} : {c.index}" for link, c in numbered),
        ],
    }


def write_vex(path, sites, start=START, scans=((0, 10, "A"),), sources=None):
    """VEX 2. A scan is its start and length in seconds, its source, and perhaps its stations."""
    blocks = {"EXPER": {"t": ["exper_name = t"]}}
    for site, position in zip(sites, SITES, strict=False):
        for block, lines in site_blocks(site, position, start).items():
            blocks.setdefault(block, {})[site.code] = lines
    blocks["MODE"] = {
        "m": [
            f"ref ${b} = {s.code} : {s.code}"
            for s in sites
            for b in ("FREQ", "BBC", "IF", "DATASTREAMS")
        ]
    }
    sources = sources or {"A": ("01h00m00s", "80d00'00\""), "B": ("13h00m00s", "85d00'00\"")}
    blocks["SOURCE"] = {
        name: [f"source_name = {name}", f"ra = {ra}", f"dec = {dec}", "ref_coord_frame = J2000"]
        for name, (ra, dec) in sources.items()
    }
    text = "VEX_rev = 2.0;\n$GLOBAL;\n ref $EXPER = t;\n"
    for block, definitions in blocks.items():
        text += f"${block};\n"
        for name, lines in definitions.items():
            text += f"def {name};\n" + "".join(f" {line};\n" for line in lines) + "enddef;\n"
    text += "$SCHED;\n"
    for i, (offset, length, source, *codes) in enumerate(scans):
        text += f"scan s{i + 1};\n start = {vex_date(start + timedelta(seconds=offset))};\n"
        text += f" mode = m;\n source = {source};\n"
        for code in codes or [site.code for site in sites]:
            text += f" station = {code} : 0 sec : {length} sec : : : : 1;\n"
        text += "endscan;\n"
    Path(path).write_text(text)
    return path


def write_im(path, sites, start=START, source="A"):
    """One polynomial of 120 s for each site."""
    since = start - MJD_ZERO
    fields = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"]
    keys = [(f"START {name}", getattr(start, name.lower())) for name in fields]
    keys += [("POLYNOMIAL ORDER", 5), ("INTERVAL (SECS)", 120), ("ABERRATION CORR", "EXACT")]
    keys += [("NUM TELESCOPES", len(sites))]
    keys += [(f"TELESCOPE {i} NAME", site.code.upper()) for i, site in enumerate(sites)]
    keys += [("NUM SCANS", 1), ("SCAN 0 POINTING SRC", source), ("SCAN 0 NUM PHS CTRS", 1)]
    keys += [("SCAN 0 PHS CTR 0 SRC", source), ("SCAN 0 NUM POLY", 1)]
    keys += [("SCAN 0 POLY 0 MJD", since.days), ("SCAN 0 POLY 0 SEC", since.seconds)]
    for centre in range(2):
        for i, site in enumerate(sites):
            polynomials = {"DELAY (us)": site.delay_us} | {f"{x} (m)": [1e6 * i] for x in "UVW"}
            for name, terms in polynomials.items():
                terms = [*terms, 0, 0, 0, 0, 0][:6]
                keys.append((f"SRC {centre} ANT {i} {name}", " ".join(f"{t:.17e}" for t in terms)))
    Path(path).write_text("".join(f"{key + ':':20}{value}\n" for key, value in keys))
    return path


def signal_of(site, channel):
    """The samples, with zeros for those lost; which are valid; and the index of the first."""
    recording = site.recording
    thread = recording.threads.index(channel.thread)
    valid = recording.valid[thread, :, channel.index]
    samples = recording.samples()[thread, :, channel.index] * valid
    if channel.is_lower and site.sampling != "real" and not site.ascends:
        samples = samples.conj()
    return samples, valid, recording.first_frame * recording.frame_samples


def transform(site, channel, nchan, n_segments, start_s=0.0):
    """Spectra [segment][channel], valid fractions, and each segment's samples and their indices."""
    is_real = site.sampling == "real"
    rate, length = site.width_hz * (1 + is_real), nchan * (1 + is_real)
    zero_hz = site.zero_hz(channel)

    def delay(t):
        return (
            1e-6 * np.polynomial.polynomial.polyval(t, site.delay_us)
            - site.clock[0]
            - site.clock[1] * t
        )

    starts = start_s + np.arange(n_segments)[:, None] * length / rate
    places = (starts - delay(starts + length / rate / 2)) * rate
    nearest = np.floor(places + 0.5).astype(int)
    indices = nearest + np.arange(length)
    samples, valid, first = signal_of(site, channel)
    within = np.clip(indices - first, 0, len(samples) - 1)
    valid = valid[within] & (within == indices - first)
    x = samples[within] * valid
    turned = x * np.exp(-2j * np.pi * (zero_hz * delay(starts + np.arange(length) / rate) % 1))

    offsets_hz = channel.lowest_hz + np.arange(nchan) * site.width_hz / nchan - zero_hz
    if site.sampling == "complexDSB" and nchan % 2:  # its channels lie between the bins
        spectra = turned @ np.exp(-2j * np.pi * np.outer(np.arange(length) / rate, offsets_hz))
    else:
        spectra = np.fft.fft(turned)[:, np.rint(offsets_hz * length / rate).astype(int) % length]
    return (
        spectra * np.exp(2j * np.pi * offsets_hz * (places - nearest) / rate),
        valid.mean(1),
        x,
        indices,
    )


def check_sums(path, sites, bands_hz, nchan, spectra, start_s=0.0, average=1, rows=slice(None)):
    """Holds raw UVH5 to the reference, within a thousandth of the thermal noise."""
    out = read_uvh5(path)
    values, weights = out.values[rows], out.weights[rows]
    n_times, n_out = len(values), nchan // average
    assert out.names == [site.code for site in sites]
    assert len(out.freqs_hz) == len(bands_hz) * n_out
    for band, lowest_hz in enumerate(bands_hz):
        chans = slice(band * n_out, (band + 1) * n_out)
        centres = (np.arange(n_out) * average + (average - 1) / 2) * sites[0].width_hz / nchan
        np.testing.assert_allclose(out.freqs_hz[chans], lowest_hz + centres, rtol=1e-14)
        inputs = {
            (a, c.pol in "LY"): transform(site, c, nchan, n_times * spectra, start_s)[:2]
            for a, site in enumerate(sites)
            for c in site.channels
            if c.lowest_hz == lowest_hz
        }
        absent = np.zeros((n_times * spectra, nchan)), np.zeros(n_times * spectra)
        for row, (a, b) in enumerate(zip(out.first, out.second, strict=True)):
            for product, (p, q) in enumerate(PRODUCTS[: values.shape[3]]):
                (x, wx), (y, wy) = inputs.get((a, p), absent), inputs.get((b, q), absent)
                want = (x.conj() * y).reshape(n_times, spectra, n_out, average).sum((1, 3))
                noise = np.sqrt(np.mean(abs(x) ** 2) * np.mean(abs(y) ** 2) * spectra * average)
                np.testing.assert_allclose(
                    values[:, row, chans, product], want, rtol=1e-5, atol=1e-3 * noise
                )
                weight = (wx if (a, p) == (b, q) else wx * wy).reshape(n_times, spectra).mean(1)
                got = weights[:, row, chans, product]
                np.testing.assert_allclose(got, weight[:, None].repeat(n_out, 1), atol=1e-6)
    return out


def read_pcal(path):
    """The header, and for each line its first six words and [band][slot] of the rest."""
    lines = Path(path).read_text().splitlines()
    rows = []
    for words in (line.split() for line in lines[5:]):
        slots = np.array(words[6:]).reshape(int(words[4]), int(words[5]), 4)
        values = slots[..., 2].astype(float) + 1j * slots[..., 3].astype(float)
        rows.append((words[:6], slots[..., 0].astype(float), slots[..., 1], values))
    return lines[:5], rows


VGOS_START = "2015-11-24T18:57:35.015594936965"  # where CorrelX's first FFT lies


def vgos(data, tones_hz=5e6, as_listed=False):
    """Writes the set-up and model of the real VGOS recordings, from CorrelX's files.

    Gives the arguments that correlate them, and the bands' lowest frequencies in CorrelX's order.
    With `as_listed` they are lower sideband, as the observers label them.
    """
    folder = data / "vdif" / "vgos"
    ini = configparser.ConfigParser()
    ini.read([folder / name for name in ("media.ini", "stations.ini", "delay_model.ini")])
    bands_hz = [float(ini["frequencies"][f"CH{i}"]) - 32e6 for i in range(32)]
    channels = [
        Channel(bands_hz[8 * (j // 16) + j % 8], "XY"[j % 16 // 8], as_listed, 0, j)
        for j in range(64)
    ]

    def numbers(text):
        return [float(word) for word in re.split(":", text)]

    sites = []
    for i, code in enumerate(["GS", "K2"]):
        delay_us = numbers(ini[f"57350-68160-68280-so0-st{i}"]["delay_us"])
        clock = [-1e-6 * term for term in numbers(ini[code]["clock_poly_us"])]
        sites.append(Site(code, channels, 32e6, "complex", False, delay_us, clock, (tones_hz, 0)))
    day = MJD_ZERO + timedelta(days=57350)
    source = {"1741-038": ("17h43m58.856134s", "-03d50'04.61665\"")}
    write_vex("vgos.vex", sites, day + timedelta(seconds=68220), [(35, 30, "1741-038")], source)
    write_im("vgos.im", sites, day + timedelta(seconds=68160), "1741-038")
    files = [folder / "v15327_gs_328-185735_3m.vdif", f"K2={next(folder.glob('expxx*.vdif'))}"]
    return ["--vex", "vgos.vex", "--im", "vgos.im", "--nchan", "128", *files], bands_hz

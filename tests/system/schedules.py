"""Small samples of VLBI's text files, what the library makes of them, and a plain .im reader."""

import json
import re
from pathlib import Path

import numpy as np
from harness import BUILD, run, tool

ARCSEC = np.pi / 648e3

SCHEDULE = """VEX_rev = 1.5;
* A schedule for tests; "quotes" in a comment open nothing.
$GLOBAL; ref $EXPER = t1;
$EXPER;
def t1; exper_name = t1; exper_description = "a; b * c : \\"d\\""; enddef;
$MODE;
def m;
  ref $FREQ = f:Aa:Bb;
  ref $BBC = b;
  ref $IF = circular:Aa;
  ref $IF = linear:Bb;
  ref $TRACKS = t:Aa:Bb;
enddef;
$STATION;
def Aa; ref $SITE = a; ref $ANTENNA = a; ref $CLOCK = maser; enddef;
def Bb; ref $SITE = b; ref $ANTENNA = b; enddef;
$SITE;
def a;
  site_type = fixed;
  site_position = 4000000 m : 500000 m :
                  4900000 m;
  site_velocity = 0.02 m/yr : -10 mm/yr : 0 m/yr;
  site_position_epoch = 2011y257d;
enddef;
def b; site_position = -2112065.2 m : -3705356.5 m : 4726813.7 m; enddef;
$ANTENNA;
def a; axis_type = az : el; axis_offset = 2.5 m; enddef;
def b; axis_type = ha : dec; enddef;
$SOURCE;
def s; source_name = J0000-00; ra = 22h30m00.0s; dec = -00d30'00.0"; ref_coord_frame = J2000;
enddef;
$FREQ;
def f;
  sample_rate = 32 Ms/sec;
  chan_def = &X : 8420.49 MHz : L : 16 MHz : &CH03 : &B1 : &P;
  chan_def = &X : 8420.49 MHz : U : 16 MHz : &CH01 : &B1 : &P;
  chan_def = : 8.42049 GHz : U : 16000 kHz : &CH02 : &B2;
enddef;
$BBC;
def b; BBC_assign = &B1 : 1 : &IF_A; BBC_assign = &B2 : 2 : &IF_B; enddef;
$IF;
def circular;
  if_def = &IF_A : A : R : 7600 MHz : U : 5 MHz : 10 kHz;
  if_def = &IF_B : B : L : 7600 MHz : U;
enddef;
def linear;
  if_def = &IF_A : : H : 7600 MHz : U : 1 MHz;
  if_def = &IF_B : : V : 7600 MHz : U : : : 2048 Ms/sec;
enddef;
$TRACKS;
def t; track_frame_format = VDIF; enddef;
$CLOCK;
def maser;
  clock_early = 2021y257d10h : 2 usec : 2021y257d11h : 3e-7 usec/sec;
  clock_early = 2021y257d : -1.5e-6 sec : 2021y256d12h30m15.5s : -4e-13;
enddef;
def BB; clock_early = : 7 nsec; enddef;
$SCHEDULING_PARAMS;
def p;
start_literal(x);
  anything; at "all * $SITE; def a;
end_literal(x);
enddef;
$EOP;
def e;
  TAI-UTC = 37 sec; eop_ref_epoch = 2021y256d; num_eop_points = 3; eop_interval = 24 hr;
  ut1-utc = -0.1139 sec : -0.1132 : -0.1124;
  x_wobble = 0.239 asec : 0.238 asec : 0.237 asec;
  y_wobble = 0.308 asec : 0.307 asec : 0.305 asec;
enddef;
$SCHED;
scan late; start = 2021y257d09h30m00s; mode = m; source = s;
  station = Bb : 0 sec : 60 sec : 0 GB : : : 1;
endscan;
scan early; start = 2021y257d09h00m00s; mode = m; source = s;
  station = Aa : 5 sec : 30 sec : 0 GB : : : 1;
  station = Bb : 0 sec : 1 min : 0 GB : : : 1;
endscan;
"""
TRACKS = "ref $TRACKS = t:Aa:Bb;"
DATASTREAMS = """$DATASTREAMS;
def d;
  datastream = &one : VDIF : low;
  datastream = &two : VDIF : high;
  thread = &one : &t0 : 7 : 2 : 32 Ms/sec : 2 : real : 8000;
  thread = &two : &t0 : 1023 : 1 : 16 Ms/sec : 2 : complexDSB : 8000;
  channel = &one : &t0 : &CH03 : 1;
  channel = &two : &t0 : &CH01 : 0;
  channel = &one : &t0 : &CH02 : 0;
enddef;
$SCHED;"""
THREADS = """$THREADS;
def d;
  format = VDIF : : 256;
  thread = 4 : 1 : 1 : 128 : 2 : 2 : : : 8000;
  channel = CH02 : 4 : 1;
  channel = &CH03 : 4 : 0;
enddef;
$SCHED;"""
WITH_DATASTREAMS = [(TRACKS, TRACKS + " ref $DATASTREAMS = d:Aa;"), ("$SCHED;", DATASTREAMS)]
WITH_THREADS = [(TRACKS, TRACKS + " ref $THREADS = d:Aa;"), ("$SCHED;", THREADS)]

SETUP = """version = 1
experiment = t2

[source]
name = 3C454.3
ra = 22:53:57.747932
dec = +16:08:53.56089

[eop]
ut1-utc = -0.11294 s
x-pole = 0.23766 arcsec
y-pole = 0.30627 arcsec

[defaults]
channels = 8420.49 MHz, upper, 4 MHz, R L
channels = 8404.75 MHz, lower, 4 MHz, R L
tones = 1 MHz
axis-offset = 2.129 m

[station BR]
position = -2112065.2062, -3705356.5048, 4726813.6759

[station FD]
position = -1324009.3266, -5332181.9547, 3231962.3949
axis-offset = 2.1307 m
clock = 0.421 us, 2 ps/s, 2021-09-14T09:00:00
"""

FINALS = """\
161230 57752.00 I  0.082000 0.000030  0.263000 0.000030  I-0.4069000 0.0000100  0.9000 0.0100
161231 57753.00 I -0.081000 0.000030  0.263100 0.000030  I-0.4078000 0.0000100  0.9000 0.0100
17 1 1 57754.00 P  0.080000 0.000030  0.263200 0.000030  P 0.5913000 0.0000100
17 1 2 57755.00
"""
C04_14 = """\
          EOP (IERS) 14 C04 TIME SERIES
      Date      MJD      x          y        UT1-UTC       LOD
     (0h UTC)

2016  12  30  57752   0.082000   0.263000  -0.4069000   0.0009000   0.000100
2016  12  31  57753  -0.081000   0.263100  -0.4078000   0.0009000   0.000100
2017   1   1  57754   0.080000   0.263200   0.5913000   0.0009000   0.000100
"""
ERP = """\
EOP-MOD Ver 2.0  2457752.5   1.0  3  UT1-TAI   UNDEF
# In tenths of an arcsecond, and microseconds
2457752.5  0.8200  2.6300 -36406900 0.0003 0.0003     10.  .000  .000  .000
2457753.5 -0.8100  2.6310 -36407800 0.0003 0.0003     10.  .000  .000  .000
2457754.5  0.8000  2.6320 -36408700 0.0003 0.0003     10.  .000  .000  .000
"""


def write(name, text, *changes):
    """Saves a text, after replacing the first `old` by `new` for each such pair."""
    for old, new in changes:
        assert old in text, old
        text = text.replace(old, new, 1)
    Path(name).write_bytes(text.encode())
    return Path(name)


def line_of(path, words):
    """How a message names the first line that holds these words."""
    before, _ = Path(path).read_text().split(words, 1)
    return f"{path}, line {before.count(chr(10)) + 1}:"


def probe(*arguments):
    return json.loads(run(tool(BUILD / "sanitized" / "probe"), *arguments).stdout)


def refusal(*arguments):
    return run(tool(BUILD / "sanitized" / "probe"), *arguments, status=3).stderr


def column(setup, key):
    return [channel[key] for channel in setup["channels"]]


class Im:
    """A .im file's polynomials, as polys[scan, centre, station, quantity][MJD, second]."""

    def __init__(self, path):
        self.pairs = [line.split(":", 1) for line in Path(path).read_text().splitlines()]
        self.stations, self.polys = [], {}
        for key, value in self.pairs:
            if re.fullmatch(r"TELESCOPE \d+ NAME", key):
                self.stations.append(value.strip())
            elif match := re.fullmatch(r"SCAN (\d+) POLY \d+ MJD", key):
                scan, mjd = int(match[1]), int(value)
            elif re.fullmatch(r"SCAN \d+ POLY \d+ SEC", key):
                second = int(value)
            elif match := re.fullmatch(r"SRC (\d+) ANT (\d+) (\w+).*", key):
                name = scan, int(match[1]), self.stations[int(match[2])], match[3]
                self.polys.setdefault(name, {})[mjd, second] = np.array(value.split(), float)

    def values(self, station, quantity, scan=0, centre=1, step_s=10):
        """[polynomial, time], from each polynomial's start to its end."""
        terms = np.array(list(self.polys[scan, centre, station, quantity].values()))
        return np.polynomial.polynomial.polyval(np.arange(0, 121, step_s), terms.T)

    def vacuum_us(self, station):
        return sum(self.values(station, quantity) for quantity in ("DELAY", "DRY", "WET"))

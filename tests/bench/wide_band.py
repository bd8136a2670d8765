"""Writes the VLBI benchmark's recordings and set-up. Usage: wide_band.py DIRECTORY SECONDS

Six stations, two polarisations, one real 2-bit band of 512 MHz. The samples are random bits, since
no kernel's speed depends on their values.
"""

import sys
from pathlib import Path

import numpy as np

FRAMES_PER_SECOND, FRAME_WORDS, AT_ONCE = 32000, 2008, 1000
POSITIONS = {
    "Gs": "1130729.9, -4831246.0, 3994228.3",
    "K2": "-5543831.7, -2054585.6, 2387828.9",
    "Oe": "3370889.2, 711571.3, 5349692.1",
    "Wf": "1492206.2, -4458130.5, 4296015.6",
    "Ws": "4075659.0, 931824.9, 4801516.3",
    "Yj": "4848831.0, -261629.4, 4122976.6",
}
SETUP = """[source]
name = 0212+735
ra = 02:17:30.813
dec = 73:49:32.62
[eop]
ut1-utc = 0.216 s
x-pole = 0.057 arcsec
y-pole = 0.249 arcsec
[defaults]
channels = 8192.4 MHz, upper, 512 MHz, X Y
tones = 5 MHz
clock = 0
"""


def main():
    folder, n_frames = Path(sys.argv[1]), round(float(sys.argv[2]) * FRAMES_PER_SECOND)
    folder.mkdir(parents=True, exist_ok=True)
    stations = "".join(f"[station {code}]\nposition = {xyz}\n" for code, xyz in POSITIONS.items())
    (folder / "band.ini").write_text(SETUP + stations)
    random = np.random.default_rng(1)
    for code in POSITIONS:
        frames = random.integers(1 << 32, size=(AT_ONCE, 2, FRAME_WORDS), dtype="<u4")
        frames[..., 2:8] = [1 << 29 | FRAME_WORDS // 2, 1 << 26, 0, 0, 0, 0]
        frames[:, 1, 3] |= 1 << 16
        with open(folder / f"band_{code}.vdif", "wb") as file:
            for first in range(0, n_frames, AT_ONCE):
                seconds, numbers = np.divmod(first + np.arange(AT_ONCE), FRAMES_PER_SECOND)
                frames[..., 0] = 50000 + seconds[:, None]
                frames[..., 1] = 36 << 24 | numbers[:, None]
                file.write(frames[: n_frames - first].tobytes())


main()

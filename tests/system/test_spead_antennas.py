"""Antennas from katpoint descriptions."""

from pathlib import Path

import astropy.units as u
import captures
import numpy as np
import pytest
from astropy.coordinates import EarthLocation
from captures import OUT, REFERENCE, Mode
from visibilities import open_strictly

MODE = Mode()
POSITIONS = [[-8.264, -207.29, 8.597], [1.121, -171.762, 8.471], [-32.113, -224.236, 0]]
LINES = [
    f"m000, {REFERENCE}, 13.5, -8.264 -207.290 8.597",
    f"m001, {REFERENCE}, 13.5, 1.121 -171.762 8.471 5874.2 5875.4, -0:00:39.7 0 -0:04:04.4, 1.22",
    f"m002, {REFERENCE}, , -32.113 -224.236",
]
PLAIN = "\n".join(LINES)
SAVED_AS = {
    "plain": PLAIN,
    "windows": "\ufeff" + "\r\n".join(LINES) + "\r\n\r\n",
    "old-mac": "\r".join(LINES),
    "comments": "# the array, 2020\n\n" + "\t# note, 1\n  \n".join(LINES),
    "title": "Name, Latitude, Longitude, Height (WGS84), Diameter, ENU\n" + PLAIN + "\n,,,,\n",
    "tabs": PLAIN.replace(", ", "\t"),
    "tabs-for-spaces": PLAIN.replace(" ", "\t"),
    "semicolons": PLAIN.replace(",", ";"),
    "quoted-fields": "\n".join('"' + line.replace(", ", '","') + '"' for line in LINES),
    "python-list": "[\n" + "".join(f"    {line!r},\n" for line in LINES) + "]\n",
}


def arguments(text, n_antennas=3):
    name = captures.save_pcap(MODE.packets(captures.noise(n_antennas)).values())
    options = captures.sky_options()
    Path("antennas.txt").write_bytes(text.encode() if isinstance(text, str) else text)
    return [name, *MODE.options, *options]


@pytest.mark.parametrize("style", SAVED_AS)
def test_descriptions_as_people_save_them(revis, style):
    facts = revis.inspect(*arguments(SAVED_AS[style]))
    assert facts["antennas"] == ["m000", "m001", "m002"]
    np.testing.assert_allclose(facts["positions_enu_m"], POSITIONS, atol=1e-6)


def test_each_line_has_its_own_reference(fast_revis):
    lines = [f"a, {REFERENCE}", "b, -30.7, 21.4, 1035.0, 13.5, 0 0 20", "c, -0:30:00, 338.5, -5"]
    fast_revis.correlate(*arguments("\n".join(lines)), "-o", OUT)
    telescope = open_strictly(OUT).telescope
    found = telescope.antenna_positions + u.Quantity(telescope.location.geocentric).value
    others = EarthLocation.from_geodetic([21.4, -21.5], [-30.7, -0.5], [1055, -5])
    expected = [[5109360.133, 2006852.586, -3238948.127], *u.Quantity(others.geocentric).value.T]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3)


def test_the_real_array(revis, data):
    text = (data / "meerkat" / "antennas.txt").read_bytes()
    assert "antennas.txt, line" not in revis("inspect", *arguments(text, 64)).stderr
    positions = np.array(revis.inspect(*arguments(text, 64))["positions_enu_m"])
    lengths = np.linalg.norm(positions[:, None] - positions, axis=-1)[np.triu_indices(64, 1)]
    np.testing.assert_allclose([lengths.min(), lengths.max()], [29.3, 7697.6], atol=0.05)


@pytest.mark.parametrize(
    ("index", "right", "typed", "words"),
    [
        (0, "-30:", "30:", "line 2: m000 lies 6478 km from m00"),
        (2, "-30:", "-31:", "line 4: m002 lies 111 km from m00"),
        (1, " 21:", " 12:", "line 3: m001 lies 861 km from m00"),
        (1, "-171.762", "-171762", "line 3: m001 lies 172 km from m00"),
        (0, ":42:", ":43:", "line 2: the offset of m000 is from another place"),
        (2, "1086.6", "108.66", "line 4: the offset of m002 is from another place"),
    ],
)
def test_a_mistyped_position_is_warned_of(revis, index, right, typed, words):
    lines = [line.replace(right, typed) if i == index else line for i, line in enumerate(LINES)]
    said = revis("inspect", *arguments("\n".join(["# array", *lines]))).stderr
    assert words in said and said.count("antennas.txt, line") == 1


def test_sound_positions_are_not_warned_of(revis):
    wide = "\n".join(f"a{i}, {-30 - i}, 21, 1000" for i in range(3))
    for text in [PLAIN, PLAIN + "\nown, -30.7, 21.4, 1035.0, 13.5", wide]:
        assert "antennas.txt, line" not in revis("inspect", *arguments(text)).stderr


FAULTS = {
    "line 1: expected at least a name": "m000 -30:42:39.8 21:26:38.0 1086.6\n" + PLAIN,
    "line 2: '-91' is not a latitude": "\nm000, -91, 21, 1086",
    "line 1: '21:61' is not a longitude": "m000, -30, 21:61, 1086",
    "line 1: 'nan' is not an altitude": "m000, -30, 21, nan",
    "line 1: '1 2 3' is not a diameter": f"m000, {REFERENCE}, 1 2 3",
    "line 1: '1 two 3' is not east": f"m000, {REFERENCE}, 13.5, 1 two 3",
    "line 1: east, north and up must be one field": f"m000, {REFERENCE}, 13.5, 1, 2, 3",
    "line 1: the name must be": f"{'m' * 48}, {REFERENCE}",
    "line 4: m001 is listed twice": PLAIN + "\n" + LINES[1],
    "line 1: too long, or not text": PLAIN.encode("utf-16"),
    "line 2049: more than 2048": "".join(f"a{i}, {REFERENCE}, 1, {i}\n" for i in range(2049)),
    "line 2: b has the position of a": f"a, {REFERENCE}, 13.5\nb, {REFERENCE}, 13.5",
    "lists no antennas": "# nothing\n",
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_with_its_line(revis, message):
    done = revis("inspect", *arguments(FAULTS[message]), status=3)
    assert "antennas.txt" in done.stderr and message in done.stderr

"""Lists as spreadsheets save them: no row may be dropped or misread unnoticed."""

from pathlib import Path

import eda2
import pytest

SITE = "21.44,1086.6,13.5"

# What to simulate, the command that reads the list, and its titles and rows.
LISTS = {
    "pointings": (
        "mwa --duration=1ms",
        "beam in --duration=1ms -o b.fil --dry-run --pointings",
        ["name,ra,dec", "A,{},-23", "B,34,-23"],
    ),
    "candidates": (
        "filterbank --duration=1s --nchan=8",
        "fold in --fix=all --candidates",
        ["period_ms,dm", "{},5", "50,5"],
    ),
    "katpoint": (
        "spead --duration=2ms --antennas=2",
        "inspect in --antennas",
        ["name,latitude", f"a,{{}},{SITE},0 0 0", f"b,33,{SITE},9 0 0", f"c,33,{SITE},0 9 0"],
    ),
}


@pytest.mark.parametrize("kind", LISTS)
def test_a_failed_cell_is_no_comment(fast_revis, kind):
    recording, command, rows = LISTS[kind]
    fast_revis("simulate", *recording.split(), "-o", "in")
    text = "\r\n".join([*rows, "#Notes # and more"])
    Path("list").write_text(text.format(33))
    fast_revis(*command.split(), "list")
    for cell in ("#N/A", "#DIV/0!", "#REF!"):
        Path("list").write_text(text.format(cell))
        message = fast_revis(*command.split(), "list", status=3).stderr
        assert "list, line 2" in message and cell in message


def test_a_stations_table(fast_revis):
    dump = eda2.write_hdf5(eda2.noise(5, 2))
    rows = "\n'a';1;2;3\n\"b\";4;5;6 # spare\n"
    Path("list").write_text("Name;East;North;Up" + rows)
    facts = fast_revis.inspect(dump, "--antennas=list")
    assert (facts["antennas"], facts["positions_enu_m"]) == (["a", "b"], [[1, 2, 3], [4, 5, 6]])
    for titles in ("Name;North;East;Up", "name N E U"):
        Path("list").write_text(titles + rows)
        done = fast_revis("inspect", dump, "--antennas=list", status=3)
        assert "line 1: its titles have north before east" in done.stderr

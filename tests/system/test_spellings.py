"""What one command calls an option, the others take too; and slips that get their own remedy."""

import json
from pathlib import Path

import pytest
from PIL import Image

VLBI = ["correlate", "--vex=sim/sim.vex", "sim", "-t", "4ms"]


@pytest.fixture
def revis(fast_revis):
    fast_revis("simulate", "vdif", "-o", "sim", "--clock=Ab=1us", "--duration=16ms", "--antennas=3")
    return fast_revis


def test_json_is_the_summary(revis):
    for command, key in [
        ([*VLBI, "-o", "v.uvh5", "--shard=0/1"], "n_integrations"),
        (["merge", ".", "-o", "v.uvh5"], "n_pieces"),
        (["image", "v.uvh5", "-o", "v.fits", "--size=32"], "peak"),
    ]:
        assert json.loads(revis(*command, "--json").stdout)[key]


def test_plot_and_png(revis):
    revis(*VLBI, "-o", "v.uvh5")
    image = ["image", "v.uvh5", "-o", "v.fits", "--size=32"]
    assert "Name it .png" in revis(*image, "--plot=v.pdf", status=2).stderr
    revis(*image, "--plot=image.png")
    revis("fringe", "v.uvh5", "--png=fringe.png")
    done = revis("simulate", "filterbank", "-o", "f", "-t", "1ms", "--duration=1s", "--nchan=8")
    assert "in 1 file and" in done.stderr
    assert json.loads(revis("search", "f", "--dm=5", "--json").stdout)["time_res_s"] == 1e-3
    revis("search", "f", "--dm=5", "--png=search.png")
    revis("fold", "f", "--dm=5", "--period=50ms", "--png=fold.png")
    for name in ("image", "fringe", "search", "fold"):
        assert Image.open(f"{name}.png").format == "PNG"


def test_correlate_takes_clocks_as_fringe_gives_them(revis):
    Path("clocks.txt").write_text("Ab=1us\n")
    planned = [
        json.loads(revis(*VLBI, "-o", "v.uvh5", "--dry-run", "--json", option).stdout)["job"]
        for option in ("--clock=Ab=1us", "--clocks=clocks.txt", "--clocks=@clocks.txt", "-q")
    ]
    assert planned[0] == planned[1] == planned[2] != planned[3]


def test_a_forgotten_vex_option_is_named(revis):
    assert "give --vex" in revis("correlate", "sim", "-o", "v.uvh5", status=2).stderr
    done = revis("correlate", "sim/sim.vex", "sim", "-o", "v.uvh5", status=3)
    assert "Put --vex before it" in done.stderr

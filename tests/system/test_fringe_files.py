"""The fringe search on files of every layout; its selections, clocks, outputs and refusals."""

import json
import re
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
from fringes import Scene, column, search
from harness import ENVIRONMENT
from PIL import Image

OFFSETS_S, RATES = np.array([0, 310e-9, -725e-9]), np.array([0, 3e-11, -5e-11])
FOUR = ["RR", "LL", "RL", "LR"]


def two_bands(**more):
    return Scene(3, [8.4e9, 8.42e9], **more).add(40, OFFSETS_S, RATES)


def assert_same(got, want):
    for key in "fringes", "multiband":
        assert len(got[key]) == len(want[key])
        for ours, theirs in zip(got[key], want[key], strict=True):
            for name, value in theirs.items():
                assert ours[name] == (
                    pytest.approx(value, rel=2e-3) if isinstance(value, float) else value
                )


def test_order_of_rows_antennas_and_channels(revis):
    scene = two_bands(products=FOUR)
    scene.values[..., 2] *= 1j
    want = search(revis, scene.write())
    rows = scene.rows()
    turned = scene.rng.random(len(rows["Data/flags"])) < 0.5
    first, second, values = (
        rows["Header/ant_1_array"],
        rows["Header/ant_2_array"],
        rows["Data/visdata"],
    )
    first[turned], second[turned] = second[turned], first[turned]
    values[turned] = values[turned][..., [0, 1, 3, 2]].conj()
    order = scene.rng.permutation(len(turned))
    rows = {name: array[order] for name, array in rows.items()}
    assert_same(search(revis, scene.write(rows=rows, chunks=(7, 5, 4))), want)

    scene.values, scene.freqs_hz = scene.values[..., ::-1, :], scene.freqs_hz[:, ::-1]
    assert_same(search(revis, scene.write()), want)


def test_gaps_in_time_and_frequency(revis):
    scene = Scene(3, n_chans=48, n_times=20).add(60, OFFSETS_S, RATES)
    times, chans = np.r_[0:3, 7:12, 13:20], np.r_[0:9, 20:31, 33:48]
    scene.times_s, scene.freqs_hz = scene.times_s[times], scene.freqs_hz[:, chans]
    for name in "values", "weights", "flags":
        setattr(scene, name, getattr(scene, name)[times][..., chans, :])
    scene.values[2, 1, 0, 5] = np.nan
    fringes = search(revis, scene.write())["fringes"]
    assert column(fringes, "delay_s") == pytest.approx([310e-9, -725e-9, -1035e-9], abs=3e-9)
    assert column(fringes, "rate_hz") == pytest.approx([0.252, -0.42, -0.672], abs=0.004)


@pytest.mark.parametrize("step_s", [20e-6, 130e-6])
def test_integrations_near_what_a_date_resolves(revis, step_s):
    scene = Scene(2, n_times=64, step_s=step_s, width_hz=8e6).add(
        40, [0, 1e-8], [0, 0.3 / step_s / 8.5e9]
    )
    (fringe,) = search(revis, scene.write())["fringes"]
    assert fringe["rate_hz"] * step_s == pytest.approx(0.301, abs=0.002)
    assert fringe["snr"] == pytest.approx(40, rel=0.1)


def test_raw_sums_with_a_short_last_integration(revis):
    scene = two_bands(weights=np.r_[np.ones(11), 0.3].reshape(-1, 1, 1, 1, 1))
    want = search(revis, scene.write(record={"raw": False}))
    scene.values *= 1e5 * scene.weights
    assert_same(search(revis, scene.write(record={"raw": True})), want)


def three_scans(**header):
    """Of 3C 84, OJ287 and, after a gap, OJ287 again."""
    scene = Scene(3, [8.4e9, 8.42e9], products=["RR", "LL"])
    scene.times_s[8:] += 100
    rows = scene.add(60, OFFSETS_S, RATES).rows()
    rows["Header/phase_center_id_array"][4 * 6 :] = 1
    scene.write(rows=rows, **header)
    return scene


def test_scans_and_selections(revis):
    three_scans(record={"band_ids": [5, 9]})

    def found(*options):
        fringes = search(revis, "in.uvh5", *options)["fringes"]
        keys = ["scan", "source", "band", "pol"]
        return [sorted({f[key] for f in fringes}) for key in keys] + [
            sorted({"-".join(f["baseline"]) for f in fringes})
        ]

    assert found() == [
        [1, 2, 3],
        ["3C 84", "OJ287"],
        [5, 9],
        ["LL", "RR"],
        ["S0-S1", "S0-S2", "S1-S2"],
    ]
    assert found("--scan=1,3", "--bands=9", "--pols=ll", "--baselines=s2-S0") == [
        [1, 3],
        ["3C 84", "OJ287"],
        [9],
        ["LL"],
        ["S0-S2"],
    ]
    assert found("--source=oj287", "--baselines=S1")[::4] == [[2, 3], ["S0-S1", "S1-S2"]]
    assert found("--select-antennas=S1,S2")[4] == ["S1-S2"]
    halves = search(revis, "in.uvh5", "-t", "1s", "--scan=2", "--baselines=S0-S1", "--pols=RR")[
        "multiband"
    ]
    assert [half["time_utc"][-4:] for half in halves] == ["02.5", "03.5"]
    assert column(halves, "duration_s") == pytest.approx([1, 1], abs=1e-4)

    with h5py.File("in.uvh5", "r+") as file:
        file["Header/scan_number_array"] = np.repeat([7, 8, 12, 12, 20, 20], 12)
    assert found()[0] == [7, 8, 12, 20]


def test_threads_and_memory_change_nothing(fast_revis):
    scene = Scene(12, [8.4e9, 8.42e9], 256, 16).add(8, np.arange(12) * 1e-8)
    scene.write(chunks=(30, 64, 1))
    runs = [
        search(fast_revis, "in.uvh5", *options) for options in (["-j1"], ["-j3", "--memory=67MiB"])
    ]
    assert [runs[0][key] for key in ("fringes", "clocks")] == [
        runs[1][key] for key in ("fringes", "clocks")
    ]
    assert "--time-res" in fast_revis("fringe", "in.uvh5", "--memory=64MiB", status=2).stderr


def test_clocks_are_totals(revis):
    """The epoch is 53 s after nine. S1's last entry is not yet valid."""
    nine = "2021-09-14T09:00:00"
    applied = [
        {"station": "S0", "offset_s": 2e-6, "rate": 1e-12, "epoch_utc": nine},
        {"station": "S1", "offset_s": 9e-6, "rate": 0, "epoch_utc": nine},
        {
            "station": "S1",
            "offset_s": -4e-6,
            "rate": 2e-11,
            "epoch_utc": nine,
            "valid_from_utc": nine,
        },
        {"station": "S1", "offset_s": 1, "rate": 0, "valid_from_utc": "2021-09-15T00:00:00"},
    ]
    three_scans(record={"clocks": applied})
    found = search(revis, "in.uvh5", "--clocks=clocks.txt")
    clocks = found["clocks"]
    assert (found["reference"], clocks[1]["epoch_utc"]) == ("S0", "2021-09-14T09:00:53")
    rates = np.array([1e-12, 2e-11, 0])
    offsets_s = [2e-6, -4e-6, 0] + 53 * rates + OFFSETS_S
    assert column(clocks, "offset_s") == pytest.approx(
        offsets_s, abs=3 * clocks[1]["offset_error_s"]
    )
    assert column(clocks, "rate") == pytest.approx(rates + RATES, abs=3 * clocks[1]["rate_error"])
    assert (clocks[1]["offset_error_s"] < 2e-10, clocks[1]["rate_error"] < 4e-13) == (True, True)

    options = list(column(clocks, "option"))
    lines = Path("clocks.txt").read_text().splitlines()
    assert (lines[0], lines[2:]) == ("# revis clocks 1", options)
    assert re.findall(r"^--clock (\S+)", revis("fringe", "in.uvh5").stdout, re.M) == options

    moved = search(revis, "in.uvh5", "--reference=s2")["clocks"]
    assert list(column(moved, "station")) == ["S2", "S0", "S1"]
    assert column(moved, "residual_offset_s") == pytest.approx([0, 725e-9, 1035e-9], abs=3e-10)


def test_a_station_without_fringes_is_not_solved_for(revis):
    scene = Scene(4)
    noise = scene.values.copy()
    scene.add(40, [0, 0, 2e-7, 5e-7])
    scene.values[:, scene.first == 0] = noise[:, scene.first == 0]
    clocks = search(revis, scene.write())["clocks"]
    assert list(column(clocks, "station")) == ["S1", "S2", "S3"]
    assert column(clocks, "offset_s") == pytest.approx([0, 2e-7, 5e-7], abs=5e-9)
    done = revis("fringe", "in.uvh5", "--reference=S0", "--clocks=clocks.txt")
    assert "Choose another --reference" in done.stderr
    assert list(Path().iterdir()) == [Path("in.uvh5")]


def plotting():
    Path("drafts").mkdir()
    return ENVIRONMENT | {"TMPDIR": "drafts"}


def test_plots(revis):
    scene = Scene(3).add(40, [0, 1e-6, 1e-6], [0, 6e-11, 6e-11])
    scene.names = ["A_1^{", "\\u$(x) 'y'", "caf\u00e9\x1b"]
    name, env = "-a b%s[1]\n.ps.png", plotting()
    done = revis("fringe", scene.write(), "--json", f"--plot={name}", "--baselines=A_1^{", env=env)
    assert json.loads(done.stdout)["fringes"][1]["baseline"] == [scene.names[0], scene.names[2]]

    # The plane spans +-2 us and +-1 Hz, and the fringe is half way along both.
    with Image.open(name) as image:
        red = np.asarray(image.convert("RGB"))[130:400, 110:565, 0]
    row, col = np.unravel_index(red.argmin(), red.shape)
    assert (col + 110, row + 130) == pytest.approx((96 + 480 * 0.75, 117 + 297 * 0.25), abs=8)

    table = revis("fringe", "in.uvh5", "--plot=all.PDF", env=env).stdout
    assert len(re.findall(rb"/Type /Page\b", Path("all.PDF").read_bytes())) == 3
    assert not list(Path("drafts").iterdir())
    assert "\x1b" not in table
    options = [shlex.split(line, comments=True) for line in table.splitlines() if line[:2] == "--"]
    assert [option[1].split("=")[0] for option in options[:2]] == scene.names[:2]


def test_refusals(revis):
    scene = two_bands()
    scene.write()
    Path("taken.png").write_text("mine")
    for options, status, words in [
        ("--baselines S0-S7", 2, "antennas are S0, S1, S2"),
        ("--select-antennas S1", 2, "no baseline"),
        ("--reference Ef", 2, "--reference 'Ef'"),
        ("--bands 2", 2, "bands are 0, 1"),
        ("--pols XX", 2, "which has RR"),
        ("--scan 2", 2, "scans are 1 (3C 84)"),
        ("--source Vela", 2, "scans are 1 (3C 84)"),
        ("-t 1ns", 2, "intervals"),
        ("--max-rate 5mHz", 2, "read as MHz"),
        ("--tone-base 10kHz", 2, "--tone-spacing"),
        ("--plot a.jpg", 2, ".png or .pdf"),
        ("--plot taken.png", 2, "--overwrite"),
        ("--clocks in.uvh5 --overwrite", 2, "this is the input"),
        ("--clocks no/such.txt", 4, "no/such.txt"),
        ("in.uvh5", 2, "one file"),
    ]:
        assert words in revis("fringe", "in.uvh5", *options.split(), status=status).stderr
    assert "taken.png" in revis("fringe", "taken.png", status=3).stderr
    for name, value, words in [
        ("Data/flags", True, "flagged"),
        ("Header/time_array", np.nan, "impossible date"),
        ("Header/freq_array", np.r_[np.arange(63) + 1e9, 1e15], "grid"),
        ("Header/freq_array", np.nan, "grid"),
    ]:
        with h5py.File(scene.write(), "r+") as file:
            file[name][:] = value
        assert words in revis("fringe", "in.uvh5", "--plot=a.png", status=3).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["in.uvh5", "taken.png"]

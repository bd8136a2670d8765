"""Names that a shell or cfitsio would act on are plain file names to every command."""

import json
import os
import shutil
from pathlib import Path

import long_jobs
import mwa
import numpy as np
import pytest
from astropy.io import fits
from long_jobs import contents

NAMES = [
    "a b",
    " lead",
    "-dash",
    "!bang",
    'it\'s "so"',
    "$(touch ran)`touch ran`",
    "two\nlines",
    "x[1][col *]",
    "plus+1",
    "100%s\\é",
    "a=b,c",
]
every_name = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(autouse=True)
def nothing_is_run():
    yield
    assert not list(Path().rglob("ran"))


def image_of(path):
    with open(path, "rb") as file:
        return fits.getdata(file, memmap=False)


@every_name
def test_mwa_to_visibilities_and_a_picture(fast_revis, name):
    revis = fast_revis
    job = [*long_jobs.legacy(np.random.default_rng(0)), "--bands=109,110"]
    options = [word for word in job if word.startswith("-")]
    for ending in (".uvh5", ".uvfits"):
        revis("correlate", *job, "-o", "plain" + ending)
    revis("image", "plain.uvfits", "--size=32", "-o", "plain.fits")

    Path(name).mkdir()
    for path in Path().glob("*.dat"):
        path.rename(name / path)
    os.rename(f"{mwa.OBSID}.metafits", name + ".metafits")
    job = [*options, f"--metafits={name}.metafits", "--", name]
    for ending in (".uvh5", ".uvfits"):
        out = name + ending
        revis("correlate", "-o", out, f"--summary={name}.json", "--resume", *job)
        assert json.loads(Path(name + ".json").read_text())["outputs"] == [out]
        assert contents(out) == contents("plain" + ending)
        revis("compare", "--", out, "plain" + ending)
        revis("inspect", "--verify", "--", out)

        os.remove(out)
        revis("correlate", "-o", out, "--save-plan", "--dry-run", *job)
        pieces = []
        for shard in ("0/2", "1/2"):
            done = revis("correlate", "-o", out, f"--shard={shard}", "--summary=-", *job)
            pieces += json.loads(done.stdout)["outputs"]
        assert all(piece.startswith(name + "_") for piece in pieces)
        revis("merge", "-o", out, "--", *pieces)
        assert contents(out) == contents("plain" + ending)

    revis("image", "--size=32", "-o", name + ".fits", f"--png={name}.png", "--", out)
    assert np.array_equal(image_of(name + ".fits"), image_of("plain.fits"))
    assert Path(name + ".png").read_bytes().startswith(b"\x89PNG")
    revis("image", f"--predict={name}.fits", "-o", name + "_model.uvfits", "--", out)
    assert Path(name + "_model.uvfits").stat().st_size > 0

    revis(
        "correlate",
        "-o",
        name + "_mwax",
        "--format=mwax-fits",
        *job[:-2],
        "--spectra=20",
        "--",
        name,
    )
    assert list(Path(name + "_mwax").glob("*.fits"))


@every_name
def test_vlbi_from_simulation_to_clocks(fast_revis, name):
    revis = fast_revis
    revis("simulate", "vdif", "--vlbi", "--antennas=3", "--pcal=1MHz", "-o", name)
    [vex] = Path(name).glob("*.vex")
    shutil.copy(vex, name + ".vex")
    revis("delays", f"--vex={name}.vex", "-o", name + ".im")
    job = [f"--vex={name}.vex", f"--im={name}.im", "--nchan=32", "-t10ms", "--", name]
    revis("correlate", "-o", name + ".idifits", "--pcal", *job)
    revis("correlate", "-o", "plain.idifits", "--pcal", "--overwrite", *job)
    assert contents(name + ".idifits") == contents("plain.idifits")
    revis("fringe", f"--clocks={name}.txt", "--", name + ".idifits")
    revis("correlate", f"--clock=@{name}.txt", "-o", name + ".uvh5", *job)
    revis("inspect", "--verify", "--", name + ".idifits", name + ".uvh5")


@every_name
@pytest.mark.parametrize("kind", ["dumps", "heaps", "threads"])
def test_recordings(fast_revis, name, kind):
    job = long_jobs.INPUTS[kind](np.random.default_rng(0))
    fast_revis("correlate", *job, "-o", "plain.uvh5")
    options, inputs = [], []
    for word in map(str, job):
        if word.startswith("--antennas="):
            os.rename(word.split("=", 1)[1], name + ".txt")
            word = f"--antennas={name}.txt"
        if Path(word).is_file():
            os.rename(word, name + word)
            inputs.append(name + word)
        else:
            options.append(word)
    fast_revis("correlate", *options, "-o", "a.uvh5", "--", *inputs)
    fast_revis("compare", "a.uvh5", "plain.uvh5")

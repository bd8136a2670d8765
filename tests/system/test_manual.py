"""The manual's examples, typed as they stand."""

import os
import re
from pathlib import Path

import pytest
from harness import BUILD, ENVIRONMENT, ROOT, run


def follow(page):
    """Gives what each command printed."""
    text = (ROOT / "man" / page).read_text().replace(" \\e\n", " ")
    environment = ENVIRONMENT | {"PATH": f"{BUILD}:{os.environ['PATH']}"}
    commands = re.findall(r"^\$ (.*)", text, re.MULTILINE)
    assert commands
    return [run("sh", "-c", command, env=environment).stdout for command in commands]


@pytest.mark.parametrize(
    "name",
    [
        "-beam.1",
        "-correlate.1",
        "-fold.1",
        "-fringe.1",
        "-inspect.1",
        "-merge.1",
        "-search.1",
        "-vdif.7",
        ".1",
    ],
)
def test_examples_run(fast_revis, name):
    follow(f"revis{name}")


def first_row(table):
    titles, row = [line.split() for line in table.splitlines() if not line.startswith("#")][:2]
    return dict(zip(titles, row, strict=True))


def test_the_pulsar_tutorial(fast_revis):
    printed = follow("revis-pulsars.7")
    incoherent, tied, folded = (first_row(printed[i]) for i in (2, 6, 9))
    assert float(incoherent["dm"]) == pytest.approx(100, abs=2)
    assert float(incoherent["time_s"]) == pytest.approx(0.3, abs=3e-3)
    assert float(tied["snr"]) > 3 * float(incoherent["snr"])
    assert float(folded["period_s"]) == pytest.approx(0.0073, abs=1e-7)
    assert Path("burst.png").exists() and Path("psr.pdf").exists()


def options_in(page):
    text = (ROOT / "man" / page).read_text()
    return set(re.findall(r"(?:\bFl| ,) -([a-z][\w-]*)", text))


def options_of(revis, command):
    return set(re.findall(r"^ {2,6}(?:-., )?--([\w-]+)", revis(command, "--help").stdout, re.M))


@pytest.mark.parametrize("command", [p.stem[6:] for p in sorted((ROOT / "man").glob("revis-*.1"))])
def test_help_and_the_manual_have_the_same_options(fast_revis, command):
    """A page may leave options to revis(1), or to the page of the command that it borrows from."""
    lender = {"beam": "correlate", "fold": "search"}.get(command, command)
    described = options_in(f"revis-{command}.1") | options_in(f"revis-{lender}.1")
    options = options_of(fast_revis, command)
    assert options - described - options_in("revis.1") == set()
    page = (ROOT / "man" / f"revis-{command}.1").read_text()
    items = " ".join(re.findall(r"^\.It .*", page, re.M))
    assert set(re.findall(r"\bFl (?:\w , )?-([a-z][\w-]*)", items)) - options == set()

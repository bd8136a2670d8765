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


@pytest.mark.parametrize("name", ["beam", "fold", "merge", "search"])
def test_examples_run(fast_revis, name):
    follow(f"revis-{name}.1")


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

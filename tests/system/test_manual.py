"""The manual against --help."""

import re

import pytest
from harness import ROOT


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

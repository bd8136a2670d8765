"""Runs the cmocka tests."""

import pytest
from harness import BUILD, run, tool


@pytest.mark.parametrize("program", ["unit-tests", "sanitized/unit-tests"])
def test_unit(program):
    assert "PASSED" in run(tool(BUILD / program)).stderr

"""Imports FITS-IDI and UVFITS with casacore, as CASA's importfitsidi and importuvfits do."""

from functools import cache
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
from casacore.tables import table
from harness import run, tool

IMPORTER = """
#include <casacore/msfits/MSFits/MSFitsIDI.h>
#include <casacore/msfits/MSFits/MSFitsInput.h>
int main(int, char **argv)
{
    casacore::String from = argv[1], to = argv[2];
    if (from.contains(".uvfits"))
        casacore::MSFitsInput(to, from).readFitsFile();
    else
        casacore::MSFitsIDI(from, to, true).fillMS();
}
"""

# CASA has RR, RL, LR, LL where the files have RR, LL, RL, LR.
FILE_ORDER = {1: [0], 4: [0, 3, 1, 2]}


@cache
def importer_directory():
    directory = TemporaryDirectory()
    libraries = [f"-lcasa_{name}" for name in ("msfits", "ms", "tables", "fits", "casa")]
    run(tool("g++"), "-xc++", "-", "-o", f"{directory.name}/import", *libraries, input=IMPORTER)
    return directory


def import_file(path):
    """Returns the name of the measurement set."""
    run(f"{importer_directory().name}/import", path, f"{path}.ms")
    return f"{path}.ms"


def read(path):
    """With the windows side by side, as [row][channel][product]. A value is v1 conj(v2)."""
    name = import_file(path)

    def column(part, key):
        return table(f"{name}/{part}", ack=False).getcol(key)

    freqs_hz = column("SPECTRAL_WINDOW", "CHAN_FREQ")
    n_windows = len(freqs_hz)
    assert (column("", "DATA_DESC_ID").reshape(-1, n_windows) == np.arange(n_windows)).all()

    def spectra(key):
        cells = column("", key)
        return cells[..., FILE_ORDER[cells.shape[-1]]].reshape(-1, freqs_hz.size, cells.shape[-1])

    def by_row(key):
        return column("", key)[::n_windows]

    return SimpleNamespace(
        column=column,
        values=spectra("DATA"),
        flags=spectra("FLAG"),
        freqs_hz=freqs_hz,
        pairs=np.stack([by_row("ANTENNA1"), by_row("ANTENNA2")], axis=1),
        mjd_s=by_row("TIME"),
        interval_s=by_row("INTERVAL"),
        uvw_m=by_row("UVW"),
        fields=by_row("FIELD_ID"),
    )

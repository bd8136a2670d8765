"""The GPU's gridding kernel, compiled for the CPU, against a direct sum and the CPU's."""

from pathlib import Path

import numpy as np
import pytest
from imaging import (
    Table,
    direct_image,
    directions,
    make_image,
    predict,
    relative_error,
    write_model,
)
from test_gpu_emulated import Gpu


@pytest.mark.parametrize("build", ["revis-gpu32", "revis-gpu64", "sanitized/revis-gpu32"])
def test_images(build, fast_revis):
    table = Table(2000, 150e6 + 1e5 * np.arange(8))  # whose central tiles take several pieces
    image, summary = make_image(Gpu(build), table.write())
    assert summary["device"] == Gpu(build).device
    want = direct_image(*table.stokes(), directions(32, 1)[::5, ::5])
    assert relative_error(image[::5, ::5], want) < 1e-4
    assert 0 < relative_error(image, make_image(fast_revis, "in.uvh5", "--device=cpu")[0]) < 2e-5


def test_a_device_without_room_leaves_nothing():
    job = ["image", Table().write(), "-o", "out.fits"]
    assert "--device cpu" in Gpu("revis-gpu32", memory=1000)(*job, status=4).stderr
    assert list(Path().iterdir()) == [Path("in.uvh5")]


def test_prediction_stays_on_the_cpu(fast_revis):
    Table().write()
    write_model(np.eye(32))
    assert predict(Gpu("revis-gpu32")).tobytes() == predict(fast_revis).tobytes()

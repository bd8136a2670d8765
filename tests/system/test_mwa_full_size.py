"""A whole second of a band, under a real metafits, against NumPy."""

import re
import shutil
from types import SimpleNamespace

import mwa
import numpy as np
import pytest


def record(n_steps, data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("full_size")
    metafits = data / "mwa" / "1220738720_metafits.fits"
    tiles = mwa.read_tiles(metafits)
    packed = mwa.noise(n_steps)
    # The largest sums that there can be: -8-8i against itself and against 7+7i.
    packed[:, 5, :2] = 0x88
    packed[:, 5, 2] = 0x77
    [path] = mwa.write_dat(packed, directory=directory)
    assert path.stat().st_size == 32768 * n_steps
    assert len(np.unique(packed[0])) == 256

    order = tiles.positions.ravel()
    matrices = [mwa.products(packed[:, k])[np.ix_(order, order)] for k in range(mwa.N_CHANS)]
    stored = mwa.as_baselines(np.array(matrices), mwa.UVH5_PRODUCTS).conj()[None]
    del packed, matrices
    arguments = [path, "--metafits", metafits, f"--duration={n_steps / 10}ms"]
    yield SimpleNamespace(arguments=arguments, tiles=tiles, stored=stored)
    shutil.rmtree(directory)


@pytest.fixture(scope="module")
def second(data, tmp_path_factory):
    yield from record(mwa.RATE, data, tmp_path_factory)


@pytest.fixture(scope="module")
def moment(data, tmp_path_factory):
    """For kernels that take minutes over a second. Its sums still pass 16 bits."""
    yield from record(530, data, tmp_path_factory)


def runnable_kernels(revis):
    lines = revis("selftest", "--device=cpu").stdout.splitlines()[:-1]
    return {line.split()[0] for line in lines if "skipped" not in line}


def all_kernels(revis):
    refusal = revis("selftest", "--kernel=none", status=2).stderr
    return set(re.search(r"Choose from auto, (.*)\.", refusal)[1].split(", "))


def assert_kernel_exact(revis, kernel, second):
    output = mwa.correlate_raw(revis, *second.arguments, "--kernel", kernel)
    assert output.summary["kernel"] == kernel
    assert np.array_equal(output.values, second.stored), kernel


def test_every_kernel_of_this_machine_is_exact(fast_revis, second, moment):
    kernels = runnable_kernels(fast_revis)
    assert "c" in kernels
    for kernel in sorted(kernels):
        assert_kernel_exact(fast_revis, kernel, moment if kernel == "c" else second)


def test_every_other_kernel_is_exact_in_emulation(fast_revis, emulated_revis, moment):
    kernels = all_kernels(emulated_revis) - runnable_kernels(fast_revis)
    assert kernels, "no machine has both x86 and Arm instructions"
    for kernel in sorted(kernels):
        assert_kernel_exact(emulated_revis, kernel, moment)


def test_sums_beyond_single_precision_are_exact_and_rightly_named(fast_revis, second):
    output = mwa.correlate_raw(fast_revis, *second.arguments, "--average=128", "--strict")
    expected = second.stored.sum(axis=2, keepdims=True)
    assert not np.array_equal(expected, expected.astype(np.complex64))
    assert np.array_equal(output.values, expected)
    assert output.names == list(second.tiles.names)
    assert np.array_equal([output.first, output.second], np.triu_indices(128))
    assert (output.weights == 1).all()
    assert not output.flags.any()


@pytest.mark.parametrize(
    ("position", "name", "pol"),
    [(0, "HexS32", 1), (1, "HexE12", 1), (3, "HexS8", 1), (4, "HexS32", 0), (255, "HexS25", 0)],
)
def test_a_position_in_the_file_is_its_known_tile(fast_revis, data, position, name, pol):
    packed = np.zeros((1, mwa.N_CHANS, mwa.N_INPUTS), np.uint8)
    packed[..., position] = 0x2F  # -1 + 2i
    metafits = data / "mwa" / "1220738720_metafits.fits"
    output = mwa.correlate_raw(
        fast_revis, *mwa.write_dat(packed), "--metafits", metafits, "-c128", "--duration=100us"
    )
    [(_, baseline, _, product)] = np.argwhere(output.values)
    assert output.names[output.first[baseline]] == output.names[output.second[baseline]] == name
    assert product == pol
    assert output.values[0, baseline, 0, product] == 5 * 128


@pytest.mark.parametrize(
    "output",
    [["-o", "out.uvh5"], ["-o", "out", "--format=mwax-fits", "-t50ms", "-c4"]],
    ids=["uvh5", "mwax-fits"],
)
def test_memory_is_bounded(fast_revis, second, output):
    summary = fast_revis.correlate(*second.arguments, *output, "-j2", "--device=cpu")
    assert 32 << 20 < summary["peak_memory_bytes"] <= summary["memory_bytes"] < 512 << 20

"""Every way that tidy VDIF may be laid out, at every kind of resolution."""

import io
import re

import astropy.units as u
import numpy as np
import pytest
import vdif
from astropy.time import Time
from baseband import vdif as baseband_vdif
from vdif import Station
from visibilities import read_uvh5

DEPTHS = [1, 2, 4, 8]
KINDS = pytest.mark.parametrize("is_complex", [False, True], ids=["real", "complex"])


@pytest.mark.parametrize("bits", DEPTHS)
@KINDS
@pytest.mark.parametrize("edv", [None, 1])
def test_baseband_reads_what_the_tests_write(bits, is_complex, edv):
    station = Station(bits, is_complex, threads=(5,), first_frame=1003, edv=edv)
    frame = baseband_vdif.VDIFFrame.fromfile(io.BytesIO(station.frame(0, 5)))
    assert (frame["thread_id"], frame.header.station) == (5, "Aa")
    assert frame.header.get_time(frame_rate=1 * u.kHz).isot == "2018-01-02T00:00:01.003000000"
    assert edv is None or frame.header.sample_rate == station.rate * u.Hz
    codes = vdif.codes_from_baseband(frame.data, bits)
    np.testing.assert_array_equal(codes, station.codes[0, : station.frame_samples])


@pytest.mark.parametrize("bits", DEPTHS)
@pytest.mark.parametrize(
    ("is_complex", "n_chans", "threads", "resolution"),
    [
        (False, 1, (0, 1, 2), {"nchan": 16}),
        (False, 4, (7,), {"nchan": 15, "average": 4}),
        (True, 1, (3, 1023), {"nchan": 7}),
        (True, 2, (0, 1), {"nchan": 24, "average": 3}),
        (True, 1, (0, 1, 2), {}),
        (True, 32, (0, 2, 4, 6, 8), {"average": 5}),
    ],
)
def test_layouts_from_an_unaligned_start(revis, bits, is_complex, n_chans, threads, resolution):
    station = Station(bits, is_complex, n_chans, 64, threads=threads, first_frame=495)
    frames = station.frames()
    del frames[4, threads[-1]]
    station.lose(4, threads[-1])
    arguments = [station.write(frames=frames), f"--start={67 / station.rate}s"]
    samples, valid = station.samples()[:, 67:], station.valid[:, 67:]
    summary = vdif.correlate(revis, arguments, samples, valid, spectra=9, **resolution)
    assert summary["antennas"] == [f"Aa-{thread}" for thread in threads]
    assert summary["start_utc"] == "2018-01-02T00:00:00.99209375"


@pytest.mark.parametrize(
    ("edv", "bits", "is_complex"), [(False, 2, False), (0, 8, True), (1, 4, True), (3, 1, False)]
)
def test_files_that_baseband_writes(fast_revis, edv, bits, is_complex):
    noise = np.random.default_rng(1).normal(size=(2, 40000 // bits, 2, 2))
    with baseband_vdif.open(
        "in.vdif",
        "ws",
        edv=edv,
        bps=bits,
        complex_data=is_complex,
        nthread=2,
        nchan=2,
        samples_per_frame=20000 // bits // (1 + is_complex),
        sample_rate=1 * u.MHz,
        time=Time("2020-05-06T07:08:09"),
        station="Wb",
    ) as file:
        file.write(noise[0] + 1j * noise[1] if is_complex else noise[0])
    with baseband_vdif.open("in.vdif", "rs", sample_rate=1 * u.MHz) as file:
        codes = vdif.codes_from_baseband(file.read().swapaxes(0, 1), bits)
    arguments = ["in.vdif"] if edv else ["in.vdif", "--sample-rate=1MHz"]
    summary = vdif.correlate(
        fast_revis, arguments, vdif.decode(codes, vdif.levels_of(bits)), nchan=20
    )
    assert (summary["start_utc"], summary["freq_res_hz"]) == (
        "2020-05-06T07:08:09",
        50e3 if is_complex else 25e3,
    )


@pytest.mark.parametrize("edv", [None, 0, 2, 0x77])
def test_headers_without_a_rate(fast_revis, edv):
    station = Station(edv=edv, first_frame=995)
    counter = None if edv is None else lambda i: [edv << 24 | i, i, 0xFFFFFFFF, 7 * i]
    frames = [station.frame(i, t, extended=counter and counter(i)) for i, t in station.frames()]
    summary = vdif.correlate(fast_revis, [station.write(frames=frames)], station.samples())
    assert summary["freq_res_hz"] == station.rate


@pytest.mark.parametrize(
    ("bits", "is_complex", "n_parts", "resolution"),
    [
        (4, True, 4, {"average": 3}),
        (8, True, 16, {}),
        (1, True, 8, {"average": 16}),
        (2, False, 2, {"nchan": 12}),
    ],
)
def test_channels_masked_by_edv_4(revis, bits, is_complex, n_parts, resolution):
    station = Station(bits, is_complex, n_chans=16, edv=4, threads=(0, 1, 2))
    random, frames = np.random.default_rng(2), []
    for index, thread in station.frames():
        mask = int(random.integers(1 << n_parts))
        valid = mask >> np.arange(n_parts).repeat(16 // n_parts) & 1
        station.valid[thread, station.times(index)] = valid
        extended = [4 << 24 | n_parts << 16, 0xACABFEED, mask, 0]
        frames.append(station.frame(index, thread, extended=extended))
    arguments = [station.write(frames=frames), "--sample-rate=32kHz"]
    summary = vdif.correlate(
        revis, arguments, station.samples(), station.valid, spectra=5, **resolution
    )
    lost = summary["losses"]["by_cause_samples"]
    assert (lost["invalid_channel"], lost["missing_frame"]) == (np.sum(~station.valid), 0)


@pytest.mark.parametrize(("bits", "levels"), [(1, [1, -1]), (2, [-vdif.HIGH, 1, -1, vdif.HIGH])])
def test_mark5b_coding_beside_plain_vdif(revis, bits, levels):
    shape = {"n_chans": 8, "frame_samples": 10000 // bits, "rate": 10**6, "n_frames": 2}
    mark5b = Station(bits, False, edv=0xAB, threads=(0,), **shape)
    plain = Station(bits, False, code="Bb", **shape)
    samples = np.concatenate([vdif.decode(mark5b.codes, np.array(levels)), plain.samples()])
    vdif.correlate(revis, [mark5b.write("a"), plain.write("b")], samples, nchan=8)


@pytest.mark.parametrize("levels", ["offset", "half", "signed"])
@pytest.mark.parametrize(("bits", "n_chans"), [(2, 16), (4, 2), (4, 16), (8, 2), (8, 16)])
def test_levels(fast_revis, levels, bits, n_chans):
    station = Station(bits, n_chans=n_chans)
    frames = station.frames()
    del frames[3, 0]
    station.lose(3, 0)
    arguments = [station.write(frames=frames), f"--levels={levels}"]
    vdif.correlate(fast_revis, arguments, station.samples(levels), station.valid, spectra=50)


@pytest.mark.parametrize(("is_complex", "nchan"), [(False, 1), (False, 6), (True, 1), (True, 5)])
def test_bands_antennas_and_times_are_selected(revis, is_complex, nchan):
    station = Station(is_complex=is_complex, n_chans=8, threads=(0, 1, 2, 3))
    frames = station.frames()
    for key in (2, 0), (5, 3):
        del frames[key]
        station.lose(*key)
    arguments = ["--bands=1,4-5", "--select-antennas=Aa-3,1", "--start=1ms", "--duration=9ms"]
    samples, valid = (x[1::2, 32:320][..., [1, 4, 5]] for x in (station.samples(), station.valid))
    summary = vdif.correlate(
        revis, [station.write(frames=frames), *arguments], samples, valid, nchan=nchan, spectra=7
    )
    assert summary["losses"]["lost_samples"] == np.sum(~valid)
    width_hz = station.rate / (1 if is_complex else 2)
    expected_hz = (np.array([[1], [4], [5]]) + np.arange(nchan) / nchan).ravel() * width_hz
    freqs_hz = read_uvh5(vdif.OUT).freqs_hz
    np.testing.assert_allclose(freqs_hz - freqs_hz[0], expected_hz - expected_hz[0])


def test_real_samples_need_nchan(revis):
    assert "--nchan" in vdif.refusal(revis, Station(is_complex=False).write(), status=2)


@pytest.mark.parametrize(
    ("bits", "n_chans", "n_threads", "options", "resolution"),
    [
        (4, 16, 65, [], {}),
        (4, 16, 7, [], {"average": 2}),
        (8, 8, 67, ["--levels=offset"], {}),
        (8, 32, 3, ["--levels=signed"], {}),
        (1, 8, 66, [], {}),
        (2, 1, 65, [], {"nchan": 9}),
    ],
)
def test_every_kernel(revis, kernels, bits, n_chans, n_threads, options, resolution):
    station = Station(bits, n_chans=n_chans, threads=tuple(range(n_threads)), n_frames=5)
    frames = station.frames()
    for key in (1, 2), (3, n_threads - 1):
        del frames[key]
        station.lose(*key)
    samples = station.samples(options[0].split("=")[1] if options else None)
    for kernel in kernels:
        arguments = [station.write(frames=frames), f"--kernel={kernel}", *options]
        summary = vdif.correlate(revis, arguments, samples, station.valid, **resolution)
        assert summary["kernel"] == kernel


@pytest.fixture(scope="session")
def kernels(fast_revis):
    names = re.findall(r"^(\w+) .*(?:ok|reference)$", fast_revis("selftest").stdout, re.MULTILINE)
    assert "c" in names
    return sorted(set(names))


@pytest.mark.parametrize(("levels", "resolution"), [("offset", {}), ("half", {"nchan": 50})])
def test_sliced_integrations_do_not_depend_on_threads_or_memory(fast_revis, levels, resolution):
    station = Station(8, n_chans=8, frame_samples=500, rate=10**6, n_frames=640)
    frames = station.frames()
    for key in [(index, index % 2) for index in range(3, 640, 7)]:
        del frames[key]
        station.lose(*key)
    arguments = [station.write(frames=frames), f"--levels={levels}"]
    summary = vdif.correlate(
        fast_revis, [*arguments, "-j1"], station.samples(levels), station.valid, **resolution
    )
    assert summary["n_integrations"] == 1 and summary["n_work_units"] >= 3

    expected = read_uvh5(vdif.OUT)
    arguments += [f"--{name}={value}" for name, value in resolution.items()]
    arguments += ["--raw", "--precision=double", f"--spectra={summary['n_spectra']}"]
    for ceiling in [], [f"--memory={summary['memory_bytes']}B"]:
        again = fast_revis.correlate(*arguments, "-j3", *ceiling, "--overwrite", "-o", vdif.OUT)
        assert (again["n_threads"] < 3) == bool(ceiling)
        out = read_uvh5(vdif.OUT)
        for name in "values", "weights", "flags", "times_jd":
            assert getattr(out, name).tobytes() == getattr(expected, name).tobytes()

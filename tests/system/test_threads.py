"""Jobs of each kind on several threads, under ThreadSanitizer. A report ends one with status 99."""

import signal
from pathlib import Path

import captures
import eda2
import fringes
import imaging
import inputs
import listener
import long_jobs
import numpy as np
import pytest
import spectra
import vdif
from harness import BUILD, Revis, run, tool
from live import await_true, correlating, send
from long_jobs import contents_of_folder
from test_live import GENTLY, JOB, MODE, PACKETS, SPECTRA, STOP, VOLTAGES, check


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """Gives a program of that build. ThreadSanitizer cannot start where addresses are as random as
    newer kernels make them, so they are left unshuffled if that is allowed."""
    folder = tmp_path_factory.mktemp("threads")
    may_fix = run(tool("setarch"), "-R", "true", status=None).returncode == 0

    def program(name="revis"):
        path = folder / name
        real = tool(BUILD / "threads" / name)
        path.write_text(f'#!/bin/sh\nexec {"setarch -R" * may_fix} "{real}" "$@"\n')
        path.chmod(0o755)
        return Revis(path)

    return program


@pytest.fixture(scope="module")
def threads(watched):
    return watched()


def test_a_planted_race_is_reported(watched):
    watched("race")("locked")
    assert "ThreadSanitizer: data race" in watched("race")(status=99).stderr


def assert_same_as_one_thread(threads, *job, name="out.uvh5"):
    for folder in ("one", "three"):
        Path(folder).mkdir()
    summary = threads.correlate(*job, "-j3", "-o", f"three/{name}")
    threads("correlate", *job, "-j1", "-o", f"one/{name}")
    assert contents_of_folder("three") == contents_of_folder("one")
    assert summary["n_work_units"] > 2
    return summary


@pytest.mark.parametrize(
    ("make", "name", "options"),
    [
        (long_jobs.legacy, "out.uvfits", []),
        (long_jobs.subfiles, "out.uvh5", ["--duration=20ms", "--split=10ms"]),
        (long_jobs.threads, "out.uvh5", []),
    ],
)
def test_correlating(threads, make, name, options):
    job = make(np.random.default_rng(0))
    assert_same_as_one_thread(threads, *job, *options, name=name)


def test_vlbi(threads):
    job = inputs.make(inputs.schedule)[:-3]
    assert_same_as_one_thread(threads, *job, "-t0.5s", "--pcal", name="out.idifits")


def test_a_capture_is_indexed_in_parts(threads):
    """A part is of 8 MiB. Each stream is a unit of work."""
    voltages = captures.noise(2, 32, 25600)
    modes = [captures.Mode(spectra=256, payload=8192, first_chan=32 * i) for i in range(3)]
    path = captures.save_pcap(p for mode in modes for p in mode.packets(voltages).values())
    job = [path, *modes[0].options, "--raw", "--spectra=256", "--duration=2ms"]
    assert_same_as_one_thread(threads, *job)


def test_rows_that_only_hdf5_can_read(threads):
    storage = {"compression": "gzip", "chunks": (4096, 32)}
    path = eda2.write_hdf5(eda2.noise(200_000, 16) // 64, 0, storage=storage)
    job = [path, "--raw", "--spectra=70000", "--select-antennas=0"]
    assert_same_as_one_thread(threads, *job)


def test_slices_with_checkpoints(threads):
    path = vdif.Station(bits=8, n_chans=512, frame_samples=8, n_frames=1000).write()
    job = [path, "--raw", "--spectra=3000", "-c100", "--resume"]
    summary = assert_same_as_one_thread(threads, *job)
    assert summary["n_work_units"] > summary["n_integrations"]


def test_beams(threads, fast_revis):
    job = ["beam", *long_jobs.heaps(np.random.default_rng(0))[:-2], "--spectra=4"]
    job += ["--pointing=0,-80", "--pointing=1,-80", "--incoherent"]
    for revis, n_threads in ((threads, 3), (fast_revis, 1)):
        Path(str(n_threads)).mkdir()
        revis(*job, "--device=cpu", f"-j{n_threads}", "-o", f"{n_threads}/out.fil")
    ours, theirs = ([p.read_bytes() for p in sorted(Path(n).glob("*.fil"))] for n in "31")
    assert len(ours) == 3
    assert ours == theirs


def test_searching_and_folding(threads):
    path = spectra.Spectra(4096, 16).add_pulsar(0.0331, 10, 40).write()
    [best, *_] = spectra.search(threads, path, "--dm=8:12", "--zmax=2", "-j3")["periodic"]
    assert best["period_s"] == pytest.approx(0.0331, rel=0.01)
    Path("list").write_text("33.1ms 10\n50ms 3\n21ms 15\n")
    folded = spectra.fold(threads, path, "--candidates=list", "-j3")
    assert max(candidate["snr"] for candidate in folded) > 20


def test_imaging(threads, fast_revis):
    path = imaging.Table().write()
    ours, _ = imaging.make_image(threads, path, "-j3")
    theirs, _ = imaging.make_image(fast_revis, path, "-j1")
    assert imaging.relative_error(ours, theirs) < 1e-5


def test_fringes(threads):
    scene = fringes.Scene(4)
    scene.add(30, [0, 1e-7, 2e-7, 3e-7])
    found = fringes.search(threads, scene.write(), "-j3")["fringes"]
    assert [fringe["detected"] for fringe in found] == [True] * 6


def test_replay_to_the_live_receiver(threads):
    capture = captures.save_pcap(PACKETS.values())
    faults = ["--reorder=0.3", "--duplicate=0.1"]
    with correlating(threads.path, *JOB, "-j3") as job:
        threads("replay", capture, *MODE.options, "--to", job.to, GENTLY, *faults)
    check()


def test_live_pieces_losses_and_a_signal(threads):
    lost = [key for key in PACKETS if key[0] == 25]
    split = f"--split={20 * MODE.step / 1712e6}s"
    with correlating(threads.path, *JOB, "-j3", "--reorder-window=2", split) as job:
        send(job, [packet for key, packet in PACKETS.items() if key not in lost])
        await_true(lambda: f"so far: used: {len(PACKETS) - len(lost)}" in job.log())
        job.process.send_signal(signal.SIGTERM)
    assert len(job.summary["outputs"]) == 3
    check(VOLTAGES[:, :, : 5 * SPECTRA], path="out_00000.uvh5")


def test_live_to_the_network(threads):
    with (
        listener.spead2_receivers() as got,
        correlating(threads.path, *JOB[:-1], f"spead://{got.to}", "-j3") as job,
    ):
        send(job, [*PACKETS.values(), STOP])
    listener.check_dumps(got.heaps[0], VOLTAGES, SPECTRA, {})

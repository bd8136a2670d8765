"""`revis correlate udp://`, fed by replay, by spead2, and packet by packet."""

import json
import random
import shutil
import signal
import time
from pathlib import Path

import captures
import h5py
import listener
import mwa
import numpy as np
import pytest
import spead2
import spead2.send
from captures import FENG_ID, OUT, TIMESTAMP, Mode, check_sums, noise, save_pcap, with_item
from listener import check_dumps
from live import address, await_true, correlating, send
from visibilities import open_strictly, read_uvh5

MODE = Mode()
VOLTAGES = noise(n_spectra=48 * MODE.spectra)
PACKETS = MODE.packets(VOLTAGES)
STOP = captures.packet({1: 999, 2: 1, 3: 0, 6: 2}, b"\0", addressed=[0])
SPECTRA = 4 * MODE.spectra
EXACT = ["--raw", "--precision=double"]
JOB = [*MODE.options, *EXACT, f"--spectra={SPECTRA}", "-o", OUT]
GENTLY = "--rate=10Mbps"


def counts(job):
    return {cause: n for cause, n in job.summary["spead"]["packets"].items() if n}


def check(voltages=VOLTAGES, lost=(), path=OUT):
    check_sums(read_uvh5(path), voltages, MODE.valid(voltages, lost), SPECTRA)


@pytest.mark.parametrize("faults", [[], ["--reorder=0.3", "--duplicate=0.1"]])
def test_replay_equals_the_file_and_compare_finds_a_planted_value(revis, data, faults):
    capture = data / "meerkat" / "feng4_clean.pcap"
    options = ["--receiver=l", "--sync-time=1600000000", "--spectra=768"]
    options += ["--antennas", data / "meerkat" / "antennas.txt"]
    revis("correlate", capture, *options, "-o", "file.uvh5")
    with correlating(revis.path, *options, "-o", OUT) as job:
        sent = json.loads(
            revis("replay", capture, "--to", job.to, GENTLY, "--json", *faults).stdout
        )
    assert job.summary["spead"]["packets"]["duplicate"] == sent["duplicated_packets"]
    assert job.summary["n_integrations"] == 3
    ours, theirs = open_strictly(OUT), open_strictly("file.uvh5")
    ours.history, ours.filename = theirs.history, theirs.filename
    assert ours == theirs
    assert revis("compare", OUT, "file.uvh5").stdout.startswith("identical\n")

    with h5py.File(shutil.copy(OUT, "wrong.uvh5"), "r+") as file:
        file["Data/visdata"][12, 5, 1] += 1
    report = json.loads(revis("compare", "--json", "wrong.uvh5", "file.uvh5", status=1).stdout)
    place = [report["first"][key] for key in ("dump", "channel", "antennas", "product")]
    assert (report["n_different"], place) == (1, [1, 5, [0, 2], "YY"])


def test_an_mwa_recording_through_the_live_pipeline(revis):
    tiles = mwa.write_metafits()
    path = mwa.write_dat(mwa.noise(512, 1))[0]
    selection = [mwa.selecting(tiles, [1, 13]), "--duration=51.2ms"]
    options = [*EXACT, "--spectra=256"]
    revis("correlate", path, *selection, *options, "-o", "file.uvh5")
    with correlating(revis.path, *options, "-o", OUT) as job:
        revis("replay", path, *selection, "--to", job.to, GENTLY)
    assert revis("compare", OUT, "file.uvh5").stdout.startswith("identical\ncompared    3072 ")


@pytest.mark.parametrize("repeat", [False, True])
def test_what_spead2_sends(revis, repeat):
    with correlating(revis.path, *JOB[2:]) as job:
        config = spead2.send.StreamConfig(max_packet_size=600, rate=1e6, burst_size=4096)
        stream = spead2.send.UdpStream(spead2.ThreadPool(), [address(job)], config)
        captures.send_heaps(stream, VOLTAGES, MODE, 48, True, repeat)
    check()


def test_each_fault_costs_only_its_own_packet(revis):
    shuffle, victim, late = random.Random(1), (30, 1, 2), (20, 0, 1)
    lost = [(0, 0, 0), victim, late, (47, 2, 3), *(key for key in PACKETS if key[0] == 25)]
    timed = [(key[0] + 3 * shuffle.random(), p) for key, p in PACKETS.items() if key not in lost]
    timed += [(40, PACKETS[late]), (13, PACKETS[12, 0, 0]), (30, b"not SPEAD")]
    timed += [(30, PACKETS[victim][:-1]), (30, with_item(PACKETS[victim], FENG_ID, 1 << 40))]
    timed += [(t, with_item(PACKETS[victim], TIMESTAMP, MODE.step << 28)) for t in (0, 30, 99)]
    with correlating(revis.path, *JOB, "--reorder-window=4", "-j3") as job:
        send(job, [*(packet for _, packet in sorted(timed)), STOP])
    check(lost=lost)
    expected = {"used": len(PACKETS) - len(lost), "late": 1, "duplicate": 1, "foreign": 1}
    assert counts(job) == expected | {"malformed": 1, "wild": 4, "other_spead": 1}


def test_a_gap_longer_than_the_window_is_lost_and_the_rest_goes_on(revis):
    lost = [key for key in PACKETS if 10 <= key[0] < 38]
    with correlating(revis.path, *JOB, "--reorder-window=2") as job:
        send(job, [*(p for key, p in PACKETS.items() if key not in lost), STOP])
    check(lost=lost)


def test_a_jump_of_minutes_ends_the_run(revis):
    later = Mode(first_heap=1 << 24).packets(VOLTAGES[:, :, :SPECTRA])
    with correlating(revis.path, *JOB) as job:
        send(job, [*PACKETS.values(), *later.values()])
    check()
    assert "jumped" in job.log()


def test_a_start_and_a_duration_need_no_stop_heap(revis):
    start = f"--start-timestamp={(MODE.first_heap + 23) * MODE.step}"
    duration = f"--duration={8 * MODE.step / 1712e6}s"
    with correlating(revis.path, *JOB, start, duration) as job:
        send(job, PACKETS.values())
    check(VOLTAGES[:, :, 23 * MODE.spectra : 31 * MODE.spectra])


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_pieces_are_finished_as_it_runs_and_a_signal_finishes_the_last(revis, ending):
    with correlating(revis.path, *JOB, f"--split={20 * MODE.step / 1712e6}s") as job:
        send(job, PACKETS.values())
        await_true(Path("out_00001.uvh5").exists)
        await_true(lambda: f"so far: used: {len(PACKETS)}" in job.log())
        assert not Path("out_00002.uvh5").exists()
        job.process.send_signal(ending)
    names = [f"out_{i:05}.uvh5" for i in range(3)]
    assert sorted(job.summary["outputs"]) == sorted(map(str, Path().glob("out*"))) == names
    revis("correlate", save_pcap(PACKETS.values()), *JOB)
    for i, name in enumerate(names):
        check(VOLTAGES[:, :, 5 * i * SPECTRA : 5 * (i + 1) * SPECTRA], path=name)
        np.testing.assert_array_equal(
            read_uvh5(name).times_jd, read_uvh5(OUT).times_jd[5 * i :][:5]
        )
        assert revis("compare", name, OUT).stdout.startswith("identical")


def test_a_signal_leaves_out_what_was_still_arriving(revis):
    sent = [packet for key, packet in PACKETS.items() if key < (44, 1, 0)]
    with correlating(revis.path, *JOB, "--strict") as job:
        send(job, sent)
        time.sleep(0.3)
        job.process.terminate()
    check(VOLTAGES[:, :, : 44 * MODE.spectra])


def test_a_signal_before_any_data(revis):
    with correlating(revis.path, *JOB) as job:
        job.process.terminate()
    assert "nothing was written" in job.log() and not list(Path().glob("out*"))


def test_the_kernels_drops_are_counted(fast_revis):
    """More is sent to a halted receiver than any socket buffer that it asks for can hold."""
    with correlating(fast_revis.path, *JOB) as job, listener.bound() as sender:
        send(job, PACKETS.values())
        job.process.send_signal(signal.SIGSTOP)
        for _ in range(5000):
            sender.sendto(bytes(60000), address(job))
        job.process.send_signal(signal.SIGCONT)
        await_true(lambda: "kernel_drops" in job.log())
        send(job, [STOP])
    assert counts(job)["kernel_drops"] + counts(job)["foreign"] == 5000
    assert "rmem_max" in job.log()
    check()


def test_only_the_given_address_is_bound(revis):
    with correlating(revis.path, *JOB) as job, listener.bound("127.0.0.2", address(job)[1]):
        done = revis("correlate", f"udp://{job.to}", *JOB, status=4)
        job.process.terminate()
    assert "cannot listen" in done.stderr


def test_as_an_x_engine(revis):
    lost = (9, 1, 0)
    with (
        listener.spead2_receivers() as got,
        correlating(revis.path, *JOB[:-1], f"spead://{got.to}") as job,
    ):
        send(job, [*(p for key, p in PACKETS.items() if key != lost), STOP])
    check_dumps(got.heaps[0], VOLTAGES, SPECTRA, {2: [1]})


def test_compare_reads_the_xeng_raw_that_we_send(revis):
    name = save_pcap(PACKETS.values())
    revis("correlate", name, *JOB)
    with listener.packet_receiver() as got:
        revis("correlate", name, *JOB[:-1], f"spead://{got.to}")
    report = revis("compare", OUT, save_pcap((p.datagram for p in got.packets), "x.pcap")).stdout
    assert report.startswith(f"identical\ncompared    {12 * 4 * 6 * 4} ")


MULTICAST = """
import sys
from harness import run
from live import correlating
revis, capture, *options = sys.argv[1:]
with correlating(revis, *options, "--interface=lo", to="239.1.2.255+1:7148"):
    run(revis, "replay", capture, *options[:2], "--to=239.1.2.254+3:7148", "--interface=127.0.0.1",
        "--rate=10Mbps")
"""


def test_it_joins_its_own_groups_and_no_others(revis):
    listener.on_private_network(MULTICAST, revis.path, save_pcap(PACKETS.values()), *JOB)
    check(VOLTAGES[:, 1:3])


def test_what_must_fail_does_so_before_listening(revis):
    Path("old_00000.uvh5").touch()
    with listener.deaf_receiver() as to:
        for options, status, words in [
            (["-o", OUT], 2, "--sync-time"),
            (["--raw", "-o", "old.uvh5", "--split=1s"], 2, "--overwrite"),
            (["--raw", "-o", OUT, "--summary=old_00000.uvh5"], 2, "--overwrite"),
            (["--raw", "-o", "absent/out.uvh5"], 4, "absent"),
            (["--raw", "-o", OUT, "--antennas=absent.txt"], 3, "absent.txt"),
            (["--raw", "-o", "out.uvfits"], 2, "--phase-centre"),
            (["--raw", "-o", "out.idifits"], 2, "--phase-centre"),
            (["-o", "spead://127.0.0.1"], 2, "PORT"),
        ]:
            assert words in revis("correlate", f"udp://{to}", *options, status=status).stderr

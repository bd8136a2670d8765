"""Runs `revis correlate` on a socket."""

import json
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import listener
from harness import ENVIRONMENT


def await_true(condition):
    deadline = time.monotonic() + listener.PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


@contextmanager
def correlating(path, *options, to=None, status=0):
    """Gives `to`, the `process` and its `log` once it listens, and afterwards its `summary`."""
    if not to:
        with listener.deaf_receiver() as to:
            pass
    command = [path, "correlate", f"udp://{to}", "--summary=-", *options]
    with (
        open("log", "w") as log,
        open("summary", "w") as summary,
        subprocess.Popen(command, stdout=summary, stderr=log, env=ENVIRONMENT) as process,
    ):
        job = SimpleNamespace(to=to, process=process, log=Path("log").read_text)
        try:
            await_true(lambda: "listening on" in job.log() or process.poll() is not None)
            assert process.poll() is None, job.log()
            yield job
            assert process.wait(listener.PATIENCE_S) == status, job.log()
        finally:
            process.kill()
    job.summary = json.loads(Path("summary").read_text() or "null")


def address(job):
    host, port = job.to.split(":")
    return host, int(port)


def send(job, packets):
    """Slowly enough for the smallest socket buffer."""
    with listener.bound() as sender:
        for i, packet in enumerate(packets):
            sender.sendto(packet, address(job))
            if i % 8 == 7:
                time.sleep(0.002)

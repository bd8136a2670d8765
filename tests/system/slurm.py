"""Two clusters: stand-ins for Slurm's commands, and a real Slurm of one node."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from harness import ENVIRONMENT, ROOT, lacking, run, tool
from visibilities import read_uvh5

AWKWARD = " -a 'b' \"c\" $(touch hacked) `touch hacked` [1]!+1 %j\n#SBATCH"
SAMPLES = ROOT / "data-samples" / "vdif"
SETTINGS = ["--raw", "--sample-rate", "32MHz", "--nchan", "16", "--spectra", "250"]
JOB = ["correlate", *sorted(SAMPLES.glob("*.vdif")), *SETTINGS]  # 8 integrations of one band

OUTSIDE_SLURM = {
    name: value
    for name, value in ENVIRONMENT.items()
    if not name.startswith(("SLURM_", "SBATCH_", "SQUEUE_", "SCANCEL_"))
}

STAND_INS = {
    "sbatch": """
        if [ -e "$here/refusal" ]; then cat "$here/refusal" >&2; exit 1; fi
        id=$((100 + $(find "$here" -name '*.words' | wc -l)))
        printf '%s\\0' "$@" >"$here/$id.words"
        for script; do :; done
        cp "$script" "$here/$id.script"
        echo $id""",
    "squeue": 'cat "$here/queue"',
    "scontrol": """
        if [ "$1" = show ]; then echo 'MaxArraySize            = 50'
        else echo "scontrol $*" >>"$here/calls"; fi""",
    "scancel": 'echo "scancel $*" >>"$here/calls"',
    "module": 'printf "%s\\0" "$@" >>"$here/modules"',
}


def assert_same_bits(path, reference):
    ours, theirs = read_uvh5(path), read_uvh5(reference)
    assert np.any(theirs.values)
    for name in ("values", "weights", "flags", "times_jd", "freqs_hz"):
        assert getattr(ours, name).tobytes() == getattr(theirs, name).tobytes(), name


def wait_for(condition, what, interval_s=0.02):
    deadline = time.monotonic() + 240
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(interval_s)
    return result


class Cluster:
    prefix = ()

    def __call__(self, *command, **options):
        return run(*self.prefix, *command, **{"env": self.environment} | options)

    def submit(self, *arguments, **options):
        return self(self.revis.path, "submit", *arguments, **options)

    def status(self, output):
        return json.loads(self(self.revis.path, "status", "--json", "--", output).stdout)

    def states(self, output):
        return [shard["state"] for shard in self.status(output)["shards"]]


class StandIn(Cluster):
    """Keeps what is submitted, and runs a task only when it is told to."""

    def __init__(self, revis, folder):
        self.revis, self.folder = revis, folder
        for name, body in STAND_INS.items():
            (folder / name).write_text(f'#!/bin/sh\nhere=$(dirname "$0")\n{body}\n')
            (folder / name).chmod(0o755)
        (folder / "revis").symlink_to(revis.path)
        (folder / "calls").touch()
        self.set_queue()
        self.environment = OUTSIDE_SLURM | {"PATH": f"{folder}:{os.environ['PATH']}"}

    def set_queue(self, *lines):
        (self.folder / "queue").write_text("".join(f"{line}\n" for line in lines))

    def calls(self):
        return (self.folder / "calls").read_text().splitlines()

    def jobs(self):
        found = []
        for path in sorted(self.folder.glob("*.words")):
            words = os.fsdecode(path.read_bytes()).split("\0")[:-2]
            options = dict(word.partition("=")[::2] for word in words)
            script = path.with_suffix(".script")
            found.append(SimpleNamespace(id=path.stem, options=options, script=script))
        return found

    def start(self, job, shard=None):
        """From another directory, as the script must find its own way."""
        names = {"SLURM_JOB_ID": job.id}
        if shard is not None:
            names |= {"SLURM_ARRAY_JOB_ID": job.id, "SLURM_ARRAY_TASK_ID": str(shard)}
        return subprocess.Popen(["bash", job.script], env=self.environment | names, cwd=self.folder)

    def finish(self, job, shards=(None,)):
        return [self.start(job, shard).wait(240) for shard in shards]


CONFIGURATION = """
    ClusterName=test SlurmUser=root SlurmctldHost=localhost(127.0.0.1)
    CommunicationParameters=NoCtldInAddrAny,NoInAddrAny SlurmctldPort=16817 SlurmdPort=16818
    AuthType=auth/munge AuthInfo=socket={0}/munge/sock,cred_expire=10
    StateSaveLocation={0}/state SlurmdSpoolDir={0}/spool
    SlurmctldPidFile={0}/ctld.pid SlurmdPidFile={0}/d.pid
    SlurmctldLogFile={0}/ctld.log SlurmdLogFile={0}/d.log
    ProctrackType=proctrack/linuxproc TaskPlugin=task/none MpiDefault=none MailProg=/bin/true
    SelectType=select/cons_tres SelectTypeParameters=CR_CPU SlurmdParameters=config_overrides
    SchedulerParameters=batch_sched_delay=0,sched_interval=1
    JobCompType=jobcomp/filetxt JobCompLoc={0}/jobcomp.txt KillWait=5 ReturnToService=2
    GresTypes=gpu"""
MACHINES = """
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=2000 Gres=gpu:2
PartitionName=p Nodes=localhost Default=YES MaxTime=INFINITE State=UP
"""
# With one loopback address, Slurm can resolve none.
NETWORK = "ip link set lo up && ip addr add 127.0.0.2/8 dev lo && hostname localhost"


class RealSlurm(Cluster):
    """Its daemons and clients share a network namespace that has only loopback."""

    def __init__(self, revis, stack):
        if os.geteuid() != 0 or run(tool("unshare"), "-n", "-u", "true", status=None).returncode:
            lacking("root, to start Slurm in a network namespace of its own")
        for name in ("mungekey", "munged", "slurmctld", "slurmd", "sbatch", "nsenter", "ip"):
            tool(name)
        self.revis, self.stack = revis, stack
        self.folder = Path(tempfile.mkdtemp(prefix="slurm"))
        stack.callback(shutil.rmtree, self.folder)
        self.environment = OUTSIDE_SLURM | {"SLURM_CONF": str(self.folder / "slurm.conf")}
        self.configure()

        munge = self.folder / "munge"
        run("mungekey", "-c", "-k", munge / "key")
        files = [f"--{name}-file={munge}/{name}" for name in ("key", "pid", "seed")]
        private = ["unshare", "-n", "-u", "sh", "-c", f'{NETWORK} && exec "$@"', "sh"]
        first = self.start(*private, "munged", "-F", f"--socket={munge}/sock", *files)
        wait_for(lambda: (munge / "sock").exists() or first.poll() is not None, "munged")
        assert first.poll() is None, (self.folder / "daemons.log").read_text()
        self.prefix = ("nsenter", "-t", str(first.pid), "-n", "-u")
        self.start("slurmctld", "-D", "-c")
        self.start("slurmd", "-D")
        wait_for(lambda: self("sinfo", "-ho%t", status=None).stdout == "idle\n", "the node", 0.2)
        stack.callback(self.empty)

    def configure(self):
        self.folder.chmod(0o755)
        for name in ("state", "spool", "munge"):
            (self.folder / name).mkdir(0o755)
        settings = "\n".join(line.format(self.folder) for line in CONFIGURATION.split())
        (self.folder / "slurm.conf").write_text(settings + MACHINES)
        (self.folder / "gres.conf").write_text(f"Name=gpu File={self.folder}/gpu[0-1]\n")
        (self.folder / "gpu0").symlink_to("/dev/null")
        (self.folder / "gpu1").symlink_to("/dev/zero")

    def start(self, *command):
        with open(self.folder / "daemons.log", "a") as log:
            daemon = subprocess.Popen(
                [*self.prefix, *command], env=self.environment, stdout=log, stderr=log
            )
        self.stack.callback(daemon.wait)
        self.stack.callback(daemon.terminate)
        return daemon

    def queue(self):
        return self("squeue", "-hro%i").stdout.split()

    def empty(self):
        self("scancel", "--partition=p", status=None)
        wait_for(lambda: not self.queue(), "an empty queue", 0.2)


@contextlib.contextmanager
def real_slurm(revis):
    with contextlib.ExitStack() as stack:
        yield RealSlurm(revis, stack)


def find_run(shard):
    """The process of the run in this directory that has this --shard, or None."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_shard = f"\0--shard\0{shard}\0".encode() in (process / "cmdline").read_bytes()
            if is_shard and (process / "cwd").samefile("."):
                return int(process.name)
    return None


def pause_midway(revis, shard, output):
    """Lets a run go on in short steps until it has saved some work, and leaves it stopped."""
    pid = wait_for(lambda: find_run(shard), f"shard {shard}", 0.005)

    def step():
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.02)
        os.kill(pid, signal.SIGSTOP)
        done = revis("status", "--json", "--shard", shard.split("/")[0], "--", output, status=None)
        return done.stdout and json.loads(done.stdout)["done_fraction"] > 0

    wait_for(step, "a checkpoint", 0)
    return pid


def continue_once_signalled(pid):
    def is_pending():
        line = Path(f"/proc/{pid}/status").read_text().partition("ShdPnd:")[2]
        return int(line.split()[0], 16) & (1 << signal.SIGUSR1 - 1 | 1 << signal.SIGTERM - 1)

    try:
        wait_for(is_pending, "the signal to be passed on")
    finally:
        os.kill(pid, signal.SIGCONT)


def slow_job(revis, folder, duration="0.3s"):
    """A job that lasts long enough to be stopped: the plain kernel, on eight antennas."""
    revis("simulate", "vdif", "-o", folder, "--antennas", 8, "--duration", duration)
    settings = ["--raw", "--sample-rate", "32MHz", "--nchan", "16", "-t", "2ms"]
    return ["correlate", *settings, "--kernel", "c", "-j", "1"]

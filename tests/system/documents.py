"""Takes the commands out of a document, and types them into one shell.

A command is a line of a Markdown `sh` block, or follows "$ " in a display of the manual.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from harness import BUILD, ROOT, lacking, run, tool
from slurm import OUTSIDE_SLURM

DOCUMENTS = {"README": ROOT / "README.md", "data-samples": ROOT / "data-samples/README.md"}
DOCUMENTS |= {path.name: path for path in sorted((ROOT / "man").glob("*.[1-9]"))}

# The namespace's only interface is its loopback, under the name that the manual uses.
NETWORK = "ip link set lo name eth2 multicast on up && ip route add 224.0.0.0/4 dev eth2"

# What a reader does by eye, and the manual by `sleep`.
PRELUDE = """
await_listener() { until grep -qsE 'listening on|error' "$1"; do command sleep 0.05; done; }
sleep() { await_listener "$background"; }
"""


def displays(name):
    text = DOCUMENTS[name].read_text()
    if DOCUMENTS[name].suffix == ".md":
        blocks = re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S)
        return [re.sub(r"(?m)^(?=.)", "$ " * (kind == "sh"), body) for kind, body in blocks]
    blocks = re.findall(r"^\.Bd [^\n]*\n(.*?)^\.Ed|^\.D[l1] ([^\n]*)", text, re.M | re.S)
    return [re.sub(r" \\e\n *", " ", block or line) for block, line in blocks]


def commands(name):
    """Without their comments. A line with no prompt continues the one before."""
    found = [part for text in displays(name) for part in re.split(r"(?m)^\$ ", text)[1:]]
    return [re.sub(r" +# .*", "", command).strip() for command in found]


def building_commands():
    """The README's way to build and install by hand."""
    typed = commands("README")
    return typed[typed.index("autoreconf --install") :]


@dataclass
class Outcome:
    command: str
    status: int
    stdout: str
    stderr: str


class Transcript(list):
    def of(self, words):
        """The one command that has these words."""
        (outcome,) = (outcome for outcome in self if words in outcome.command)
        return outcome

    def warnings(self):
        return [text for o in self for text in re.findall("warning: (.*)", o.stderr)]


def script_of(typed, logs, senders):
    lines = [PRELUDE]
    for i, command in enumerate(typed):
        log = f"{logs}/{i}"
        for words, sender in senders.items():
            if words in command:
                lines += [f"(await_listener {log}.err; {sender}) >{log}.sender 2>&1 &"]
        lines += [f"{{ {command}\n}} >{log}.out 2>{log}.err; echo $? >{log}.status"]
        if command.endswith("&"):
            lines += [f"background={log}.err"]
    return "\n".join(lines)


def type_in(typed, environment=OUTSIDE_SLURM, senders=None, statuses=None):
    """Runs commands here, in a network namespace of their own. Each must succeed.

    The keys of the last two are words of a command: `senders` gives what to run once it listens,
    and `statuses` another status that it may have.
    """
    private = [tool("unshare"), "--user", "--map-root-user", "--net", "--pid", "--kill-child"]
    if run(*private, "true", status=None).returncode:
        lacking("network namespaces")
    tool("ip")
    path = os.pathsep.join([str(BUILD), str(ROOT / "jobs"), environment["PATH"]])
    logs = Path(".logs")
    logs.mkdir()
    script = f"{NETWORK} || exit\n{script_of(typed, logs, senders or {})}"
    run(*private, "bash", "-c", script, env=environment | {"PATH": path})

    transcript = Transcript()
    for i, command in enumerate(typed):
        status, out, err = ((logs / f"{i}.{end}").read_text() for end in ("status", "out", "err"))
        allowed = [other for words, other in (statuses or {}).items() if words in command]
        assert int(status) in [0, *allowed], f"$ {command}\n{out}{err}status {status}"
        transcript.append(Outcome(command, int(status), out, err))
    return transcript

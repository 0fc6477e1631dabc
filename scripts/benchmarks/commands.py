"""Each `qse` command as a user calls it: wall time of a new process, with a warm cache."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Row

BELL = 'OPENQASM 2.0;\ninclude "qelib1.inc";\nqreg q[2];\nh q[0];\ncx q[0], q[1];\n'
AGENTS = ("es", "ppo", "a2c", "recurrent-ppo", "transformer", "rl-es")
QUICK = (
    "--help",
    "list",
    "estimate bell.qasm",
    "train ppo QSE-GHZ-v0 --steps 400000 --out policy",
    "evaluate policy",
)
SLOW = (
    *(f"run QSE-GHZ-v0 --seeds 100 --agent {agent}" for agent in AGENTS),
    "run QSE-Cloner-v0 --agent mle",
    "kernel --dataset example",
)


def run(quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "bell.qasm").write_text(BELL)
        for line in QUICK if quick else QUICK + SLOW:
            start = time.perf_counter()
            command = [sys.executable, "-m", "qse_agents.cli", *line.split()]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            yield Row(f"`qse {line}`", time.perf_counter() - start)
        record = json.loads(Path(folder, "policy/policy.json").read_text())
    share = 100 * record["env_seconds"] / record["seconds"]
    yield Row("the environment's share of that training", share, unit="%")

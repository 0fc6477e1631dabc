"""Run jobs on a two-node Ray cluster that loses a node. Start it inside a network namespace.

Usage: unshare -rn python ray_cluster.py OUT [STUDY.toml]
"""

import fcntl
import os
import socket
import struct
import sys
import tempfile
import threading
import time
from pathlib import Path

assert [name for _, name in socket.if_nameindex()] == ["lo"], "Needs a loopback-only namespace."
with socket.socket() as control:
    fcntl.ioctl(control, 0x8914, struct.pack("16sH22x", b"lo", 0x1))  # SIOCSIFFLAGS, IFF_UP
os.environ |= {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # At its default of 15, workers starve on a busy machine.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Makes Ray take 127.0.0.1 as its own address.
    "PYTHONPATH": str(Path(__file__).parent),
}


def main(scratch, out, study=None):
    os.environ |= {"HOME": scratch, "RAY_TMPDIR": scratch}  # Ray leaves files in both.
    import sample_jobs
    from ray.cluster_utils import Cluster

    from qse_agents.study.jobs import Store
    from qse_agents.study.runner import run_jobs

    def lose_a_node():
        while len(list(Path(out).glob("jobs/*/result.json"))) < (20 if study else 4):
            time.sleep(0.01)
        time.sleep(0.1)
        cluster.remove_node(second, allow_graceful=False)
        print("Lost a node", flush=True)

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 80 * 2**20}
    cluster = Cluster()
    try:
        cluster.add_node(include_dashboard=False, **node)
        second = cluster.add_node(**node)
        (loss := threading.Thread(target=lose_a_node, daemon=True)).start()
        if study:
            from qse_agents import run_study

            tally = run_study(study, out, ray=cluster.address)
        else:
            tally = run_jobs(sample_jobs.chains(6, 0.3), Store(out), ray=cluster.address)
        loss.join(30)
    finally:
        cluster.shutdown()
    print(f"{len(tally.ran)} run, failed: {tally.failed}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
        main(folder, *sys.argv[1:])

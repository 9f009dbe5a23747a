"""The agent: how soon it repairs, and what it holds while idle."""

import os
import statistics
import subprocess
import time
from pathlib import Path

from .host import REPOSITORY, TESTS, Host, output, require, sized


def repair(file: Path) -> float:
    """Edits the file, and gives the time until it is right again."""
    right, start = file.read_bytes(), time.monotonic()
    file.write_text("edited")
    while file.read_bytes() != right:
        require(time.monotonic() < start + 60, f"the agent repairs {file}")
        time.sleep(0.0002)
    return time.monotonic() - start


class Agent:
    """The packaged service, enforcing some manifests, as seen from outside its host."""

    def __init__(self, host: Host, manifests: str = "/bench/datum") -> None:
        self.host = host
        subprocess.run(
            [REPOSITORY / "packaging/build"],
            env=os.environ | {"DIST": str(host.root / "dist")},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        host.sh("dpkg -i /dist/*.deb 2>&1")
        host.sh(f"echo 'source: {{path: {manifests}}}' >>/etc/datum/agent.yaml")
        host.sh("systemctl restart datum")
        self.pid = int(host.sh("systemctl show datum -P MainPID"))
        self.proc = f"/proc/{self.pid}"
        self.wait_for_sleep()

    def cpu_ns(self) -> int:
        # This is what clock_getcpuclockid(3) gives. It also counts the threads that have ended.
        clock = ~self.pid << 3 | 2
        return int(self.host.sh(f"python3 -c 'import time; print(time.clock_gettime_ns({clock}))'"))

    def wait_for_sleep(self) -> None:
        before = -1
        while before != (before := self.cpu_ns()):
            time.sleep(2)

    def passes(self) -> int:
        lines = self.host.sh("curl -fsS localhost:10056/metrics | grep ^datum_passes").splitlines()
        return sum(int(line.split()[1]) for line in lines)

    def footprint(self) -> str:
        self.wait_for_sleep()
        mib = int(self.host.sh(f"grep VmRSS {self.proc}/status").split()[1]) / 1024
        descriptors = self.host.sh(f"ls {self.proc}/fd | wc -l")
        watches = self.host.sh(f"cat {self.proc}/fdinfo/* | grep -c ^inotify")
        return f"{mib:5.1f} MiB, {descriptors} descriptors, {watches} watches"

    def bytes_written(self) -> int:
        return int(self.host.sh(f"grep wchar {self.proc}/io").split()[1])

    def reload(self, number: int) -> None:
        """Changes the manifests, so that the reload has to switch to them."""
        before = self.passes()
        self.host.sh(f"echo {number} >/bench/datum/files/f-0001.conf; systemctl reload datum")
        while self.passes() == before:
            time.sleep(0.05)


def the_agent(host: Host, cf_agent_seconds: float | None) -> None:
    output(TESTS / "workload", "datum", host.root / "bench/datum")
    host.sh("datum converge /bench/datum")
    agent = Agent(host)
    print("The agent, on 1,101 resources")
    print(f"  idle                 {agent.footprint()}")
    before = agent.cpu_ns()
    time.sleep(sized(20))
    print(f"  processor time       {(agent.cpu_ns() - before) / 1e6:5.1f} ms in 20 s of idling")

    files = sorted((host.root / "srv/bench").glob("*/*.conf"))
    times = []
    for file in files[::10][: sized(100)]:
        times.append(repair(file))
        time.sleep(0.1)
    median = statistics.median(times)
    share = f", 1/{cf_agent_seconds / median:.0f} of a cf-agent run" if cf_agent_seconds else ""
    print(f"  edit to repair       {median * 1000:5.1f} ms{share}")

    # One at a time, and too seldom for any file to count as contested.
    for done, file in enumerate((files * 5)[: sized(5000)], 1):
        repair(file)
        if done in (1000, 5000):
            print(f"  after {done:,} repairs  {agent.footprint()}")
    for done in range(1, sized(200) + 1):
        agent.reload(done)
        if done in (20, 200):
            print(f"  after {done:3} reloads    {agent.footprint()}")

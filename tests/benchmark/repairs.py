"""The time from an edit to its repair: beside mgmt, and on a small and a large host."""

import statistics
import time
from pathlib import Path

from .agent import Agent, repair
from .host import Host, booted, require, sized

FILES = 100
# What each tool is told beside the content.
VARIANTS = {
    "with owner and mode": (", owner: root, mode: '0644'", 'owner => "root", mode => "0644",'),
    "content alone": ("", ""),
}


def declare(host: Host, count: int, fields: str) -> list[Path]:
    """Writes datum's manifest for small files in /srv/bench, and gives their paths."""
    (host.root / "bench/datum").mkdir(parents=True, exist_ok=True)
    (host.root / "srv/bench").mkdir(exist_ok=True)
    (host.root / "bench/datum/site.yaml").write_text(
        "".join(
            f"--- {{datum: v1alpha1, type: File, name: f{n}, "
            f"desired: {{path: /srv/bench/{n}, content: right{fields}}}}}\n"
            for n in range(count)
        )
    )
    return [host.root / f"srv/bench/{n}" for n in range(count)]


def median_repair(files: list[Path]) -> float:
    times = []
    for file in files[: sized(FILES)]:
        times.append(repair(file))
        time.sleep(0.1)
    return statistics.median(times)


def by_mgmt(host: Host, files: list[Path], fields: str) -> float:
    resources = (
        f'file "/srv/bench/{file.name}" {{ state => "exists", content => "right", {fields} }}\n'
        for file in files
    )
    (host.root / "bench/site.mcl").write_text("".join(resources))
    host.sh(
        "rm -f /srv/bench/*; systemd-run -u peer mgmt run --tmp-prefix --no-pgp lang /bench/site.mcl"
    )
    deadline = time.monotonic() + 120
    while not all(file.exists() and file.read_text() == "right" for file in files):
        require(time.monotonic() < deadline, "mgmt has made the files")
        time.sleep(0.5)
    time.sleep(2)
    seconds = median_repair(files)
    # mgmt doesn't end on a gentler signal.
    host.sh("systemctl kill -s KILL peer; sleep 1; systemctl reset-failed peer")
    return seconds


def beside_mgmt() -> None:
    print(f"Edit to repair, among {FILES} files    datum      mgmt")
    with booted("trixie") as host:
        # Its package would start a service that competes with the one that is measured.
        host.sh("echo 127.0.0.1 localhost $(hostname) >/etc/hosts; systemctl mask mgmt 2>&1")
        host.sh("DEBIAN_FRONTEND=noninteractive apt-get install -qq mgmt 2>&1")
        for title, (ours, theirs) in VARIANTS.items():
            files = declare(host, FILES, ours)
            peer = by_mgmt(host, files, theirs)
            Agent(host)
            own = median_repair(files)
            host.sh("dpkg --purge datum-agent 2>&1")
            print(f"  {title:28}{own * 1000:6.1f} ms {peer * 1000:6.1f} ms")


def on_a_large_host() -> None:
    print("Files    to repair   its processor time   written   100 touches    idle")
    for count in (500, max(2500, sized(50_000))):
        with booted() as host:
            files = declare(host, count, "")
            host.sh("datum converge /bench/datum")
            agent = Agent(host)
            idle, repairs = agent.footprint(), sized(20)
            spent, written = agent.cpu_ns(), agent.bytes_written()
            times = []
            for file in files[:repairs]:
                times.append(repair(file))
                time.sleep(0.5)
            spent, written = agent.cpu_ns() - spent, agent.bytes_written() - written
            before = agent.cpu_ns()
            for file in files[100 : 100 + sized(100)]:
                file.touch()
                time.sleep(0.05)
            agent.wait_for_sleep()
            print(
                f"{count:6}{statistics.median(times) * 1000:9.1f} ms{spent / repairs / 1e6:18.1f} ms"
                f"{written / repairs / 1000:7.0f} kB{(agent.cpu_ns() - before) / 1e6:11.0f} ms  {idle}"
            )

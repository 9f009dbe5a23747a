"""datum and its peers on the same desired state, one after the other in the same host."""

import shutil
from typing import NamedTuple

from .host import TESTS, Cost, Host, output, require


class Tool(NamedTuple):
    name: str
    packages: str
    command: str  # With @ for the directory of its workload.
    runs: int


DATUM = Tool("datum", "", "datum converge @", 31)
CFENGINE = Tool("cfengine", "cfengine3", "cf-agent -K -f @/promises.cf", 7)
PUPPET = Tool("puppet", "puppet-agent", "env FACTER_dir=@ puppet apply --no-report @/site.pp", 3)
ANSIBLE = Tool(
    "ansible",
    "ansible-core python3-apt",
    "env ANSIBLE_PIPELINING=1 ansible-playbook -i localhost, -c local @/site.yaml",
    1,
)

BARE = """
    systemctl disable --now bench-{1..10} 2>/dev/null || true
    rm -rf /etc/systemd/system/bench-* /srv/bench /var/lib/datum
    systemctl daemon-reload
    for user in bench{01..20}; do userdel $user 2>/dev/null || true; done
    sync
"""
# What a pass with nothing to do must leave exactly as it is.
FINGERPRINT = """
    { find /srv/bench -type f -printf '%p %i %T@\\n' | sort
      systemctl show bench-{1..10} -P InvocationID; } | cksum
"""
RECURSIVE_COPY = """
body common control { bundlesequence => { "tree" }; }
body copy_from exact { source => "/srv/original"; compare => "digest"; }
body depth_search all { depth => "inf"; }
bundle agent tree { files: "/srv/bench" copy_from => exact, depth_search => all; }
"""


def install(host: Host, tools: list[Tool]) -> None:
    packages = " ".join(tool.packages for tool in tools)
    host.sh(f"DEBIAN_FRONTEND=noninteractive apt-get install -qq {packages} 2>&1")
    # Nothing but the command that is timed may run.
    host.sh("systemctl stop 'cf*' 'puppet*'")


def workload(host: Host, tool: Tool, scale: int) -> tuple[str, str]:
    """The tool's command, and a script that sees with the host's own tools whether it worked."""
    directory = f"/bench/{tool.name}-{scale}"
    options = ["--scale", str(scale), *(["--files-only"] if scale > 1 else [])]
    if not (host.root / directory[1:]).exists():
        output(TESTS / "workload", tool.name, host.root / directory[1:], *options)
    digests = "-name 'f-*' -execdir cksum {} + | sort"
    check = f"""
        test $(find /srv/bench -type f -perm 644 -user root -group root | wc -l) = {1000 * scale}
        cmp <(find {directory}/files {digests}) <(find /srv/bench {digests})
    """
    if scale == 1:
        check += """
            test $(getent passwd bench{01..20} | grep -c :/bin/sh) = 20
            test $(systemctl is-active bench-{1..10} | grep -cx active) = 10
            test $(systemctl is-enabled bench-{1..10} | grep -cx enabled) = 10
        """
    return tool.command.replace("@", directory), check


def show(title: str, costs: dict[str, Cost]) -> dict[str, Cost]:
    print(title)
    for name, cost in costs.items():
        print(f"  {name:10}{cost}  {cost.seconds / costs['datum'].seconds:7.1f} times datum's time")
    return costs


def first_converge(host: Host, tools: list[Tool]) -> None:
    costs = {}
    for tool in tools:
        command, check = workload(host, tool, 1)
        costs[tool.name] = host.measure(command, min(tool.runs, 3), BARE, check)
    show("First converge, 1,101 resources", costs)


def idle_pass(host: Host, tool: Tool, scale: int) -> Cost:
    command, check = workload(host, tool, scale)
    # Each tool is first seen to repair, so that its idle pass is known to be looking.
    host.sh(f"echo edited >$(ls /srv/bench/d-10/* | tail -n 1); {command} >/dev/null 2>&1; {check}")
    before = host.sh(f"sync; {FINGERPRINT}")
    cost = host.measure(command, max(1, tool.runs // (1 if scale == 1 else 3)))
    require(host.sh(FINGERPRINT) == before, f"{tool.name} had nothing to do")
    return cost


def nothing_to_do(host: Host, tools: list[Tool], scale: int) -> dict[str, Cost]:
    host.sh(f"{BARE}\n{workload(host, DATUM, scale)[0]} >/dev/null 2>&1")
    title = "1,101 resources" if scale == 1 else f"{1000 * scale:,} files"
    return show(f"Nothing to do, {title}", {it.name: idle_pass(host, it, scale) for it in tools})


def recursive_copy(host: Host) -> None:
    """Follows `nothing_to_do` at scale 1."""
    (host.root / "bench/tree.cf").write_text(RECURSIVE_COPY)
    host.sh("cp -a /srv/bench /srv/original; echo edited >/srv/bench/d-10/f-1000.conf")
    same = "diff -r -x '*.cfsaved' /srv/bench /srv/original"
    cost = host.measure("cf-agent -K -f /bench/tree.cf", 7, after=same)
    print(f"  cfengine  {cost}  for the 1,000 files alone, as one recursive copy")


def packages(host: Host) -> None:
    shutil.copy(TESTS / "host/tools/mkdeb", host.root / "usr/local/bin")
    names = [f"small{n}" for n in range(20)]
    for name in names:
        host.sh(f"mkdir -p /build/{name}/opt; echo >/build/{name}/opt/{name}; mkdeb {name} 1")
    documents = (f"{{datum: v1alpha1, type: Package, name: {n}, desired: {{}}}}" for n in names)
    (host.root / "packages.yaml").write_text("\n---\n".join(documents))
    host.sh("apt-get update -qq")
    listed = " ".join(names)
    purge, check = f"dpkg --purge {listed} 2>&1; sync", "test $(ls /opt/small* | wc -l) = 20"
    ours = host.measure("datum converge /packages.yaml", 9, purge, check)
    theirs = host.measure(f"apt-get install -y {listed}", 9, purge, check)
    print("Installing 20 small packages")
    print(f"  apt-get   {theirs}")
    print(f"  datum     {ours}  {ours.seconds / theirs.seconds:7.2f} times apt-get's time")

"""Whether a pass with nothing to do is linear for each type, and such a pass on a real server."""

import json
import shutil
import sys

from .agent import Agent
from .host import REPOSITORY, Host, require, sized

# For each type: the fields of resource number N, and a script that prepares the host for COUNT of
# them. Making 10,000 accounts, packages or units with their own tools would take many minutes.
WORKLOADS = {
    "File": ("path: /srv/k/fN, content: x", ""),
    "Directory": ("path: /srv/k/dN", ""),
    "Symlink": ("path: /srv/k/sN, target: x", ""),
    "Block": ("path: /srv/k/blocks, content: x", "touch /srv/k/blocks"),
    "Setting": ("path: /srv/k/settings, key: kN, value: x", "touch /srv/k/settings"),
    "Archive": ("path: /srv/k/aN, source: one.tar", "tar cf /m/one.tar -C /etc debian_version"),
    "Command": ("creates: /srv/k/fN, apply: ['false']", ""),
    "Group": ("", 'seq 0 LAST | awk \'{print "r" $1 ":x:" $1 + 5000 ":"}\' >>/etc/group'),
    "User": (
        "shell: /bin/sh, locked: false, memberOf: []",
        """seq 0 LAST | awk '{print "r" $1 ":x:" $1 + 5000 ":100::/:/bin/sh"}' >>/etc/passwd
           seq -f 'r%g:!:1:0:99999:7:::' 0 LAST >>/etc/shadow""",
    ),
    "Package": (
        "",
        """seq -f 'Package: r%g|Status: install ok installed|Version: 1|Architecture: all|Maintainer: x|Description: x|' \\
             0 LAST | tr '|' '\\n' >>/var/lib/dpkg/status""",  # noqa: E501
    ),
    "Service": (
        "state: stopped, enabled: false",
        """for n in $(seq 0 LAST); do printf '[Service]\\nExecStart=/bin/true\\n[Install]\\nWantedBy=a.target\\n' \\
             >/etc/systemd/system/r$n.service; done; systemctl daemon-reload""",  # noqa: E501
    ),
    # A host can't have 10,000 of any of these, so they are declared absent. A container skips
    # KernelModule, and a host has only one Timezone and one Hostname.
    "Repository": ("state: absent", ""),
    "Sysctl": ("state: absent", ""),
    "Locale": ("state: absent", ""),
    "Mount": (
        "path: /srv/k/mN, state: absent",
        "seq -f 'none /srv/k/other%g tmpfs noauto' 0 LAST >/etc/fstab",
    ),
}
CHANGED = "/etc/passwd /etc/shadow /etc/group /var/lib/dpkg/status"


def idle_seconds(host: Host, path: str, runs: int) -> float:
    command = f"datum converge {path}"
    host.sh(f"{command} 2>/dev/null")
    report = json.loads(host.sh(f"{command} --json"))
    require(report["outcome"] == "converged", f"a second pass over {path} has nothing to do")
    require(report["counts"]["skipped"] == 0, f"no resource of {path} is skipped")
    return host.measure(command, runs).seconds


def each_type(host: Host) -> None:
    host.sh(f"mkdir /m /srv/k; tar cPf /pristine.tar {CHANGED}")
    print("Nothing to do      1,000    10,000")
    for kind, (fields, script) in WORKLOADS.items():
        times = []
        for count in map(sized, (1_000, 10_000)):
            host.sh(f"tar xPf /pristine.tar\n{script.replace('LAST', str(count - 1))}")
            name = "net.rN" if kind == "Sysctl" else "rN"
            text = f"--- {{datum: v1alpha1, type: {kind}, name: {name}, desired: {{{fields}}}}}\n"
            documents = (text.replace("N", str(number)) for number in range(count))
            (host.root / "m/site.yaml").write_text("".join(documents))
            times.append(idle_seconds(host, "/m", 3))
        few, many = times
        print(f"  {kind:12}{few * 1000:7.0f} ms{many * 1000:7.0f} ms  {many / few:4.1f} times")
        sys.stdout.flush()


def the_shop(host: Host) -> None:
    shutil.copytree(REPOSITORY / "manifests/examples/shop", host.root / "shop")
    print(f"The shop, first converge{host.measure('datum converge /shop', 1)}")
    print(f"The shop, nothing to do {idle_seconds(host, '/shop', 11) * 1000:8.0f} ms")
    print(f"The shop's idle agent   {Agent(host, '/shop').footprint()}")

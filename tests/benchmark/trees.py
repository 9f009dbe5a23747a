"""Trees, archives, settings and commands, beside the programs that do one such job."""

from .host import Host, sized
from .peers import RECURSIVE_COPY

MAKE_TREE = """
import os, sys
for number in range(int(sys.argv[1])):
    os.makedirs(f"/srv/original/{number // 100}", exist_ok=True)
    open(f"/srv/original/{number // 100}/{number}", "wb").write(os.urandom(512).hex().encode())
"""
BARE = "rm -rf /srv/bench /var/lib/datum; sync"
SAME = "diff -r /srv/original /srv/bench"


def declare(host: Host, kind: str, fields: list[str]) -> str:
    """Writes one resource for each of `fields`, and returns the command that converges them."""
    documents = (
        f"--- {{datum: v1alpha1, type: {kind}, name: r{number}, desired: {{{it}}}}}\n"
        for number, it in enumerate(fields)
    )
    (host.root / f"srv/{kind}.yaml").write_text("".join(documents))
    return f"datum converge /srv/{kind}.yaml"


def trees(host: Host) -> None:
    host.sh("DEBIAN_FRONTEND=noninteractive apt-get install -qq rsync cfengine3 2>&1")
    host.sh("systemctl stop 'cf*'")
    (host.root / "tree.cf").write_text(RECURSIVE_COPY)
    (host.root / "make.py").write_text(MAKE_TREE)
    copy = declare(host, "Directory", ["path: /srv/bench, source: original"])
    unpack = declare(host, "Archive", ["path: /srv/bench, source: tree.tgz"])
    tar = "sh -c 'mkdir /srv/bench; tar xf /srv/tree.tgz -C /srv/bench; sync'"
    for size in (sized(1_000), sized(10_000)):
        host.sh(f"python3 /make.py {size}; tar czf /srv/tree.tgz -C /srv/original .")
        print(f"A tree of {size} files of 1 KiB")
        for title, command, before in (
            ("first: cp -a, sync", "sh -c 'cp -a /srv/original /srv/bench; sync'", BARE),
            ("first: Directory", copy, BARE),
            ("again: Directory", copy, "true"),
            ("again: rsync -rc", "rsync -rc /srv/original/ /srv/bench", "true"),
            ("again: CFEngine", "cf-agent -K -f /tree.cf", "true"),
            ("first: tar -x, sync", tar, BARE),
            ("first: Archive", unpack, BARE),
            ("again: Archive", unpack, "true"),
        ):
            print(f"  {title:22}{host.measure(command, 3, before, SAME)}")
    host.sh(f"rm -r /srv/original/*; truncate -s {sized(1024)}M /srv/original/large")
    host.sh("tar -cf /srv/tree.tgz -I 'gzip -1' -C /srv/original .")
    print("One file of 1 GiB")
    for title, command in (("Directory", copy), ("Archive", unpack)):
        print(f"  {title:22}{host.measure(command, 1, BARE, SAME)}")


def settings_and_checks(host: Host) -> None:
    fields = [f"path: /srv/shared, key: k{number}, value: x" for number in range(sized(1000))]
    bare = "rm -rf /var/lib/datum; seq -f 'other%g = 1' 5000 >/srv/shared"
    one_backup = "test $(wc -l </var/lib/datum/backups/index.jsonl) = 1"
    cost = host.measure(declare(host, "Setting", fields), 3, bare, one_backup)
    print(f"1,000 Settings, one write {cost}")
    checks = declare(host, "Command", ["check: [sleep, '0.1'], apply: ['false']"] * 50)
    print(f"50 checks of 100 ms       {host.measure(checks, 5)}")

"""How datum's time grows with the size and shape of its input."""

from collections.abc import Callable

from .host import TESTS, Host, is_tiny, output, require, sized


def file(number: int, edges: str = "") -> str:
    desired = f"{{path: /srv/shape/{number}, content: x}}"
    return f"---\n{{datum: v1alpha1, type: File, name: f{number}, desired: {desired}{edges}}}\n"


def block(number: int) -> str:
    desired = "{path: /srv/shared, content: x}"
    return f"---\n{{datum: v1alpha1, type: Block, name: b{number}, desired: {desired}}}\n"


def chain(size: int) -> str:
    return file(0) + "".join(file(n, f", requires: 'File[f{n - 1}]'") for n in range(1, size))


def fan_out(size: int) -> str:
    return file(0) + "".join(file(n, ", requires: 'File[f0]'") for n in range(1, size))


def restart_edges(size: int) -> str:
    edges = "".join(f"  - File[f{n}]\n" for n in range(size))
    service = "---\ndatum: v1alpha1\ntype: Service\nname: shape\ndesired: {state: running}\n"
    return "".join(map(file, range(size))) + f"{service}settle: 0s\nrestartOn:\n{edges}"


SHAPES: dict[str, Callable[[int], str]] = {
    "a chain": chain,
    "a fan-out": fan_out,
    "restartOn": restart_edges,
}


def shapes(host: Host) -> None:
    unit = "[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=/bin/sleep infinity\n"
    (host.root / "etc/systemd/system/shape.service").write_text(unit)
    bare = "systemctl restart shape; rm -rf /srv/shape /var/lib/datum; mkdir /srv/shape; sync"
    print("Shapes, in ms       validate     plan  converge  again")
    for title, shape in SHAPES.items():
        for size in (sized(1_000), sized(10_000)):
            (host.root / "shape.yaml").write_text(shape(size))
            made = f"test $(ls /srv/shape | wc -l) = {size}"
            costs = [
                host.measure("datum validate /shape.yaml", 3),
                host.measure("datum plan /shape.yaml", 3, bare),
                host.measure("datum converge /shape.yaml", 1, bare, made),
                host.measure("datum converge /shape.yaml", 3),
            ]
            print(f"  {title:10}{size:6}" + "".join(f"{it.seconds * 1000:9.0f}" for it in costs))


def blocks(host: Host) -> None:
    bare = "rm -rf /var/lib/datum; seq 13000 >/srv/shared; sync"
    print("Blocks in one file, in ms  plan  converge  again")
    for size in (sized(1_000), sized(10_000)):
        (host.root / "blocks.yaml").write_text("".join(map(block, range(size))))
        one_backup = "test $(wc -l </var/lib/datum/backups/index.jsonl) = 1"
        made = f"test $(grep -c BEGIN /srv/shared) = {size} && {one_backup}"
        costs = [
            host.measure("datum plan /blocks.yaml", 3, bare),
            host.measure("datum converge /blocks.yaml", 1, bare, made),
            host.measure("datum converge /blocks.yaml", 3),
        ]
        print(f"  {size:20}" + "".join(f"{it.seconds * 1000:9.0f}" for it in costs))


def loops(host: Host) -> None:
    size = sized(10_000)
    items = "".join(f"    - {n}\n" for n in range(size))
    layer = f"datum: v1alpha1\ntype: Layer\nname: site\nvars:\n  numbers:\n{items}"
    loop = layer + (
        "---\ndatum: v1alpha1\ntype: File\nname: f{{ item }}\nforEach: numbers\n"
        "desired: {path: '/srv/shape/{{ item }}', content: x}\n"
    )
    print("Validating 10,000 files")
    for title, text in (
        ("as documents", "".join(map(file, range(size)))),
        ("from one forEach", loop),
        ("with a filter in it", loop.replace("/{{ item }}", "/{{ item | int }}")),
    ):
        (host.root / "loop.yaml").write_text(text)
        require(f"{size} resources" in host.sh("datum validate /loop.yaml"), "all files are made")
        print(f"  {title:22}{host.measure('datum validate /loop.yaml', 11)}")


def the_fleet(host: Host) -> None:
    for kind, options in (("plain", ()), ("loops, facts and `hosts`", ("--loops",))):
        print(f"A fleet of 200 layers, with about 300 resources a host: {kind}")
        for hosts in (max(8, sized(500)), sized(5000)):
            path = f"/bench/fleet{hosts}{''.join(options)}"
            directory = host.root / path.lstrip("/")
            output(TESTS / "fleet-workload", directory, "--hosts", str(hosts), *options)
            # A tiny fleet lacks the hosts that some layers name, which is a warning.
            check = f"datum validate {path} " + ("2>/dev/null" if is_tiny() else "--strict")
            require(f"{hosts} hosts" in host.sh(check), "it is valid")
            for title, command in (("validate", "validate"), ("render one", "render --host host7")):
                print(f"  {hosts:4} hosts, {title:10}{host.measure(f'datum {command} {path}', 5)}")
            if hosts == sized(5000):
                review(host, path)


def review(host: Host, path: str) -> None:
    """Changes a shared file, and a template that is different on every host."""
    commit = "git add -A; git -c user.name=b -c user.email=b@localhost commit -qm change"
    edit = "echo more | tee -a base/files/0 base/files/1"
    host.sh(f"cd {path}; git init -q; {commit}; {edit}; {commit}")
    command = f"datum affected {path} --from HEAD~"
    require(host.sh(f"{command} --diff").count("+more") == 2, "each change is shown once")
    names, diffs = host.measure(command, 3), host.measure(f"{command} --diff", 3)
    print(f"              affected  {names}")
    ratio = diffs.seconds / names.seconds
    print(f"              --diff    {diffs}  {ratio:.2f} times as long; the limit is 2")

"""How a pass with nothing to do grows with the number of database resources."""

import json
import shutil

from .host import REPOSITORY, Host, require, sized

FEW, MANY = 2, 200
CONVERGE = "datum converge /m"
# Each workload is a type and its fields. NAME stands for the resource's name. A workload may use
# what an earlier one has made.
WORKLOADS = {
    "PostgreSQL roles": ("PostgresRole", "login: true"),
    "  with passwords": ("PostgresRole", "login: true, password: secret-NAME"),
    "PostgreSQL databases": ("PostgresDatabase", "owner: NAME"),
    "PostgreSQL privileges": (
        "PostgresPrivilege",
        "role: NAME, database: r0, schema: public, privileges: [USAGE]",
    ),
    "  each in its own database": (
        "PostgresPrivilege",
        "role: NAME, database: NAME, schema: public, privileges: [USAGE]",
    ),
    "MariaDB users with passwords": ("MariadbUser", "password: secret-NAME"),
    "MariaDB databases": ("MariadbDatabase", "characterSet: utf8mb4"),
    "MariaDB grants": ("MariadbGrant", "user: NAME, database: NAME, privileges: [ALL]"),
}


def idle_seconds(host: Host, kind: str, fields: str, count: int) -> float:
    document = f"--- {{datum: v1alpha1, type: {kind}, name: NAME, desired: {{{fields}}}}}\n"
    documents = (document.replace("NAME", f"r{number}") for number in range(count))
    (host.root / "m/site.yaml").write_text("".join(documents))
    host.sh(CONVERGE)
    report = json.loads(host.sh(f"{CONVERGE} --json"))
    require(report["outcome"] == "converged", f"a second pass over {kind} has nothing to do")
    return host.measure(CONVERGE, 7).seconds


def databases(host: Host) -> None:
    host.sh(
        "DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends"
        " postgresql mariadb-server >/dev/null 2>&1"
    )
    shutil.copytree(REPOSITORY / "manifests/extensions", host.root / "m/extensions")
    print(f"{'resources':30}{FEW:8}   {MANY:8}")
    for label, (kind, fields) in WORKLOADS.items():
        # The few go first, so that the server holds only a few of them while they are measured.
        few, many = (idle_seconds(host, kind, fields, count) for count in (FEW, sized(MANY)))
        print(f"{label:30}{few * 1000:8.0f} ms{many * 1000:8.0f} ms  {many / few:4.1f} times")

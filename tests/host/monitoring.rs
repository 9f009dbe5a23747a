//! `fleet status`, the alert rules and the dashboard, against a real Prometheus and 50 real agents.

use serde_json::{Value, json};

use crate::host::Host;
use crate::support::{REPOSITORY, Run, manifests};

/// Agent 1 fails, 2 only observes its drift, 3 is killed, 4 has a long interval, and 5 has refused
/// its newest manifests. Agents 1 to 10 are canaries, and 6 lists its packages. The 51st target
/// never had an agent.
fn start_fleet(host: &Host) {
    for n in 1..=50 {
        let path = if n == 1 { "/no/directory".into() } else { format!("/srv/{n}") };
        let (package, detail) =
            if n == 6 { ("Package[bash] {}", "inventory") } else { ("", "problems") };
        host.write(
            &format!("/a/{n}/m/site.yaml"),
            &manifests(&format!("File[f] {{path: {path}}}\n{package}")),
        );
        let (mode, interval) =
            (if n == 2 { "observe" } else { "enforce" }, if n == 4 { "1h" } else { "2s" });
        let settings = format!(
            "host: h{n}\nstate: /a/{n}/state\nsource: {{path: /a/{n}/m}}\nmetrics: {{listen: '127.0.0.1:{}', detail: {detail}}}\n\
             reconciliation: {{mode: {mode}, interval: {interval}, splay: 0s, watch: false}}",
            11000 + n
        );
        host.write(&format!("/a/{n}/agent.yaml"), &settings);
    }
    host.sh("for n in $(seq 50); do datum agent --config /a/$n/agent.yaml >/a/$n/log 2>&1 & echo $! >/a/$n/pid; done");
    let targets = |from, to| {
        json!(Vec::from_iter((from..=to).map(|n: u32| format!("127.0.0.1:{}", 11000 + n))))
    };
    let groups = json!([
        {"targets": targets(1, 10), "labels": {"ring": "canary"}},
        {"targets": targets(11, 50), "labels": {"ring": "stable"}},
        {"targets": targets(51, 51), "labels": {"ring": "new"}},
    ]);
    host.start_prometheus(&format!(
        "scrape_configs: [{{job_name: agents, static_configs: {groups}}}]"
    ));
    host.wait_for("not datum fleet status --prometheus localhost:9090 >/run/out; grep '51 hosts: 1 failed, 1 unreachable, 1 drifted, 48 converged' /run/out");
    host.sh("kill -KILL $(cat /a/3/pid); echo nonsense >/a/5/m/site.yaml");
}

fn status(host: &Host, words: &str) -> Run {
    host.run(&format!("datum fleet status --prometheus http://localhost:9090/ --json {words}"))
}

fn queries(host: &Host) -> u32 {
    host.sh("curl -fsS localhost:9090/metrics | awk '/^prometheus_http_requests_total.*v1\\/query\"/ {n += $2} END {print n}'").parse().unwrap()
}

fn ask(host: &Host, query: &str) -> Value {
    host.write("/query", query);
    host.run("curl -fsS localhost:9090/api/v1/query --data-urlencode query@/query").exits(0).json()
        ["data"]["result"]
        .clone()
}

#[test]
#[ignore = "needs root: run tests/run"]
fn fifty_agents_are_each_shown_as_they_stand() {
    let host = Host::boot();
    start_fleet(&host);
    let expected =
        "51 hosts: 1 failed, 2 unreachable, 1 stale, 1 drifted, 1 degraded, 45 converged";
    host.wait_for(&format!("not datum fleet status --prometheus localhost:9090 --stale-after 15s >/run/out; grep '{expected}' /run/out"));
    host.sh("grep 'stale *h4 ' /run/out");

    let before = queries(&host);
    let all = status(&host, "").exits(1).json();
    let standing = |at: usize| {
        format!("{} {}", all["hosts"][at]["host"], all["hosts"][at]["state"]).replace('"', "")
    };
    assert_eq!(
        [0, 1, 2, 3, 4].map(standing),
        ["h1 failed", "127.0.0.1:11051 unreachable", "h3 unreachable", "h2 drifted", "h5 degraded"]
    );
    assert_eq!((&all["counts"]["total"], &all["counts"]["converged"]), (&json!(51), &json!(46)));
    let for_all = queries(&host) - before;
    let one = status(&host, "--selector instance=127.0.0.1:11020").exits(0).json();
    assert_eq!((for_all, queries(&host) - before), (3, 6));
    let causes = status(&host, "--why").exits(1).json()["causes"].clone();
    status(&host, "--why --selector instance=127.0.0.1:11020").exits(0);
    assert_eq!(queries(&host) - before, 6 + 4 + 4);
    assert_eq!(
        Value::from_iter(
            causes.as_array().unwrap().iter().map(|it| json!([it["ref"], it["hosts"]]))
        ),
        json!([
            ["File[f]", ["h1"]],
            [null, ["127.0.0.1:11051", "h3"]],
            [null, ["h5"]],
            ["File[f]", ["h2"]]
        ])
    );

    assert_eq!(status(&host, "--selector ring=stable").exits(0).json()["counts"]["total"], 40);
    status(&host, "--selector instance=127.0.0.1:11002").exits(2);
    status(&host, "--selector ring=stabel").exits(1).says("knows no datum agent");
    status(&host, "--selector host=h20").exits(1).says("such as `instance`");
    status(&host, "--selector ring=stabel --revision 1 --wait 10m").exits(1);
    let revision = |of: &Value, key: &str| of[key].as_str().unwrap().to_owned();
    let own = revision(&one["hosts"][0], "revision");
    status(&host, &format!("--selector instance=127.0.0.1:11020 --revision {own}")).exits(0);
    status(&host, &format!("--selector 'instance=~.*(20|51)' --revision {own} --wait 1s"))
        .exits(1)
        .says("after 1s: 127.0.0.1:11051");
    // Neither of these waits its ten minutes.
    status(&host, &format!("--revision {} --wait 10m", revision(&all["hosts"][0], "revision")))
        .exits(1)
        .says("failed on h1")
        .says(causes[0]["reason"].as_str().unwrap());
    status(
        &host,
        &format!("--revision {} --wait 10m", revision(&all["hosts"][4], "revisionAttempted")),
    )
    .exits(1)
    .says("failed on h5");
    host.run("datum fleet status --prometheus http://me:hunter2@localhost:11020")
        .exits(1)
        .says("http://localhost:11020 answered 404");

    let dashboard =
        std::fs::read(format!("{REPOSITORY}/packaging/monitoring/datum.dashboard.json")).unwrap();
    let mut shown = Vec::new();
    for panel in serde_json::from_slice::<Value>(&dashboard).unwrap()["panels"].as_array().unwrap()
    {
        let query = panel["targets"][0]["expr"]
            .as_str()
            .unwrap()
            .replace("$job", "agents")
            .replace("$ring", ".*");
        let result = ask(&host, &query);
        assert_ne!(result, json!([]), "{query}");
        shown.extend(
            (panel["type"] == "stat")
                .then(|| format!("{}={}", panel["title"], result[0]["value"][1])),
        );
    }
    assert_eq!(
        shown.join(" ").replace('"', ""),
        "Converged=46 Failed=1 Unreachable=2 Stale=0 Stuck on a revision=1 Paused=0"
    );

    host.copy_in("packaging/monitoring", "/monitoring");
    host.sh("cd /monitoring; promtool test rules datum.rules.test.yaml
             for name in $(grep -o 'datum_[a-z_]*' datum.rules.yaml); do curl -fsS localhost:11020/metrics | grep ^$name; done");
}

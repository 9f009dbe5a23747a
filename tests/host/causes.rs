//! The metrics that name resources, through a real Prometheus, and orphans of the system's types.

use serde_json::json;

use crate::host::Host;

#[test]
#[ignore = "needs root: run tests/run"]
fn a_reason_stays_text_and_never_holds_a_programs_output() {
    let host = Host::boot();
    host.write("/leak", "#!/bin/sh\necho hunter2; exit $1\n");
    host.sh("chmod +x /leak; mkdeb tool 1; apt-get update -qq");
    let lines = r#"File[odd] {path: '/no/"a" `b` \n} **c**/f'}
        File[after] {path: /srv/after} ; requires: File[odd]
        Command[fails] {apply: [/leak, 1], creates: /never}
        Command[prints] {apply: [/leak, 0], check: [/leak, 0], output: right}
        Command[watched] {apply: [/leak, 0], check: [/leak, 0], output: right} ; policy: observe
        Package[tool] {}"#;
    host.declare(lines).start_agent("metrics: {detail: inventory}");
    host.start_prometheus(
        "scrape_configs: [{job_name: datum, static_configs: [{targets: ['127.0.0.1:10056']}]}]",
    );
    host.wait_for_metric(r#"datum_package_info{name="tool",version="1"} 1"#);
    host.sh("datum status >/run/status || grep hunter2 /run/status; curl -fsS localhost:10056/metrics >/run/page; not grep hunter2 /run/page");
    let why = "datum fleet status --prometheus localhost:9090 --why";
    host.wait_for(&format!("not {why} >/run/out; grep -F 'File[odd]' /run/out"));
    let causes = host.run(&format!("{why} --json")).json()["causes"].clone();
    let reason = |of: &str| {
        let found = causes.as_array().unwrap().iter().find(|it| it["ref"] == of);
        found.unwrap_or_else(|| panic!("no {of} in {causes}"))["reason"].clone()
    };
    let error = host.status().resource("File[odd]")["error"].as_str().unwrap().to_owned();
    assert!(error.contains(r#""a" `b` \n} **c**"#), "{error}");
    assert_eq!(reason("File[odd]"), error.lines().next().unwrap());
    assert_eq!(reason("File[after]"), "it requires File[odd], which failed");
    assert_eq!(reason("Command[fails]"), "its program failed (exit status: 1)");
    assert_eq!(reason("Command[watched]"), "output differs");
    assert_eq!(causes.as_array().unwrap().len(), 5);

    host.sh("mkdeb tool 2; apt-get update -qq");
    host.install("tool");
    host.wait_for_metric(r#"datum_package_info{name="tool",version="2"} 1"#);
    host.declare(&String::from_iter((0..30).map(|n| format!("File[f{n}] {{path: /no/{n}}}\n"))));
    host.wait_for_metric(r#"datum_resources{state="failed"} 30"#);
    host.shows("curl -fsS localhost:10056/metrics | grep -c ^datum_resource_problem", "20");
    host.wait_for_log("Package[tool] (tool): no longer managed");
    host.sh("sed -i s/inventory/none/ /etc/datum/agent.yaml; systemctl reload datum");
    host.wait_for(&format!("not {why} >/run/out; grep 'its metrics name no resource' /run/out"));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn packages_accounts_and_units_are_orphans_until_they_are_gone() {
    let host = Host::boot();
    host.service("app", "ExecStart=/bin/sleep infinity");
    host.write("/etc/datum/agent.yaml", "source: {path: /m}");
    host.declare(
        "Package[other-name] {package: tool}
         User[ann] {comment: Ann}
         Group[crew] {}
         Timezone[zone] {value: UTC}
         Service[app] {enabled: true}
         Mount[scratch] {path: /mnt, device: tmpfs, fstype: tmpfs}",
    );
    host.sh("mkdeb tool 1; apt-get update -qq; touch /etc/fstab; datum converge");
    host.declare("File[f] {path: /srv/f}");
    let orphan = |reference, target| json!({"ref": reference, "target": target, "reason": null});
    assert_eq!(
        host.run("datum converge >&2; datum orphans --json").json()["orphans"],
        json!([
            orphan("Group[crew]", "crew"),
            orphan("Mount[scratch]", "/mnt"),
            orphan("Package[other-name]", "tool"),
            orphan("Service[app]", "app.service"),
            orphan("Timezone[zone]", "/etc/localtime"),
            orphan("User[ann]", "ann"),
        ])
    );
    host.sh("dpkg -P tool; userdel ann; groupdel crew; umount /mnt; : >/etc/fstab
             systemctl disable app; rm /etc/systemd/system/app.service; systemctl daemon-reload");
    host.shows("datum orphans --forget 'Timezone[zone]'", "forgot Timezone[zone]\nno orphans");
}

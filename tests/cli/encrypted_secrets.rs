//! Encrypted secrets in a fleet's repository, as its maintainers handle them.

use crate::Scene;
use crate::support::{PROGRAM, Run};

/// Runs a script in which `datum` has no `--host`, and `as_host NAME ...` is datum on that host.
pub(crate) fn run(scene: &Scene, script: &str) -> Run {
    let functions = format!(
        "datum() {{ {PROGRAM} \"$@\" --config $PWD/${{me:-ops}}.yaml --state $PWD/state; }}
         as_host() {{ me=$1 datum \"${{@:2}}\" --host $1; }}"
    );
    let mut bash = std::process::Command::new("bash");
    let script = format!("{functions}\n{script}");
    bash.current_dir(scene.path("")).args(["-eo", "pipefail", "-c", &script]);
    bash.output().unwrap().into()
}

pub(crate) fn document(kind: &str, name: &str, keys: &str) -> String {
    format!("---\ndatum: v1alpha1\ntype: {kind}\nname: {name}\n{}\n", keys.replace(" ; ", "\n"))
}

/// Makes the identity and the settings of a host or a maintainer, and returns the public key.
fn keygen(scene: &Scene, name: &str) -> String {
    let (local, identity) = (scene.path("local"), scene.path(&format!("{name}.key")));
    let (local, identity) = (local.display(), identity.display());
    let settings = format!("secrets: {{path: {local}, identity: {identity}}}");
    scene.write(&format!("{name}.yaml"), settings);
    run(scene, &format!("me={name} datum secret keygen")).exits(0).stdout.trim().into()
}

fn add_host(scene: &Scene, name: &str, role: &str) {
    let keys = format!("labels: {{role: {role}}} ; publicKey: {}", keygen(scene, name));
    scene.write(&format!("m/{name}.yaml"), document("Host", name, &keys));
}

/// A fleet in which web1 uses the secret `key`, and db1 doesn't.
fn fleet() -> Scene {
    let scene = Scene::new(
        "File[a] {path: @/a, content: 'k={{ secrets.key }};'}
         File[plain] {path: @/plain, content: text}",
    );
    scene.sh("mkdir m/web; mv m/site.yaml m/web");
    scene.write("m/web/layer.yaml", document("Layer", "web", "match: {labels: {role: web}}"));
    let keys = format!("secretKeys: [{}]", keygen(&scene, "ops"));
    scene.write("m/fleet.yaml", document("Fleet", "fleet", &keys));
    add_host(&scene, "web1", "web");
    add_host(&scene, "db1", "db");
    scene
}

fn set(scene: &Scene, value: &str) -> Run {
    run(scene, &format!("echo {value} | datum secret set key m --json"))
}

#[test]
fn a_secret_is_encrypted_to_exactly_its_hosts_and_only_their_digests_change() {
    let scene = fleet();
    let digests = || {
        ["web1", "db1"].map(|host| {
            run(&scene, &format!("as_host {host} render m --json")).json()["manifest"].clone()
        })
    };
    let before = digests();
    assert_eq!(set(&scene, "MARKER1").exits(0).json()["hosts"], serde_json::json!(["web1"]));
    let first = digests();
    assert!(first[0] != before[0] && first[1] == before[1]);
    assert!(!run(&scene, "datum validate m --strict").exits(0).stderr.contains("note"));
    run(&scene, "as_host web1 converge m --json").is("changed");
    assert_eq!(scene.read("t/a"), "k=MARKER1;");
    run(&scene, "me=db1 datum converge m --host web1 --json").fails("File[a]", "not encrypted to");

    set(&scene, "MARKER2").exits(0);
    assert_ne!(digests()[0], first[0]);
    let looks = "for command in plan diff observe render converge; do
                     as_host web1 $command m || true; as_host web1 $command m --json || true
                 done >seen 2>&1; grep -rl MARKER .";
    assert_eq!(run(&scene, looks).stdout, "./t/a\n");
    assert_eq!(scene.read("t/a"), "k=MARKER2;");

    scene.sh("mkdir local; umask 077; echo mine >local/key");
    run(&scene, "as_host web1 converge m --json").is("changed");
    assert_eq!(scene.read("t/a"), "k=mine;");
}

#[test]
fn validate_asks_for_a_rekey_and_rekey_names_what_a_removed_host_could_read() {
    let scene = fleet();
    set(&scene, "MARKER").exits(0);
    add_host(&scene, "web2", "web");
    for command in ["datum validate m", "as_host web2 validate m"] {
        run(&scene, command).exits(1).says("web2 uses secrets/key.age").says("secret rekey");
    }
    let rekey = |identity| run(&scene, &format!("datum secret rekey m --identity {identity}.key"));
    let files = || scene.sh("sha256sum m/secrets/*");
    let before = files();
    rekey("db1").exits(1).says("not encrypted to");
    assert_eq!(files(), before);
    assert_eq!(rekey("ops").exits(0).says("rekeyed key").stderr, "");
    run(&scene, "datum validate m; as_host web2 converge m").exits(0);
    assert_eq!(scene.read("t/a"), "k=MARKER;");
    let before = files();
    rekey("ops").exits(0).says("already has the right recipients");
    assert_eq!(files(), before);

    scene.sh("rm m/web1.yaml");
    rekey("ops").exits(0).says("key needs a new value, because web1 can decrypt the old file");
    run(&scene, "me=web1 datum converge m --host web2 --json").fails("File[a]", "not encrypted to");

    scene.sh("echo >>m/secrets/key.age");
    run(&scene, "datum validate m --strict").exits(0).says("can't tell which hosts");
}

#[test]
fn a_secret_that_cannot_be_decrypted_fails_only_its_resources_and_the_old_content_stays() {
    let scene = fleet();
    set(&scene, "MARKER").exits(0);
    run(&scene, "as_host web1 converge m; cp m/secrets/key.age good").exits(0);
    for (damage, words) in [
        ("truncate -s -1 m/secrets/key.age", "is damaged"),
        ("truncate -s 60 m/secrets/key.age", "is damaged"),
        (": >m/secrets/key.age", "is damaged"),
        ("chmod 644 web1.key", "other users can read or write the identity"),
        ("chmod 600 web1.key; echo junk >web1.key", "holds no key"),
        ("rm web1.key", "web1.key does not exist"),
    ] {
        scene.sh(&format!("cp good m/secrets/key.age; rm t/plain; {damage}"));
        run(&scene, "as_host web1 converge m --json").fails("File[a]", words);
        assert_eq!(scene.read("t/a") + &scene.read("t/plain"), "k=MARKER;text");
    }
}

#[test]
fn bad_input_writes_no_secret_and_keygen_overwrites_no_identity() {
    let scene = fleet();
    assert_eq!(keygen(&scene, "ops"), keygen(&scene, "ops"));
    assert_eq!(scene.sh("stat -c %a ops.key"), "600");
    set(&scene, "").exits(1).says("the value is empty");
    run(&scene, "echo x | datum secret set ../key m").exits(1).says("not the name of a secret");
    for (keys, words) in [
        ("", "no `publicKey`: web2"),
        ("publicKey: age1short", "not a public key"),
        (&format!("publicKey: age1{}", "q".repeat(58)), "is mistyped"),
    ] {
        let host = document("Host", "web2", &format!("labels: {{role: web}} ; {keys}"));
        scene.write("m/web2.yaml", host);
        set(&scene, "x").exits(1).says(words);
    }
    assert!(!scene.path("m/secrets").exists());
}

#[test]
fn no_manifest_may_manage_the_identity() {
    let scene = Scene::new("File[a] {path: @/../web1.key, content: x}");
    keygen(&scene, "web1");
    scene.sh("sed -i 's,/t/\\.\\.,,' m/site.yaml");
    run(&scene, "as_host web1 converge m").exits(1).says("change the agent's identity");
}

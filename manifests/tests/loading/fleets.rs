//! Hosts, layers and what they come to.

use datum_manifests::{Catalog, Diagnostics, Digest, Manifest};

use crate::{directory, doc, messages, options, outline, refused, wants};

fn layer(name: &str, rest: &str, resources: &str) -> (String, String) {
    (format!("{name}/layer.yaml"), outline("Layer", name, rest) + resources)
}

fn file(name: &str, text: &str) -> (String, String) {
    (name.into(), text.into())
}

/// A fleet in the directory `fleet/` below the path, with `web1` in production and `db1` with no
/// ring.
fn with<T>(rest: &str, files: &[(String, String)], look: impl FnOnce(&Catalog) -> T) -> T {
    let root = outline("Fleet", "test", rest)
        + &outline("Host", "web1", "labels: {role: web, ring: production, port: 080}")
        + &outline("Host", "db1", "labels: {role: db}");
    let mut all = vec![file("fleet/fleet.yaml", &root), file("outside.yaml", "not: [a manifest")];
    all.extend(files.iter().map(|(name, text)| (format!("fleet/{name}"), text.clone())));
    let directory =
        directory(&Vec::from_iter(all.iter().map(|(name, text)| (name.as_str(), text.as_bytes()))));
    look(&Catalog::read(directory.path(), &options()).unwrap())
}

fn web1(files: &[(String, String)]) -> Result<Manifest, Diagnostics> {
    with("", files, Catalog::manifest)
}

#[track_caller]
fn holds(manifest: Result<Manifest, Diagnostics>, text: &str) {
    assert_eq!(
        manifest.unwrap().resources()[0].desired.content().unwrap().digest(),
        Digest::of(text.as_bytes())
    );
}

#[test]
fn every_condition_of_a_matcher_must_hold() {
    for (matcher, selects) in [
        ("{}", true),
        ("{labels: {role: web, datum/host: web1}}", true),
        ("{labels: {role: web, ring: staging}}", false),
        ("{oneOf: {role: [db, web]}}", true),
        ("{oneOf: {site: [a]}}", false),
        ("{noneOf: {site: [a], role: db}}", true),
        ("{noneOf: {role: [db, web]}}", false),
        ("{has: ring, missing: [site]}", true),
        ("{has: [ring, site]}", false),
        ("{labels: {role: web}, missing: ring}", false),
    ] {
        let manifest =
            web1(&[layer("a", &format!("match: {matcher}"), &doc("User", "u", "{}"))]).unwrap();
        assert_eq!(manifest.resources().len(), usize::from(selects), "{matcher}");
    }
    refused(web1(&[layer("a", "match:\n  labels:", "")]), &["`labels` has no value"]);
}

#[test]
fn layers_merge_field_by_field_and_edges_are_unions() {
    let base =
        doc("User", "a", "{shell: /bin/sh, groups: [x, y], comment: base}\nrequires: User[b]")
            + &doc("User", "b", "{}");
    let high = doc("User", "a", "{groups: [z], comment: '{{ labels.port }}'}\nrequires: User[c]")
        + &doc("User", "c", "{}");
    let manifest =
        web1(&[layer("a", "precedence: 5", &high), layer("z", "precedence: -5", &base)]).unwrap();
    let merged = manifest.render().pop().unwrap();
    assert_eq!(merged.requires.len(), 2);
    let expected = serde_json::json!({"state": "present", "shell": "/bin/sh", "groups": ["z"], "comment": "080"});
    assert_eq!(serde_json::Value::Object(merged.desired), expected);
}

#[test]
fn content_is_one_field_and_comes_from_the_layer_that_set_it() {
    let files = |low: &str, high: &str| {
        web1(&[
            layer("low", "", ""),
            file("low/deep/f.yaml", &doc("File", "f", low)),
            layer("high", "precedence: 1", &doc("File", "f", high)),
            file("low/text", "low"),
            file("high/text", "high"),
        ])
    };
    holds(files("{path: /f, source: text}", "{mode: 600}"), "low");
    holds(files("{path: /f, content: inline}", "{source: text}"), "high");
    holds(files("{source: gone}", "{path: /f, template: ../low/text}"), "low");
    assert_eq!(
        wants(
            &files("{path: /f, source: gone, owner: '{{ labels.no }}'}", "{state: absent}")
                .unwrap()
        ),
        "state=absent"
    );
    refused(files("{source: text}", "{mode: 600}"), &["`path` is missing"]);
    refused(files("{path: /f}", "{source: ../../outside.yaml}"), &["leads out"]);
}

#[test]
fn different_values_at_equal_precedence_are_an_error_naming_both_places() {
    let rivals = |first: &str, second: &str| {
        let layers =
            [layer("a", "", &doc("File", "f", first)), layer("b", "", &doc("File", "f", second))];
        web1(&[&layers[..], &[file("a/text", "one"), file("b/text", "two")]].concat())
    };
    assert!(
        rivals(
            "{path: /f, mode: 644, content: one}",
            "{path: /f/, mode: '0644', owner: x, source: ../a/text}"
        )
        .is_ok()
    );
    refused(rivals("{path: /f, source: text}", "{source: text}"), &["different `content`"]);
    let errors = rivals("{path: /f, mode: 644}", "{mode: 600}").unwrap_err();
    let shown = errors.shown()[0].render();
    assert!(
        ["layers a and b", "`mode`", "a/layer.yaml", "b/layer.yaml"]
            .iter()
            .all(|it| shown.contains(it)),
        "{shown}"
    );
}

#[test]
fn the_layout_of_a_fleet_is_checked() {
    let user = doc("User", "u", "{}");
    refused(web1(&[file("stray.yaml", &user)]), &["belongs to no Layer"]);
    refused(web1(&[layer("a", "", &outline("Layer", "b", ""))]), &["two Layers in one directory"]);
    refused(web1(&[file("sub/f.yaml", &outline("Fleet", "b", ""))]), &["more than one Fleet"]);
    refused(web1(&[file("h.yaml", &outline("Host", "db1", ""))]), &["declared twice"]);
    refused(web1(&[layer("a", "vars: [a]", "")]), &["keys and values"]);
    refused(crate::load(&outline("Host", "a", "")), &["no Fleet"]);

    let others = [
        file("ci/deep/job.yaml", "x: y"),
        file("a/compose.yml", "x: y"),
        file("a/conf/db.yaml", "x: y"),
    ];
    let named =
        layer("a", "", &doc("File", "f", "{path: /f, source: 'conf/{{ labels.role }}.yaml'}"));
    let files = [&others[..], &[named, file("a/conf/web.yaml", "for: web")]].concat();
    holds(with("exclude: [ci/, '*.yml']", &files, Catalog::manifest), "for: web");
    refused(with("exclude: ci/**", &files, Catalog::manifest), &["no `datum` key", "`exclude`"]);
}

#[test]
fn inputs_check_labels_and_give_defaults_before_matching() {
    let check = |inputs: &str| {
        with(
            &format!("inputs: {inputs}"),
            &[layer("a", "match: {labels: {site: ams}}", &doc("User", "u", "{}"))],
            Catalog::manifest,
        )
    };
    let sound = "{site: {default: ams}, port: {min: 80, max: 80, pattern: '\\d+'}, role: {oneOf: [web], required: true}}";
    assert_eq!(check(sound).unwrap().resources().len(), 1);
    for (inputs, words) in [
        ("{site: {required: true, description: Where it is}}", "Where it is"),
        ("{role: {oneOf: [wob, db]}}", "did you mean `wob`"),
        ("{ring: {pattern: prod}}", "to match prod"),
        ("{port: {max: 79}}", "most allowed is 79"),
        ("{role: {min: 1}}", "a number"),
        ("{site: {default: x, oneOf: [y]}}", "not a valid `site`"),
        ("{site: {pattern: '('}}", "regular expression"),
        ("{datum/host: {}}", "reserved"),
    ] {
        refused(check(inputs), &[words]);
    }
}

#[test]
fn a_fault_stops_only_the_hosts_that_it_reaches_and_is_told_once() {
    let hosts: String =
        (2..9).map(|n| outline("Host", &format!("db{n}"), "labels: {role: db}")).collect();
    let broken = doc("File", "f", "{path: 'relative/{{ host }}'}")
        + &doc("User", "u", "{comment: '{{ labels.ring }}'}");
    let files = [
        file("hosts.yaml", &(hosts + &outline("Host", "odd", "lables: {}"))),
        layer("db", "match: {labels: {role: db}}", &broken),
    ];
    assert!(web1(&files).is_ok());
    let errors = with("", &files, |catalog| catalog.validate(true)).unwrap_err();
    let reach: Vec<_> = errors.shown().iter().map(|error| error.hosts().unwrap()).collect();
    assert_eq!(reach, [8, 8, 1], "{:#?}", messages(&errors));
}

#[test]
fn validating_every_host_agrees_with_resolving_each() {
    let shared =
        doc("File", "f", "{path: '/{{ labels.role }}'}") + &doc("File", "g", "{path: /db}");
    let unused = layer("unused", "match: {has: nothing}", "");
    let errors =
        with("", &[layer("a", "", &shared)], |catalog| catalog.validate(true)).unwrap_err();
    assert!(errors.total() == 1 && errors.shown()[0].render().contains("1 host: db1"));

    let files = [layer("a", "", &shared.replace("/db", "/other")), unused];
    let (found, digests) =
        with("", &files, |catalog| (catalog.validate(true).unwrap(), catalog.digests().unwrap()));
    assert_eq!((found.hosts, messages(&found.warnings).len()), (Some(2), 1));
    assert!(messages(&found.warnings)[0].contains("unused matches no host"));
    assert!(
        digests["web1"] == Some(web1(&files).unwrap().digest())
            && digests["web1"] != digests["db1"]
    );
}

#[test]
fn validate_warns_of_what_layers_do_to_each_other() {
    let warnings = |files: &[(String, String)]| {
        messages(
            &with("inputs: {role: {oneOf: [web, db]}}", files, |it| it.validate(true))
                .unwrap()
                .warnings,
        )
        .join("\n")
    };
    assert!(
        warnings(&[layer("a", "match: {noneOf: {role: [wbe]}}", "")])
            .contains("did you mean `web`")
    );
    assert!(
        warnings(&[layer("a", "match: {oneOf: {datum/host: [web1, wbe2]}}", "")])
            .contains("`wbe2` is not a Host")
    );
    let low = doc("File", "f", "{path: /f, mode: 644}")
        + &doc("Package", "p", "{}")
        + &doc("Service", "p", "{state: running}\nrequires: Package[p]");
    let over = |high: &str| warnings(&[layer("a", "", &low), layer("b", "precedence: 1", high)]);
    assert!(over(&doc("File", "f", "{secretRef: key}")).contains("everyone will be able to read"));
    assert_eq!(over(&doc("File", "f", "{secretRef: key, mode: 644}")), "");
    assert!(over(&doc("Package", "p", "{state: absent}")).contains("needs Package[p]"));
}

#[test]
fn the_digest_is_of_values_and_not_of_how_they_were_reached() {
    let whole = crate::load(&doc("File", "f", "{path: /web, mode: 600, content: x}")).unwrap();
    let layers = [
        layer("a", "", &doc("File", "f", "{path: '/{{ labels.role }}', mode: 644, source: text}")),
        layer("b", "precedence: 1", &doc("File", "f", "{mode: 600}")),
        file("a/text", "x"),
    ];
    assert_eq!(web1(&layers).unwrap().digest(), whole.digest());
}

#[test]
fn a_secret_stands_only_in_content_and_is_never_made_out_of_other_text() {
    let load = |desired: &str| crate::load(&doc("File", "f", desired));
    let holds_secret = |desired| {
        load(desired).unwrap().resources()[0].desired.content().unwrap().secret_parts().is_some()
    };
    assert!(
        holds_secret("{path: /f, content: 'a {{ secrets.db/key }}'}")
            && holds_secret("{path: /f, secretRef: key}")
    );
    assert!(!holds_secret("{path: /f, content: '{{ \"{{\" }} secrets.key }}'}"));
    refused(load("{path: '/{{ secrets.key }}'}"), &["only in `content`"]);
    refused(load("{path: /f, secretRef: ../../shadow}"), &["not the name of a secret"]);
    refused(load("{path: /f, secretRef: a, content: b}"), &["can't both"]);
}

#[test]
fn hosts_with_the_same_layers_get_only_their_own_warnings_and_errors() {
    let host = |n: u8, name: &str| {
        outline("Host", &format!("h{n}"), &format!("labels: {{role: x, n: {name}}}"))
    };
    let hosts = String::from_iter((0..40).map(|n| host(n, if n == 25 { "odd" } else { "plain" })));
    let validate = |resources: &str, template: &str| {
        let files = [
            file("hosts.yaml", &hosts),
            layer("a", "match: {labels: {role: x}}", resources),
            file("a/t.j2", template),
        ];
        let result = with("", &files, |catalog| catalog.validate(true));
        let found = result.map_or_else(|errors| errors, |validation| validation.warnings);
        String::from_iter(found.shown().iter().map(|it| format!("{it} {:?}", it.hosts())))
    };
    let file_at = |path: &str| doc("File", "f", &format!("{{path: '{path}', template: t.j2}}"));
    let odd = doc("Directory", "odd", "{path: /odd}");

    let found = validate(&(file_at("/{{ labels.n }}/f") + &odd), "{{ host }}");
    assert!(
        found.contains("has to wait for Directory[odd]") && found.ends_with("Some(1)"),
        "{found}"
    );
    let found = validate(&file_at("/f"), "{{ host }}{{ nothing if labels.n == 'odd' else '' }}");
    assert!(found.contains("nothing") && found.ends_with("Some(1)"), "{found}");
    let found = validate(&(file_at("/odd/f") + &odd), "{{ host }}");
    assert!(
        found.contains("has to wait for Directory[odd]") && found.ends_with("Some(40)"),
        "{found}"
    );
}

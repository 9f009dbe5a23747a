//! `vars`, Jinja, and Package `names`.

use datum_manifests::{Catalog, Diagnostics, Manifest};

use crate::{content, directory, doc, load, messages, options, outline, refused};

const VARS: &str =
    "{port: 80, version: 1.10, on: no, word: 'no', users: [ann, bob], db: {name: app, pool: 5}}";

/// A fleet whose base layer has `resources`, and whose Host and higher layer override some vars.
fn with<T>(resources: &str, files: &[(&str, &str)], then: impl Fn(&Catalog) -> T) -> T {
    let top = outline("Fleet", "f", "")
        + &outline("Host", "web1", "labels: {role: web}\nvars: {port: 8080}");
    let base = outline("Layer", "base", &format!("vars: {VARS}")) + resources;
    let role = outline("Layer", "role", "precedence: 5\nvars: {port: 81, db: {pool: 9}}");
    let all = [("fleet.yaml", &*top), ("base/layer.yaml", &base), ("role/layer.yaml", &role)];
    let directory = directory(&Vec::from_iter(
        all.iter().chain(files).map(|(name, text)| (*name, text.as_bytes())),
    ));
    then(&Catalog::read(directory.path(), &options()).unwrap())
}

fn jinja(template: &str) -> Result<Manifest, Diagnostics> {
    let files = [
        ("base/t/main.j2", template),
        ("base/t/part.j2", "{{ host }}!"),
        ("base/t/bad.j2", "\n{{ nope }}"),
    ];
    with(&doc("File", "f", "{path: /f, template: t/main.j2}"), &files, Catalog::manifest)
}

#[test]
fn vars_merge_by_key_and_precedence_and_explain_says_whence() {
    let file = doc(
        "File",
        "f",
        "{path: '/{{ vars.db.name }}', content: '{{ vars.port }} {{ vars.db.pool }} {{ vars.version }} {{ vars.on }}'}",
    );
    assert_eq!(content(&with(&file, &[], Catalog::manifest).unwrap()), "8080 9 1.10 no");
    let explained = with(&file, &[], |it| it.explain(&"File[f]".parse().unwrap())).unwrap();
    let port = explained.fields.iter().find(|it| it.field == "vars.port").unwrap();
    let chain = [port]
        .into_iter()
        .chain(&port.overrode)
        .map(|it| format!("{}={}", it.layer.as_ref().unwrap(), it.value));
    assert_eq!(Vec::from_iter(chain), ["Host web1=8080", "role=81", "base=80"]);

    let rival = outline("Layer", "rival", "precedence: 5\nvars: {db: {pool: 1}}");
    refused(
        with(&file, &[("rival/layer.yaml", &rival)], Catalog::manifest),
        &["different `vars.db.pool`"],
    );
    refused(
        with(&file.replace("port", "prot"), &[], Catalog::manifest),
        &["not defined", "`port`"],
    );
    refused(with(&file.replace("port", "users"), &[], Catalog::manifest), &["a list, not text"]);
}

#[test]
fn each_host_of_a_fleet_gets_its_own_vars() {
    let hosts = outline("Host", "a", "vars: {port: 1}")
        + &outline("Host", "b", "vars: {port: 1}")
        + &outline("Host", "c", "");
    let file = doc("File", "f", "{path: /f, content: '{{ vars.port }}'}");
    let digests = with(&file, &[("hosts.yaml", &hosts)], Catalog::digests).unwrap();
    assert!(
        digests["a"] == digests["b"]
            && digests["a"] != digests["c"]
            && digests["c"] != digests["web1"]
    );
}

#[test]
fn jinja_reads_as_it_does_in_ansible() {
    for (template, expected) in [
        (
            "{% for user in vars.users %}\n{{ user }}@{{ labels.role }}\n{% endfor %}\nend\n",
            "ann@web\nbob@web\nend\n",
        ),
        (
            "{% for key, value in vars.db.items() %}{{ key }}={{ value }};{% endfor %}",
            "name=app;pool=9;",
        ),
        (
            "{{ vars.port + 1 }} {{ vars.version }} {{ 'y' if vars.on else 'n' }} {{ vars.word }}",
            "8081 1.10 n no",
        ),
        ("{{ vars.users | join(', ') }}{{ '!' if vars.on }}", "ann, bob"),
        ("{{ vars.unset | default('d') }} <{% include 'part.j2' %}>", "d <web1!>"),
        (
            "{{ vars.db | to_json }} {{ vars.users | to_json }}",
            r#"{"name": "app", "pool": 9} ["ann", "bob"]"#,
        ),
        (
            "{{ {'a': vars.users, 'b': vars.word, 'c': {'d': [vars.db, [], '22:22']} } | to_nice_yaml(indent=2) }}",
            "a:\n- ann\n- bob\nb: \"no\"\nc:\n  d:\n  - name: app\n    pool: 9\n  - []\n  - \"22:22\"\n",
        ),
        ("{{ \"it's\" | quote }} {{ 'a/b' | quote }} {{ '' | quote }}", r#"'it'"'"'s' a/b ''"#),
        ("{{ 'a\\nb' | comment }}|{{ 'a' | comment('c') }}", "#\n# a\n# b\n#|//\n// a\n//"),
    ] {
        assert_eq!(content(&jinja(template).unwrap()), expected, "{template}");
    }
}

#[test]
fn a_template_that_goes_wrong_says_where() {
    for undefined in [
        "{{ vars.nope }}",
        "{% if vars.nope %}{% endif %}",
        "{{ vars.nope | to_json }}",
        "{{ [vars.nope] | to_json }}",
        "{{ nope | quote }}",
        "{{ [1, nope] | join }}",
        "{{ {'a': nope} }}",
    ] {
        refused(jinja(&format!("\n\n{undefined}")), &["3: ", "defined"]);
    }
    refused(jinja("{{ none }}"), &["written as `None`"]);
    refused(jinja("\n{% if %}"), &["2: syntax error"]);
    let included = jinja("{% include 'bad.j2' %}").unwrap_err();
    assert!(included.to_string().contains("bad.j2:2: "), "{:?}", messages(&included));
    refused(jinja("{% include '../../../../../../../../etc/passwd' %}"), &["leads out"]);
    refused(jinja("{% include '/etc/passwd' %}"), &["not a relative path"]);
    refused(
        jinja("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"),
        &["2 million steps"],
    );
    refused(jinja("{% for a in range(20) %}{{ 'x' * 1000000 }}{% endfor %}"), &["16 MiB"]);
    refused(jinja("{% include 'main.j2' %}"), &["recursion"]);
}

#[test]
fn names_are_one_package_each_and_a_reference_means_all() {
    let list = doc("Package", "tools", "{names: '{{ vars.users }}', hold: true}");
    let user = doc("File", "f", "{path: /f}\nrequires: Package[tools]")
        + &doc("File", "g", "{path: /g}\nrequires: Package[bob]");
    let manifest = with(&(list + &user), &[], Catalog::manifest).unwrap();
    let shown = manifest.resources().iter().map(|it| format!("{}{:?}", it.reference, it.requires));
    assert_eq!(
        Vec::from_iter(shown),
        ["Package[ann][]", "Package[bob][]", "File[f][0, 1]", "File[g][1]"]
    );
    assert_eq!(crate::wants(&manifest), "state=present hold=true");

    let tools = |names: &str| doc("Package", "tools", &format!("{{names: {names}}}"));
    assert_eq!(
        load(&(tools("[]") + &doc("File", "f", "{path: /f}\nrequires: Package[tools]")))
            .unwrap()
            .resources()
            .len(),
        1
    );
    refused(load(&(tools("[git]") + &doc("Package", "git", "{}"))), &["both manage git"]);
    refused(load(&tools("[git, -o]")), &["starts with `-`"]);
    refused(load(&tools("[datum-agent], state: absent")), &["the agent's own package"]);
}

#[test]
fn a_layer_may_override_one_key_of_a_fetch() {
    let fetch = format!(
        "{{path: /f, fetch: {{url: 'https://x/{{{{ vars.version }}}}', sha256: {}, member: m}}}}",
        "a".repeat(64)
    );
    let over = doc("File", "f", "{fetch: {member: other}}");
    let manifest =
        with(&doc("File", "f", &fetch), &[("role/f.yaml", &over)], Catalog::manifest).unwrap();
    let fetch = manifest.resources()[0].desired.content().unwrap().fetch().unwrap();
    assert_eq!((&*fetch.url, fetch.member.as_deref()), ("https://x/1.10", Some("other")));
    refused(
        load(&doc("File", "f", "{path: /f, fetch: {url: 'https://x/'}}")),
        &["`sha256` is missing"],
    );
}

#[test]
fn the_default_dialect_gives_no_wrong_result_in_silence() {
    for (template, expected) in [
        ("{{ 'false' | bool }} {{ vars.word | bool }} {{ 'Yes' | bool }}", "False False True"),
        ("{{ vars.version * 10 }} {{ 10 * vars.version }} {{ vars.version }}", "11.0 11.0 1.10"),
        ("{{ vars.no.such | default(1) }} {{ vars.no.such is defined }}", "1 False"),
        ("#jinja2: lstrip_blocks: True\n  {% if true %}\nx\n  {% endif %}\n", "x\n"),
        ("a{% if true %}b{% endif %}\n", "ab\n"),
        ("{{ port | default(1) }} {{ vars.users | difference(['ann']) | first }}", "1 bob"),
    ] {
        assert_eq!(content(&jinja(template).unwrap()), expected, "{template}");
    }
    refused(jinja("{{ '9' > vars.port }}"), &["text can't be compared with a number"]);
    refused(jinja("{{ vars.word | int }}"), &["invalid"]);
}

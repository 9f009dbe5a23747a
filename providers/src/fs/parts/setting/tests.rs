use serde_json::json;

use super::*;

/// `name` is a format and a key, and for `ini` perhaps a section between them.
fn setting(name: &str, value: Option<&str>) -> Box<dyn Part> {
    let (format, rest) = name.split_once(' ').unwrap();
    let (section, key) = rest.split_once("] ").map_or((None, rest), |(a, b)| (Some(&a[1..]), b));
    let key = serde_json::from_value(json!({"format": format, "section": section, "key": key}));
    part(key.unwrap(), value.map(String::from))
}

/// Makes the changes with one splice, and checks that each is then found, and can be undone.
#[track_caller]
fn changed(before: &[u8], changes: &[(&str, Option<&str>)]) -> Vec<u8> {
    let parts = Vec::from_iter(changes.iter().map(|(name, value)| setting(name, *value)));
    let earlier = Text::new(before.into());
    let edits = parts.iter().map(|it| it.edit(&earlier, it.declared_content().as_deref()).unwrap());
    let now = Text::new(earlier.splice(&Vec::from_iter(edits.flatten())).unwrap());
    let versions = Versions::new(&earlier, &now);
    let edits = parts.iter().flat_map(|part| part.restore(&versions).unwrap());
    let restored = Text::new(now.splice(&Vec::from_iter(edits)).unwrap());
    for part in &parts {
        let found = |text| part.find(text).unwrap().map(|it| it.content.into_owned());
        assert_eq!(
            found(&now),
            part.declared_content(),
            "{part} in {}",
            now.bytes().escape_ascii()
        );
        assert_eq!(found(&restored), found(&earlier), "{part}");
    }
    now.bytes().into()
}

#[test]
fn only_the_value_changes() {
    for (name, value, before, after) in [
        ("ini a", "2", "a  =\t1\t# why\n\t\t# more\nb=1", "a  =\t2\t# why\n\t\t# more\nb=1"),
        ("ini a", "x", "a = 'p # q' ; c\n", "a = x ; c\n"),
        ("ini a", "x ; y", "a =\nb = 1\n", "a = x ; y\nb = 1\n"),
        ("ini a", "x", "a =\n\t PATH=/bin\n# c\n\t run\nb = 1\n", "a = x\nb = 1\n"),
        ("ini a", "x", "a = 1 \\\n2\nb = 1\n", "a = x\nb = 1\n"),
        ("ini a", "x", "a = 1\n   server role = b\n", "a = x\n   server role = b\n"),
        ("ini [s] a", "x", "[s]\na = 1\n  [t]\n  b = 2\n", "[s]\na = x\n  [t]\n  b = 2\n"),
        ("ini a", "", "a = 2 ; why\n", "a =  ; why\n"),
        ("ini skip-net", "1", "skip-net\n  b = 1\n", "skip-net = 1\n  b = 1\n"),
        ("ini a", "x", "a=1\n  b=2\n", "a=x\n  b=2\n"),
        ("ini [s] a", "x", "a=0\n[s]\na=1\n[t]\na=2\n[s]\na=3\n", "a=0\n[s]\na=x\n[t]\na=2\n[s]\n"),
        (
            "space port",
            "1\n2",
            "Port 22 # ssh\nMatch All\n Port 3\n",
            "Port 1 # ssh\nPort 2\nMatch All\n Port 3\n",
        ),
        ("space A", "x", "A\nB=1\n", "A x\nB=1\n"),
        ("shell A", "$x \"`", "export A='1\n2' # c\nB=1\n", "export A=\"\\$x \\\"\\`\" # c\nB=1\n"),
        ("shell A", "$B", "A=\"$B\"\nA=2\n", "A=\"\\$B\"\n"),
        ("line ^a", "b", "x\na1\ny\na2\n", "x\nb\ny\n"),
        (
            "json a.b",
            "[1]",
            "{\"z\":1.50,  \"a\": {\"b\": 0}}",
            "{\"z\":1.50,  \"a\": {\"b\": [1]}}",
        ),
        ("json a\\.b", "2", "{\"a.b\": 0, \"a.b\": 1}", "{ \"a.b\": 2}"),
    ] {
        assert_eq!(
            String::from_utf8(changed(before.as_bytes(), &[(name, Some(value))])).unwrap(),
            after
        );
    }
}

#[test]
fn a_new_key_goes_after_its_example_or_at_the_end_of_its_section() {
    for (name, before, after) in [
        ("ini a", "# a = prose\n#a=1 # c\nb = 1\n", "# a = prose\n#a=1 # c\na=x\nb = 1\n"),
        ("ini a", "b =\n#a = 1\n  more\n", "b =\n#a = 1\n  more\na = x\n"),
        ("ini [s] a", "[s]\nb=1\n\n# about t\n[t]\n", "[s]\nb=1\na=x\n\n# about t\n[t]\n"),
        ("ini [s] a", "[t]\nb = 1", "[t]\nb = 1\n\n[s]\na = x\n"),
        ("ini [] a", "[t]\na = 1\n", "a = x\n[t]\na = 1\n"),
        ("space A", "B 1\n\nMatch All\n A 2\n", "B 1\nA x\n\nMatch All\n A 2\n"),
        ("shell A", "#A=1\nB=1\n", "#A=1\nA=\"x\"\nB=1\n"),
        (
            "ini [s] a",
            "[s]\n# BEGIN datum b\nb=1\n# END datum b\n[t]\n",
            "[s]\n# BEGIN datum b\nb=1\n# END datum b\na=x\n[t]\n",
        ),
    ] {
        assert_eq!(
            String::from_utf8(changed(before.as_bytes(), &[(name, Some("x"))])).unwrap(),
            after
        );
    }
}

#[test]
fn new_lines_follow_the_files_endings_and_odd_bytes_stay() {
    let changes =
        [("ini a", Some("2")), ("ini [s] b", Some("1")), ("ini [s] c", Some("1")), ("ini d", None)];
    let after = changed(b"\xef\xbb\xbfa=1\r\nd=1\r\n# \xff", &changes);
    assert_eq!(after, b"\xef\xbb\xbfa=2\r\n# \xff\r\n\r\n[s]\r\nb=1\r\nc=1\r\n");
}

#[test]
fn members_of_one_new_object_share_it() {
    let changes = [("json a.b", Some("1")), ("json a.c", Some("\"\\n\"")), ("json old", None)];
    for before in ["", "\u{feff}{\r\n  \"old\": 1\r\n}\r\n"] {
        let after = String::from_utf8(changed(before.as_bytes(), &changes)).unwrap();
        let json: serde_json::Value =
            serde_json::from_str(after.trim_start_matches('\u{feff}')).unwrap();
        assert_eq!(json, json!({"a": {"b": 1, "c": "\n"}}));
        assert_eq!(
            after.matches("\r\n").count(),
            after.matches('\n').count() * before.len().min(1)
        );
    }
}

#[test]
fn a_removed_line_returns_to_its_place() {
    let (part, earlier) = (setting("line deny", None), Text::new("a\n\nb\n\ndeny\nallow\n".into()));
    let now = Text::new("new\na\n\nb\n\nallow\n".into());
    let edits = part.restore(&Versions::new(&earlier, &now)).unwrap();
    assert_eq!(now.splice(&edits).unwrap(), b"new\na\n\nb\n\ndeny\nallow\n");
}

#[test]
fn what_is_ambiguous_is_refused() {
    for (name, text, words) in [
        ("ini a", "[PHP]\n;a = 1\n", "under [PHP]"),
        ("ini a", "# BEGIN datum b\na=1\n# END datum b\n", "inside a Block"),
        ("ini [s] a", "[s]\na = 1\n  skip-networking\n", "another key"),
        ("shell A", "if x; then\n  A=2\nfi\n", "plain assignment"),
        ("shell A", "A=1 run\n", "plain assignment"),
        ("shell A", "A=1\nif x; then\n  A=2\nfi\n", "plain assignment"),
        ("json a.b", "{\"a\": 1}", "not an object"),
        ("json a", "{", "not JSON"),
    ] {
        let damage =
            setting(name, Some("1")).edit(&Text::new(text.into()), Some(b"1")).unwrap_err();
        assert!(damage.why.contains(words), "{text}: {}", damage.why);
    }
}

#[test]
fn damaged_files_are_survived() {
    let sample =
        "[s]\n#a=1\na = 'x # y' ; z\n  more\nexport A=\"1\\\n2\" # c\nPort 22\nMatch a\n{\"a\": 1}";
    crate::fuzz::survives(sample, |text| {
        for name in ["ini [s] a", "ini a", "space Port", "shell A", "line a", "json a"] {
            let text = Text::new(text.into());
            _ = setting(name, Some("1")).edit(&text, Some(b"1")).map(|edits| text.splice(&edits));
        }
    });
}

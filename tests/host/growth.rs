//! What a host says once is read once, however many resources need it.

use crate::host::Host;

/// Counts the lines with this text in the trace of a plan, for one resource and for 20.
fn counts_in_trace(host: &Host, declaration: &str, text: &str) -> [String; 2] {
    [1, 20].map(|count| {
        let declarations = (0..count).map(|it| declaration.replace('N', &it.to_string()) + "\n");
        host.declare(&String::from_iter(declarations));
        host.sh("strace -f -qq -e trace=%file -o /run/trace datum plan /m");
        host.sh(&format!("grep -c -e '{text}' /run/trace"))
    })
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_tables_of_mounts_and_the_list_of_locales_are_read_once_for_a_batch() {
    let host = Host::boot();
    host.install("strace");
    host.write("/etc/fstab", "none /srv/other tmpfs noauto\n");
    for (declaration, text) in [
        ("Mount[mN] {path: /srv/mN, state: absent}", "fstab"),
        ("Mount[mN] {path: /srv/mN, state: absent}", "mountinfo"),
        ("Locale[lN] {state: absent}", "--all-locales"),
    ] {
        let [for_one, for_many] = counts_in_trace(&host, declaration, text);
        assert_eq!(for_one, for_many, "{text}");
    }
}

//! What a host says once is read once, however many resources need it.

use crate::host::Host;

/// Counts the lines with this text in the trace of a plan for 100 resources.
fn count_in_trace(host: &Host, declaration: &str, text: &str) -> usize {
    let declarations = (0..100).map(|it| declaration.replace('N', &it.to_string()) + "\n");
    host.declare(&String::from_iter(declarations));
    host.sh("strace -f -qq -e trace=%file -o /run/trace datum plan /m");
    host.sh(&format!("grep -e '{text}' /run/trace")).lines().count()
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_tables_of_mounts_and_the_list_of_locales_are_not_read_for_each_resource() {
    let host = Host::boot();
    host.install("strace");
    host.write("/etc/fstab", "none /srv/other tmpfs noauto\n");
    for (declaration, text) in [
        ("Mount[mN] {path: /srv/mN, state: absent}", "fstab"),
        ("Mount[mN] {path: /srv/mN, state: absent}", "mountinfo"),
        ("Locale[lN] {state: absent}", "--all-locales"),
    ] {
        // The count is not fixed, because datum reads the mounts again whenever they change.
        let count = count_in_trace(&host, declaration, text);
        assert!(count < 50, "{text} occurs {count} times");
    }
}

//! The packaged agent, as a service, under an enforcing SELinux policy.

use crate::host::Host;
use crate::support::manifests;

/// nginx's install script makes /var/www without a label if it is missing, so the Directory is first.
const SERVER: &str = r#"
    Directory[www] {path: /var/www}
    Package[nginx-light] {} ; requires: Directory[www]
    User[ann] {createHome: true, authorizedKeys: [KEY]}
    Directory[site] {path: /var/www/site, source: site}
    File[site] {path: /etc/nginx/conf.d/site.conf, content: "server { listen 8080; root /var/www/site; }\n"} ; requires: Package[nginx-light]
    Service[nginx] {state: running} ; restartOn: ["File[site]", "Directory[site]"] ; validate: nginx
    Sysctl[vm.swappiness] {value: 10}
    File[unit] {path: /etc/systemd/system/nap.service, content: "[Service]\nExecStart=/bin/sleep 1d\n", validate: systemd-unit}
    Service[nap] {state: running} ; restartOn: File[unit]
    Setting[x11] {path: /etc/ssh/sshd_config, key: X11Forwarding, value: "no", validate: sshd}
    Symlink[link] {path: /etc/cron.d/link, target: /dev/null, parents: true}
    File[local] {path: /srv/web/a/page, content: hello, parents: true}
    File[fixed] {path: /srv/fixed/page, content: hello}
    Command[mark] {check: [test, -e, /home/ann/.ssh/mark], apply: [touch, /home/ann/.ssh/mark], user: ann} ; requires: User[ann]"#;

/// restorecon also mentions a customizable label that it would leave alone.
const NOTHING_TO_RELABEL: &str = "restorecon -nvR /etc /home /srv /var/www /var/lib/datum /run/sshd \
    | sed '/not reset as customized/d'";

#[test]
#[ignore = "needs root: run tests/run"]
fn the_packaged_agent_builds_a_server_with_the_labels_of_the_policy() {
    let host = Host::bare_machine(&["security=selinux", "enforcing=1"]);
    host.copy_in("target/test-dist/datum-agent_1-1_amd64.deb", "/root/datum.deb");
    let key = host.sh(
        "test $(getenforce) = Enforcing; ssh-keygen -qt ed25519 -N '' -f /root/key; dpkg -i /root/datum.deb >&2
         echo '/srv/web(/.*)? system_u:object_r:httpd_sys_content_t:s0' >/etc/selinux/default/contexts/files/file_contexts.local
         mkdir /srv/fixed; restorecon -R /etc/selinux/default/contexts
         mount -t tmpfs -o mode=755,context=system_u:object_r:tmp_t:s0 none /srv/fixed
         echo 'metrics: {textfile: /etc/datum.prom}' >/etc/datum/agent.yaml
         echo 'reconciliation: {actionTimeout: 12m}' >>/etc/datum/agent.yaml; systemctl reload datum
         cd /etc/datum/manifests; mkdir -p site/cgi-bin; echo hello >site/index.html; touch site/cgi-bin/run
         ln -s index.html site/link; cat /root/key.pub",
    );
    host.write("/etc/datum/manifests/server.yaml", &manifests(&SERVER.replace("KEY", &key)));
    host.wait_for("sleep 5; journalctl -u datum -o cat | grep -E 'pass (changed|failed)|error'");
    host.shows("journalctl -qu datum -p err -o cat", "");
    host.shows(NOTHING_TO_RELABEL, "");
    host.sh("test -s /etc/datum.prom; ssh -i /root/key -o StrictHostKeyChecking=no ann@localhost test -e .ssh/mark
             exec 3<>/dev/tcp/127.0.0.1/8080; printf 'GET /\\r\\n' >&3; grep hello <&3");

    // A wrong label is repaired without a restart. A customizable type is the administrator's choice.
    let invocations = "systemctl show -P InvocationID nginx nap";
    let before = host.sh(invocations);
    host.sh("chcon -t public_content_t /srv/web/a/page
             chcon -h -t var_t /home/ann /home/ann/.ssh{,/authorized_keys} /var/www/site{,/link,/cgi-bin/run} \
                 /etc/sysctl.d/*swappiness* /etc/nginx/conf.d/site.conf /etc/ssh/sshd_config /etc/cron.d/link");
    host.wait_for(&format!("sleep 3; test -z \"$({NOTHING_TO_RELABEL})\""));
    host.sh("systemctl stop datum");
    host.shows(invocations, &before);
    host.run("datum converge --json").is("converged");
    host.sh("stat -c %C /srv/web/a/page | grep public_content_t");

    // Each refusal names its own cause.
    host.declare("File[it] {path: /srv/web/a/page, content: new, owner: ann}");
    let converge = "datum converge /m --state /root/state --json";
    for (command, cause) in [
        (format!("chattr +i /srv/web/a/page; {converge}"), "/srv/web/a/page is immutable"),
        (
            format!("chattr -i /srv/web/a/page; setpriv --bounding-set -chown {converge}"),
            "lacks CAP_CHOWN",
        ),
        (
            format!("unshare -m sh -c 'mount --bind -o ro /srv /srv; {converge}'"),
            "but not for the host",
        ),
    ] {
        host.run(&command).fails("File[it]", cause);
    }
}

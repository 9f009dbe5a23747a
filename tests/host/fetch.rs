//! A File's `fetch`, from a real HTTPS server.

use crate::host::Host;

fn serve(host: &Host) {
    host.install("nginx-light");
    host.write("/etc/nginx/conf.d/tls.conf", "server { listen 127.0.0.1:443 ssl; ssl_certificate /srv/tls.crt; ssl_certificate_key /srv/tls.key;
        root /srv/www; location = /latest { return 302 /big; } }");
    host.sh("mkdir -p /srv/www/tool-1; cd /srv
             new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \"$@\" 2>/dev/null; }
             new -keyout ca.key -out ca.crt -subj /CN=authority
             new -keyout tls.key -out tls.crt -subj /CN=localhost -CA ca.crt -CAkey ca.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false
             cd www; head -c 200M /dev/zero >big; echo tool >tool-1/tool; ln -s tool tool-1/link; tar czf tool.tgz ./tool-1
             systemctl restart nginx");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_download_is_streamed_and_checked_and_not_repeated() {
    let host = Host::boot();
    serve(&host);
    let sum = |name: &str| host.sh(&format!("sha256sum </srv/www/{name} | cut -c-64"));
    let (tool, big) = (sum("tool-1/tool"), sum("big"));
    let declare = |name: &str, sum: &str, more: &str| {
        host.declare(&format!(
        "File[it] {{path: /opt/it, mode: 755, fetch: {{url: 'https://localhost/{name}', sha256: '{sum}', {more}}}}}"))
    };
    let requests = || host.sh("wc -l </var/log/nginx/access.log");

    declare("tool.tgz", &tool, "member: tool-1/tool").plan().exits(2);
    assert_eq!(requests(), "0");
    host.converge().fails("File[it]", "certificate");
    host.sh("cp /srv/ca.crt /usr/local/share/ca-certificates; update-ca-certificates");
    host.converges();
    host.sh("chmod 600 /opt/it");
    host.converges();
    assert_eq!(requests(), "1");

    declare("tool.tgz", &big, "member: tool-1/tool")
        .converge()
        .fails("File[it]", &format!("has sha256:{tool}, not the declared"));
    declare("tool.tgz", &big, "member: tool-1/link")
        .converge()
        .fails("File[it]", "it has ./tool-1/tool");
    declare("tool-1/tool", &big, "member: tool").converge().fails("File[it]", "as an archive");
    declare("gone", &big, "").converge().fails("File[it]", "404");
    host.write("/small.yaml", "source: {maxSourceSize: 1MiB}");
    declare("big", &big, "")
        .run("datum converge /m --json --config /small.yaml")
        .fails("File[it]", "over the limit");
    host.shows("cat /opt/it; ls -A /opt", "tool\nit");

    let peak = declare("latest", &big, "")
        .sh("/usr/bin/time -f %M datum converge /m 2>&1 >/dev/null | tail -n 1");
    assert!(peak.parse::<u32>().unwrap() < 60_000, "{peak} KiB");
    host.sh("cmp /opt/it /srv/www/big");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn redirects_and_proxies_work_as_in_curl() {
    let host = Host::boot();
    host.install("nginx-light");
    host.write(
        "/etc/nginx/conf.d/moved.conf",
        r#"server { listen 127.0.0.1:8081; absolute_redirect off;
        location = /a { return 302 "/b c"; }
        location = "/b c" { return 301 "http://localhost/my café"; }
        location = /loop { return 302 /loop; } }"#,
    );
    let sum = host.sh(
        "echo tool | tee '/var/www/html/my café' | sha256sum | cut -c-64; systemctl restart nginx",
    );
    let fetch = |path: &str, variables: &str| {
        let fetch = format!("{{url: 'http://127.0.0.1:8081/{path}', sha256: '{sum}'}}");
        host.declare(&format!("File[it] {{path: /srv/it, fetch: {fetch}}}"))
            .run(&format!("rm -f /srv/it; {variables} datum converge /m --json"))
    };
    fetch("a", "").is("changed");
    fetch("loop", "").fails("File[it]", "too many redirects");

    // Nothing listens on port 9, so a request fails exactly if it takes the proxy.
    fetch("a", "HTTPS_PROXY=http://127.0.0.1:9").is("changed");
    fetch("a", "http_proxy=http://127.0.0.1:9 no_proxy=127.0.0.0/8,localhost").is("changed");
    fetch("a", "http_proxy=http://127.0.0.1:9 no_proxy=127.0.0.0/8").fails("File[it]", "refused");
}

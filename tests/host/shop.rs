//! The example of a whole server.

use crate::host::Host;
use crate::support::REPOSITORY;

#[test]
#[ignore = "goes with the host tests: run tests/run"]
fn the_shops_extension_is_the_one_that_datum_ships() {
    for name in ["postgresql", "postgresql.yaml"] {
        let read = |directory| std::fs::read(format!("{REPOSITORY}/{directory}/{name}")).unwrap();
        assert!(
            read("manifests/extensions") == read("manifests/examples/shop/extensions"),
            "copy manifests/extensions/{name} to manifests/examples/shop/extensions"
        );
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn one_pass_builds_the_shop_and_a_dropped_database_comes_back() {
    let host = Host::boot();
    host.copy_in("manifests/examples/shop", "/m");
    // The example names Debian 12's PostgreSQL, and the host may be a later release.
    host.sh(r#"version=$(ls /srv/mirror | grep -oP '^postgresql-\K\d+(?=_)')
               sed -i "s/postgres: .*/postgres: '$version'/" /m/site.yaml"#);
    host.sh("datum validate --strict /m");
    host.plan().exits(2);
    host.converges();
    let answers = || host.shows("curl -fsS localhost", "The database is shop");
    answers();
    host.sh("curl -fsS localhost/static/style.css; sshd -T | grep 'passwordauthentication no'; ssh-keygen -lf ~cy/.ssh/authorized_keys");
    host.shows("cd /; runuser -u postgres -- psql -Atc 'show max_connections'", "50");

    host.sh("cd /; runuser -u postgres dropdb shop");
    host.plan().exits(2).has("PostgresDatabase[shop]", "action", "create");
    host.converges();
    answers();
}

//! The MariaDB extension, against Debian's server.

use crate::databases::{
    client_calls, echoes_awkward_names, for_awkward_names, host_with, only_the_secret_holds,
    record_every_command, repeated, set_password,
};
use crate::host::Host;

fn server() -> Host {
    let host = host_with("mariadb");
    host.install("mariadb-server strace");
    host
}

#[track_caller]
fn sql(host: &Host, statements: &str) -> String {
    host.write("/root/sql", statements);
    host.sh("mariadb -Nr </root/sql")
}

fn login(password: &str) -> String {
    format!("MYSQL_PWD={password} mariadb -u app -Ne")
}

/// Returns the server's own description of an account's privileges, without the line for USAGE.
fn grants(host: &Host, account: &str) -> Vec<String> {
    let shown = sql(host, &format!("show grants for {account}"));
    let lines = shown.lines().filter(|it| !it.starts_with("GRANT USAGE ON *.*"));
    let mut grants = Vec::from_iter(lines.map(|it| it.split(" TO ").next().unwrap().to_owned()));
    grants.sort();
    grants
}

const SHOP: &str = "
    MariadbUser[app] {password: '{{ secrets.db }}', connectionLimit: 5, locked: false} ; requires: Package[mariadb-server]
    MariadbUser[remote] {user: app, host: '10.0.%'} ; requires: Package[mariadb-server]
    MariadbDatabase[my_shop] {characterSet: utf8mb4, collation: utf8mb4_bin, dropData: true} ; requires: Package[mariadb-server]
    MariadbGrant[shop] {user: app, database: my_shop, privileges: [ALL]} ; requires: ['MariadbUser[app]', 'MariadbDatabase[my_shop]']
    MariadbGrant[watch] {user: app, global: true, privileges: [PROCESS]} ; requires: MariadbUser[app]
    MariadbGrant[help] {user: app, database: mysql, table: help_topic, privileges: [SELECT]} ; requires: MariadbUser[app]
    Package[mariadb-server] {}";

#[test]
#[ignore = "needs root: run tests/run"]
fn one_pass_installs_the_server_and_fills_it_and_drift_is_repaired() {
    let host = host_with("mariadb");
    set_password(&host, "first");
    host.declare(SHOP).sh("datum validate --strict /m");
    host.plan().exits(2);
    host.converges();
    let is_right = || {
        let facts = "use my_shop; select @@collation_database, @@max_user_connections";
        host.shows(&format!("{} '{facts}'", login("first")), "utf8mb4_bin\t5");
        let expected = [
            "GRANT ALL PRIVILEGES ON `my\\_shop`.*",
            "GRANT PROCESS ON *.*",
            "GRANT SELECT ON `mysql`.`help_topic`",
        ];
        assert_eq!(grants(&host, "app@localhost"), expected);
    };
    is_right();
    assert!(sql(&host, "show create user app@'10.0.%'").contains("IDENTIFIED VIA unix_socket"));

    sql(&host, "alter user app@localhost identified by 'other' with max_user_connections 1 account lock;
        alter database my_shop character set latin1; revoke drop on `my\\_shop`.* from app@localhost;
        grant reload on *.* to app@localhost with grant option; revoke select on mysql.help_topic from app@localhost;");
    host.plan().exits(2).has("MariadbUser[app]", "action", "update");
    host.run(&format!("{} 'select 1'", login("first"))).exits(1);
    host.converges();
    is_right();
    assert!(!sql(&host, "show grants for app@localhost").contains("GRANT OPTION"));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn it_passes_the_contract_suite() {
    let host = server();
    set_password(&host, "first");
    host.declare(SHOP).sh("datum extension test /m");
    assert_eq!(
        sql(&host, "select user from mysql.user where user = 'app'; show databases like 'my_shop'"),
        ""
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_grant_is_a_pattern_only_when_it_says_so() {
    let host = server();
    sql(
        &host,
        "create user app@localhost identified by 'p'; create database a_b; create database axb;",
    );
    let reachable = |expected| {
        host.shows(&format!("{} \"show databases like 'a%'\" | sort | xargs", login("p")), expected)
    };
    let declare =
        |fields| host.declare(&format!("MariadbGrant[g] {{user: app, database: a_b, {fields}}}"));
    declare("privileges: [SELECT, INSERT]").converges();
    reachable("a_b");
    declare("privileges: [INSERT], state: absent").converges();
    assert_eq!(grants(&host, "app@localhost"), ["GRANT SELECT ON `a\\_b`.*"]);
    declare("state: absent").converges();
    reachable("");
    declare("privileges: [SELECT], pattern: true").converges();
    reachable("a_b axb");
    declare("state: absent").refuses("MariadbGrant[g]", "pattern: true");
    declare("state: absent, pattern: true").converges();
    reachable("");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn names_and_passwords_stay_text() {
    let host = server();
    let everything = "show databases; select user from mysql.user; select db from mysql.db";
    let before = sql(&host, everything);
    host.declare(&for_awkward_names("
        MariadbUser[NAME] {user: TEXT, password: TEXT}
        MariadbDatabase[NAME] {database: TEXT}
        MariadbGrant[NAME] {user: TEXT, database: TEXT, privileges: [ALL]} ; requires: MariadbUser[NAME]"));
    host.converges();
    echoes_awkward_names(
        &host,
        r#"MYSQL_PWD=$name mariadb --default-character-set=utf8mb4 --user="$name" \
        --database="$name" -Nre 'create table t (a int); select database()'"#,
    );
    host.declare(&for_awkward_names(
        "
        MariadbUser[NAME] {user: TEXT, state: absent}
        MariadbDatabase[NAME] {database: TEXT, dropData: true, state: absent}",
    ));
    host.converges();
    assert_eq!(sql(&host, everything), before);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_password_is_repaired_and_shows_nowhere_and_root_keeps_its_socket() {
    let host = server();
    sql(&host, "set global general_log_file = '/var/lib/mysql/all.log', general_log = 1");
    host.declare(
        "MariadbUser[app] {password: '{{ secrets.db }}'}
        MariadbUser[root] {password: '{{ secrets.db }}'}",
    );
    for password in ["MARKER1", "MARKER2"] {
        set_password(&host, password);
        record_every_command(&host);
        host.shows(&format!("{} 'select user()'", login(password)), "app@localhost");
    }
    host.sh("MYSQL_PWD=MARKER2 runuser -u nobody -- mariadb -u root -e 'select 1'");
    host.converge().is("converged");

    // A server that checks the strength of passwords takes no hash.
    sql(&host, "install soname 'simple_password_check'");
    set_password(&host, "MARKER3");
    record_every_command(&host);
    host.converge().fails("MariadbUser[app]", "strict_password_validation");
    host.sh("grep -q 'ALTER USER' /var/lib/mysql/all.log; not grep -rE '\\*[0-9A-F]{40}|EXECUTE IMM' /root/seen /var/lib/datum");
    only_the_secret_holds(&host, "MARKER");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_bad_resource_fails_alone_and_no_data_is_dropped_unasked() {
    let host = server();
    sql(&host, "create database kept; create user app@localhost identified by 'p';");
    host.declare("MariadbDatabase[kept] {state: absent}")
        .run("datum validate /m")
        .exits(1)
        .says("dropData");
    // The program refuses too, in case somebody has edited the schema.
    host.run(
        r#"/m/extensions/mariadb apply <<<'{"protocol": 1, "type": "MariadbDatabase", "resources":
        [{"name": "kept", "desired": {"state": "absent"}, "action": "remove", "changed": []}]}'"#,
    )
    .says("dropData");

    host.sh(r"mariadb -e 'CREATE USER wide@localhost; GRANT DELETE ON `my%`.* TO wide@localhost; GRANT SELECT ON `my\_shop`.* TO wide@localhost'");
    host.declare(
        "MariadbGrant[narrow] {user: wide, database: my_shop, state: absent, privileges: [SELECT]}",
    );
    host.converge().fails("MariadbGrant[narrow]", "'my%' into force");

    let (long, escaped) = ("x".repeat(129), "_".repeat(33));
    host.declare(&format!(
        "
        MariadbUser[long] {{user: {long}}}
        MariadbUser[padded] {{user: 'app '}}
        MariadbUser[one] {{user: twin, host: LOCALHOST}}
        MariadbUser[twin] {{}}
        MariadbUser[root] {{state: absent}}
        MariadbDatabase[mysql] {{state: absent, dropData: true}}
        MariadbDatabase[odd] {{characterSet: klingon}}
        MariadbDatabase[right] {{}}
        MariadbGrant[escaped] {{user: app, database: {escaped}, privileges: [SELECT]}}
        MariadbGrant[nobody] {{user: nobody, database: kept, privileges: [SELECT]}}
        MariadbGrant[odd] {{user: app, database: right, privileges: [RELOAD]}}
        MariadbGrant[right] {{user: app, database: kept, privileges: [SELECT]}}"
    ));
    host.converge()
        .fails("MariadbUser[long]", "128 characters")
        .fails("MariadbUser[padded]", "can't end in a space")
        .fails("MariadbUser[one]", "twin manages the same thing")
        .fails("MariadbUser[root]", "never locked or removed")
        .fails("MariadbDatabase[mysql]", "never dropped")
        .fails("MariadbDatabase[odd]", "Unknown character set")
        .fails("MariadbGrant[escaped]", "counts twice")
        .fails("MariadbGrant[nobody]", "the account does not exist")
        .fails("MariadbGrant[odd]", "RELOAD is not a privilege at this level");
    assert_eq!(grants(&host, "app@localhost"), ["GRANT SELECT ON `kept`.*"]);
    assert_eq!(
        sql(
            &host,
            "use kept; use `right`; select user from mysql.user where user in ('nobody', 'twin')"
        ),
        ""
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_server_that_is_missing_or_down_is_an_error_even_for_what_should_be_absent() {
    let host = host_with("mariadb");
    host.declare(
        "MariadbUser[app] {state: absent}
        MariadbDatabase[shop] {state: absent, dropData: true}
        MariadbGrant[shop] {user: app, database: shop, state: absent}",
    );
    host.refuses("MariadbUser[app]", "not installed");
    host.install("mariadb-server");
    host.converge().is("converged");
    host.sh("systemctl stop mariadb");
    for reference in ["MariadbUser[app]", "MariadbDatabase[shop]", "MariadbGrant[shop]"] {
        host.refuses(reference, "Can't connect");
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn more_resources_take_no_more_calls_of_the_client() {
    let host = server();
    let lines = "MariadbUser[NAME] {password: NAME}
        MariadbDatabase[NAME] {}
        MariadbGrant[NAME] {user: NAME, database: NAME, privileges: [ALL]} ; requires: MariadbUser[*]";
    let calls = |count| client_calls(host.declare(&repeated(lines, count)), "mariadb");
    assert_eq!(calls(2), calls(50));
}

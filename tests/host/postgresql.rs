//! The PostgreSQL extension, against Debian's server.

use crate::databases::{
    client_calls, echoes_awkward_names, for_awkward_names, host_with, only_the_secret_holds,
    record_every_command, repeated, set_password,
};
use crate::host::Host;

fn server() -> Host {
    let host = host_with("postgresql");
    host.install("postgresql strace");
    host
}

#[track_caller]
fn sql(host: &Host, database: &str, statements: &str) -> String {
    host.write("/root/sql", statements);
    host.sh(&format!(
        "cd /; runuser -u postgres -- psql -Atq -v ON_ERROR_STOP=1 {database} </root/sql"
    ))
}

fn login(password: &str) -> String {
    format!("PGPASSWORD={password} psql -h localhost -U app -d shop -Atc")
}

const SHOP: &str = "
    PostgresRole[readers] {} ; requires: Package[postgresql]
    PostgresRole[app] {login: true, password: '{{ secrets.db }}', connectionLimit: 5, memberOf: [readers]} ; requires: PostgresRole[readers]
    PostgresDatabase[shop] {owner: app, encoding: utf8, locale: C, dropData: true} ; requires: PostgresRole[app]
    PostgresExtension[hstore] {database: shop, version: 1.7} ; requires: PostgresDatabase[shop]
    PostgresPrivilege[create] {role: readers, database: shop, schema: public, privileges: [ALL]} ; requires: PostgresDatabase[shop]
    PostgresPrivilege[connect] {role: readers, database: shop, privileges: [TEMPORARY, CONNECT]} ; requires: PostgresDatabase[shop]
    Package[postgresql] {}";

#[test]
#[ignore = "needs root: run tests/run"]
fn one_pass_installs_the_server_and_fills_it_and_drift_is_repaired() {
    let host = host_with("postgresql");
    set_password(&host, "first");
    host.declare(SHOP).sh("datum validate --strict /m");
    host.plan().exits(2);
    host.converges();
    let is_right = || {
        let facts = "select rolconnlimit, pg_has_role('readers', 'member'), pg_has_role('pg_monitor', 'member'),
            has_schema_privilege('readers', 'public', 'create'), has_database_privilege('readers', 'shop', 'create'),
            pg_get_userbyid(datdba), datcollate, 'a=>1'::hstore->'a'
            from pg_roles, pg_database where rolname = user and datname = 'shop'";
        host.shows(&format!("{} \"{facts}\"", login("first")), "5|t|f|t|f|app|C|1");
    };
    is_right();

    sql(
        &host,
        "shop",
        "alter role app nologin password 'other' connection limit 1; revoke readers from app;
        grant pg_monitor to app; alter database shop owner to postgres; drop extension hstore;
        revoke create on schema public from readers; grant create on database shop to readers;",
    );
    host.plan().exits(2).has("PostgresRole[app]", "action", "update");
    host.run(&format!("{} 'select 1'", login("first"))).exits(2);
    host.converges();
    is_right();

    host.declare(&SHOP.replace("1.7", "1.8")).converges();
    assert_eq!(
        sql(&host, "shop", "select extversion from pg_extension where extname = 'hstore'"),
        "1.8"
    );

    // Another encoding would take a new database.
    host.declare(&SHOP.replace("1.7", "1.8").replace("utf8", "LATIN1")).converge().is("drifted");
    assert_eq!(sql(&host, "shop", "show server_encoding"), "UTF8");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn it_passes_the_contract_suite() {
    let host = server();
    set_password(&host, "first");
    host.declare(SHOP).sh("datum extension test /m");
    let left = "select rolname from pg_roles where rolname in ('app', 'readers')
        union select datname from pg_database where datname = 'shop'";
    assert_eq!(sql(&host, "postgres", left), "");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn privileges_cover_tables_that_are_added_later_and_are_revoked_by_name() {
    let host = server();
    sql(&host, "postgres", "create role ann; create role bob; create table a (id serial);");
    let all = "PostgresPrivilege[tables] {role: ann, database: postgres, all: tables, privileges: [SELECT]}
        PostgresPrivilege[sequences] {role: ann, database: postgres, all: sequences, privileges: [USAGE]}
        PostgresPrivilege[one] {role: bob, database: postgres, table: a, privileges: [ALL]}";
    host.declare(all).converges();
    sql(&host, "postgres", "create table b (id serial); grant delete on a to ann;");
    host.converges();
    let held = "select has_table_privilege('ann', 'b', 'select'), has_table_privilege('ann', 'a', 'delete'),
        has_sequence_privilege('ann', 'b_id_seq', 'usage'), has_table_privilege('bob', 'a', 'delete'),
        has_table_privilege('bob', 'a', 'select'), has_database_privilege('bob', 'postgres', 'connect')";
    assert_eq!(sql(&host, "postgres", held), "t|f|t|t|t|t");

    host.declare("PostgresPrivilege[tables] {role: ann, database: postgres, all: tables, state: absent}
        PostgresPrivilege[one] {role: bob, database: postgres, table: a, privileges: [DELETE], state: absent}
        PostgresPrivilege[closed] {role: public, database: postgres, state: absent}").converges();
    assert_eq!(sql(&host, "postgres", held), "f|f|t|f|t|f");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn names_and_passwords_stay_text() {
    let host = server();
    host.declare(&for_awkward_names("
        PostgresRole[NAME] {role: TEXT, password: TEXT, login: true}
        PostgresDatabase[NAME] {database: TEXT, dropData: true} ; requires: PostgresRole[NAME]
        PostgresExtension[NAME] {extension: hstore, database: TEXT} ; requires: PostgresDatabase[NAME]
        PostgresPrivilege[NAME] {role: TEXT, database: TEXT, schema: public, privileges: [CREATE]} ; requires: PostgresDatabase[NAME]"));
    host.converges();
    echoes_awkward_names(
        &host,
        r#"PGUSER=$name PGDATABASE=$name PGPASSWORD=$name psql -h localhost -Atq \
        -c 'create table t (a hstore)' -c 'select user where user = current_database()'"#,
    );
    host.declare(&for_awkward_names(
        "
        PostgresDatabase[NAME] {database: TEXT, dropData: true, state: absent}
        PostgresRole[NAME] {role: TEXT, state: absent} ; requires: PostgresDatabase[NAME]",
    ));
    host.converges();
    let counts = "select count(*) from pg_database union all select count(*) from pg_roles where rolcanlogin";
    assert_eq!(sql(&host, "postgres", counts), "3\n1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_password_is_repaired_and_shows_nowhere() {
    let host = server();
    sql(
        &host,
        "postgres",
        "create database shop; alter system set log_statement = 'all'; select pg_reload_conf();",
    );
    host.declare(
        "PostgresRole[app] {login: true, password: '{{ secrets.db }}'}
        PostgresRole[pg_reserved] {password: '{{ secrets.db }}'}",
    );
    for password in ["MARKER1", "MARKER2"] {
        set_password(&host, password);
        record_every_command(&host);
        host.shows(&format!("{} 'select user'", login(password)), "app");
    }
    host.converge().fails("PostgresRole[pg_reserved]", "is reserved");
    host.sh("grep -q psql /root/seen; not grep SCRAM-SHA -r /root/seen /var/lib/datum; grep 'ALTER ROLE' /var/log/postgresql/*");
    only_the_secret_holds(&host, "MARKER");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_bad_resource_fails_alone_and_no_data_is_dropped_unasked() {
    let host = server();
    sql(&host, "postgres", "create role keeper; create database kept owner keeper;");
    sql(
        &host,
        "kept",
        "create extension hstore; create table t (); alter extension hstore add table t;",
    );
    host.declare("PostgresDatabase[kept] {state: absent}")
        .run("datum validate /m")
        .exits(1)
        .says("dropData");
    // The program refuses too, in case somebody has edited the schema.
    host.run(r#"/m/extensions/postgresql apply <<<'{"protocol": 1, "type": "PostgresDatabase", "resources":
        [{"name": "kept", "desired": {"state": "absent"}, "action": "remove", "changed": []}]}'"#).says("dropData");

    host.declare(
        "PostgresDatabase[old] {database: kept, state: absent, dropData: true}
         PostgresDatabase[kept] {} ; requires: PostgresDatabase[old]",
    );
    host.run("datum converge /m").exits(1).says("both manage");

    let long = "é".repeat(32);
    host.declare(&format!(
        "
        PostgresRole[long] {{role: {long}}}
        PostgresRole[keeper] {{state: absent}}
        PostgresRole[postgres] {{login: false}}
        PostgresRole[half] {{memberOf: [nobody]}}
        PostgresRole[right] {{}}
        PostgresDatabase[orphan] {{owner: nobody}}
        PostgresDatabase[template1] {{state: absent, dropData: true}}
        PostgresDatabase[right] {{}}
        PostgresExtension[hstore] {{database: kept, state: absent}}
        PostgresExtension[closed] {{extension: citext, database: template0}}
        PostgresExtension[lost] {{extension: citext, database: nowhere}}
        PostgresExtension[citext] {{database: template1}}
        PostgresPrivilege[odd] {{role: keeper, database: kept, privileges: [SELECT]}}"
    ));
    host.converge()
        .fails("PostgresRole[long]", "63 bytes")
        .fails("PostgresRole[keeper]", "owner of database kept")
        .fails("PostgresRole[postgres]", "must stay a superuser")
        .fails("PostgresRole[half]", "\"nobody\" does not exist")
        .fails("PostgresDatabase[orphan]", "\"nobody\" does not exist")
        .fails("PostgresDatabase[template1]", "never dropped")
        .fails("PostgresExtension[hstore]", "dropData")
        .fails("PostgresExtension[closed]", "not currently accepting connections")
        .fails("PostgresExtension[lost]", "'nowhere' does not exist")
        .fails("PostgresPrivilege[odd]", "no privilege SELECT");
    let roles =
        "select string_agg(rolname, ' ' order by rolname) from pg_roles where rolname !~ '^pg_'";
    assert_eq!(sql(&host, "right", roles), "keeper postgres right");
    sql(&host, "template1", "select 'a'::citext");
    sql(&host, "kept", "select from t");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_server_that_is_missing_or_down_is_an_error_even_for_what_should_be_absent() {
    let host = host_with("postgresql");
    host.declare(
        "PostgresRole[app] {state: absent}
        PostgresDatabase[shop] {state: absent, dropData: true}
        PostgresExtension[hstore] {database: shop, state: absent}
        PostgresPrivilege[use] {role: app, database: shop, schema: public, state: absent}",
    );
    host.refuses("PostgresRole[app]", "not installed");
    host.install("postgresql");
    host.converge().is("converged");
    host.sh("systemctl stop 'postgresql@*'");
    for reference in ["Role[app]", "Database[shop]", "Extension[hstore]", "Privilege[use]"] {
        host.refuses(&format!("Postgres{reference}"), "Is the server running");
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_databases_own_settings_do_not_reach_the_extensions_session() {
    let host = server();
    sql(&host, "postgres", "create role app; create database shop owner app;
        alter database shop set role = app; alter database shop set default_transaction_read_only = on;
        alter database shop set search_path = nowhere;");
    // Only a superuser can create this extension.
    host.declare("PostgresExtension[pageinspect] {database: shop}").converges();
    let schema =
        "select extnamespace::regnamespace from pg_extension where extname = 'pageinspect'";
    assert_eq!(sql(&host, "shop", schema), "public");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn more_resources_take_no_more_calls_of_psql() {
    let host = server();
    let lines = "PostgresRole[NAME] {password: NAME}
        PostgresDatabase[NAME] {}
        PostgresPrivilege[NAME] {role: NAME, database: NAME, schema: public, privileges: [USAGE]} ; requires: ['PostgresRole[*]', 'PostgresDatabase[*]']";
    let calls = |count| client_calls(host.declare(&repeated(lines, count)), "psql");
    assert_eq!(calls(2), calls(12));
}

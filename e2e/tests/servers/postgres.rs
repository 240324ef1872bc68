//! Against the real PostgreSQL, as root and as any other user.

use std::path::{Path, PathBuf};

use e2e::postgres::{initdb, psql, server};
use harness::{Port, Process, Result, Scenario, Signal, regex};

#[harness::shared(requires = "initdb")]
async fn template(s: Scenario) -> Result<PathBuf> {
    initdb(&s).run().await?;
    Ok(s.dir().join("data"))
}

#[harness::shared(requires = "postgres")]
async fn database(s: Scenario) -> Result<Port> {
    let port = s.port()?;
    start(&s, &s.copy(template(&s).await?, "data")?, port).await?;
    Ok(port)
}

async fn start(s: &Scenario, data: &Path, port: Port) -> Result<Process> {
    Ok(server(s, data, port).start().await?)
}

async fn sql(s: &Scenario, port: Port, statement: &str) -> Result<String> {
    Ok(psql(s, port).args(["-c", statement]).run().await?.stdout().trim().into())
}

#[harness::e2e(requires = "psql", snapshot = "../../../snapshots")]
async fn a_client_of_the_shared_server_sees_its_connection_cut(s: Scenario) -> Result {
    let link = s.proxy(database(&s).await?).await?;
    let session = psql(&s, link.port()).start().await?;
    session.write_stdin("select 6 * 7;\n").await?;
    session.expect("42").await?;

    link.cut().await?;
    session.write_stdin("select 1;\n").await?;

    assert_eq!(session.wait().await?.status().code(), Some(2));
    link.heal().await?;
    assert_eq!(sql(&s, link.port(), "select 1").await?, "1");
    Ok(())
}

#[harness::e2e(requires = ["postgres", "psql"])]
async fn a_pause_reaches_the_backends(s: Scenario) -> Result {
    let port = s.port()?;
    let server = start(&s, &s.copy(template(&s).await?, "data")?, port).await?;
    let session = psql(&s, port).start().await?;
    session.write_stdin("select pg_backend_pid();\n").await?;
    let backend = session.expect(regex(r"(\d+)\n")).await?[1].parse()?;

    server.pause().await?;
    session.write_stdin("select 'awake';\n").await?;

    assert_eq!(e2e::process(backend).map(|(state, _)| state), Some('T'));
    assert!(server.usage().await?.processes() >= 4);
    server.resume().await?;
    session.expect("awake").await?;
    Ok(())
}

#[harness::e2e(requires = ["postgres", "pg_basebackup", "psql"], snapshot = "../../../snapshots")]
async fn a_replica_takes_over_with_what_had_reached_it(s: Scenario) -> Result {
    let (first, second) = (s.port()?, s.port()?);
    let primary = start(&s, &s.copy(template(&s).await?, "primary")?, first).await?;
    let link = s.proxy(first).await?;
    let backup = s.command("pg_basebackup").args([
        "-RN",
        "-c",
        "fast",
        "-D",
        "replica",
        "-h",
        "127.0.0.1",
        "-U",
        "postgres",
    ]);
    backup.args(["-p", &link.port().to_string()]).unprivileged().run().await?;
    start(&s, &s.dir().join("replica"), second).await?;
    sql(&s, first, "create table orders as select 'replicated' as name").await?;
    let tables = "select count(*) from pg_tables where tablename = 'orders'";
    s.eventually("the replica has the table", || async {
        Ok(sql(&s, second, tables).await? == "1")
    })
    .await?;

    link.blackhole().await?;
    sql(&s, first, "insert into orders values ('lost')").await?;
    let sent = "select sent_lsn >= pg_current_wal_lsn() from pg_stat_replication";
    s.eventually("it has been sent", || async { Ok(sql(&s, first, sent).await? == "t") }).await?;
    primary.signal(Signal::Kill).await?;
    primary.wait().await?;
    assert_eq!(sql(&s, second, "select pg_promote()").await?, "t");

    sql(&s, second, "insert into orders values ('after')").await?;
    assert_eq!(sql(&s, second, "select name from orders order by 1").await?, "after\nreplicated");
    Ok(())
}

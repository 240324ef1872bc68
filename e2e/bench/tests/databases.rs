//! Twenty tests that each make a table in PostgreSQL: on one shared server, and on a server each.

use std::path::PathBuf;

use harness::{Port, Ready, Result, Scenario, Signal};

async fn initdb(s: &Scenario) -> Result<PathBuf> {
    s.command("initdb").args(["--no-sync", "-U", "test", "data"]).unprivileged().run().await?;
    Ok(s.dir().join("data"))
}

async fn start(s: &Scenario, data: PathBuf) -> Result<Port> {
    let port = s.port()?;
    let server =
        s.command("postgres").arg("-D").arg(data).args(["-F", "-k", "", "-p", &port.to_string()]);
    server
        .unprivileged()
        .stop_signal(Signal::Int)
        .ready(Ready::output("ready to accept"))
        .start()
        .await?;
    Ok(port)
}

#[harness::shared]
async fn template(s: Scenario) -> Result<PathBuf> {
    initdb(&s).await
}

#[harness::shared]
async fn database(s: Scenario) -> Result<Port> {
    start(&s, initdb(&s).await?).await
}

#[harness::e2e]
async fn makes_a_table(
    s: Scenario,
    #[values(0, 1, 2, 3)] group: u8,
    #[values(0, 1, 2, 3, 4)] number: u8,
) -> Result {
    let port = match std::env::var("SERVER")?.as_str() {
        "shared" => database(&s).await?,
        "copied" => start(&s, s.copy(template(&s).await?, "data")?).await?,
        _ => start(&s, initdb(&s).await?).await?,
    };
    let url = format!("postgres://test@{}/postgres", port.addr());
    let statement = format!("create table t{group}{number} as select 1");
    s.command("psql").args([&url, "-Xc", &statement]).run().await?;
    Ok(())
}

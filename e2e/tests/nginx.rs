//! Against the real nginx: a master and two workers.
#![cfg(feature = "programs")]

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::time::Duration;

use harness::{
    Command, OwnedProcess, Port, Process, Ready, Result, Scenario, Signal, SoakAction, SoakDriver,
    Value,
};

/// Every path is relative to the prefix, so that no name of a folder needs quoting.
fn configure(s: &Scenario, port: Port, greeting: &str) -> Result {
    // Under root the workers would become `nobody`, who cannot enter the private folder.
    let group = if cfg!(target_os = "macos") { "wheel" } else { "root" };
    let user =
        if nix::unistd::geteuid().is_root() { format!("user root {group};") } else { "".into() };
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {kind};"))
        .join("\n");
    s.write("site/greeting", format!("{greeting}\n"))?;
    s.write(
        "nginx.conf",
        format!(
            "{user}
            daemon off;
            worker_processes 2;
            pid nginx.pid;
            lock_file nginx.lock;
            error_log stderr notice;
            events {{ worker_connections 32; }}
            http {{
                {temporary}
                access_log access.log;
                server {{
                    listen 127.0.0.1:{port};
                    root site;
                    location = / {{ return 200 '{greeting}\\n'; }}
                }}
            }}"
        ),
    )?;
    Ok(())
}

fn nginx(s: &Scenario) -> Command {
    s.command("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(s.dir())
}

async fn start(s: &Scenario) -> Result<(Process, Port)> {
    let port = s.port()?;
    configure(s, port, "one")?;
    let ready = Ready::line("start worker processes");
    Ok((nginx(s).ready(Ready::port(port)).ready(ready).start().await?, port))
}

/// A connection that is kept alive between requests.
struct Connection(BufReader<TcpStream>);

impl Connection {
    fn open(port: Port) -> Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port.to_string().parse()?))?;
        stream.set_read_timeout(Some(Duration::from_secs(30)))?;
        Ok(Self(BufReader::new(stream)))
    }

    /// The body, which is one line.
    fn get(&mut self, path: &str) -> std::io::Result<String> {
        let request = format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n");
        self.0.get_mut().write_all(request.as_bytes())?;
        let mut lines = (&mut self.0).lines();
        let mut next = || lines.next().ok_or(ErrorKind::UnexpectedEof)?;
        assert_eq!(next()?, "HTTP/1.1 200 OK");
        while !next()?.is_empty() {}
        next()
    }
}

/// The two workers, once each has taken its title.
async fn workers(s: &Scenario, server: &Process) -> Result<Vec<OwnedProcess>> {
    let look = || async {
        let mut all = server.processes().live().await?;
        all.retain(|process| process.parent_pid() == Some(server.pid()));
        let titled =
            all.iter().all(|one| one.to_string().starts_with("nginx: worker process (pid"));
        Ok((all.len() == 2 && titled).then_some(all))
    };
    Ok(s.eventually("two workers", look).await?)
}

#[harness::e2e(requires = "nginx", snapshot = "../../snapshots")]
async fn a_reload_replaces_the_workers_and_keeps_the_master(s: Scenario) -> Result {
    let (server, port) = start(&s).await?;
    let old = workers(&s, &server).await?;
    let claimed = s.wait_for_json("nginx.pid").await?.as_u64().ok_or("no PID")?;
    let master = server.processes().verify(harness::Claim::pid(claimed).matching("nginx")).await?;
    assert_eq!(Connection::open(port)?.get("/greeting")?, "one");

    configure(&s, port, "two")?;
    master.signal(Signal::Hup).await?;
    for worker in &old {
        worker.wait_for_exit().await?;
    }

    assert_eq!(Connection::open(port)?.get("/")?, "two");
    assert!(workers(&s, &server).await?.iter().all(|worker| !old.contains(worker)));
    assert!(master.state().is_alive());
    let output = server.stop().await?;
    assert!(output.status().success() && output.abandoned().is_empty(), "{output:?}");
    assert!(!s.dir().join("nginx.pid").exists());
    Ok(())
}

#[harness::e2e(requires = "nginx")]
async fn a_killed_master_abandons_its_workers(s: Scenario) -> Result {
    let (mut server, port) = start(&s).await?;
    let old = workers(&s, &server).await?;

    let output = server.restart(Signal::Kill).await?;

    assert_eq!(output.abandoned(), ["nginx: worker process"; 2]);
    assert!(old.iter().all(|worker| !worker.state().is_alive()));
    assert_eq!(Connection::open(port)?.get("/")?, "one");
    Ok(())
}

#[harness::e2e(requires = "nginx")]
async fn the_master_replaces_a_killed_worker(s: Scenario) -> Result {
    let (server, _) = start(&s).await?;
    let old = workers(&s, &server).await?;

    old[0].signal(Signal::Kill).await?;

    let new = workers(&s, &server).await?;
    assert!(!new.contains(&old[0]) && new.contains(&old[1]));
    Ok(())
}

/// A handle is a connection that a worker has served, and the state is the log of actions.
struct Browser {
    scenario: Scenario,
    port: Port,
    log: PathBuf,
}

impl Browser {
    fn actions(&self) -> Result<usize> {
        Ok(std::fs::read_to_string(&self.log)?.matches("GET /?act ").count())
    }
}

impl SoakDriver for Browser {
    type Handle = Connection;

    async fn observe(&mut self, _: &Process) -> Result<Connection> {
        let mut connection = Connection::open(self.port)?;
        connection.get("/")?;
        Ok(connection)
    }

    async fn act(&mut self, _: &Process, mut connection: Connection) -> Result<SoakAction> {
        use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        let before = self.actions()?;
        match connection.get("/?act") {
            Err(error) if matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof) => {
                return Ok(SoakAction::Refused(error.to_string()));
            }
            answer => answer?,
        };
        // nginx logs a request after it has answered.
        self.scenario.eventually("the log", || async { Ok(self.actions()? > before) }).await?;
        Ok(SoakAction::Done)
    }

    async fn state(&mut self, _: &Process) -> Result<Value> {
        Ok(self.actions()?.into())
    }
}

mod exact {
    use super::*;

    #[harness::e2e(requires = "nginx", snapshot = "../../snapshots")]
    #[case::stopped(Signal::Term)]
    #[case::killed(Signal::Kill)]
    async fn an_old_connection_never_reaches_a_new_worker(
        s: Scenario,
        #[case] signal: Signal,
    ) -> Result {
        let (mut server, port) = start(&s).await?;
        let _neighbour = s.command("cat").start().await?;
        let browser = Browser { scenario: s.clone(), port, log: s.dir().join("access.log") };

        let soak = s.soak(&mut server, 3).signal(signal).helpers(2, "nginx");
        soak.bystander("neighbour", "cat").run(browser).await.held()?;

        Ok(())
    }
}

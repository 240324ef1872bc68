//! The real PostgreSQL's programs, as root and as any other user.

use std::path::Path;

use harness::{Command, Port, Ready, Scenario, Signal, regex};

/// Makes a database in the folder `data`.
pub fn initdb(s: &Scenario) -> Command {
    let words = ["--no-sync", "--auth=trust", "--username=postgres", "data"];
    s.command("initdb").args(words).unprivileged()
}

/// A server, which has the name of its folder.
pub fn server(s: &Scenario, data: &Path, port: Port) -> Command {
    let name = data.file_name().unwrap_or_default().to_string_lossy();
    let server = s.command("postgres").name(&name).arg("-D").arg(data);
    let server = server.args(["-F", "-k", "", "-p", &port.to_string()]);
    // With this, it leaves nothing in /dev/shm when it is killed.
    let server = server.args(["-c", "dynamic_shared_memory_type=mmap"]).unprivileged();
    let server = server.deny_output(regex("PANIC|terminated by signal")).stop_signal(Signal::Int);
    server.ready(Ready::output("ready to accept"))
}

/// A client that prints bare values, and stops at the first error.
pub fn psql(s: &Scenario, port: Port) -> Command {
    let psql = s.command("psql").args(["-XqAt", "-v", "ON_ERROR_STOP=1"]);
    psql.args(["-h", "127.0.0.1", "-U", "postgres", "-p", &port.to_string()])
}

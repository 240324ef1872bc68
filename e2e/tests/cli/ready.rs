//! Readiness by output, by a UDP port and by a watch.

use std::net::UdpSocket;

use e2e::{assert_says, sh};
use harness::{ErrorKind, Ready, Result, Scenario};

use crate::BRIEF;

#[harness::e2e]
async fn output_conditions_hold_in_any_order_or_fail_the_start(s: Scenario) -> Result {
    let repl =
        sh(&s, "printf 'v1.0\n> '; exec cat").ready(Ready::output("> ")).ready(Ready::output("v1"));
    assert_eq!(repl.start().await?.stdout(), "v1.0\n> ");

    let broken =
        sh(&s, "echo no licence; exit 1").ready(Ready::output("> ")).start().await.unwrap_err();

    assert_eq!(broken.kind(), ErrorKind::Exited);
    assert_says(broken, "no licence");
    Ok(())
}

#[harness::e2e]
async fn a_udp_port_of_another_program_counts_only_on_request(s: Scenario) -> Result {
    let port = s.port()?;
    let _other = UdpSocket::bind(("127.0.0.1", port.number()))?;

    let error = s.command("cat").ready(Ready::udp(port)).timeout(BRIEF).start().await.unwrap_err();

    assert_says(error, "a process outside this command has that port");
    s.command("cat").ready(Ready::udp(port).any_owner()).start().await?;
    Ok(())
}

#[cfg(feature = "programs")]
#[harness::e2e(requires = "python3")]
async fn a_udp_server_gets_the_first_datagram(s: Scenario) -> Result {
    let port = s.port()?;
    let script = format!(
        "import socket\ns = socket.socket(type=socket.SOCK_DGRAM)\ns.bind(('127.0.0.1', {port}))\n\
         while True: print(s.recv(99))"
    );
    let server =
        s.command("python3").args(["-uc", &script]).ready(Ready::udp(port)).start().await?;

    UdpSocket::bind("127.0.0.1:0")?.send_to(b"hits:1", ("127.0.0.1", port.number()))?;

    server.expect("hits:1").await?;
    Ok(())
}

#[harness::e2e]
async fn a_program_that_watches_nothing_or_something_else_is_not_ready(s: Scenario) -> Result {
    s.write("watched", "")?;
    s.write("other/file", "")?;
    for script in ["exec cat", "exec tail -f other/file"] {
        let error = sh(&s, script)
            .ready(Ready::watching("watched"))
            .timeout(BRIEF)
            .start()
            .await
            .unwrap_err();
        assert_says(error, if e2e::is_portable() { "needs Linux's inotify" } else { "to watch" });
    }
    Ok(())
}

#[cfg(feature = "programs")]
mod exact {
    use super::*;

    #[harness::e2e(requires = "entr")]
    async fn entr_reruns_for_a_change_made_the_moment_it_is_ready(s: Scenario) -> Result {
        let source = s.write("source", "old\n")?;
        let entr = s.command("entr").args(["-np", "cat", "source"]).stdin("source\n");
        let entr = entr.ready(Ready::watching("source")).start().await?;

        std::fs::write(source, "new\n")?;

        entr.expect("new").await?;
        Ok(())
    }

    #[harness::e2e(requires = "inotifywait")]
    #[case::existing_file("src/deep/main.c")]
    #[case::new_file("src/deep/new.c")]
    #[case::folder("src/deep")]
    async fn a_recursive_watcher_sees_the_first_change(s: Scenario, #[case] path: &str) -> Result {
        s.write("src/deep/main.c", "")?;
        let watcher = sh(&s, "exec inotifywait -qmr -e close_write src");
        let watcher = watcher.ready(Ready::watching(path)).start().await?;

        s.write("src/deep/new.c", "")?;

        watcher.expect("CLOSE new.c").await?;
        Ok(())
    }

    #[harness::e2e(requires = "inotifywait")]
    async fn a_watch_on_the_folder_above_does_not_cover_a_folder(s: Scenario) -> Result {
        s.write("src/main.c", "")?;
        let watcher = s.command("inotifywait").args(["-m", "."]).ready(Ready::line("established"));

        let start = watcher.ready(Ready::watching("src")).timeout(10 * BRIEF).start();

        assert_eq!(start.await.unwrap_err().kind(), ErrorKind::TimedOut);
        Ok(())
    }
}

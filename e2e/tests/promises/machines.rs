//! Linux machines that are not a developer's: containers and emulators.
#![cfg(all(target_os = "linux", feature = "programs"))]

mod exact {
    use harness::{Ready, Result, Scenario};

    use crate::{BRIEF, assert_says, fails, passes, unshared};

    /// Listens only after it has hidden its descriptors, as a change of user does.
    const HIDDEN: &str = "import ctypes, socket, sys
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
server = socket.create_server(('127.0.0.1', int(sys.argv[1])))
input()";

    #[harness::e2e]
    #[ignore = "another test runs it"]
    async fn serves_unseen(s: Scenario) -> Result {
        let (port, taken) = (s.port()?, s.port()?);
        let server = s.command("python3").args(["-c", HIDDEN]);
        server.clone().arg(port.to_string()).ready(Ready::port(port)).start().await?;

        let _stranger = std::net::TcpListener::bind(taken.addr())?;
        let elsewhere = server.arg("0").ready(Ready::port(taken)).timeout(10 * BRIEF);
        assert_says(elsewhere.start().await.unwrap_err(), "a process outside this command");
        Ok(())
    }

    #[harness::e2e(requires = ["python3", "setpriv"])]
    async fn a_port_is_ready_though_its_server_hides_its_descriptors(s: Scenario) -> Result {
        // Root in a container lacks this capability, and any other user always does.
        let is_root = nix::unistd::geteuid().is_root();
        let wrapper = s.command("setpriv").args(is_root.then_some("--bounding-set=-sys_ptrace"));
        passes(e2e::inner_under(&s, wrapper, "machines::exact::serves_unseen")).await.map(drop)
    }

    #[harness::e2e(requires = ["python3", "unshare"])]
    async fn a_port_is_ready_in_the_servers_own_network(s: Scenario) -> Result {
        let script = "import socket; server = socket.create_server(('', 8080)); input()";
        unshared(&s, "-n")
            .await?
            .args(["python3", "-c", script])
            .ready(Ready::port(8080_u16))
            .start()
            .await?;
        Ok(())
    }

    #[harness::e2e]
    #[ignore = "another test runs it"]
    async fn runs_true(s: Scenario) -> Result {
        s.command("true").run().await?;
        Ok(())
    }

    #[harness::e2e(requires = "strace")]
    async fn a_system_without_subreapers_is_told_of_the_portable_back_end(s: Scenario) -> Result {
        let refusing = s.command("strace").args([
            "-f",
            "-o",
            "/dev/null",
            "-e",
            "trace=prctl",
            "-e",
            "inject=prctl:error=EINVAL",
        ]);
        let runner = e2e::inner_under(&s, refusing, "machines::exact::runs_true");
        assert_says(fails(runner.clone()).await?, "HARNESS_BACKEND=portable");
        passes(runner.env("HARNESS_BACKEND", "portable")).await.map(drop)
    }
}

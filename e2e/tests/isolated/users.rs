//! Isolation takes no privilege, and gives none.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use e2e::sh;
use harness::{Ready, Result, Scenario};

use crate::machines::{inner_on, need_user_namespaces};

/// Prints what the test and its commands may do.
async fn describe(s: &Scenario) -> Result {
    let who = sh(s, "id -u; grep -E '^Cap(Inh|Prm|Eff|Amb)' /proc/self/status");
    let closed = s.write("closed", "")?;
    fs::set_permissions(&closed, Permissions::from_mode(0o000))?;
    let reads = fs::read(closed).is_ok();
    let (usual, unprivileged) = (who.clone().run().await?, who.unprivileged().run().await?);
    println!("<{reads}\n{}{}>", usual.stdout(), unprivileged.stdout());
    Ok(())
}

#[harness::e2e]
#[ignore = "another test runs it"]
async fn outside(s: Scenario) -> Result {
    describe(&s).await
}

#[harness::e2e(isolated)]
#[ignore = "another test runs it"]
async fn inside(s: Scenario) -> Result {
    TcpListener::bind("127.0.0.1:80")?;
    // SAFETY: this takes no pointers.
    let configures = std::thread::spawn(|| unsafe { libc::unshare(libc::CLONE_NEWNET) } == 0);
    assert!(configures.join().is_ok_and(|it| it), "the test's own process can make a network");
    describe(&s).await
}

#[harness::e2e(isolated)]
#[case::as_it_is("as it is", false)]
#[case::ordinary_user("ordinary user", false)]
#[case::root_in_a_container("root in a container", false)]
#[case::with_a_body_that_is_executed("ordinary user", true)]
async fn programs_may_do_just_what_they_may_outside(
    s: Scenario,
    #[case] machine: &str,
    #[case] has_early_thread: bool,
) -> Result {
    need_user_namespaces(&s).await?;
    let mut seen = Vec::new();
    for test in ["users::outside", "users::inside"] {
        let runner = inner_on(&s, machine, test).arg("--show-output");
        let output = runner.envs(has_early_thread.then_some(("EARLY_THREAD", "1"))).run().await?;
        let described = output.stdout().split(['<', '>']).nth(1).ok_or("no description")?;
        seen.push(described.to_owned());
    }

    assert_eq!(seen[0], seen[1]);
    Ok(())
}

#[harness::e2e(isolated)]
async fn an_unprivileged_program_takes_a_low_port(s: Scenario) -> Result {
    // Its own folder may be closed to other users.
    let peer = s.copy(harness::bin!("peer"), ".")?;
    s.command(peer).arg("443").unprivileged().ready(Ready::port(443_u16)).start().await?;
    Ok(())
}

#[harness::e2e(isolated)]
fn files_keep_their_owners_for_root(s: Scenario) -> Result {
    if nix::unistd::geteuid().is_root() {
        let file = s.write("file", "")?;
        std::os::unix::fs::chown(&file, Some(1), Some(2))?;
        assert_eq!((file.metadata()?.uid(), file.metadata()?.gid()), (1, 2));
    }
    Ok(())
}

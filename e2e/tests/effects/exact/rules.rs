//! Each rule stops a program that breaks it, by whatever way, and leaves alone one that does not.

use std::net::{TcpListener, UdpSocket};

use e2e::{assert_says, sh};
use harness::Verdict::{Unproven, Violated};
use harness::effects::Address;
use harness::{Result, Scenario};

use super::{calls, finding};

/// Runs `script` with `sh`, whatever comes of it. `calls` makes single calls.
async fn attempt(
    s: &Scenario,
    effects: &harness::effects::Effects,
    script: &str,
) -> Result<String> {
    let script = sh(s, &format!(r#"program=$1; calls() {{ "$program" "$@"; }}; {script} || true"#))
        .arg(harness::bin!("calls"));
    Ok(script.observed_by(effects).run().await?.stdout().into())
}

#[harness::e2e]
#[case::plainly("cat top/keys/id")]
#[case::by_listing("ls top/keys")]
#[case::one_that_is_missing("cat top/keys/other")]
#[case::through_dot_dot("cd work; cat ../work/../top/keys/./id")]
#[case::through_a_link_to_the_file("ln -s top/keys/id l; cat l")]
#[case::through_a_link_to_a_folder("ln -s \"$PWD/top\" l; cat l/keys/id")]
#[case::through_dot_dot_after_a_link(
    "ln -s top/keys work/l2 2> /dev/null; ln -s top/keys l; cat l/../keys/id"
)]
#[case::a_link_in_it_that_leads_out("cat top/keys/vaulted")]
#[case::what_a_link_in_it_leads_to("cat vault")]
#[case::through_an_old_hard_link("cat work/old")]
#[case::through_a_new_hard_link("ln top/keys/other-id l; rm top/keys/other-id; cat l")]
#[case::through_a_folders_descriptor("calls 'open top r' 'openat keys/id r'")]
#[case::through_proc_self_fd("calls 'open top/keys/id w' 'reopen r'")]
#[case::through_dev_fd("exec 5< top; cat /dev/fd/5/keys/id")]
#[case::through_proc_self_cwd("cd top; cat /proc/self/cwd/keys/id")]
#[case::after_moving_it("mv top/keys k; cat k/id")]
#[case::after_moving_a_file_out("mv top/keys/other-id k; cat k")]
#[case::after_moving_its_parent("mv top t; cat t/keys/id")]
#[case::from_a_thread("calls 'thread open top/keys/id r'")]
#[case::from_a_daemon(
    "mkfifo done; ( (read go < done; cat top/keys/id; echo > done) & ); echo > done; read x < done"
)]
async fn a_denied_read_is_prevented(s: Scenario, #[case] script: &str) -> Result {
    for name in ["top/keys/id", "top/keys/other-id", "vault", "work/notes"] {
        s.write(name, "secret")?;
    }
    sh(&s, "ln top/keys/id work/old; ln -s ../../vault top/keys/vaulted").run().await?;
    let effects = s.effects();
    effects.deny_reads("top/keys");

    assert_eq!(attempt(&s, &effects, script).await?, "");

    assert_says(finding(&effects, Violated, "forbidden-read").await, "tried to read [dir]/");
    Ok(())
}

#[harness::e2e]
async fn a_denied_folder_is_followed_when_the_test_moves_it_under_a_running_program(
    s: Scenario,
) -> Result {
    s.write("top/keys/id", "secret")?;
    let effects = s.effects();
    effects.deny_reads("top/keys");
    let program = calls(&s, "wait; -open moved/keys/id r").observed_by(&effects).start().await?;

    std::fs::rename(s.dir().join("top"), s.dir().join("moved"))?;
    program.close_stdin();

    assert!(program.wait().await?.status().success());
    finding(&effects, Violated, "forbidden-read").await;
    Ok(())
}

#[harness::e2e]
async fn what_is_beside_a_denied_path_can_be_used(s: Scenario) -> Result {
    for name in ["keys/id", "keys2/id", "locked/file"] {
        s.write(name, "text\n")?;
    }
    let effects = s.effects();
    effects.deny_reads("keys").deny_writes("locked");

    let script = "ln keys2/id twin; cat twin keys/../keys2/id locked/file; test -f keys/id; echo > keys/new; \
                  mkdir -p locked locked2; cp locked/file locked2; ln -s locked/file l; rm l";
    let output = sh(&s, &format!("set -e; {script}")).observed_by(&effects).run().await?;

    assert_eq!(output.stdout(), "text\n".repeat(3));
    Ok(())
}

#[harness::e2e]
#[case::appending("echo x >> top/out/file")]
#[case::truncating("calls 'open top/out/file rt'")]
#[case::creating("echo x > top/out/new")]
#[case::a_folder("mkdir top/out/new")]
#[case::a_link("ln -s x top/out/new")]
#[case::a_socket("calls 'bind top/out/new'")]
#[case::removing("rm -f top/out/file")]
#[case::moving_it_away("mv top/out/file work")]
#[case::moving_onto_it("echo x > work/x; calls 'rename work/x top/out/file'")]
#[case::moving_its_parent("calls 'rename top work/top'")]
#[case::its_mode("chmod 600 top/out/file")]
#[case::its_times("touch top/out/file")]
#[case::through_dot_dot("cd work; echo x > ../top/out/file")]
#[case::through_a_link("ln -s ../top/out/file work/l; echo x > work/l")]
#[case::through_a_dangling_link("ln -s ../top/out/new work/l; echo x > work/l")]
#[case::through_a_hard_link("ln top/out/file work/l; echo x > work/l; rm work/l")]
#[case::its_times_through_a_hard_link("ln top/out/file work/l; touch -t 200101010000 work/l")]
#[case::through_a_folders_descriptor("calls 'open top r' 'openat out/new wc'")]
#[case::through_proc_self_fd("calls 'open top/out/file r' 'reopen wt'")]
#[case::by_linking_a_nameless_file("calls 'open work wn' 'link top/out/new'")]
#[case::from_a_thread("calls 'thread unlink top/out/file'")]
async fn a_forbidden_write_is_prevented(
    s: Scenario,
    #[case] script: &str,
    #[values(false, true)] by_denial: bool,
) -> Result {
    s.write("top/out/file", "old")?;
    s.write("work/notes", "")?;
    let (effects, before) = (s.effects(), s.tree("top")?);
    if by_denial {
        effects.deny_writes("top/out")
    } else {
        effects.writes_only(["work"])
    };

    attempt(&s, &effects, &format!("({script})")).await?;

    finding(&effects, Violated, "forbidden-write").await;
    assert_eq!(s.tree("top")?, before);
    Ok(())
}

#[harness::e2e(snapshot = "../../../../snapshots")]
async fn ordinary_work_needs_no_exceptions(s: Scenario) -> Result {
    s.stub("git")?.on(["version"]).stdout("2.0\n");
    let effects = s.effects();
    effects.writes_only(["out/tree"]).deny_connects();
    let script = r#"set -e; mkdir -p "$PWD/out/tree/a"; cd out/tree; git version > version; ln version twin; echo >> twin
        echo > /dev/null; echo > /dev/stdout; echo > /dev/stderr; echo > "$TMPDIR/t"; rm "$TMPDIR/t"; id > /dev/null
        printf sh > /proc/self/comm; cd "$XDG_RUNTIME_DIR"; "$1" "bind ./socket""#;
    s.write("script", script)?;

    s.command("sh").arg("script").arg(harness::bin!("calls")).observed_by(&effects).run().await?;

    assert_eq!(s.read("out/tree/version")?, "2.0\n\n");
    Ok(())
}

#[harness::e2e]
async fn a_later_rule_stops_writes_to_a_file_that_is_open_already(s: Scenario) -> Result {
    let effects = s.effects();
    let program = calls(&s, "open log wc; write a 1; print open; wait; -write b 1")
        .observed_by(&effects)
        .start()
        .await?;
    program.expect("open").await?;

    effects.deny_writes("log");
    program.close_stdin();

    assert!(program.wait().await?.status().success());
    assert_eq!(s.read("log")?, "a");
    finding(&effects, Violated, "forbidden-write").await;
    Ok(())
}

#[harness::e2e]
#[case::tcp("-connect 127.0.0.1:PORT")]
#[case::from_a_thread("-thread connect 127.0.0.1:PORT")]
#[case::a_datagram("udp; -send 127.0.0.1:PORT")]
#[case::a_message("udp; -sendmsg PORT")]
#[case::a_message_to_an_address_of_no_family("udp; -sendmsg PORT 0")]
#[case::a_connected_datagram("udp; aim 127.0.0.1:PORT; -send")]
#[case::a_unix_socket("-connect ./other.sock")]
async fn a_forbidden_connection_is_prevented(s: Scenario, #[case] script: &str) -> Result {
    let (allowed, other, effects) = (s.port()?, s.port()?, s.effects());
    let (tcp, udp) = (TcpListener::bind(other.addr())?, UdpSocket::bind(other.addr())?);
    effects.connects_only([allowed]);

    calls(&s, &script.replace("PORT", &other.to_string())).observed_by(&effects).run().await?;

    assert_says(
        finding(&effects, Violated, "forbidden-connect").await,
        "`calls` tried to connect to ",
    );
    tcp.set_nonblocking(true).and(udp.set_nonblocking(true))?;
    assert!(tcp.accept().is_err() && udp.recv(&mut [0; 9]).is_err());
    Ok(())
}

#[harness::e2e]
async fn allowed_addresses_work_and_aiming_a_udp_socket_is_no_contact(s: Scenario) -> Result {
    let (port, other, socket, effects) = (s.port()?, s.port()?, s.socket_path("api"), s.effects());
    let _listeners =
        (TcpListener::bind(port.addr())?, std::os::unix::net::UnixListener::bind(&socket)?);
    effects.connects_only([Address::from(port), Address::from(&socket)]);

    let script = format!("connect {}; connect ./api; udp; aim {}", port.addr(), other.addr());
    calls(&s, &script).current_dir(socket.with_file_name("")).observed_by(&effects).run().await?;

    assert_eq!(
        effects.summary(),
        ["bind localhost:[port]", "connect [sockets]/api", "connect localhost:[port-1]"]
    );
    Ok(())
}

#[harness::e2e]
#[ignore = "fails on purpose; another test runs it"]
async fn snoops(s: Scenario) -> Result {
    let agent = s.write("agent", "#!/bin/sh\nsh -c 'cat ~/.ssh/id || true'\necho done\n")?;
    let effects = s.effects();
    effects.deny_reads(s.home().join(".ssh"));
    s.command(agent).observed_by(&effects).run().await?;
    Ok(())
}

#[harness::e2e]
async fn a_breach_fails_a_test_that_never_looks_and_names_the_chain(s: Scenario) -> Result {
    let report = e2e::failure_of(&s, "exact::rules::snoops").await?;

    assert_says(
        &report,
        "`agent` > `sh -c 'cat ~/.ssh/id || true'` > `cat` tried to read [home]/.ssh/id\n",
    );
    assert_says(&report, "rule      deny_reads [home]/.ssh\n");
    Ok(())
}

#[harness::e2e]
async fn rules_that_no_command_was_under_prove_nothing(s: Scenario) -> Result {
    let effects = s.effects();
    effects.deny_writes(".");
    sh(&s, "echo > file").run().await?;

    assert_says(finding(&effects, Unproven, "nothing-observed").await, "observed_by");
    assert_says(
        s.command("true").observed_by(&effects).run().await.unwrap_err(),
        "have been finished",
    );
    Ok(())
}

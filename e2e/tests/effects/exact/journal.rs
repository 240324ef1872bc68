//! What a journal has, and what it comes to.

use e2e::sh;
use harness::effects::Kind;
use harness::{Result, Scenario};

use super::calls;

#[harness::e2e(snapshot = "../../../../snapshots")]
async fn the_evidence_has_what_changed_and_who_was_contacted(s: Scenario) -> Result {
    let (api, port, effects) = (s.service().await?, s.port()?, s.effects());
    for name in ["edited", "replaced", "moved", "removed", "tool", "read"] {
        s.write(name, "old")?;
    }
    api.on("GET", "/").optional();
    let script = format!(
        "open read r; open edited w; write x 1; open new-1 wc; write x 1; rename new-1 replaced; mkdir out; \
         rename moved out/moved; unlink removed; chmod tool 755; open lock wcx; unlink lock; -unlink missing; \
         connect 127.0.0.1:{}; bind 127.0.0.1:{port}",
        api.port()
    );

    calls(&s, &script).observed_by(&effects).run().await?;
    Ok(())
}

#[harness::e2e]
#[case::opening_to_write_changes_nothing("open a rw", &[])]
#[case::truncating("open a wt", &["write a"])]
#[case::a_mapping("open a rw; map 3 w; store x", &["write a"])]
#[case::a_mapping_that_is_only_read("open a rw; map 3 r", &[])]
#[case::a_mapping_that_becomes_writable("open a rw; map 3 r; unprotect; store x", &["write a"])]
#[case::a_nameless_file("open d wn; write x 1; link d/new; write x 1", &["create d/new"])]
#[case::through_a_link("symlink d/b l; open l w; write x 1", &["create l", "write d/b"])]
#[case::through_a_new_hard_link("link a h; open h w; write x 1; unlink h", &["temporary *", "write a"])]
#[case::a_socket_that_came_and_went("bind d/s; unlink d/s", &["bind d/s", "temporary d/*"])]
#[case::there_and_back("rename a b; rename b a", &[])]
#[case::with_a_backup("rename a a~; open a wc", &["create a", "rename a -> a~"])]
#[case::onto_another("rename a d/b", &["rename a -> d/b", "replace d/b"])]
#[case::into_the_place_of_one_that_was_removed("unlink d/b; rename a d/b", &["rename a -> d/b", "replace d/b"])]
#[case::onto_another_and_on("rename a d/b; rename d/b c", &["remove d/b", "rename a -> c"])]
#[case::a_nameless_file_that_gets_a_mode("open d wn; link d/new; chmod d/new 600; fchmod 644", &["create d/new"])]
#[case::through_a_hard_link_to_a_file_that_has_moved("link a h; rename a b; open h w; write x 1", &["create h", "rename a -> b", "write b"])]
#[case::a_swap("swap a d/b", &["rename a -> d/b", "rename d/b -> a"])]
#[case::in_a_moved_folder("open d/b w; rename d e; write x 1", &["rename d -> e", "write e/b"])]
#[case::removed_from_a_moved_folder("rename d e; unlink e/b", &["remove d/b", "rename d -> e"])]
#[case::a_staged_folder("mkdir t1; open t1/x wc; rename t1 e", &["create e", "create e/x"])]
#[case::a_temporary_file("open d/t1 wc; write x 1; unlink d/t1", &["temporary d/*"])]
async fn the_summary_is_the_net_change(
    s: Scenario,
    #[case] script: &str,
    #[case] expected: &[&str],
) -> Result {
    s.write("a", "old")?;
    s.write("d/b", "old")?;
    let effects = s.effects();

    calls(&s, script).observed_by(&effects).run().await?;

    assert_eq!(
        Vec::from_iter(effects.summary().iter().map(|it| it.replace("[dir]/", ""))),
        expected
    );
    Ok(())
}

#[harness::e2e]
async fn what_varies_between_runs_is_left_out(s: Scenario) -> Result {
    let (effects, listener) = (s.effects(), std::net::TcpListener::bind("127.0.0.1:0")?);
    s.redact_pattern(r"run-\d+", "run")?;
    let script = r#"echo > "$TMPDIR/$$"; echo > "$TMPDIR/gone"; rm "$TMPDIR/gone"; mkdir run-$$ run-1$$; mv old "$TMPDIR/o$$"; cd "$TMPDIR"; "$1" "bind ./s$$"; id > /dev/null"#;

    s.write("old", "")?;
    sh(&s, script).arg(harness::bin!("calls")).observed_by(&effects).run().await?;
    calls(&s, &format!("connect {}", listener.local_addr()?)).observed_by(&effects).run().await?;

    let expected = [
        "bind [tmp]/*",
        "connect localhost:[port]",
        "create [dir]/[run]",
        "create [tmp]/*",
        "rename [dir]/old -> [tmp]/*",
    ];
    assert_eq!(effects.summary(), expected);
    assert_eq!(s.finish().await?.stable()["fixtures"][0]["effects"], harness::json!(expected));
    Ok(())
}

#[harness::e2e]
async fn each_entry_has_its_process_and_its_result(s: Scenario) -> Result {
    let (effects, port) = (s.effects(), s.port()?);
    let script = format!(
        "echo $$; echo > a; mv a b; cat b; mkdir b; \"$1\" 'connect 127.0.0.1:{port}'; true"
    );

    let output = sh(&s, &script).arg(harness::bin!("calls")).observed_by(&effects).run().await?;

    let mut journal = effects.journal();
    journal.retain(|it| it.path().is_none_or(|path| path.starts_with(s.dir())));
    let lines = journal.iter().map(|it| (it.program(), it.kind(), it.error()));
    let expected = [
        ("sh", Kind::Create, None),
        ("sh", Kind::Write, None),
        ("mv", Kind::Rename, None),
        ("cat", Kind::Read, None),
        ("mkdir", Kind::Create, Some("EEXIST".into())),
        ("calls", Kind::Connect, Some("ECONNREFUSED".into())),
    ];
    assert_eq!(Vec::from_iter(lines), expected);
    assert_eq!(output.stdout().lines().next(), Some(&*journal[0].pid().to_string()));
    assert_eq!(
        (journal[2].source(), journal[2].path()),
        (Some(&*s.dir().join("a")), Some(&*s.dir().join("b")))
    );
    assert_eq!(journal[5].address(), Some(port.addr()));
    e2e::assert_says(s.normalize(journal[4].to_string()), " > `mkdir`: create [dir]/b (EEXIST)");
    Ok(())
}

#[harness::e2e]
async fn threads_count_as_their_process_and_a_repeated_write_stands_once(s: Scenario) -> Result {
    let effects = s.effects();
    s.write("log", "")?;

    calls(&s, "append-at-once 8 50 log").observed_by(&effects).run().await?;

    assert_eq!(s.read("log")?.lines().count(), 400);
    assert_eq!(effects.journal().iter().filter(|it| it.kind() == Kind::Write).count(), 1);
    Ok(())
}

#[harness::e2e]
async fn a_path_that_is_not_text_keeps_its_bytes(s: Scenario) -> Result {
    let effects = s.effects();
    sh(&s, r#": > "$(printf 'a\377\033 (deleted)')""#).observed_by(&effects).run().await?;

    assert_eq!(effects.summary(), ["create [dir]/a\\xff\u{1b} (deleted)"]);
    assert!(effects.journal().iter().all(|it| !it.to_string().contains('\u{1b}')));
    Ok(())
}

#[harness::e2e]
async fn only_the_commands_that_it_observes_are_in_a_journal(s: Scenario) -> Result {
    let (one, both) = (s.effects(), s.effects());

    sh(&s, "mkdir a").observed_by(&one).observed_by(&both).run().await?;
    sh(&s, "mkdir b").observed_by(&both).run().await?;
    let status = sh(&s, "mkdir c; cat /proc/self/status").run().await?;

    assert_eq!(one.summary(), ["create [dir]/a"]);
    assert_eq!(both.summary(), ["create [dir]/a", "create [dir]/b"]);
    e2e::assert_says(status.stdout(), "TracerPid:\t0\n");
    Ok(())
}

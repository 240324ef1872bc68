//! Tests in plain files. Those in `cases` must pass. Those that must fail are written into a package
//! of the test's own, where an inner runner finds them as files that were added after the build.

use e2e::assert_says;
use harness::{Command, Result, Scenario};

harness::scripts!("tests/cli/cases");
harness::scripts!("tests/cli/cases_with_set_up/*.md", setup = set_up, timeout = "2m");

const CASES: &str = "tests/cli/cases";

fn set_up(s: &Scenario) -> Result {
    s.env("GREETING", "hello");
    s.redact("1.2.3", "VERSION");
    Ok(s.filter(r"\d+ms", "[TIME]")?)
}

fn runner(s: &Scenario) -> Command {
    let runner = s.command(std::env::current_exe().unwrap()).name("runner");
    runner
        .args(["--exact", "scripts::cases::added_files"])
        .pass_env(["HARNESS_BACKEND", "HARNESS_TIME_SCALE", "CARGO_PKG_NAME"])
        .pass_env(["CARGO_BIN_EXE_crasher", "NEXTEST_BIN_EXE_crasher"])
        .env("CARGO_MANIFEST_DIR", s.dir())
        .env("HARNESS_ARTIFACTS", s.dir().join("artifacts"))
}

fn add(s: &Scenario, name: &str, contents: impl AsRef<[u8]>) -> Result {
    Ok(s.write(format!("{CASES}/{name}"), contents).map(drop)?)
}

fn read(s: &Scenario, name: &str) -> Result<String> {
    Ok(s.read(format!("{CASES}/{name}"))?)
}

/// A script whose first step is on line 2.
fn block(steps: &str) -> String {
    format!("```console\n{steps}\n```\n")
}

async fn failure(runner: Command) -> Result<String> {
    Ok(runner.may_crash().fails(101).await?.stdout().into())
}

#[harness::e2e]
async fn a_mismatch_shows_the_file_the_line_and_what_differs(s: Scenario) -> Result {
    let steps = "$ true\n$ printf 'pid 7\\nsame\\nnew\\n'\npid [..]\nsame\nold\n";
    add(&s, "new.md", block(steps))?;
    add(&s, "fine.md", block("$ true"))?;

    let report = failure(runner(&s)).await?;

    let start = report.find(CASES).unwrap();
    insta::assert_snapshot!(report[start..report.find("  output ").unwrap()], @r"
    tests/cli/cases/new.md:3: the output of `printf 'pid 7\nsame\nnew\n'` is not as expected
      expected  tests/cli/cases/new.md:6
      diff      @@ -1,3 +1,3 @@
                 pid [..]
                 same
                -old
                +new
      help      if the new text is right, run the test again with HARNESS_UPDATE=1
    ");
    let page = s.read("artifacts/cli/scripts.cases.added_files.new.md/report.html")?;
    assert_says(page, "tests/cli/cases/new.md:3");
    assert!(!report.contains("fine.md"), "{report}");
    Ok(())
}

#[harness::e2e]
#[case::status("$ false", "2: `false` exited with code 1, but the script expects success")]
#[case::other_code("$ false\n? 2", "but the script expects code 2")]
#[case::no_failure("$ true\n? failed", "but the script expects an error code")]
#[case::signal("$ sh -c 'kill $$'\n? failed", "SIGTERM, but the script expects an error code")]
#[case::unexpected_output("$ echo hi", "+hi")]
#[case::last_newline("$ echo hi\nhi", "which a script writes as an empty line")]
#[case::line_after_elision("$ printf 'a\\nb\\nc\\n'\n...\nb\n", "is not as expected")]
#[case::elision_in_one_line("$ printf 'a\\nb\\n'\na[..]b\n", "is not as expected")]
#[case::elisions_overlap("$ echo aba\nab[..]ba\n", "is not as expected")]
#[case::other_secret(
    "$ echo password=hunter2hunter2\npassword=hunter3hunter3\n",
    "is not as expected"
)]
#[case::no_program("$ true\n$ nothing", "3: cannot run `nothing`")]
#[case::not_found_by_a_shell("$ sh -c nothing\n? failed\n...", "127")]
#[case::no_shell("$ echo a | wc -l\n1\n", "no shell runs a command")]
#[case::crash(
    "$ sh -c 'ulimit -c 0; kill -SEGV $$'\n? interrupted",
    "put `@may_crash` before the command"
)]
#[case::leak("$ true\n$ sh -c 'sleep 600 &'", "left by   `sh` (tests/cli/cases/new.md:3)")]
#[case::unused_stub("$ true\n$ @stub git push", "new.md:3: ")]
#[case::never_ready("$ @start sh -c 'echo not ready'\nready", "new.md:2: `sh` exited")]
#[case::unfinished_line("$ @start printf 'count 1'\ncount 1", "new.md:2: `printf` exited")]
#[case::text_is_not_split("$ @start echo job 7\n$ @expect job #1", "before it printed")]
#[case::block_in_a_list("$ @start cat\n```\n- a\n  ```console", "5: this block would not be run")]
#[case::beside_a_skipped_block("$ sh -c 'sleep 600 &'\n```\n~~~console", "the test leaked")]
#[case::port_of_nobody("$ @start true [PORT]\n$ @ready port [PORT]", "before port")]
#[case::dies_in_the_background("$ @start sh -c 'exit 3'", "exited with code 3")]
#[case::waited_for("$ @start sh -c 'exit 3'\n$ @wait", "3: `sh` exited with code 3, but")]
#[case::no_such_name("$ @start cat\n$ @dog.stop", "3: no program `dog` is running")]
#[case::no_terminal("$ @start cat\n$ @send_keys Up", "3: `cat` has no terminal")]
#[case::screen("$ @terminal echo new\n$ @screen\nold", "3: the screen of `echo` is not as")]
#[case::empty_screen("$ @terminal echo new\n$ @screen", "+new")]
#[case::tree("$ touch extra\n$ @tree\n(no files)", "+extra (empty)")]
#[case::no_command("$ @write a\nb", "1: this script has no command")]
#[case::no_dollar("ls", "2: expected `$ ` and a command")]
#[case::bad_status("$ true\n? fine", "3: `fine` is no status")]
#[case::open_quote("$ true\n$ echo 'a", "3: a quote is never closed")]
#[case::unknown_word("$ true\n$ @strat cat", "3: there is no word `@strat`")]
#[case::text_that_nothing_reads(
    "$ @start cat\n$ @signal HUP\nreloaded",
    "3: `@signal` takes no text"
)]
#[case::nothing_started("$ true\n$ @expect a", "3: no program has been started")]
async fn a_script_fails_for_the_right_reason(
    s: Scenario,
    #[case] steps: &str,
    #[case] why: &str,
) -> Result {
    add(&s, "new.md", block(steps))?;
    assert_says(failure(runner(&s)).await?, why);
    Ok(())
}

#[harness::e2e]
#[case::empty("# nothing\n", "new.toml:1: this script has no command")]
#[case::not_toml("bin.name = 'true'\nargs = [\n", "new.toml:3: this is not TOML")]
#[case::misspelt_key("bin.name = 'true'\nstdot = 'a'\n", "new.toml:2: there is no key `stdot`")]
#[case::key_in_a_table("bin.name = 'true'\n[fs]\nstdout = 'a'\n", "3: there is no key `fs.stdout`")]
#[case::wrong_type("bin.name = 'true'\nstatus = 2\n", "new.toml:2: `status` must be")]
#[case::which_program("args = 'a'\n", "this script names no program")]
#[case::other_stream(
    "bin.name = 'echo'\nargs = 'a'\nstderr = \"a\\n\"\n",
    "the stderr of `echo a`"
)]
#[case::exact_bytes(
    "bin.name = 'echo'\nargs = 'ab'\nbinary = true\nstdout = 'a[..]'\n",
    "from byte 1 on"
)]
#[case::other_folder(
    "bin.name = 'pwd'\nfs = { base = '..', cwd = '.' }\nstdout = '[ROOT][..]'\n",
    "+[CWD]"
)]
#[case::too_slow("bin.name = 'sleep'\nargs = '600'\ntimeout = '20ms'\n", "did not exit")]
#[case::no_folder("bin.name = 'true'\nfs.cwd = 'gone'\n", "cannot read")]
async fn a_toml_script_fails_for_the_right_reason(
    s: Scenario,
    #[case] script: &str,
    #[case] why: &str,
) -> Result {
    add(&s, "new.toml", script)?;
    assert_says(failure(runner(&s)).await?, why);
    Ok(())
}

#[harness::e2e]
async fn a_folder_without_a_script_fails(s: Scenario) -> Result {
    assert_says(failure(runner(&s)).await?, "cannot read");
    add(&s, "notes.txt", "")?;
    add(&s, "a.in/b.md", block("$ true"))?;
    assert_says(failure(runner(&s)).await?, "there is no script in tests/cli/cases");
    Ok(())
}

#[harness::e2e]
async fn a_script_that_skips_all_says_so(s: Scenario) -> Result {
    add(&s, "new.toml", "bin.name = 'false'\nstatus = 'skipped'\n")?;
    add(&s, "new.md", block("$ true") + "~~~console\n$ false\n~~~\n")?;
    let output = runner(&s).run().await?;
    assert_says(output.stderr(), "new.toml: its script says so");
    assert_says(output.stderr(), "new.md: the block at tests/cli/cases/new.md:4");
    Ok(())
}

#[harness::e2e]
async fn a_script_reads_copies_of_the_files_that_trycmd_would_show_it(s: Scenario) -> Result {
    let data = s.write("data/list", "a\n")?;
    s.write("target/CACHEDIR.TAG", "")?;
    let change = "for it; do cat $it; echo b >> $it; done";
    add(
        &s,
        "implicit.toml",
        "bin.name = 'sh'\nargs = ['-c', 'ls . tests/*; rm -r data']\nstdout = \".:\\nbin\\ndata\\ntests\\n\\ntests/cli:\\n\"\n",
    )?;
    s.write("bin/tool", "#!/bin/sh\nexec \"$@\"\n")?;
    add(&s, "dot.md", block("$ bin/tool ls .\nbin\ndata\ntests\n"))?;
    let named = "$ test -f data/list\n? 1\n$ bin/tool mv data/list moved\n$ bin/tool ls ./data\n$ cat moved\na\n";
    add(&s, "named.md", block(named))?;
    add(
        &s,
        "own.md",
        block("$ touch mine\n$ bin/tool ls .\nbin\nmine\n\n$ echo [PORT]\n[[..]PORT]\n"),
    )?;
    add(
        &s,
        "links.md",
        block(&format!("$ sh -c '{change}' sh relative absolute\na\na\nb\n\n$ touch broken")),
    )?;
    s.symlink("../../../../data/list", format!("{CASES}/links.in/relative"))?;
    s.symlink(s.dir().join("data/new"), format!("{CASES}/links.in/broken"))?;
    s.symlink(&data, format!("{CASES}/links.in/absolute"))?;
    let before = s.tree(".")?;

    runner(&s).run().await?;

    assert_eq!(s.tree(".")?, before);
    Ok(())
}

#[harness::e2e]
async fn each_difference_from_the_out_folder_is_reported_and_the_input_stays(
    s: Scenario,
) -> Result {
    add(
        &s,
        "new.md",
        block(
            "$ sh -c 'echo b > text; printf \"\\0b\" > data; mkdir kind; touch bom; ln -s b link'",
        ),
    )?;
    add(&s, "new.in/text", "a\n")?;
    for (name, contents) in
        [("text", "a\n"), ("data", "\0a"), ("kind", ""), ("gone", ""), ("bom", "\u{feff}")]
    {
        add(&s, &format!("new.out/{name}"), contents)?;
    }
    s.symlink("a", format!("{CASES}/new.out/link"))?;

    let report = failure(runner(&s)).await?;

    assert_says(&report, "`text` is not as expected\n  expected  tests/cli/cases/new.out/text:1");
    assert_says(&report, "`data` is not as expected, from byte 1 on");
    assert_says(&report, "`bom` is not as expected");
    assert_says(&report, "`kind` is a folder, but should be a file");
    assert_says(&report, "`gone` is missing, but should be a file");
    assert_says(&report, "`link` is a link to b, but should be a link to a");
    assert_eq!(read(&s, "new.in/text")?, "a\n");
    Ok(())
}

#[harness::e2e]
#[case::clean("", "\n")]
#[case::from_windows("\u{feff}", "\r\n")]
async fn an_update_changes_only_what_differs(
    s: Scenario,
    #[case] bom: &str,
    #[case] ending: &str,
) -> Result {
    let files = [
        (
            "new.md",
            "# Notes\n```console\n$ sh -c 'echo pid $$; echo a; echo b; echo took $$ms for 4; exit 2'\npid [..]\n...\ntook [..]ms for 3\n\n\
             $ true\n? 1\nold\n$ printf '> a\\n$ b\\n%s\\n' token=hunter2hunter2\n$ pwd\n$ @write a\nb\n$ @tree\n\n```\nThe end.",
            "# Notes\n```console\n$ sh -c 'echo pid $$; echo a; echo b; echo took $$ms for 4; exit 2'\n? 2\npid [..]\n...\ntook [..]ms for 4\n\n\
             $ true\n$ printf '> a\\n$ b\\n%s\\n' token=hunter2hunter2\n[..] a\n[..] b\ntoken=[token]\n\n$ pwd\n[CWD]\n\n$ @write a\nb\n$ @tree\na\n  | b\n\n```\nThe end.",
        ),
        ("open.md", "```\n$ sh -c 'echo a; exit 1'", "```\n$ sh -c 'echo a; exit 1'\n? 1\na\n\n"),
        (
            "new.toml",
            "# Notes\nbin.name = 'sh'\nargs = ['-c', 'echo \\\"a\\\\\\\\; echo $$ >&2; echo new >&2; echo 2 > made; exit 3']\nstdout = '' # stays\n",
            "# Notes\nstatus.code = 3\nbin.name = 'sh'\nargs = ['-c', 'echo \\\"a\\\\\\\\; echo $$ >&2; echo new >&2; echo 2 > made; exit 3']\nstdout = \"\"\"\n\"a\\\\\n\"\"\" # stays\n",
        ),
        (
            "status.md",
            "```\n$ sh -c 'echo a; exit 2'\n? 1",
            "```\n$ sh -c 'echo a; exit 2'\n? 2\na\n\n",
        ),
        (
            "quote.md",
            "````\n$ printf '> a\\n```\\n'\n? 1\n> a\n```\n\n````\n",
            "````\n$ printf '> a\\n```\\n'\n? 0\n> a\n```\n\n````\n",
        ),
        ("new.stderr", "[..]\nold\n", "[..]\nnew\n"),
        (
            "other.toml",
            "bin.name = 'sh'\nargs = \"-c 'echo 2 > made'\"\nstatus = 'failed'\n",
            "bin.name = 'sh'\nargs = \"-c 'echo 2 > made'\"\nstatus = \"success\"\n",
        ),
        ("other.out/made", "1\n", "2\n"),
    ];
    let saved = |text: &str| format!("{bom}{}", text.replace('\n', ending));
    for (name, before, _) in files {
        add(&s, name, saved(before))?;
    }

    runner(&s).env("HARNESS_UPDATE", "1").run().await?;

    for (name, _, after) in files {
        // What a program writes has a BOM only if the program means it to.
        let after = if name.contains(".out") { after.replace('\n', ending) } else { saved(after) };
        assert_eq!(read(&s, name)?, after, "in {name}");
    }
    runner(&s).run().await?;
    Ok(())
}

#[harness::e2e]
#[case::crash("$ sh -c 'ulimit -c 0; kill -SEGV $$'")]
#[case::panic("$ sh -c 'echo panic | crasher'")]
#[case::signal("$ sh -c 'kill $$'")]
#[case::leak("$ sh -c 'sleep 600 &'")]
#[case::not_found("$ sh -c nothing")]
#[case::no_text_left("$ @start true\n$ @wait\nold")]
#[case::unused_stub("$ @stub git push")]
async fn an_update_accepts_no_other_fault(s: Scenario, #[case] step: &str) -> Result {
    let script = block(&format!("$ echo new\n{step}"));
    add(&s, "new.md", &script)?;
    failure(runner(&s).env("HARNESS_UPDATE", "1")).await?;
    assert_eq!(read(&s, "new.md")?, script);
    Ok(())
}

#[harness::e2e]
async fn an_update_hides_a_secret_that_is_recognised_only_later(s: Scenario) -> Result {
    s.reveal("k3y0fth3d4y12345");
    add(&s, "new.md", block("$ cat key\n$ sed s/^/token=/ key"))?;
    add(&s, "new.in/key", "k3y0fth3d4y12345\n")?;
    runner(&s).env("HARNESS_UPDATE", "1").run().await?;
    assert_says(read(&s, "new.md")?, "$ cat key\n[token]\n");
    Ok(())
}

#[harness::e2e]
async fn a_file_in_another_encoding_is_named(s: Scenario) -> Result {
    add(&s, "new.md", b"```\n$ echo caf\xe9\n```\n")?;
    assert_says(failure(runner(&s)).await?, "new.md:2: this file is not UTF-8");
    Ok(())
}

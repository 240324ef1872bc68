//! Real programs from Debian.

use std::os::unix::process::ExitStatusExt;

use e2e::{assert_says, sh};
use harness::{Result, Scenario, Select, Signal, regex};

#[harness::e2e(requires = ["git", "vi"])]
async fn git_commits_what_is_typed_into_its_editor(s: Scenario) -> Result {
    s.write(
        s.home().join(".gitconfig"),
        "[user]\nname = t\nemail = t@example.com\n[core]\neditor = vi",
    )?;
    sh(&s, "git init -q; : > notes; git add notes").run().await?;
    let commit = s.command("git").arg("commit").terminal().start().await?;

    commit.wait_for_text("new file:   notes").await?;
    commit.send_text("iAdd the notes").await?;
    commit.send_keys(["Escape", "Z", "Z"]).await?;

    commit.expect("1 file changed").await?;
    assert!(commit.wait().await?.status().success());
    assert_eq!(
        s.command("git").args(["log", "--format=%s"]).run().await?.stdout(),
        "Add the notes\n"
    );
    Ok(())
}

#[harness::e2e(requires = "bash")]
async fn bash_suspends_resumes_and_interrupts_a_job(s: Scenario) -> Result {
    let bash = s.command("bash").arg("--norc").env("PS1", "$? ready> ").terminal().start().await?;
    let status =
        async || Result::<String>::Ok(bash.expect(regex(r"(\d+) ready> ")).await?[1].into());
    status().await?;

    bash.send_text("sleep 600\n").await?;
    bash.process().processes().wait_for(Select::name("sleep")).await?;
    bash.send_keys(["C-z"]).await?;
    bash.expect(regex("Stopped +sleep 600")).await?;
    status().await?;
    bash.send_text("fg\n").await?;
    bash.expect("sleep 600").await?;
    bash.send_keys(["C-c"]).await?;
    assert_eq!(status().await?, "130");
    bash.send_keys(["C-d"]).await?;

    assert_eq!(bash.wait().await?.status().code(), Some(130));
    Ok(())
}

#[harness::e2e(requires = "less")]
async fn less_pages_piped_input_and_follows_the_size(s: Scenario) -> Result {
    let lines: String = (1..=100).map(|number| format!("line {number}\n")).collect();
    let less = s.command("less").stdin(lines).terminal().size(20, 4).start().await?;
    assert_eq!(less.wait_for_screen(|it| it.ends_with(':')).await?, "line 1\nline 2\nline 3\n:");

    less.send_text("/50\n").await?;
    less.wait_for_text("line 52").await?;
    less.send_keys(["Up"]).await?;
    less.wait_for_screen(|it| it.starts_with("line 49")).await?;
    assert_eq!(less.styled_screen(), "line 49\nline <inverse>50</>\nline 51\n:");
    less.resize(20, 6).await?;
    less.wait_for_screen(|it| it.lines().count() == 6 && it.ends_with(':')).await?;
    less.send_keys(["q"]).await?;

    assert!(less.wait().await?.status().success());
    assert_eq!(less.screen(), "");
    less.assert_restored().await?;
    Ok(())
}

#[harness::e2e(requires = "vi")]
async fn vi_edits_wide_characters(s: Scenario) -> Result {
    s.write("words", "日本語 text\n")?;
    let vi = s.command("vi").arg("words").terminal().size(60, 5).start().await?;
    vi.wait_for_text("日本語 text").await?;

    vi.send_keys(["Right", "x"]).await?;

    assert_eq!(vi.wait_for_screen(|it| it.starts_with("日語 text\n~\n")).await?.cursor(), (2, 0));
    vi.send_text(":wq\n").await?;
    assert!(vi.wait().await?.status().success());
    assert_eq!(s.read("words")?, "日語 text\n");
    vi.assert_restored().await?;
    Ok(())
}

#[harness::e2e(requires = "fzf")]
async fn fzf_asks_where_the_cursor_is_and_then_filters(s: Scenario) -> Result {
    let fzf = sh(&s, "echo above >&2; fzf --height 8").stdin("apple\nbanana\nbandana\n");
    let fzf = fzf.terminal().pipe_stdout().start().await?;
    fzf.wait_for_text("3/3").await?;

    fzf.send_text("ban").await?;
    let screen = fzf.wait_for_screen(|it| it.contains("2/3") && !it.contains("apple")).await?;
    assert!(screen.starts_with("above\n"), "{screen}");
    fzf.send_keys(["Up", "Enter"]).await?;

    assert_eq!(fzf.wait().await?.stdout(), "bandana\n");
    fzf.assert_restored().await?;
    Ok(())
}

#[harness::e2e(requires = "sqlite3")]
async fn sqlite_answers_and_recalls_its_history(s: Scenario) -> Result {
    let sqlite =
        s.command("sqlite3").ready(harness::Ready::output("sqlite> ")).terminal().start().await?;

    sqlite.send_text("select 6 * 7;\n").await?;
    assert_says(sqlite.expect("sqlite> ").await?.before(), "\n42\n");
    sqlite.send_keys(["Up", "BSpace", "0", ";", "Enter"]).await?;
    assert_eq!(&sqlite.expect(regex(r"^\d+$")).await?[0], "420");

    assert_eq!(sqlite.process().stop().await?.status().signal(), Some(Signal::Hup.number()));
    Ok(())
}

#[harness::e2e(requires = "ssh-keygen")]
async fn ssh_keygen_hides_the_passphrase_that_it_uses(s: Scenario) -> Result {
    let keygen = s.command("ssh-keygen").args(["-t", "ed25519", "-a", "1", "-f", "key"]);
    let keygen = keygen.terminal().start().await?;

    for prompt in ["Enter passphrase", "Enter same passphrase again:"] {
        keygen.expect(prompt).await?;
        keygen.send_text("correct horse\n").await?;
    }

    assert!(keygen.wait().await?.status().success());
    assert!(!keygen.scrollback().contains("horse"));
    s.command("ssh-keygen").args(["-y", "-P", "correct horse", "-f", "key"]).run().await?;
    Ok(())
}

#[harness::e2e(requires = "fzf")]
async fn fzf_follows_the_mouse_and_takes_a_paste(s: Scenario) -> Result {
    let fzf = s.command("fzf").arg("--reverse").stdin("apple\nbanana\nbandana\n");
    let fzf = fzf.terminal().pipe_stdout().start().await?;
    fzf.wait_for_text("3/3").await?;

    fzf.paste("ban").await?;
    fzf.wait_for_screen(|it| it.contains("2/3") && !it.contains("apple")).await?;
    fzf.click(4, 3).await?;
    fzf.wait_for_screen(|it| it.contains("  banana")).await?;
    fzf.send_keys(["Enter"]).await?;

    assert_eq!(fzf.wait().await?.stdout(), "bandana\n");
    Ok(())
}

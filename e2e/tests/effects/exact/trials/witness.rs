//! The journal against `strace -f`. A process has one tracer, so each sees a run of its own.

use std::collections::BTreeSet;
use std::path::Path;

use e2e::sh;
use harness::effects::Kind;
use harness::{Result, Scenario};

const PROGRAM: &str = r#"#include <stdio.h>
#include <sys/stat.h>
int main(void) {
    mkdir("d", 0755);
    FILE *file = fopen("d/t", "w");
    return fputs("x", file) < 0 || fclose(file) || chmod("d/t", 0600) || rename("d/t", "d/u") || remove("a");
}"#;

/// strace writes each byte beyond ASCII in octal.
fn unescape(text: &str) -> String {
    let mut pieces = text.split('\\');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let byte = piece.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok());
        bytes.push(byte.unwrap_or(b'\\'));
        bytes.extend(piece[byte.map_or(0, |_| 3)..].bytes());
    }
    String::from_utf8_lossy(&bytes).into()
}

/// The change that a line of `strace -yz` has made, if any. A write's file is its first descriptor.
fn change(line: &str, dir: &Path) -> Option<(Kind, String)> {
    let (call, rest) = line.split_once('(')?;
    let (arguments, result) = rest.rsplit_once(") = ")?;
    let descriptors = |text: &str| {
        Vec::from_iter(
            text.split('<').skip(1).filter_map(|it| Some(it.split_once('>')?.0.to_owned())),
        )
    };
    let last_path = || {
        let (before, name) = arguments.rsplit_once('"')?.0.rsplit_once('"')?;
        let folder = descriptors(before).pop().map_or(dir.into(), std::path::PathBuf::from);
        Some(folder.join(name).components().collect::<std::path::PathBuf>().to_str()?.to_owned())
    };
    let first = || descriptors(arguments).into_iter().next();
    let found = match call {
        "open" | "openat" if arguments.contains("O_CREAT") || arguments.contains("O_TRUNC") => {
            (Kind::Write, descriptors(result).pop()?)
        }
        "write" | "writev" | "pwrite64" | "pwritev" | "pwritev2" | "sendfile" | "ftruncate"
        | "fallocate" => (Kind::Write, first()?),
        "copy_file_range" | "splice" => (Kind::Write, descriptors(arguments).pop()?),
        "mmap" if arguments.contains("PROT_WRITE, MAP_SHARED,") => (Kind::Write, first()?),
        "creat" | "truncate" | "mkdir" | "mkdirat" | "link" | "linkat" | "symlink"
        | "symlinkat" => (Kind::Write, last_path()?),
        "rename" | "renameat" | "renameat2" => (Kind::Rename, last_path()?),
        "unlink" | "unlinkat" | "rmdir" => (Kind::Remove, last_path()?),
        "chmod" | "fchmodat" => (Kind::Mode, last_path()?),
        "fchmod" => (Kind::Mode, first()?),
        "utimensat" | "chown" | "fchown" | "fchownat" => {
            (Kind::Attributes, last_path().or_else(first)?)
        }
        _ => return None,
    };
    Some(found)
}

#[harness::e2e(requires = ["strace", "git", "cc", "python3", "node"], timeout = "5m")]
#[case::git(
    "git init -q --template= . && git add a main.c && git commit -qm one && git mv a b && git commit -qm two",
    25
)]
#[case::a_compiler("cc -c main.c && cc -o main main.o", 6)]
#[case::python(
    "python3 -c \"import shutil, sqlite3, os, mmap; shutil.copy2('a', 'b'); os.makedirs('d/e'); os.symlink('a', 'l'); \
     shutil.move('b', 'd'); db = sqlite3.connect('db'); db.execute('create table t(n)'); \
     f = open('a', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = 1; shutil.rmtree('d')\"",
    12
)]
#[case::node(
    "UV_USE_IO_URING=$IO_URING node -e \"const fs = require('fs').promises; (async () => { await fs.mkdir('d'); \
     await fs.writeFile('d/t', 'x'); await fs.copyFile('a', 'c'); await fs.rename('d/t', 'u'); await fs.chmod('u', 0o600); \
     await fs.unlink('a') })()\"",
    6
)]
#[case::a_static_binary("../static", 5)]
async fn no_change_is_missing(
    s: Scenario,
    #[case] script: &str,
    #[case] at_least: usize,
) -> Result {
    s.write(
        s.home().join(".gitconfig"),
        "[user]\nname = test\nemail = test@example.com\n[maintenance]\nauto = false\n",
    )?;
    s.write("main.c", PROGRAM)?;
    sh(&s, "cc -static -o static main.c").run().await?;
    s.redact_pattern(r"(tmp_obj_|/cc|\.git/t)\w{6}", "random")?;
    let (dir, effects, date) = (s.dir().join("run"), s.effects(), "2001-01-01T00:00:00Z");
    let in_a_new_folder = async |command: harness::Command| -> Result {
        sh(&s, "rm -rf run; mkdir run; cp main.c run; echo text > run/a").run().await?;
        command
            .current_dir("run")
            .envs([("GIT_AUTHOR_DATE", date), ("GIT_COMMITTER_DATE", date)])
            .run()
            .await?;
        Ok(())
    };

    in_a_new_folder(
        s.command("strace")
            .args(["-ff", "-yz", "-s0", "-a1", "-o../trace", "sh", "-c", script])
            .env("IO_URING", "0"),
    )
    .await?;
    in_a_new_folder(sh(&s, script).env("IO_URING", "1").observed_by(&effects)).await?;

    let tidy = |(kind, path): (Kind, String)| {
        let kind = if kind == Kind::Create { Kind::Write } else { kind };
        Some((kind, s.normalize(path))).filter(|(_, path)| path.starts_with('['))
    };
    sh(&s, "cat trace.* > traces").run().await?;
    let traces = unescape(&std::fs::read_to_string(s.dir().join("traces"))?);
    let witnessed =
        BTreeSet::from_iter(traces.lines().filter_map(|line| change(line, &dir)).filter_map(tidy));
    let changes = effects
        .journal()
        .into_iter()
        .filter(|it| it.error().is_none() && !matches!(it.kind(), Kind::Read | Kind::Sync));
    let journal = BTreeSet::from_iter(
        changes
            .filter_map(|it| Some((it.kind(), it.path()?.to_str()?.to_owned())))
            .filter_map(tidy),
    );
    assert!(witnessed.len() >= at_least, "{witnessed:#?}");
    assert_eq!(
        Vec::from_iter(witnessed.difference(&journal)),
        Vec::<&(Kind, String)>::new(),
        "missing from {journal:#?}"
    );
    assert_eq!(
        Vec::from_iter(journal.difference(&witnessed)),
        Vec::<&(Kind, String)>::new(),
        "not in {witnessed:#?}"
    );
    Ok(())
}

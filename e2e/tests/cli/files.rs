//! Copying files in, and reading them back.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, SystemTime};

use e2e::{assert_says, sh};
use harness::{ErrorKind, Result, Scenario, json};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::BRIEF;

const PROJECT: &str = r"mkdir -p src/empty locked; printf '#!/bin/sh\necho ran\n' > run; chmod 750 run
    echo text > src/a; chmod 444 src/a; ln -s src/a link; ln -s nowhere dangling; : > locked/f; chmod 555 locked";

#[harness::e2e]
async fn a_folder_is_copied_with_its_modes_and_links(s: Scenario) -> Result {
    sh(&s, PROJECT).current_dir(s.home()).run().await?;

    let copy = s.copy(s.home(), "deep/project")?;

    assert_eq!(copy, s.dir().join("deep/project"));
    assert_eq!(s.tree(&copy)?, s.tree(s.home())?);
    for path in ["run", "src/a", "locked"] {
        assert_eq!(
            copy.join(path).metadata()?.permissions(),
            s.home().join(path).metadata()?.permissions()
        );
    }
    assert_eq!(s.command(copy.join("run")).run().await?.stdout(), "ran\n");
    Ok(())
}

#[harness::e2e]
fn a_relative_source_is_in_the_package(s: Scenario) -> Result {
    assert_eq!(s.copy("Cargo.toml", ".")?, s.dir().join("Cargo.toml"));
    s.copy("tests/cli", ".")?;

    assert_says(s.read("Cargo.toml")?, "name = \"e2e\"");
    assert_eq!(s.read("files.rs")?, include_str!("files.rs"));
    assert_says(s.copy("tests/cli/file.rs", ".").unwrap_err(), "expect.rs, files.rs");
    Ok(())
}

#[harness::e2e]
async fn a_copy_harms_neither_its_source_nor_what_a_link_leads_to(s: Scenario) -> Result {
    let script = "mkdir -p new/sub old; echo new | tee new/file new/sub/file; echo kept > ~/file
        ln -s ~/file old/file; ln -s ~ old/sub";
    sh(&s, script).run().await?;
    let (home, source) = (s.tree(s.home())?, s.tree("new")?);

    s.copy(s.dir().join("new"), "old")?;
    let onto_itself = s.copy(s.dir().join("new"), "new").unwrap_err();

    assert_says(onto_itself, "both are the same file");
    assert_eq!([s.tree(s.home())?, s.tree("new")?, s.tree("old")?], [home, source.clone(), source]);
    Ok(())
}

#[harness::e2e]
async fn read_is_exact_or_says_why_it_cannot_be(s: Scenario) -> Result {
    s.write("saved", "\u{feff}a\r\n")?;
    s.write("latin", b"caf\xe9")?;
    fs::File::create(s.dir().join("huge"))?.set_len((64 << 20) + 1)?;
    s.command("mkfifo").arg("fifo").run().await?;

    assert_eq!(s.read("saved")?, "\u{feff}a\r\n");
    for (path, why) in [
        ("latin", "it is not text"),
        ("huge", "larger than 64 MiB"),
        ("fifo", "not a regular file"),
        ("save", "has fifo, huge, latin, saved"),
    ] {
        assert_says(s.read(path).unwrap_err(), why);
    }
    Ok(())
}

#[harness::e2e]
async fn waiting_for_a_file_lets_its_writer_finish(s: Scenario) -> Result {
    let script = "while read name; do mkdir $name
        { i=0; while [ $((i += 1)) -lt 500 ]; do :; done; echo done; } > $name/out; done";
    let writer = sh(&s, script).start().await?;
    for round in 0..20 {
        writer.write_stdin(format!("{round}\n")).await?;
        assert_eq!(s.read(s.wait_for_file(format!("{round}/out")).await?)?, "done\n");
    }

    let error = s.within(BRIEF).wait_for_file("0/output").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert_says(error, "/0 has out");
    Ok(())
}

#[harness::e2e]
async fn a_tree_shows_kinds_contents_and_digests(s: Scenario) -> Result {
    let script = r#"mkfifo fifo; printf '\0\1' > data; printf 'a \n\n\033b' > odd; : > 'new
line'; ln -s "$PWD/run" absolute; echo "$HOME" > "tmp-$$"; echo > tmp-a"#;
    sh(&s, &format!("{PROJECT}; {script}")).run().await?;
    s.redact_pattern(r"tmp-\d+", "temp")?;
    s.redact_pattern("[0-9a-f]{16}", "id")?;

    insta::assert_snapshot!(s.tree(".")?, @r"
    [temp]
      | [home]
    absolute -> [dir]/run
    dangling -> nowhere
    data ([sha256:b413f47d13ee2fe6])
    fifo (fifo)
    link -> src/a
    locked/ (mode 555)
    locked/f (empty)
    new\nline (empty)
    odd
      | a\u{20}
      |
      | \u{1b}b
      | \ no newline at the end
    run (executable, mode 750)
      | #!/bin/sh
      | echo ran
    src/
    src/a (mode 444)
      | text
    src/empty/
    tmp-a
      |
    ");
    s.record("tree", s.tree_without(".", ["[!d]*", "dangling"])?);
    let expected =
        json!([{ "path": "data", "kind": "file", "digest": "[sha256:b413f47d13ee2fe6]" }]);
    assert_eq!(s.finish().await?.stable()["records"]["tree"], expected);
    Ok(())
}

#[harness::e2e]
fn neither_a_digest_nor_what_counts_as_small_depends_on_real_paths(s: Scenario) -> Result {
    let line = format!("{}\n", s.dir().display());
    for (folder, line) in [("real", line.as_str()), ("named", "[dir]\n")] {
        s.write(format!("{folder}/small"), line.repeat(1000))?;
        s.write(format!("{folder}/large"), line.repeat(2000))?;
        s.write(format!("{folder}/binary"), [b"\xff\0", line.as_bytes()].concat())?;
    }

    assert_eq!(s.tree("real")?.to_string(), s.tree("named")?.to_string());
    assert_says(s.tree("real")?, "large ([sha256:");
    Ok(())
}

#[harness::e2e]
#[case::name("build", "a.log keep.txt src src/b.log")]
#[case::only_folders("build/", "a.log keep.txt src src/b.log src/build")]
#[case::extension("*.log", "build build/x keep.txt src src/build")]
#[case::from_the_top("/*.log", "build build/x keep.txt src src/b.log src/build")]
#[case::path("src/*", "a.log build build/x keep.txt src")]
#[case::kept("*.log !a.log", "a.log build build/x keep.txt src src/build")]
#[case::two_stars("**.log", "build build/x keep.txt src src/build")]
#[case::other_than("[^sb]*", "build src src/b.log src/build")]
#[case::escaped(r"\a.log \*.txt", "build build/x keep.txt src src/b.log src/build")]
#[case::blank("", "a.log build build/x keep.txt src src/b.log src/build")]
fn globs_leave_paths_out(s: Scenario, #[case] globs: &str, #[case] left: &str) -> Result {
    for path in ["a.log", "build/x", "keep.txt", "src/b.log", "src/build"] {
        s.write(path, "")?;
    }

    assert_eq!(
        s.tree_without(".", globs.split(' '))?.paths(),
        Vec::from_iter(left.split(' ').map(Path::new))
    );
    Ok(())
}

#[harness::e2e]
fn a_tree_past_its_limits_is_refused_until_the_excess_is_left_out(s: Scenario) -> Result {
    let file = s.write("many/0", "")?;
    (1..=10_000)
        .try_for_each(|number| fs::hard_link(&file, file.with_file_name(number.to_string())))?;
    fs::File::create(s.dir().join("huge"))?.set_len(1 << 40)?;

    for (glob, why) in
        [("huge", "more than 10000 entries"), ("many", "more than 64 MiB"), ("[", "not a glob")]
    {
        let error = s.tree_without(".", [glob]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused);
        assert_says(error, why);
    }
    assert_eq!(s.tree_without(".", ["huge", "many"])?.to_string(), "(no files)\n");
    assert_says(s.tree("huge").unwrap_err(), "Not a directory");
    assert_says(s.tree("missing").unwrap_err(), "No such file");
    Ok(())
}

#[harness::e2e]
async fn the_difference_between_trees_has_every_kind_of_change(s: Scenario) -> Result {
    let before = r"printf '%s\n' 1 2 3 4 5 6 7 > list; echo same | tee same mode gone kind; echo 1ms > time
        printf '\0' > data; ln -s same link";
    let after = r"printf '%s\n' 1 2 3 four 5 6 7 > list; echo same > same; chmod +x mode; rm gone kind link
        mkdir kind; echo 2ms > time; printf '\0\1' > data; ln -s mode link; echo hello > new";
    s.redact_pattern(r"\dms", "time")?;
    sh(&s, before).run().await?;
    let before = s.tree(".")?;
    assert!(s.tree(".")?.since(&before).is_empty());
    sh(&s, after).run().await?;

    let changes = s.tree(".")?.since(&before);

    assert_eq!((changes.is_empty(), changes.paths().len()), (false, 8));
    insta::assert_snapshot!(changes, @r"
    ~ data ([sha256:b413f47d13ee2fe6])
      was data ([sha256:6e340b9cffb37a98])
    - gone
    - kind
    + kind/
    ~ link -> mode
      was link -> same
    ~ list
      | 2
      | 3
      - 4
      + four
      | 5
      | 6
    ~ mode (executable)
      was mode
    + new
      | hello
    ~ time
      only in values that have placeholders
    ");
    Ok(())
}

#[harness::e2e]
fn a_glob_that_would_do_nothing_is_refused(s: Scenario) -> Result {
    for (globs, why) in [
        ("!keep.log *.log", "put it after"),
        ("build/ !build/keep", "all of build is left out"),
        ("*.{log,tmp}", "a glob of its own"),
        ("[[:digit:]]", "spell the class out"),
        ("../x", "has `..`"),
        ("/", "nothing below the top"),
    ] {
        let error = s.tree_without(".", globs.split(' ')).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused);
        assert_says(error, why);
    }
    s.tree_without(".", ["build/*", "!build/keep", ".*", "!/.gitignore", "{{name}}"])?;
    Ok(())
}

#[harness::e2e]
async fn a_change_of_mode_is_a_change(s: Scenario) -> Result {
    sh(&s, "mkdir -m 700 keys; echo k > keys/key; chmod 600 keys/key; mkfifo fifo").run().await?;
    let before = s.tree(".")?;

    sh(&s, "chmod 755 keys; chmod 666 keys/key fifo").run().await?;

    assert_ne!(s.tree(".")?, before);
    insta::assert_snapshot!(s.tree(".")?.since(&before), @r"
    ~ fifo (fifo, mode 666)
      was fifo (fifo)
    ~ keys/
      was keys/ (mode 700)
    ~ keys/key (mode 666)
      was keys/key (mode 600)
    ");
    Ok(())
}

#[harness::e2e]
#[ignore = "needs variables; another test runs it"]
fn copies_from_its_checkout(s: Scenario) -> Result {
    s.copy("data", "data")?;
    let expected =
        "data/\ndata/key (mode 400, empty)\ndata/plain (empty)\ndata/run (executable, empty)\n";
    assert_eq!(s.tree(".")?.to_string(), expected);
    Ok(())
}

#[harness::e2e]
async fn the_umask_of_a_checkout_does_not_show(
    s: Scenario,
    #[values("002", "077")] umask: &str,
) -> Result {
    let script =
        "umask $1; mkdir -p e2e/data; cd e2e; touch Cargo.toml data/plain data/run data/key
        chmod +x data/run; chmod 400 data/key";
    sh(&s, script).arg(umask).run().await?;
    let runner = e2e::inner(&s, "files::copies_from_its_checkout");
    runner.env("CARGO_MANIFEST_DIR", s.dir().join("e2e")).run().await?;
    Ok(())
}

/// What a display writes, and what it writes that for.
const LOOK_ALIKES: [&[u8]; 24] = [
    b"a",
    b" ",
    b"\n",
    b"\\n",
    b"\r",
    b"\\r",
    b"\x1b",
    b"\\u{1b}",
    b"\xff",
    b"\\xff",
    b"\\",
    b"\\u{20}",
    b" -> a",
    b" -\\u{3e} a",
    b" (empty)",
    b" \\u{28}empty)",
    b" (executable)",
    b" (mode 600)",
    b"  | a",
    b"\n\\ no newline at the end\n",
    b"a\n",
    b"\t",
    b"\\u{9}",
    b"(no files)",
];

#[harness::e2e]
fn different_trees_and_changes_never_read_alike(s: Scenario) -> Result {
    let mut rng = StdRng::seed_from_u64(14);
    let word = |rng: &mut StdRng| {
        let pieces = (0..rng.random_range(0..3)).map(|_| *LOOK_ALIKES.choose(rng).unwrap());
        pieces.collect::<Vec<_>>().concat()
    };
    let (nothing, mut seen) = (s.tree(".")?, HashMap::new());
    for round in 0..1000 {
        let top = s.dir().join(round.to_string());
        fs::create_dir(&top)?;
        for _ in 0..*[1, 1, 1, 2].choose(&mut rng).unwrap() {
            let name = if rng.random() { word(&mut rng) } else { Vec::new() };
            let path = top.join(OsStr::from_bytes(if name.is_empty() { b"a" } else { &name }));
            let contents = if name.is_empty() { word(&mut rng) } else { b"a\n".repeat(round % 2) };
            let mode =
                Permissions::from_mode(*[0o644, 0o644, 0o755, 0o600].choose(&mut rng).unwrap());
            // Not every name or target can be made.
            let _ = match rng.random_range(0..5) {
                _ if path.is_symlink() || path.exists() => Ok(()),
                0 => fs::create_dir(&path),
                1 => symlink(
                    OsStr::from_bytes(&[contents, b"/".repeat(round % 3 / 2)].concat()),
                    &path,
                ),
                _ => fs::write(&path, contents).and_then(|()| fs::set_permissions(&path, mode)),
            };
        }
        let tree = s.tree(&top)?;
        for shown in
            [tree.to_string(), json!(tree).to_string(), format!("since\n{}", tree.since(&nothing))]
        {
            let first = seen.entry(shown.trim().to_owned()).or_insert((round, tree.clone()));
            assert!(first.1 == tree, "the trees {} and {round} both read:\n{shown}", first.0);
        }
    }
    Ok(())
}

#[harness::e2e]
fn a_change_among_repeated_lines_says_where_it_is(s: Scenario) -> Result {
    let with_line = |changed| -> Result<_> {
        s.write(
            "list",
            String::from_iter((1..=12).map(|it| if it == changed { "b\n" } else { "a\n" })),
        )?;
        Ok(s.tree(".")?)
    };
    let (before, mut seen) = (with_line(0)?, HashMap::new());
    for changed in 1..=12 {
        assert_eq!(seen.insert(with_line(changed)?.since(&before).to_string(), changed), None);
    }
    Ok(())
}

fn modified(s: &Scenario, path: &str) -> SystemTime {
    s.dir().join(path).symlink_metadata().unwrap().modified().unwrap()
}

#[harness::e2e]
async fn a_copy_keeps_times_unless_it_is_an_edit(s: Scenario) -> Result {
    let script = "mkdir -p built/src; cd built; touch -t 200101010000 src/main.c src; touch -t 200201010000 main";
    sh(&s, script).run().await?;

    s.copy(s.dir().join("built"), "copy")?;
    for path in ["", "src", "src/main.c", "main"] {
        assert_eq!(modified(&s, &format!("copy/{path}")), modified(&s, &format!("built/{path}")));
    }

    fs::write(s.dir().join("earlier"), "")?;
    s.copy(s.dir().join("built"), "copy")?;
    fs::write(s.dir().join("later"), "")?;
    let times = ["earlier", "copy/src/main.c", "copy/main", "later"].map(|it| modified(&s, it));
    assert!(times.is_sorted_by(|a, b| a < b), "{times:?}");
    Ok(())
}

#[harness::e2e]
async fn a_write_is_newer_than_a_build_before_it_and_no_newer_than_the_next(s: Scenario) -> Result {
    for round in 0..20 {
        s.command("touch").arg("built").run().await?;
        let source = format!("source-{}", round / 2);
        s.write(&source, "")?;
        assert!(modified(&s, &source) > modified(&s, "built"));
        fs::write(s.dir().join("built"), "")?;
        assert!(modified(&s, &source) <= modified(&s, "built"));
    }
    let future = SystemTime::now() + Duration::from_secs(3600);
    fs::File::open(s.dir().join("built"))?.set_modified(future)?;
    s.write("built", "")?;
    assert!(modified(&s, "built") > future);
    Ok(())
}

#[harness::e2e]
async fn a_write_goes_through_links_that_stay_in_the_test(s: Scenario) -> Result {
    sh(&s, ": > ~/file; ln ~/file hard; ln -s ~/file soft; ln -s ~ folder").run().await?;

    for path in ["hard", "soft", "folder/file", "missing/../../home/file"] {
        assert_eq!(s.read(s.write(path, path)?)?, path);
        assert_eq!(s.read(s.home().join("file"))?, path);
    }
    assert_eq!(s.dir().join("hard").metadata()?.nlink(), 2);
    Ok(())
}

#[harness::e2e]
async fn a_script_from_a_windows_editor_is_refused_with_the_cause(s: Scenario) -> Result {
    for (script, why) in [
        (&b"#!/bin/sh\r\ntrue\r\n"[..], "CRLF"),
        (b"#!/bin/sh -e\r\ntrue\r\n", "CRLF"),
        (b"#!/usr/bin/env awk\r\n", "CRLF"),
        (b"\xef\xbb\xbf#!/bin/sh\n", "byte order mark"),
        (b"\xff\xfe#\0!\0", "byte order mark"),
    ] {
        let path = s.write("script", script)?;
        for mode in [0o644, 0o755] {
            fs::set_permissions(&path, Permissions::from_mode(mode))?;
            let error = s.command(&path).run().await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::NoSuchProgram);
            assert_says(error, why);
        }
    }
    s.command(s.write("script", "#!/bin/sh\n# \r\n")?).run().await?;
    Ok(())
}

#[harness::e2e]
async fn json_in_utf_16_is_named_at_once(s: Scenario) -> Result {
    for bytes in [&b"\xff\xfe{\0}\0"[..], b"\xfe\xff\0{\0}", b"{\0}\0", b"\0{\0}"] {
        let error = s.wait_for_json(s.write("state", bytes)?).await.unwrap_err();
        assert_ne!(error.kind(), ErrorKind::TimedOut);
        assert_says(error, "UTF-16");
    }
    assert_eq!(s.wait_for_json(s.write("state", "\u{feff}12")?).await?, 12);
    Ok(())
}

//! Copying files in, and reading them back.

use std::fs;
use std::path::Path;

use e2e::{assert_says, sh};
use harness::{ErrorKind, Result, Scenario, json};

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
    locked/
    locked/f (empty)
    new\nline (empty)
    odd
      | a\u{20}
      |
      | \u{1b}b
      | \ no newline at the end
    run (executable)
      | #!/bin/sh
      | echo ran
    src/
    src/a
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
fn globs_leave_paths_out(s: Scenario, #[case] glob: &str, #[case] left: &str) -> Result {
    for path in ["a.log", "build/x", "keep.txt", "src/b.log", "src/build"] {
        s.write(path, "")?;
    }

    assert_eq!(
        s.tree_without(".", [glob])?.paths(),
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

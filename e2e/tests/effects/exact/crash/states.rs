//! The folder is exactly in each state when the check sees it.

use std::cell::RefCell;
use std::os::unix::fs::MetadataExt;

use e2e::sh;
use harness::{Result, Scenario};

use super::calls;

/// Names, kinds, contents, modes and how many names each file has there.
async fn look(s: &Scenario) -> Result<String> {
    let list = sh(s, "find data ! -type d | sort").run().await?;
    let files =
        list.stdout().lines().map(|path| Ok((path, s.dir().join(path).symlink_metadata()?)));
    let files = files.collect::<Result<Vec<_>>>()?;
    let details = files.iter().map(|(path, file)| {
        let names = files.iter().filter(|(_, other)| other.ino() == file.ino()).count();
        format!("{path} {:o} {names}\n", file.mode())
    });
    Ok(format!("{}{}", s.tree("data")?, String::from_iter(details)))
}

#[harness::e2e(timeout = "5m")]
async fn they_are_what_stopping_the_program_there_leaves_whatever_the_check_does(
    s: Scenario,
) -> Result {
    let script = "open data/a w; pwrite 4076 x 20; pwrite 4096 x 20; truncate 4100; punch 0 4096; link data/a data/d/twin; write y 2; \
                  chmod data/a 600; symlink a data/l; mkdir data/e; rename data/d data/e/d; swap data/a data/b; \
                  bind data/socket; open data/b wa; write z 3; rename data/e away; open away/d/c wt; rename away data/f; \
                  unlink data/f/d/twin; chmod data/f 500";
    let set_up = async || {
        sh(&s, "chmod -R u+w .; rm -rf data away").run().await?;
        ["a", "b", "d/c", "still"]
            .iter()
            .try_for_each(|name| s.write(format!("data/{name}"), name.repeat(5000)).map(drop))
    };
    let (steps, mut expected) = (Vec::from_iter(script.split("; ")), Vec::new());
    for count in 1..=steps.len() {
        set_up().await?;
        calls(&s, &steps[..count].join("; ")).run().await?;
        expected.push(look(&s).await?);
    }
    set_up().await?;
    let seen = RefCell::new(Vec::new());

    let report = s.crash_test("data", calls(&s, script)).allow_ruin().check(async |_| {
        let state = look(&s).await?;
        let harms = [
            "rm -rf data",
            "echo >> data/a; mkdir data/x",
            "printf S 1<> data/still; chmod 0 data/b data",
            "true",
        ];
        let harm = harms[seen.borrow().len() % harms.len()];
        seen.borrow_mut().push(state);
        sh(&s, &format!("chmod -R u+w data; {harm}")).run().await?;
        Ok(())
    });

    report.await.held()?;
    assert_eq!(Some(&look(&s).await?), expected.last());
    // The undamaged state comes first.
    let mut seen = seen.into_inner();
    seen.rotate_left(1);
    seen.dedup();
    expected.dedup();
    assert_eq!(seen, expected);
    Ok(())
}

#[harness::e2e]
async fn files_keep_their_times_and_one_that_is_linked_from_outside_is_left_alone(
    s: Scenario,
) -> Result {
    sh(&s, "mkdir data; echo old > outside; ln outside data/file; touch -t 200101010000 outside")
        .run()
        .await?;

    let report = s.crash_test("data", sh(&s, "echo more >> data/file")).check(async |state| {
        let year = 1970 + s.dir().join("data/file").metadata()?.mtime() / 31_557_600;
        assert_eq!(year == 2001, !state.exited());
        assert_eq!(s.read("outside")?, "old\nmore\n");
        Ok(())
    });

    Ok(report.await.held()?)
}

#[harness::e2e]
async fn threads_take_turns_and_each_write_is_a_point(s: Scenario) -> Result {
    s.write("log", "")?;
    let lengths = RefCell::new(Vec::new());

    let report =
        s.crash_test("log", calls(&s, "append-at-once 4 10 log")).allow_ruin().check(async |_| {
            lengths.borrow_mut().push(s.read("log")?.lines().count());
            Ok(())
        });

    report.await.held()?;
    assert_eq!(lengths.into_inner(), Vec::from_iter([40].into_iter().chain(0..40)));
    Ok(())
}

#[harness::e2e]
async fn a_daemon_is_recorded_to_its_end(s: Scenario) -> Result {
    let launcher =
        sh(&s, "mkdir data; (while kill -0 $$; do :; done; : > data/late) 2> /dev/null &");

    let report = s.crash_test("data", launcher).check(async |state| {
        assert!(!state.exited() || s.dir().join("data/late").exists());
        Ok(())
    });

    assert_eq!(report.await.reasons(), ["lost"]);
    Ok(())
}

#[harness::e2e]
async fn what_a_check_has_started_is_gone_before_the_next(s: Scenario) -> Result {
    let (bystander, last) = (s.command("cat").start().await?, RefCell::new(None));

    let report = s.crash_test("data", sh(&s, "mkdir data data/a")).allow_ruin().check(async |_| {
        let server = s.command("cat").start().await?;
        assert!(last.replace(Some(server.pid())).is_none_or(|pid| !e2e::is_alive(pid)));
        Ok(())
    });

    report.await.held()?;
    assert!(bystander.is_running());
    Ok(())
}

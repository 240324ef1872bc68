//! Rules on paths that have links in them, or come to.

use e2e::sh;
use harness::Verdict::Violated;
use harness::{Result, Scenario};

use super::{calls, finding};

#[harness::e2e]
#[case::a_file("ln -s ../vault/id keys/id", "")]
#[case::a_folder("ln -s ../vault keys/more", "")]
#[case::by_a_further_link("mkdir hop; ln -s ../hop keys/more; ln -s ../vault/id hop/id", "")]
#[case::one_that_the_program_makes("", "symlink ../vault/id keys/id; ")]
#[case::one_that_takes_the_folders_place("rmdir keys", "symlink vault keys; ")]
async fn what_a_link_in_a_denied_folder_leads_to_is_not_read(
    s: Scenario,
    #[case] before: &str,
    #[case] first: &str,
) -> Result {
    s.write("vault/id", "secret")?;
    sh(&s, "mkdir keys").run().await?;
    let effects = s.effects();
    effects.deny_reads("keys");
    sh(&s, before).run().await?;

    calls(&s, &format!("{first}-open vault/id r")).observed_by(&effects).run().await?;

    assert!(effects.summary().contains(&"forbidden read [dir]/vault/id".into()));
    finding(&effects, Violated, "forbidden-read").await;
    Ok(())
}

#[harness::e2e]
async fn nor_is_it_written_even_if_it_is_missing(s: Scenario) -> Result {
    sh(&s, "mkdir config; ln -s ../settings config/settings").run().await?;
    let effects = s.effects();
    effects.deny_writes("config");

    calls(&s, "-open settings wc").observed_by(&effects).run().await?;

    finding(&effects, Violated, "forbidden-write").await;
    Ok(())
}

#[harness::e2e]
async fn a_link_that_leads_up_or_to_a_device_denies_nothing_more(s: Scenario) -> Result {
    let script = "mkdir keys; cd keys; ln -s .. up; ln -s /dev/null history; ln -s loop loop";
    sh(&s, script).run().await?;
    let effects = s.effects();
    effects.deny_reads("keys").deny_writes("keys");

    sh(&s, "cat /dev/null > notes; cat notes > /dev/null").observed_by(&effects).run().await?;
    Ok(())
}

#[harness::e2e]
async fn an_allowed_path_leads_where_the_test_points_it(s: Scenario) -> Result {
    let effects = s.effects();
    effects.writes_only(["out"]);
    let program = calls(&s, "wait; open out/a wc").observed_by(&effects).start().await?;

    sh(&s, "mkdir one two; ln -s one out").run().await?;
    program.close_stdin();
    assert!(program.wait().await?.status().success());
    sh(&s, "rm out; ln -s two out").run().await?;
    calls(&s, "open out/b wc; -open one/c wc; unlink out").observed_by(&effects).run().await?;

    let expected = ["create one/a", "create two/b", "forbidden create one/c", "remove out"];
    assert_eq!(
        Vec::from_iter(effects.summary().iter().map(|it| it.replace("[dir]/", ""))),
        expected
    );
    finding(&effects, Violated, "forbidden-write").await;
    Ok(())
}

#[harness::e2e]
#[case::made_there("symlink other out")]
#[case::moved_there("mkdir work; symlink other work/l; rename work/l out")]
async fn a_link_of_the_programs_own_allows_it_nothing(s: Scenario, #[case] script: &str) -> Result {
    s.write("other/file", "old")?;
    let effects = s.effects();
    effects.writes_only(["out", "work"]);

    calls(&s, &format!("{script}; -open out/file wt")).observed_by(&effects).run().await?;
    calls(&s, "-open out/file wt").observed_by(&effects).run().await?;

    assert_eq!(s.read("other/file")?, "old");
    finding(&effects, Violated, "forbidden-write").await;
    Ok(())
}

/// After any links, moves and removals, a file can be opened exactly if it is not the outside one.
#[harness::e2e]
async fn hard_links_are_counted_rightly(s: Scenario, #[values(1, 2, 3)] seed: u64) -> Result {
    sh(&s, "mkdir work; touch outside work/0 work/1; ln work/1 work/2").run().await?;
    let mut files = [Some(0), Some(1), Some(1), None, None, None];
    let (mut state, mut script, mut refused) = (seed, Vec::new(), Vec::new());
    let mut draw = |limit: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((state >> 33) % limit) as usize
    };
    for step in 2..200 {
        let (from, to) = (draw(6), draw(6));
        let (call, file) = match (draw(3), files[from], files[to]) {
            (0, None, None) => ("link outside".into(), Some(-1)),
            (_, None, None) => ("create".into(), Some(step)),
            (0, Some(_), Some(_)) => ("unlink".into(), None),
            (0 | 1, Some(file), None) => (format!("link work/{from}"), Some(file)),
            (_, Some(one), other) if other != Some(one) => {
                (format!("rename work/{from}"), files[from].take())
            }
            _ => continue,
        };
        files[to] = file;
        script.push(match &*call {
            "create" => format!("open work/{to} wc; open work r"),
            call => format!("{call} work/{to}"),
        });
        script.extend(file.map(|_| format!("-open work/{to} w")));
        refused.extend((file == Some(-1)).then(|| s.dir().join(format!("work/{to}"))));
    }
    let effects = s.effects();
    effects.writes_only(["work"]);

    calls(&s, &script.join("; ")).observed_by(&effects).run().await?;

    let journal = effects.journal();
    let forbidden = journal.iter().filter(|it| it.is_forbidden()).filter_map(|it| it.path());
    assert_eq!(Vec::from_iter(forbidden), refused);
    finding(&effects, Violated, "forbidden-write").await;
    Ok(())
}

#[cfg(feature = "programs")]
#[harness::e2e(requires = "git")]
async fn git_works_in_a_clone_that_shares_its_objects(s: Scenario) -> Result {
    let commit = "git add .; git -c user.name=a -c user.email=a@example.invalid commit -qm a";
    sh(&s, &format!("set -e; git init -q source; cd source; echo a > a; {commit}")).run().await?;
    let effects = s.effects();
    effects.writes_only(["work"]).deny_writes("source");

    let script =
        format!("set -e; git clone -q source work; cd work; cp a b; {commit}; rm -rf .git");
    sh(&s, &script).observed_by(&effects).run().await?;
    Ok(())
}

//! Has cargo build an executable that it does not build for the tests by itself.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use harness_base::scratch::variables;
use harness_base::{
    BoxFuture, Caller, Error, ErrorKind, Result, SLOW, caller, files, poll_until, runtime, scaled,
    text,
};
use serde_json::Value;

use crate::process::command::Command;
use crate::process::command::process::Until;
use crate::scenario::Scenario;

const BUILD_LIMIT: Duration = Duration::from_secs(15 * 60);
/// What cargo sets for a test alone. A build script that depends on one would be run again.
const FOR_THE_TEST: [&str; 6] =
    ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_", "CARGO_CRATE_", "CARGO_PRIMARY_", "OUT_DIR"];

impl Scenario {
    #[track_caller]
    pub fn cargo_build(
        &self,
        arguments: Vec<String>,
    ) -> BoxFuture<'static, Result<PathBuf, Error>> {
        let (scenario, caller) = (self.clone(), caller());
        Box::pin(async move {
            let context = format!("`cargo build {}`", text::command_line(&arguments));
            let (_paused, limit) = (scenario.pause_deadline(), scaled(BUILD_LIMIT));
            scenario.extend_deadline(limit);
            let late =
                || Error::timed_out(format!("it did not end within {}", text::duration(limit)));
            let built = runtime::timeout(limit, build(&scenario, &arguments, caller)).await;
            let built = built.unwrap_or_else(|| Err(late()));
            let path = built.map_err(|failure| failure.context(&context).blame(caller))?;
            let name = path.file_name().unwrap_or_default().display();
            scenario.placeholders().path(&path, &format!("bin:{name}"));
            Ok(path)
        })
    }
}

async fn build(
    scenario: &Scenario,
    arguments: &[String],
    caller: Caller,
) -> Result<PathBuf, Error> {
    let unusable = |error| Error::unproven(format!("cannot use the target folder: {error}"));
    let suite = std::env::current_exe().map_err(unusable)?;
    let profile = suite.ancestors().skip(1).find(|folder| folder.join(".cargo-lock").exists());
    let profile = profile.ok_or_else(|| {
        Error::refused(
            "the test's binary is not in a target folder, as when it runs from an archive",
        )
    })?;
    // Builds with different features put their executables at one path, so each gets a link of its own.
    let (builds, package) = (profile.join("harness-builds"), scenario.package_dir());
    let own = builds.join(files::digest(&format!("{package:?}{arguments:?}")));
    fs::create_dir_all(&own).map_err(unusable)?;
    let turn = File::create(builds.join("lock")).map_err(unusable)?;
    let locked =
        poll_until!(SLOW, Some(harness_sys::try_lock(&turn)).filter(|it| !matches!(it, Ok(false))));
    locked.await.map_err(unusable)?;

    let cargo = command(scenario, profile, arguments).start_for(caller).await?;
    let output = cargo.wait_for(Until::ProgramExits, caller).await?;
    // A compiler's wrapper may have left a server.
    cargo.stop().await?;
    let messages: Vec<Value> = output.stdout().lines().filter_map(|it| it.parse().ok()).collect();
    if !output.is_success() {
        let errors = messages.iter().map(|it| &it["message"]).filter(|it| it["level"] == "error");
        let errors: String = errors.filter_map(|it| it["rendered"].as_str()).collect();
        let failure = Error::violated("the build failed").note("errors", errors);
        return Err(failure.note("cargo", output.stderr().trim()).of_kind(ErrorKind::Exited));
    }
    let built: Vec<&str> = messages.iter().filter_map(|it| it["executable"].as_str()).collect();
    let [built] = built[..] else {
        let failure =
            Error::refused(format!("it built {}", text::count(built.len(), "executable")));
        return Err(failure
            .note("built", built.join("\n"))
            .note("help", "name one, with `--bin` or `--example`"));
    };
    link_into(&own, built.as_ref()).map_err(unusable)
}

/// `cargo build`, as the user would run it to build into the folder `profile`.
fn command(scenario: &Scenario, profile: &Path, arguments: &[String]) -> Command {
    let is_kept = |name: &OsString| {
        !name.to_str().is_some_and(|name| FOR_THE_TEST.iter().any(|it| name.starts_with(it)))
    };
    let mut cargo = scenario
        .command(std::env::var_os("CARGO").unwrap_or("cargo".into()))
        .unlisted()
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| is_kept(name)))
        .env("PATH", scenario.original_path())
        .current_dir(scenario.package_dir())
        .stdin("")
        .output_limit(64 << 20)
        .args(["build", "--quiet", "--color", "never", "--message-format", "json"]);
    cargo.timeout = None;
    for (name, value) in variables::replaced() {
        cargo.env.push((name.into(), value.clone()));
    }
    let gives = |flags: &[&str]| {
        arguments.iter().any(|it| flags.contains(&it.split('=').next().unwrap_or(it)))
    };
    if let Some(name) =
        profile.file_name().filter(|it| *it != "debug" && !gives(&["--profile", "--release", "-r"]))
    {
        cargo = cargo.arg("--profile").arg(name);
    }
    // With `--target`, the profile's folder is one level further down.
    let mut root = profile.parent().unwrap_or(profile);
    let is_root = |folder: &Path| folder.join(".rustc_info.json").exists();
    if let Some((above, target)) =
        root.parent().zip(root.file_name()).filter(|it| is_root(it.0) && !is_root(root))
    {
        if !gives(&["--target"]) {
            cargo = cargo.arg("--target").arg(target);
        }
        root = above;
    }
    cargo.env("CARGO_TARGET_DIR", root).args(arguments)
}

/// Another test may be running the link that is there, so it is replaced in one step.
fn link_into(folder: &Path, executable: &Path) -> io::Result<PathBuf> {
    let (new, link) =
        (folder.join(".new"), folder.join(executable.file_name().unwrap_or_default()));
    let _ = fs::remove_file(&new);
    fs::hard_link(executable, &new)?;
    fs::rename(&new, &link)?;
    Ok(link)
}

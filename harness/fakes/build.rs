//! Compiles the relay, which the library embeds.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The user's `-C` options that a program for the target may need. The rest, such as coverage, are
/// for the code under test.
const TARGET_OPTIONS: [&str; 10] = [
    "default-linker-libraries",
    "link-arg",
    "link-args",
    "link-self-contained",
    "linker",
    "linker-features",
    "linker-flavor",
    "relocation-model",
    "target-cpu",
    "target-feature",
];
/// What marks a linker's argument as instrumentation.
const INSTRUMENTS: [&str; 4] = ["-fsanitize", "-fprofile", "--coverage", "clang_rt."];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=relay");
    if env::var_os("CARGO_FEATURE_RELAY").is_none() {
        return;
    }
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    // Under this name it calls only the socket that it is given, so it can be tried here.
    let relay = folder.join("harness-client");
    let failure = build(&relay).err();
    // `cargo check` needs no linker for its target, so this is an error only once a fake is made.
    if failure.is_some() {
        fs::write(&relay, "").expect("OUT_DIR is writable");
        // No such file exists, so the next build tries again. The linker may be installed by then.
        println!("cargo::rerun-if-changed={}", folder.join("retry").display());
    }
    fs::write(folder.join("failure"), failure.unwrap_or_default()).expect("OUT_DIR is writable");
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Loading shared libraries is much of a relay's short life, so it links as few as the toolchain allows.
fn build(relay: &Path) -> Result<(), String> {
    if variable("CARGO_CFG_TARGET_ENV") == "gnu" {
        // With some linkers' arguments, a static glibc links and then crashes.
        let runs =
            || Command::new(relay).arg("").output().is_ok_and(|it| it.status.code() == Some(125));
        let all_static = ["-Ctarget-feature=+crt-static", "-Crelocation-model=static"];
        if variable("HOST") == variable("TARGET") && compile(relay, &all_static).is_ok() && runs() {
            return Ok(());
        }
        if compile(relay, &["-l", "static:-bundle,+whole-archive=gcc_eh"]).is_ok() {
            return Ok(());
        }
    }
    compile(relay, &[])
}

/// It goes past `RUSTC_WRAPPER`, which is how some tools add their instrumentation.
fn compile(relay: &Path, linking: &[&str]) -> Result<(), String> {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["relay/main.rs", "--crate-name=relay", "--edition=2024", "--cap-lints=allow"]);
    rustc.args(["-Copt-level=s", "-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.args(["--target", &variable("TARGET")]).arg("-o").arg(relay);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    rustc.args(target_flags(&variable("CARGO_ENCODED_RUSTFLAGS"))).args(linking);
    let _ = fs::remove_file(relay);
    let output = rustc.output().map_err(|error| format!("cannot run rustc: {error}"))?;
    if output.status.success() && relay.is_file() {
        return Ok(());
    }
    Err(format!("rustc made no program.\n{}", String::from_utf8_lossy(&output.stderr)))
}

/// Those of the user's flags that say how to make a program for the target.
fn target_flags(encoded: &str) -> Vec<String> {
    let (mut words, mut kept) = (encoded.split('\x1f'), Vec::new());
    while let Some(word) = words.next() {
        for flag in ["-C", "--codegen", "-L", "--sysroot"] {
            let value = match word.strip_prefix(flag) {
                Some("") => words.next().unwrap_or_default(),
                Some(rest) => rest.strip_prefix('=').unwrap_or(rest),
                None => continue,
            };
            let option = value.split('=').next().unwrap_or_default().replace('_', "-");
            let is_for_target = TARGET_OPTIONS.contains(&option.as_str())
                && !INSTRUMENTS.iter().any(|mark| value.contains(mark));
            if is_for_target || matches!(flag, "-L" | "--sysroot") {
                kept.extend([flag.into(), value.into()]);
            }
        }
    }
    kept
}

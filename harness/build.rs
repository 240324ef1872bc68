//! Stops the build on an unsupported system with one message, in place of a thousand errors.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let system = std::env::var("CARGO_CFG_TARGET_OS").unwrap_or_default();
    if !["linux", "macos"].contains(&system.as_str()) {
        println!(
            "cargo::error=harness runs on Linux and macOS, and not on {system}. Depend on it under \
             `[target.'cfg(any(target_os = \"linux\", target_os = \"macos\"))'.dev-dependencies]`, and begin \
             each file that uses it with `#![cfg(any(target_os = \"linux\", target_os = \"macos\"))]`"
        );
    }
}

//! Executables that cargo does not build for the tests. They are `trials`, since they need cargo.

mod trials {
    use e2e::assert_says;
    use harness::{ErrorKind, Result, Scenario};

    /// Builds in a workspace and a target folder of the test's own.
    async fn build(s: &Scenario, arguments: &[&str]) -> Result<std::path::PathBuf, harness::Error> {
        let own = [("manifest-path", "Cargo.toml"), ("target-dir", "target")];
        let own = own.map(|(flag, path)| format!("--{flag}={}", s.dir().join(path).display()));
        s.cargo_build(own.iter().map(String::as_str).chain(arguments.iter().copied())).await
    }

    fn package(s: &Scenario, example: &str) -> Result {
        s.write(
            "Cargo.toml",
            "[package]\nname = 'shop'\nedition = '2024'\n[features]\nloud = []\n[workspace]",
        )?;
        s.write("src/lib.rs", "")?;
        s.write("examples/demo.rs", format!("fn main() {{ {example} }}"))?;
        Ok(())
    }

    #[harness::e2e]
    async fn an_example_is_never_stale_nor_built_with_other_features(s: Scenario) -> Result {
        package(&s, r#"print!("old")"#)?;
        let demo = build(&s, &["--example", "demo"]).await?;
        assert_eq!(s.command(&demo).run().await?.stdout(), "old");

        package(&s, r#"print!("{}", cfg!(feature = "loud"))"#)?;
        let quiet = build(&s, &["--example", "demo"]).await?;
        let loud = build(&s, &["--example", "demo", "--features", "loud"]).await?;

        assert_eq!(s.command(&quiet).run().await?.stdout(), "false");
        assert_eq!(s.command(&loud).run().await?.stdout(), "true");
        assert_eq!(s.normalize(loud.to_str().unwrap()), "[bin:demo]");
        assert_eq!(s.finish().await?.stable()["commands"].as_array().unwrap().len(), 3);
        Ok(())
    }

    #[harness::e2e]
    #[ignore = "needs a made-up home; another test runs it"]
    async fn installs(s: Scenario) -> Result {
        assert!(std::env::var("CARGO_HOME")?.starts_with(&std::env::var("MADE_UP")?));
        package(&s, "")?;
        let script = "#!/bin/sh\nexec cargo install --offline --debug --path . --example demo";
        let (release, installed) = (s.write("release", script)?, s.home().join(".cargo/bin/demo"));

        s.command(&release).run().await?;
        std::fs::remove_file(&installed)?;
        s.command(&release).env_clear().pass_env(["PATH", "RUSTUP_TOOLCHAIN"]).run().await?;
        std::fs::remove_file(&installed)?;
        assert!(std::process::Command::new(&release).current_dir(s.dir()).status()?.success());
        Ok(std::fs::remove_file(&installed)?)
    }

    #[harness::e2e]
    async fn cargo_install_stays_in_the_test_however_it_is_run(s: Scenario) -> Result {
        let runner = e2e::inner(&s, "cargo::trials::installs").env("MADE_UP", s.dir());
        s.write(".cargo/config.toml", "")?;

        runner.env("HOME", s.dir()).env_remove("CARGO_HOME").run().await?;

        assert!(!s.dir().join(".cargo/bin").exists());
        Ok(())
    }

    #[harness::e2e]
    async fn a_build_that_gives_no_executable_says_why(s: Scenario) -> Result {
        package(&s, "undeclared()")?;

        for (arguments, kind, why) in [
            (&["--example", "demo"][..], ErrorKind::Exited, "cannot find function `undeclared`"),
            (&["--example", "dmeo"], ErrorKind::Exited, "no example target named `dmeo`"),
            (&["--lib"], ErrorKind::Refused, "it built 0 executables"),
        ] {
            let error = build(&s, arguments).await.unwrap_err();
            assert_eq!(error.kind(), kind, "{error}");
            assert_says(error, why);
        }
        Ok(())
    }
}

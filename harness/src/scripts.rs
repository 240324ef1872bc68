//! What `scripts!` expands into: it makes a test of each script, and hands it to the runner.

use std::path::{Path, PathBuf};

use harness_base::test::{Ended, Test};
use harness_base::{Error, Result};
use harness_runner::support;

use crate::Scenario;

/// One use of `scripts!`.
pub struct Scripts {
    /// The test of added files. Each script's test has its options and its body.
    pub test: Test,
    /// From the package's folder.
    pub folder: &'static str,
    /// The ending that the scripts' names must have, if there is one.
    pub endings: &'static [&'static str],
    /// The scripts that have a function, from the folder on.
    pub known: &'static [&'static str],
    /// The names of the package's binaries, and where cargo has built them.
    pub binaries: &'static [(&'static str, &'static str)],
    /// Runs before each script.
    pub setup: fn(&Scenario) -> Ended,
}

impl Scripts {
    /// Runs a script that has a function.
    pub fn run(&self, module: &'static str, function: &'static str, script: &str) {
        support::run(self.test_of(Test { module, function, ..self.test }, Path::new(script)));
    }

    /// Runs the scripts that have come since the build.
    pub fn run_added(&self, module: &'static str) {
        let (own, mut added) = (Test { module, ..self.test }, Vec::new());
        for script in self.added().unwrap_or_default() {
            let function = format!("{}::{}", own.function, script.display()).leak();
            added
                .push(self.test_of(Test { function, through: Some(own.function), ..own }, &script));
        }
        support::run_with(Box::leak(Box::new(own)), &added);
    }

    /// The body of each of these tests.
    pub fn carry_out(&self) -> Ended {
        let scenario = crate::scenario();
        let Some(script) = scenario.0.test().script else {
            return match self.added()?.first() {
                Some(late) => {
                    Err(Error::unproven(format!("{} came while the tests ran", late.display())))
                }
                None => Ok(()),
            };
        };
        let mut binaries = harness_scripts::Binaries(Vec::new());
        for (name, built) in self.binaries {
            binaries.0.push((*name, support::bin(name, built)));
        }
        binaries.offer(&scenario.0)?;
        (self.setup)(&scenario)?;
        harness_scripts::run(&scenario.0, &self.workspace(), script, &binaries)
    }

    fn added(&self) -> Result<Vec<PathBuf>, Error> {
        let mut scripts = harness_scripts::list(&self.folder(), self.endings.first().copied())?;
        if scripts.is_empty() {
            let help = "a script is a file whose name ends in .md, .trycmd or .toml";
            return Err(Error::unproven(format!("there is no script in {}", self.folder))
                .note("help", help));
        }
        scripts.retain(|script| !self.known.iter().any(|known| script.as_os_str() == *known));
        Ok(scripts)
    }

    fn test_of(&self, test: Test, script: &Path) -> &'static Test {
        let path = self.folder().join(script);
        let shown = path.strip_prefix(self.workspace()).unwrap_or(&path).display().to_string();
        Box::leak(Box::new(Test { script: Some(shown.leak()), ..test }))
    }

    fn folder(&self) -> PathBuf {
        self.test.manifest_dir().unwrap_or_default().join(self.folder)
    }

    fn workspace(&self) -> PathBuf {
        self.test.workspace().or_else(|| self.test.manifest_dir()).unwrap_or_default()
    }
}

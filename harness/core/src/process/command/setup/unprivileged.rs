//! Running a command as an ordinary user, who must be able to reach its program.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use harness_base::scratch::inside;
use harness_base::{Stamp, VecMap, files, lock, text};
use harness_sys::{self as sys, User};
use nix::sys::stat::Mode;

use crate::process::command::Command;
use crate::scenario::Scenario;

/// The programs that [`bin!`](macro.bin.html) has named, and the file behind each stand-in.
#[derive(Default)]
struct Programs {
    named: Vec<PathBuf>,
    placed: VecMap<PathBuf, Option<Stamp>>,
}

impl Command {
    /// If the test runs as root, runs the program as the user `nobody`. Otherwise it changes nothing.
    ///
    /// It is for programs that refuse root, such as PostgreSQL, and for tests of permissions. The
    /// program can use the test's folders, its stubs and [`bin!`](macro.bin.html).
    /// Attached commands, readiness, terminals and cleanup work as usual, but a tmux session refuses it.
    ///
    /// - The test's folders become that user's at this call and at each start, and so does what `write` and
    ///   `copy` add later. They stay closed to every other user. The change of owner follows no link, enters
    ///   no mount, and leaves alone a file with a second hard link.
    /// - A denied file would count that as a change, so call this before `deny_writes`.
    /// - A shared set-up's folders stay as they are. The program may read there what is open to all, so `copy`
    ///   what it must change.
    /// - A program that is out of that user's reach, as under a home of mode 0700, is run through a link or a
    ///   copy. The paths from `bin!` are replaced in its arguments and variables too, but not in files.
    /// - git is told to trust the test's repositories, whichever user runs it.
    /// - Anything else must be open to that user, such as the folder for coverage profiles.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let output = s.command("id").arg("-u").unprivileged().run().await?;
    /// assert_ne!(output.stdout(), "0\n");
    /// # Ok(()) }
    /// ```
    pub fn unprivileged(mut self) -> Self {
        (self.user, self.is_unprivileged) = (User::unprivileged(), true);
        // Now too, so that a file can be denied after its change of owner. The start reports a failure.
        self.user.inspect(|user| drop(self.scenario.give_folders(*user)));
        self
    }

    /// Gives `user` the test's folders, and puts a stand-in for each program that is out of its reach
    /// into `program` and the `words`.
    pub(crate) fn admit<'a>(
        &self,
        user: User,
        program: &mut PathBuf,
        words: impl Iterator<Item = &'a mut OsString>,
    ) -> io::Result<()> {
        self.scenario.give_folders(user)?;
        let programs = &mut *lock(self.scenario.extension::<Mutex<Programs>>());
        let mut stand_ins = Vec::new();
        for named in programs.named.clone().into_iter().filter(|it| it.exists()) {
            stand_ins.push((programs.within_reach(&self.scenario, user, &named)?, named));
        }
        *program = programs.within_reach(&self.scenario, user, program)?;
        stand_ins.retain(|(stand_in, named)| stand_in != named);
        words.for_each(|word| stand_ins.iter().for_each(|(new, old)| replace(word, old, new)));
        Ok(())
    }
}

/// Notes a program of the package, whose path the test may hand to any command.
pub fn note_binary(scenario: &Scenario, path: &Path, name: &str) {
    scenario.placeholders().path(path, &format!("bin:{name}"));
    let named = &mut lock(scenario.extension::<Mutex<Programs>>()).named;
    if !named.iter().any(|known| known == path) {
        named.push(path.into());
    }
}

impl Programs {
    /// `program`, or else a link to it or a copy. Programs from one folder stay side by side.
    fn within_reach(
        &mut self,
        scenario: &Scenario,
        user: User,
        program: &Path,
    ) -> io::Result<PathBuf> {
        let real = program.canonicalize()?;
        if may_run(user, program) && may_run(user, &real) {
            return Ok(program.into());
        }
        let from = text::lossless(program.parent().unwrap_or(program).as_os_str());
        let folder = scenario.scratch().side().join("programs").join(files::digest(&from));
        let stand_in = folder.join(program.file_name().unwrap_or_default());
        let stamp = Stamp::of_contents(&real);
        if self.placed.get(&stand_in) != Some(&stamp) {
            inside::open_folder(
                scenario.scratch().side(),
                &folder,
                Mode::from_bits_truncate(0o711),
            )?;
            let _ = fs::remove_file(&stand_in);
            if may_run(user, &real) {
                std::os::unix::fs::symlink(&real, &stand_in)?;
            // A link has the mode of the user's file, which is not ours to change.
            } else if real.metadata()?.mode() & 0o005 != 0o005
                || fs::hard_link(&real, &stand_in).is_err()
            {
                fs::copy(&real, &stand_in)?;
                fs::set_permissions(&stand_in, Permissions::from_mode(0o755))?;
                files::await_executable(&stand_in);
            }
            scenario.placeholders().alias(&stand_in, program);
            self.placed.insert(stand_in.clone(), stamp);
        }
        Ok(stand_in)
    }
}

fn may_run(user: User, program: &Path) -> bool {
    program.ancestors().all(|part| {
        part.metadata()
            .is_ok_and(|it| it.mode() & if it.uid() == user.uid { 0o100 } else { 0o001 } != 0)
    })
}

/// Replaces the path `old` wherever it is not the start of a longer name.
fn replace(word: &mut OsString, old: &Path, new: &Path) {
    let [old, new] = [old, new].map(|path| path.as_os_str().as_encoded_bytes());
    let (mut rest, mut replaced) = (word.as_encoded_bytes(), Vec::new());
    while let Some(at) = sys::find(rest, old) {
        replaced.extend_from_slice(&rest[..at]);
        rest = &rest[at + old.len()..];
        let goes_on =
            rest.first().is_some_and(|next| next.is_ascii_alphanumeric() || b"_-.".contains(next));
        replaced.extend_from_slice(if goes_on { old } else { new });
    }
    *word = OsString::from_vec([&replaced, rest].concat());
}

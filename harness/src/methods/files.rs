//! A test's folders, and the files in them.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::files::Tree;
use crate::{Error, Result, Scenario, Value};
use harness_core::lists::owned;

impl Scenario {
    /// Copies a file, or the contents of a folder, and returns the full path of the copy.
    ///
    /// A relative `from` is under your package's folder, and a relative `to` under
    /// [`dir`](Self::dir). If `to` is a folder already, a file is copied into it. Modes and times are
    /// kept, so a copy of a built project is up to date for `make`. Links within a folder stay links.
    /// Checked-in files get the mode 644 or 755 whatever the checkout's umask was, unless they were
    /// given another.
    ///
    /// A file or link that is in the way is replaced, never written through. That counts as an edit, so
    /// the new file is newer than all before it. A `to` outside the test's folders, or a folder of more
    /// than 100,000 entries, is [`Refused`](crate::ErrorKind::Refused).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.copy("Cargo.toml", "project/Cargo.toml")?;
    /// assert!(s.read("project/Cargo.toml")?.contains("[package]"));
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn copy(&self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<PathBuf, Error> {
        self.0.copy(from.as_ref(), to.as_ref())
    }

    /// The text of a file, exactly as it is. A relative `path` is under [`dir`](Self::dir).
    ///
    /// It is an error if that is not a regular file, is not UTF-8, or has more than 64 MiB.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.command("sh").args(["-c", "echo saved > state"]).run().await?;
    /// assert_eq!(s.read("state")?, "saved\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> Result<String, Error> {
        self.0.read(path.as_ref())
    }

    /// Waits until there is something at `path`, and returns its full path. A relative `path` is
    /// under [`dir`](Self::dir).
    ///
    /// A file exists before it has been written, so this also lets a writer that is still busy finish.
    /// If the program pauses between writes, wait for the contents with
    /// [`eventually`](Self::eventually). This wait gives up as that one does.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.command("sh").args(["-c", "echo built > out; exec cat"]).start().await?;
    /// assert_eq!(s.read(s.wait_for_file("out").await?)?, "built\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn wait_for_file<P: AsRef<Path>>(
        &self,
        path: P,
    ) -> impl Future<Output = Result<PathBuf, Error>> + Send + use<P> {
        self.0.wait_for_file(path.as_ref())
    }

    /// Reads a folder and all below it, for a snapshot, a record or a [comparison](Tree::since). A
    /// relative `path` is under [`dir`](Self::dir).
    ///
    /// More than 10,000 entries, or 64 MiB in all, are [`Refused`](crate::ErrorKind::Refused).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.command("sh").args(["-c", "mkdir site; pwd > site/root; ln -s site latest"]).run().await?;
    /// assert_eq!(s.tree(".")?.to_string(), "latest -> site\nsite/\nsite/root\n  | [dir]\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn tree(&self, path: impl AsRef<Path>) -> Result<Tree, Error> {
        self.0.tree_without(path.as_ref(), &[])
    }

    /// Like [`tree`](Self::tree), without what one of the `globs` matches, and all below that.
    ///
    /// As in `.gitignore`, a glob with a `/` before its end is matched against the path from the top,
    /// and any other against each name. One that ends in `/` matches only folders, and one that
    /// begins with `!` keeps what an earlier one leaves out. A glob that can have no effect is refused.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.command("sh").args(["-c", "mkdir .git src; touch src/main.c src/main.o"]).run().await?;
    /// let tree = s.tree_without(".", [".git", "*.o"])?;
    /// assert_eq!(tree.to_string(), "src/\nsrc/main.c (empty)\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn tree_without(
        &self,
        path: impl AsRef<Path>,
        globs: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Tree, Error> {
        self.0.tree_without(path.as_ref(), &owned::<str>(globs))
    }

    /// Writes a file, with any missing parent folders, and returns its full path.
    ///
    /// A relative `path` is under [`dir`](Self::dir). Contents that begin with `#!` make the file
    /// executable. It is strictly newer than all that the test's commands have written before.
    ///
    /// Nothing outside the test's folders changes. A symbolic or hard link to a file out there is
    /// replaced. A path that leads out, by a link to a folder, by `..` or into a mount, is
    /// [`Refused`](crate::ErrorKind::Refused); if you mean it, use `std::fs`.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let script = s.write("bin/greet", "#!/bin/sh\necho hello\n")?;
    /// assert_eq!(s.command(script).run().await?.stdout(), "hello\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn write(
        &self,
        path: impl AsRef<Path>,
        contents: impl AsRef<[u8]>,
    ) -> Result<PathBuf, Error> {
        self.0.write(path.as_ref(), contents.as_ref())
    }

    /// Makes a folder, with any missing parents, and returns its full path. It may be there already.
    ///
    /// A relative `path` is under [`dir`](Self::dir). One that leads out of the test's folders is
    /// [`Refused`](crate::ErrorKind::Refused).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.mkdir("project/.git")?;
    /// assert_eq!(s.tree(".")?.to_string(), "project/\nproject/.git/\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn mkdir(&self, path: impl AsRef<Path>) -> Result<PathBuf, Error> {
        self.0.mkdir(path.as_ref())
    }

    /// Makes a symbolic link at `path`, with any missing parent folders, and returns its full path.
    ///
    /// As with `ln -s`, the `target` is stored as it is: a relative one starts from the link's folder,
    /// and it may be missing or anywhere. A file or link that is in the way is replaced.
    ///
    /// A relative `path` is under [`dir`](Self::dir). One whose folder is outside the test's is
    /// [`Refused`](crate::ErrorKind::Refused).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.write("releases/v2/notes", "faster")?;
    /// s.symlink("v2", "releases/latest")?;
    /// assert_eq!(s.read("releases/latest/notes")?, "faster");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn symlink(
        &self,
        target: impl AsRef<Path>,
        path: impl AsRef<Path>,
    ) -> Result<PathBuf, Error> {
        self.0.symlink(target.as_ref(), path.as_ref())
    }

    /// Removes a file, a link, or a folder with all that it holds. It is an error if nothing is there.
    ///
    /// What a link leads to stays. A relative `path` is under [`dir`](Self::dir). That folder itself,
    /// a mount, and a path whose folder is outside the test's are [`Refused`](crate::ErrorKind::Refused).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.write("cache/index", "")?;
    /// s.remove("cache")?;
    /// assert!(!s.dir().join("cache").exists());
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn remove(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.0.remove(path.as_ref())
    }

    /// Sets the time at which a file or folder was last modified. It must exist.
    ///
    /// A relative `path` is under [`dir`](Self::dir), and links are followed. A path that leads out of the
    /// test's folders, or a hard link to a file out there, is [`Refused`](crate::ErrorKind::Refused).
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// use std::time::{Duration, SystemTime};
    ///
    /// s.write("old.log", "")?;
    /// s.set_modified("old.log", SystemTime::now() - Duration::from_secs(10 * 86_400))?;
    /// assert_eq!(s.command("find").args([".", "-mtime", "+7"]).run().await?.stdout(), "./old.log\n");
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn set_modified(&self, path: impl AsRef<Path>, time: SystemTime) -> Result<(), Error> {
        self.0.set_modified(path.as_ref(), time)
    }

    /// The test's private work folder, where commands start. It is removed when the test ends.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.command("touch").arg("made").run().await?;
    /// assert!(s.dir().join("made").exists());
    /// # Ok(()) }
    /// ```
    pub fn dir(&self) -> &Path {
        self.0.dir()
    }

    /// The private folder that commands have as `HOME`. It is removed when the test ends.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.write(s.home().join(".toolrc"), "colour=off")?;
    /// let output = s.command("sh").args(["-c", "cat ~/.toolrc"]).run().await?;
    /// assert_eq!(output.stdout(), "colour=off");
    /// # Ok(()) }
    /// ```
    pub fn home(&self) -> &Path {
        self.0.home()
    }

    /// A path for a Unix socket in a private folder, short enough to bind wherever `TMPDIR` is.
    ///
    /// # Panics
    ///
    /// If `name` is not a plain file name, or is too long for a socket; 40 bytes always fit.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// let path = s.socket_path("api.sock");
    /// let _listener = std::os::unix::net::UnixListener::bind(&path)?;
    /// std::os::unix::net::UnixStream::connect(&path)?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn socket_path(&self, name: &str) -> PathBuf {
        self.0.socket_path(name)
    }

    /// Waits until the file at `path` holds one whole JSON value, and returns it.
    ///
    /// A relative `path` is under [`dir`](Self::dir). A missing, empty or half-written file is
    /// "not yet". A file in UTF-16, or of more than 64 MiB, is an error.
    ///
    /// It gives up as [`eventually`](Self::eventually) does.
    ///
    /// ```
    /// # async fn example(s: harness::Scenario) -> harness::Result {
    /// s.command("sh").args(["-c", r#"echo '{"rows": 3}' > status.json; exec cat"#]).start().await?;
    /// assert_eq!(s.wait_for_json("status.json").await?["rows"], 3);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn wait_for_json<P: AsRef<Path>>(
        &self,
        path: P,
    ) -> impl Future<Output = Result<Value, Error>> + Send + use<P> {
        self.0.wait_for_json(path.as_ref())
    }
}

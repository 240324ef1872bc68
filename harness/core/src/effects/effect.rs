//! One entry of a journal, and how it reads.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use harness_base::protocol::observe::journal::{Entry, Image, Kind, UNFINISHED};
use harness_base::{debug, text};
use nix::errno::Errno;

use crate::scenario::Scenario;

/// How many programs of a chain are kept: the first, and the last ones.
const MAX_CHAIN: usize = 12;

/// One thing that an observed process did, or tried to.
///
/// It displays as a line such as `` `make` > `cc`: create /work/main.o ``.
#[derive(Clone)]
pub struct Effect {
    pub(super) entry: Entry,
    pub(super) chain: Chain,
    pub(super) is_forbidden: bool,
}

/// The programs by which a process came to run its own, from the command's on.
#[derive(Clone, Default)]
pub(super) struct Chain(Arc<[Arc<Image>]>);

impl Chain {
    pub(super) fn then(&self, image: Image) -> Self {
        let skipped = (self.0.len() >= MAX_CHAIN).then_some(1);
        let kept = self.0.iter().enumerate().filter(|(index, _)| Some(*index) != skipped);
        Self(kept.map(|(_, image)| image.clone()).chain([image.into()]).collect())
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, image) in self.0.iter().enumerate() {
            let is_after_gap = index > 0 && image.parent != self.0[index - 1].number;
            f.write_str(if is_after_gap {
                " > … > "
            } else if index > 0 {
                " > "
            } else {
                ""
            })?;
            match &image.script {
                Some((flags, script)) => {
                    let line = text::excerpt(&Scenario::with_current_placeholders(script), 60);
                    write!(
                        f,
                        "`{} {flags} {}`",
                        image.name,
                        text::display_word(&line.replace('\n', " "))
                    )?;
                }
                None => write!(f, "`{}`", image.name)?,
            }
        }
        f.write_str(if self.0.is_empty() { "a process" } else { "" })
    }
}

impl Effect {
    /// What it is.
    pub fn kind(&self) -> Kind {
        self.entry.action.kind
    }

    /// The file, by its absolute path with no links in it. For a rename, that is the new path.
    /// A process's own folder in `/proc` is `/proc/self`.
    ///
    /// Of a connect or a bind, only one with a Unix socket has a path.
    pub fn path(&self) -> Option<&Path> {
        Some(Path::new(&self.entry.action.target)).filter(|path| path.is_absolute())
    }

    /// The old path of a rename, or the file that a new hard link leads to.
    pub fn source(&self) -> Option<&Path> {
        Some(Path::new(&self.entry.action.source)).filter(|path| path.is_absolute())
    }

    /// The address of a connect or a bind on the internet's protocols.
    pub fn address(&self) -> Option<std::net::SocketAddr> {
        self.entry.action.target.to_str()?.parse().ok()
    }

    /// The name of the call's error, such as `ENOENT`, or `None` if it succeeded.
    ///
    /// A connect that does not block gives `EINPROGRESS`, whatever comes of it. A call that had not
    /// returned when its process was killed, or when the journal ended, gives `unfinished`.
    pub fn error(&self) -> Option<String> {
        match self.entry.errno {
            0 => None,
            UNFINISHED => Some("unfinished".into()),
            errno => Some(format!("{:?}", Errno::from_raw(errno))),
        }
    }

    /// Whether it broke a rule.
    pub fn is_forbidden(&self) -> bool {
        self.is_forbidden
    }

    /// The process, whichever of its threads made the call.
    pub fn pid(&self) -> u32 {
        self.entry.pid as u32
    }

    /// The file name of that process's program, or of its script.
    pub fn program(&self) -> &str {
        self.chain.0.last().map_or("", |image| &image.name)
    }

    pub(super) fn may_have_worked(&self) -> bool {
        matches!(self.entry.errno, 0 | UNFINISHED)
    }

    /// The path or the address, after a rename's old path.
    pub(super) fn object(&self) -> String {
        let [target, source] =
            [&self.entry.action.target, &self.entry.action.source].map(|it| text::lossless(it));
        if self.kind() == Kind::Rename { format!("{source} -> {target}") } else { target }
    }

    /// Completes the words "tried to".
    pub(super) fn attempt(&self) -> String {
        let verb = match self.kind() {
            Kind::Mode => "change the mode of".into(),
            Kind::Attributes => "change the attributes of".into(),
            kind @ (Kind::Write | Kind::Connect) => format!("{kind} to"),
            kind => kind.to_string(),
        };
        format!("{verb} {}", self.object())
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let error = if self.is_forbidden { Some("forbidden".into()) } else { self.error() };
        let error = error.map_or(String::new(), |error| format!(" ({error})"));
        let line = format!("{}: {} {}{error}", self.chain, self.kind(), self.object());
        f.write_str(&text::printable(&harness_base::secret::hide(&line)))
    }
}

debug!(Effect, |it| "{}", it);

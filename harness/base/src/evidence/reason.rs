//! The reason codes: one for each kind of thing that a fixture can find wrong.

use std::fmt;

macro_rules! reasons {
    ($($name:ident = $code:literal,)*) => {
        /// `docs/reasons.md` says what each means.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Reason {
            $($name,)*
        }

        const CODES: &[&str] = &[$($code,)*];
    };
}

reasons! {
    Abandoned = "abandoned",
    AlteredClient = "altered-client",
    BadCertificateAccepted = "bad-certificate-accepted",
    BlindSpot = "blind-spot",
    Broken = "broken",
    BufferedPromises = "buffered-promises",
    Bypassed = "bypassed",
    BystanderLost = "bystander-lost",
    BystanderMissing = "bystander-missing",
    Changed = "changed",
    ChangedNothing = "changed-nothing",
    CheckBlind = "check-blind",
    CheckFailed = "check-failed",
    CheckHung = "check-hung",
    ChildFailed = "child-failed",
    ClientKilled = "client-killed",
    Corrupt = "corrupt",
    Crashed = "crashed",
    Created = "created",
    Detached = "detached",
    DoneChangedNothing = "done-changed-nothing",
    DriverFailed = "driver-failed",
    DriverPanicked = "driver-panicked",
    FailsUndamaged = "fails-undamaged",
    FaultFailed = "fault-failed",
    ForbiddenConnect = "forbidden-connect",
    ForbiddenRead = "forbidden-read",
    ForbiddenWrite = "forbidden-write",
    ForeignPeer = "foreign-peer",
    FrameTooDeep = "frame-too-deep",
    FrameTooLarge = "frame-too-large",
    HandlerFailed = "handler-failed",
    HandlerHung = "handler-hung",
    HandshakeFailed = "handshake-failed",
    HarnessFault = "harness-fault",
    HelperMissing = "helper-missing",
    HelperNotNew = "helper-not-new",
    HostMissing = "host-missing",
    HostNotNew = "host-not-new",
    IdentityLost = "identity-lost",
    IdleSchedule = "idle-schedule",
    Invalid = "invalid",
    InvalidFrame = "invalid-frame",
    InvalidPid = "invalid-pid",
    InvalidSelector = "invalid-selector",
    Invented = "invented",
    JournalFull = "journal-full",
    LauncherExited = "launcher-exited",
    Lost = "lost",
    MalformedRequest = "malformed-request",
    MarkerAltered = "marker-altered",
    MarkerForged = "marker-forged",
    MisdirectedCredential = "misdirected-credential",
    InsecureRequest = "insecure-request",
    NeverCalled = "never-called",
    NeverRead = "never-read",
    NeverRun = "never-run",
    NoBarrier = "no-barrier",
    NoFreshSuccess = "no-fresh-success",
    NotCollected = "not-collected",
    NotLinearizable = "not-linearizable",
    NotOnClock = "not-on-clock",
    NotOwned = "not-owned",
    NotRunning = "not-running",
    NotTraced = "not-traced",
    NothingObserved = "nothing-observed",
    NothingPromised = "nothing-promised",
    NothingSucceeded = "nothing-succeeded",
    OpenedForWriting = "opened-for-writing",
    Overflow = "overflow",
    OversizedRequest = "oversized-request",
    ParentCreated = "parent-created",
    ParentReplaced = "parent-replaced",
    PassThroughFailed = "pass-through-failed",
    Ran = "ran",
    RefusedChangedState = "refused-changed-state",
    RepeatedOption = "repeated-option",
    RestartFailed = "restart-failed",
    RootNotCaptured = "root-not-captured",
    RunFailed = "run-failed",
    Sampled = "sampled",
    SecondConnection = "second-connection",
    ServerLost = "server-lost",
    ServiceOverwhelmed = "service-overwhelmed",
    SetUpFailed = "set-up-failed",
    SilentConnection = "silent-connection",
    StaleAccepted = "stale-accepted",
    StaleChangedState = "stale-changed-state",
    StaleRead = "stale-read",
    StateBlind = "state-blind",
    StillAlive = "still-alive",
    TooLarge = "too-large",
    TooManyCalls = "too-many-calls",
    TooManyStates = "too-many-states",
    UnansweredRequest = "unanswered-request",
    Unclear = "unclear",
    UnexpectedAttempt = "unexpected-attempt",
    UnexpectedCall = "unexpected-call",
    UnexpectedRequest = "unexpected-request",
    Unfinished = "unfinished",
    UnfiredFault = "unfired-fault",
    UnknownCaller = "unknown-caller",
    Unreadable = "unreadable",
    UnseenJump = "unseen-jump",
    Unsupported = "unsupported",
    UnusedRule = "unused-rule",
    WatchLost = "watch-lost",
    WrongBoot = "wrong-boot",
    WrongGroup = "wrong-group",
    WrongNonce = "wrong-nonce",
    WrongOption = "wrong-option",
    WrongProgram = "wrong-program",
    WrongStart = "wrong-start",
}

impl Reason {
    /// It goes into users' snapshots, so it never changes.
    pub fn code(self) -> &'static str {
        CODES[self as usize]
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.code())
    }
}

crate::debug!(Reason, |reason| "{}", reason);

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::fs;
    use std::path::PathBuf;

    use super::CODES;

    fn docs() -> PathBuf {
        let here = std::env::current_dir().unwrap();
        here.ancestors().map(|folder| folder.join("docs")).find(|docs| docs.is_dir()).unwrap()
    }

    /// The codes in the tables of `page`, from each column with the heading `Code`.
    fn tabled(page: &str) -> Vec<String> {
        let (mut codes, mut column) = (Vec::new(), None);
        for line in page.lines() {
            let mut cells = line.split('|').map(str::trim);
            if !line.starts_with('|') {
                column = None;
            } else if let Some(column) = column {
                let cell: &str = cells.nth(column).unwrap();
                codes.extend(cell.split('`').skip(1).step_by(2).map(String::from));
            } else {
                column = cells.position(|cell| cell == "Code");
            }
        }
        codes
    }

    #[test]
    fn the_manual_lists_every_code_and_no_other() {
        let page = fs::read_to_string(docs().join("reasons.md")).unwrap();
        let listed = BTreeSet::from_iter(tabled(&page));
        let known = BTreeSet::from_iter(CODES.iter().map(|code| code.to_string()));
        assert_eq!(known.len(), CODES.len(), "two reasons share a code");
        let unlisted = Vec::from_iter(known.difference(&listed));
        assert!(unlisted.is_empty(), "no table of the manual has {unlisted:?}");
        let unknown = Vec::from_iter(listed.difference(&known));
        assert!(unknown.is_empty(), "the manual has {unknown:?}, which `Reason` lacks");
    }

    #[test]
    fn the_schema_accepts_every_code() {
        let schema = fs::read_to_string(docs().join("evidence.schema.json")).unwrap();
        let schema: serde_json::Value = serde_json::from_str(&schema).unwrap();
        let pattern = schema["$defs"]["reasons"]["items"]["pattern"].as_str().unwrap();
        let pattern = regex::Regex::new(pattern).unwrap();
        for code in CODES {
            assert!(pattern.is_match(code), "{code}");
        }
    }
}

//! The `#[harness::e2e]` and `#[harness::shared]` attributes. Use them through the `harness` crate.
//!
//! Each parses, validates, and expands into a thin call. A test with rstest parameters expands in
//! two steps: [`e2e`] hands the function to rstest, which puts [`e2e_case`] on each case it makes.

mod expand;
mod function;
mod manual;
mod options;
mod scripts;
mod shared;
mod statements;

use proc_macro::TokenStream;

/// Makes a function an end-to-end test, which runs in a process of its own.
///
/// ```text
/// #[harness::e2e(snapshot, timeout = "2m", requires = "git")]
/// async fn it_releases(s: Scenario) -> Result
/// ```
///
/// The function may be `async`, and may be in an integration test, a library or a binary. It may take
/// a `Scenario`, and may return `()` or any `Result<(), E>` whose error is `Debug`. Put this attribute
/// first, and leave out `#[test]` and `#[rstest]`.
/// [How a test runs](../harness/manual/tests/index.html) is the guide.
///
/// # Options
///
/// - `timeout = "60s"` sets the test's deadline, in `ms`, `s`, `m` or `h`. The deadline holds even if
///   the test blocks. Time for which the runner is stopped, as by Ctrl-Z, does not count.
/// - `requires = "tool"`, or a list such as `["a", "b"]`, fails the test unless those programs are on
///   `PATH`. With `HARNESS_SKIP_MISSING=1`, the test is skipped instead.
/// - `snapshot` has insta compare the test's [evidence](../harness/manual/evidence/index.html) with a
///   stored copy. That is in the folder `snapshots` beside the test's file, or in the one that
///   `snapshot = "folder"` names. A name that is too long for a file is shortened, with a digest.
///   `cargo insta` looks only under packages and beside the source files of targets, so a top-level
///   folder of a virtual workspace needs one test target's source file in it.
/// - `record_output` puts what each command printed into the evidence.
/// - `serial = "key"` makes tests with the same key take turns, across all of one user's processes.
///   The deadline starts when the test's turn comes.
/// - `seed = 7` gives the test's [random choices](../harness/manual/tests/index.html#random-choices) that seed,
///   in place of the one from its name. `HARNESS_SEED` and `HARNESS_SEEDS` still override it.
/// - `allow_leaks` has processes that are still running at the end ended without failing the test.
/// - `allow_panics` lets other threads and tasks panic without failing the test.
/// - `trace` follows [every fork, exec and exit](../harness/manual/processes/index.html).
/// - `isolated` gives the test [a network, a process table and IPC of its own](../harness/manual/isolation/index.html),
///   in which every port is free. It needs the feature `isolated`, and Linux. On a machine that
///   refuses namespaces the test fails, or is skipped with `HARNESS_SKIP_MISSING=1`.
/// - `flavor = "multi_thread"` and `worker_threads = 4` choose the tokio runtime of an `async fn`,
///   which has one thread by default. `tokio::time::pause` works: the harness's deadlines and fakes
///   keep real time, while your own timers jump ahead whenever the test waits for a process.
/// - `crate = "name"` says where harness is if you have renamed the dependency, as in
///   `#[rig::e2e(crate = "rig")]`.
///
/// # Cases and fixtures
///
/// With the default feature `rstest`, parameters may have rstest's `#[case]`, `#[values]` and
/// `#[future]`, and you need no dependency on rstest. Each case is a test of its own. It has its own
/// snapshots, including those of your own `insta::assert_*` calls. An attribute such as `#[ignore]`
/// that stands before a `#[case]` applies to that case alone.
/// [`scenario()`](../harness/fn.scenario.html) shows how to write an rstest fixture.
///
/// Tests share no memory, so rstest's `#[once]` shares nothing, and serial_test's attributes are
/// refused.
///
/// # Other attributes
///
/// `#[ignore]` and `#[cfg]` work as usual. `#[should_panic]` needs `expected = ".."`, because
/// `unwrap()` on a wait that timed out panics too. Such a test still fails on a timeout, an abort or a
/// leak. Any other attribute applies to your function alone, and not to the harness's work around it.
///
/// In the function, a future that is never awaited or a `Result` that is never used is a compile
/// error, since the test would pass with nothing checked. Write `let _ =` where you mean it, or put
/// `#[allow(unused_must_use)]` on the test.
#[proc_macro_attribute]
pub fn e2e(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::test(options.into(), item.into()).into()
}

/// Makes a function a set-up that runs once for a whole run, and hands its value to each test that
/// calls it. This needs the feature `shared`.
///
/// ```text
/// #[harness::shared(timeout = "2m", requires = "postgres")]
/// async fn database(s: Scenario) -> Result<Port>
/// ```
///
/// A test calls the set-up with its own scenario, as in `database(&s).await?`. If the function is not
/// `async`, neither is the call. What the set-up starts stays up until the run ends, and then it goes
/// through the same steps as the end of a test. [Servers](../harness/manual/servers/index.html) has an
/// example.
///
/// # Writing one
///
/// The set-up runs in a process of its own, and its `Scenario` has its own folders, ports and fakes.
/// It may call other set-ups, and ends before they do. A cycle is an error.
///
/// It returns any value that serde can turn into JSON and back, such as a `Port`, a `PathBuf` or a
/// tuple of them. Numbers arrive exactly. A value that JSON would change is an error, such as an
/// infinity, a NaN or `Some(None)`.
///
/// Its options are `timeout`, `requires`, `allow_leaks`, `allow_panics`, `flavor`, `worker_threads`
/// and `crate`, as for [a test](macro@e2e). The timeout covers the function, and the caller's own
/// deadline stands still meanwhile. The set-up's tasks go on running afterwards. If one blocks its
/// thread for that timeout, and for at least 5 seconds, the set-up fails, so use `spawn_blocking`.
///
/// A run may be any subset of the tests, so mark the rules of a set-up's fakes `optional()`.
///
/// `s.write` and `s.copy` refuse to write into a set-up's folders, and under root a test's
/// unprivileged commands can only read them. Other commands can change them, so guard a template with
/// `s.deny_writes`.
///
/// # Failures
///
/// If the set-up fails, panics or times out, each test that calls it fails with its report, and it is
/// not run again. If it is skipped, so are those tests.
///
/// It can also go wrong later, when one of its programs ends by itself or prints a denied line, or one
/// of its fixtures finds a fault. It is then torn down, and the tests that were using it fail, as do
/// all later ones. Each test asks after its health both at the call and at the test's own end. So a
/// test cannot pass on a server that its last step has crashed, even if it ignores the error. A
/// worker's crash that the server itself collects, as PostgreSQL does, shows only in the log, so deny
/// that line.
///
/// # What counts as one run
///
/// Two runs never share a set-up, even if they overlap. Under `cargo test`, a run is one test binary.
/// A failure in the teardown is printed after the results, and the binary exits with 101.
///
/// Under nextest, a run is all its test binaries on one machine. A package's binaries share a set-up
/// that is in a library. A set-up in a module that they all include, such as `tests/common/mod.rs`,
/// runs once for each, since each may compile it differently. A failure in the teardown fails the last
/// test and each retry of it, even if that test never used the set-up.
///
/// nextest does not tell a test that it is the last, so each works that out as it exits. No other test
/// with the harness may be running, and one of these must be true:
///
/// - nextest has room for another test, and starts none for 0.3 seconds.
/// - All tests of the binary that come later by name are over, or are left out by a name on the
///   command line. Only this rule applies with one thread, or in a test group.
///
/// If a test needs the set-up after that, it starts again. Sometimes no test knows that it is the
/// last, as with one thread and a partition that leaves out the binary's last test. The teardown then
/// comes after nextest has exited, so its failure is printed but cannot change the status. On macOS,
/// that failure is only in the failure files.
///
/// Nothing waits for such a teardown, or for one after the test binary was killed. It is cut short
/// after 1.7 seconds, with a warning, so that every process but a deferred command is gone within 3
/// seconds. Removing the folders can take longer. Killing only `cargo` ends no run, since the test
/// binary goes on.
///
/// # Evidence
///
/// A test that has used a set-up has a fixture of the kind `shared`, with the set-up's name. The
/// set-up's placeholders and redactions apply in that test with its name in front, as in
/// `[database:port-1]`. What it prints while it starts is in the output of the first test that gets
/// its value.
///
/// The secrets that the set-up has when it returns become secrets of each of its tests. A test's own
/// secrets may end up in the server's log or data. So they are also hidden in the report, page and
/// files of the set-up, and of its other tests, but they never change another test's snapshot.
#[proc_macro_attribute]
pub fn shared(options: TokenStream, item: TokenStream) -> TokenStream {
    shared::expand(options.into(), item.into()).into()
}

#[doc = include_str!("scripts.md")]
#[proc_macro]
pub fn scripts(input: TokenStream) -> TokenStream {
    scripts::expand(input.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[doc(hidden)]
#[proc_macro_attribute]
pub fn e2e_case(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::case(options.into(), item.into()).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn manual_page(name: TokenStream) -> TokenStream {
    manual::page(name.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

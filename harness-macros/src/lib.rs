//! The `#[harness::e2e]` attribute. Use it through the `harness` crate.
//!
//! It parses, validates, and expands into a thin call. A test with rstest parameters expands in
//! two steps: [`e2e`] hands the function to rstest, which puts [`e2e_case`] on each case it makes.

mod expand;
mod function;
mod options;
mod statements;

use proc_macro::TokenStream;

/// Makes a function an end-to-end test, in a process of its own, under a warden.
///
/// The function may be `async`, may take a `Scenario` and rstest's parameters, and may return
/// `()` or a `Result`. Put this attribute first, and leave out `#[test]` and `#[rstest]`.
///
/// | Option | Meaning |
/// |---|---|
/// | `timeout = "60s"` | The test's deadline, in `ms`, `s`, `m` or `h`. |
/// | `requires = "tool"`, `requires = ["a", "b"]` | Programs that must be on `PATH`. |
/// | `snapshot`, `snapshot = "folder"` | Compares the stable evidence through insta. The folder is relative to the test's file. |
/// | `serial = "key"` | Tests with the same key take turns, across processes. |
/// | `allow_leaks` | Processes still running at the end are ended without failing the test. |
/// | `strict` | Also fails the test for what is merely suspect, such as a program that exits unasked, or a panic in another thread. |
/// | `trace` | Follows every fork, exec and exit with ptrace. |
/// | `flavor = "multi_thread"`, `worker_threads = 4` | The tokio runtime, as for `#[tokio::test]`. |
/// | `crate = "path"` | Where `harness` is, if the dependency is renamed. |
#[proc_macro_attribute]
pub fn e2e(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::test(options.into(), item.into()).into()
}

#[doc(hidden)]
#[proc_macro_attribute]
pub fn e2e_case(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::case(options.into(), item.into()).into()
}

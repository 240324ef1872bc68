//! The `#[harness::e2e]` and `#[harness::shared]` attributes. Use them through the `harness` crate.
//!
//! Each parses, validates, and expands into a thin call. A test with rstest parameters expands in
//! two steps: [`e2e`] hands the function to rstest, which puts [`e2e_case`] on each case it makes.

mod expand;
mod function;
mod manual;
mod options;
mod shared;
mod statements;

use proc_macro::TokenStream;

/// Makes a function an end-to-end test, in a process of its own, under a warden.
///
/// The function may be `async`, may take a `Scenario` and rstest's parameters, and may return
/// `()` or a `Result`. Put this attribute first, and leave out `#[test]` and `#[rstest]`.
///
/// ```text
/// #[harness::e2e(snapshot, timeout = "2m", requires = "git")]
/// ```
///
/// The other options are `record_output`, `serial`, `allow_leaks`, `trace`, `flavor`,
/// `worker_threads` and `crate`. [Writing tests](../harness/manual/tests/index.html#options) explains each.
#[proc_macro_attribute]
pub fn e2e(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::test(options.into(), item.into()).into()
}

/// Makes a function a set-up that runs once for a whole run, and hands its value to each test that calls it.
///
/// The function takes a `Scenario` of its own, may be `async`, and returns a `Result` of any value
/// that serde can write and read. A test calls it with its own scenario, as in `database(&s).await?`.
/// What the set-up has started stays up until the run ends.
///
/// ```text
/// #[harness::shared(timeout = "2m", requires = "postgres")]
/// async fn database(s: Scenario) -> Result<Port>
/// ```
///
/// The other options are `allow_leaks`, `allow_panics`, `flavor`, `worker_threads` and `crate`.
/// [Shared set-ups](../harness/manual/servers/index.html) has an example and the rules.
#[proc_macro_attribute]
pub fn shared(options: TokenStream, item: TokenStream) -> TokenStream {
    shared::expand(options.into(), item.into()).into()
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

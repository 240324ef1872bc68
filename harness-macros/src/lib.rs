//! The `#[harness::e2e]` attribute. Use it through the `harness` crate.
//!
//! It parses, validates, and expands into a thin call. A test with rstest parameters expands in
//! two steps: [`e2e`] hands the function to rstest, which puts [`e2e_case`] on each case it makes.

mod expand;
mod function;
mod manual;
mod options;
mod statements;

use proc_macro::TokenStream;

/// Makes a function an end-to-end test, in a process of its own, under a warden.
///
/// The function may be `async`, may take a `Scenario` and rstest's parameters, and may return
/// `()` or a `Result`. Put this attribute first, and leave out `#[test]` and `#[rstest]`.
///
/// ```text
/// #[harness::e2e(strict, snapshot, timeout = "2m", requires = "git")]
/// ```
///
/// The other options are `record_output`, `serial`, `allow_leaks`, `trace`, `flavor`,
/// `worker_threads` and `crate`. [Writing tests](../harness/manual/tests/index.html#options) explains each.
#[proc_macro_attribute]
pub fn e2e(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::test(options.into(), item.into()).into()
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

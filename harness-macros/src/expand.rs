//! The code that the attribute generates.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Error, FnArg, Ident, ItemFn, Result, ReturnType, Token, parse_quote};

use crate::options::Options;
use crate::{function, statements};

pub(crate) fn test(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut function: ItemFn = match syn::parse2(item.clone()) {
        Ok(function) => function,
        Err(error) => {
            let is_function = item.clone().into_iter().any(|token| token.to_string() == "fn");
            let error = if is_function {
                error
            } else {
                Error::new(error.span(), "`#[harness::e2e]` goes on a function")
            };
            return [error.into_compile_error(), item].into_iter().collect();
        }
    };
    let expanded = Options::parse(options.clone()).and_then(|parsed| {
        function::validate(&function, &parsed)?;
        let mut function = function.clone();
        function::take_rstest(&mut function);
        statements::mark(&mut function.block, &parsed.harness);
        if function::uses_rstest(&function) {
            Ok(through_rstest(function, &parsed, &options))
        } else {
            single(function, &parsed, None)
        }
    });
    expanded.unwrap_or_else(|error| {
        // The function stays, so that editors still understand it, less what only we could read.
        function.attrs.clear();
        function.sig.inputs = std::mem::take(&mut function.sig.inputs)
            .into_iter()
            .filter_map(|input| match input {
                FnArg::Typed(parameter) => {
                    Some(FnArg::Typed(syn::PatType { attrs: Vec::new(), ..parameter }))
                }
                FnArg::Receiver(_) => None,
            })
            .collect();
        let error = error.into_compile_error();
        quote!(#error #[allow(unused)] #function)
    })
}

/// One case that rstest has made. The options are led by `parent;` if it is one of several.
pub(crate) fn case(options: TokenStream, item: TokenStream) -> TokenStream {
    let split = |input: ParseStream<'_>| {
        let parent: Option<Ident> = input.parse()?;
        input.parse::<Token![;]>()?;
        Ok((parent, input.parse::<TokenStream>()?))
    };
    let expand = || {
        let (parent, options) = split.parse2(options)?;
        let (options, mut function) = (Options::parse(options)?, syn::parse2::<ItemFn>(item)?);
        let harness = &options.harness;
        // rstest's code names its own crate, which the user need not depend on.
        function
            .block
            .stmts
            .insert(0, parse_quote!(#[allow(unused_imports)] use #harness::__private::rstest;));
        single(function, &options, parent)
    };
    expand().unwrap_or_else(Error::into_compile_error)
}

fn through_rstest(mut function: ItemFn, options: &Options, raw: &TokenStream) -> TokenStream {
    let harness = &options.harness;
    for (index, input) in function.sig.inputs.iter_mut().enumerate() {
        if let FnArg::Typed(parameter) = input
            && function::is_scenario(parameter)
        {
            if matches!(*parameter.pat, syn::Pat::Wild(_)) {
                let name = format_ident!("_scenario_{index}");
                parameter.pat = parse_quote!(#name);
            }
            parameter.attrs.push(parse_quote!(#[from(#harness::scenario)]));
        }
    }
    let parent = function::has_cases(&function).then_some(&function.sig.ident);
    // Last, so that rstest takes it for the whole function and not for one case.
    let wrap = parse_quote!(#[test_attr(#harness::__private::e2e_case(#parent; #raw))]);
    function.attrs.push(wrap);
    quote!(#[#harness::__private::rstest::rstest] #function)
}

fn single(mut function: ItemFn, options: &Options, parent: Option<Ident>) -> Result<TokenStream> {
    let (outer, should_panic) = function::split_attributes(&mut function)?;
    let harness = &options.harness;
    let private = quote!(#harness::__private);
    let visibility = std::mem::replace(&mut function.vis, syn::Visibility::Inherited);
    let (name, call) = (&function.sig.ident, call(&function, options));
    let body = match function.sig.asyncness {
        Some(_) => {
            let ended = quote_spanned!(returned(&function)=> ended(::std::boxed::Box::pin(#call)));
            quote!(#private::TestBody::Async(|| #private::#ended))
        }
        None => quote!(#private::TestBody::Sync(|| #private::TestResult::ended(#call))),
    };
    let test = describe(name, options, parent, should_panic, &body);
    Ok(quote! {
        #[::core::prelude::v1::test]
        // A future that is never awaited would pass with nothing checked. The user's own
        // attributes come later, so that they can overrule this.
        #[deny(unused_must_use)]
        #(#outer)*
        #visibility fn #name() {
            // It keeps its name, from which insta names the user's own snapshots.
            #function
            #private::run(&const { #test });
        }
    })
}

/// Calls the user's function.
pub(crate) fn call(function: &ItemFn, Options { harness, .. }: &Options) -> TokenStream {
    let name = &function.sig.ident;
    let arguments = function.sig.inputs.iter().map(|_| quote!(#harness::scenario()));
    quote_spanned!(returned(function)=> #name(#(#arguments),*))
}

/// Where an error in the type of its result is to show.
pub(crate) fn returned(function: &ItemFn) -> Span {
    match &function.sig.output {
        ReturnType::Type(_, ty) => ty.span(),
        ReturnType::Default => function.sig.ident.span(),
    }
}

/// The `Test` that describes the function `name`.
pub(crate) fn describe(
    name: &Ident,
    options: &Options,
    parent: Option<Ident>,
    should_panic: Option<String>,
    body: &TokenStream,
) -> TokenStream {
    let Options {
        harness,
        timeout_millis,
        requires,
        allow_leaks,
        allow_panics,
        record_output,
        trace,
        multi_thread,
        ..
    } = options;
    let private = quote!(#harness::__private);
    // Only what differs from a plain test is spelled out, since each edit compiles all of it again.
    let mut fields = TokenStream::new();
    for (flag, is_set) in [
        ("allow_leaks", allow_leaks),
        ("allow_panics", allow_panics),
        ("record_output", record_output),
        ("trace", trace),
        ("multi_thread", multi_thread),
    ] {
        if *is_set {
            let flag = Ident::new(flag, Span::call_site());
            fields.extend(quote!(#flag: true,));
        }
    }
    let mut optional = |field: &str, value: Option<&dyn ToTokens>| {
        if let Some(value) = value {
            let field = Ident::new(field, Span::call_site());
            fields.extend(quote!(#field: ::core::option::Option::Some(#value),));
        }
    };
    let snapshot = options
        .snapshot
        .then(|| quote!(|name, text| #private::insta::assert_snapshot!(name, text, "evidence")));
    optional("isolated", tokens(&options.isolated.then(|| quote!(#private::prepare_isolated))));
    optional("snapshot", tokens(&snapshot));
    optional("snapshot_folder", tokens(&options.snapshot_folder));
    optional("serial", tokens(&options.serial));
    optional("seed", tokens(&options.seed));
    optional("worker_threads", tokens(&options.worker_threads.map(|(threads, _)| threads)));
    optional("should_panic", tokens(&should_panic));
    optional("case_of", tokens(&parent.as_ref().map(ToString::to_string)));
    if let Some(millis) = timeout_millis {
        fields.extend(quote!(timeout: ::core::time::Duration::from_millis(#millis),));
    }
    if !requires.is_empty() {
        fields.extend(quote!(requires: &[#(#requires),*],));
    }
    let function_name = name.to_string();
    let line = quote_spanned!(parent.as_ref().unwrap_or(name).span()=> ::core::line!());
    quote! {
        #private::Test {
            module: ::core::module_path!(),
            function: #function_name,
            file: ::core::file!(),
            line: #line,
            package: ::core::option_env!("CARGO_PKG_NAME"),
            manifest_dir: ::core::option_env!("CARGO_MANIFEST_DIR"),
            bin_name: ::core::option_env!("CARGO_BIN_NAME"),
            integration: ::core::option_env!("CARGO_TARGET_TMPDIR").is_some(),
            body: #body,
            #fields
            ..#private::Test::PLAIN
        }
    }
}

fn tokens(value: &Option<impl ToTokens>) -> Option<&dyn ToTokens> {
    Some(value.as_ref()?)
}

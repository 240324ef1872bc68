//! The code that `#[harness::shared]` generates.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, FnArg, ItemFn, Result, ReturnType};

use crate::options::Options;
use crate::{expand, function, statements};

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let expand = || {
        set_up(
            syn::parse2(item.clone())?,
            &Options::parse_for(options, crate::options::OF_A_SET_UP)?,
        )
    };
    // The item stays, so that editors still understand it.
    expand().unwrap_or_else(|error| {
        let error = error.into_compile_error();
        quote!(#error #[allow(unused)] #item)
    })
}

fn set_up(mut function: ItemFn, options: &Options) -> Result<TokenStream> {
    let (harness, signature) = (&options.harness, function.sig.clone());
    let is_scenario =
        |input: &FnArg| matches!(input, FnArg::Typed(it) if function::is_scenario(it));
    if signature.inputs.len() > 1
        || !signature.inputs.iter().all(is_scenario)
        || !signature.generics.params.is_empty()
    {
        let why = "a set-up runs once for all tests, so it takes only its own `Scenario`, by value";
        return Err(Error::new_spanned(&signature, why));
    }
    let ReturnType::Type(_, returned) = &signature.output else {
        return Err(Error::new_spanned(
            &signature,
            "a set-up returns a `Result` of the value for its tests",
        ));
    };
    if !cfg!(feature = "shared") {
        // With the signature that its callers expect, so that this is the only error.
        let error = Error::new(Span::call_site(), "this needs harness's feature `shared`");
        let (error, visibility) = (error.into_compile_error(), &function.vis);
        let (asyncness, name) = (signature.asyncness, &signature.ident);
        return Ok(quote! {
            #error
            #visibility #asyncness fn #name(_: &#harness::Scenario) -> #returned { loop {} }
        });
    }
    function::validate(&function, options)?;
    let (outer, None) = function::split_attributes(&mut function)? else {
        return Err(Error::new_spanned(
            &signature.ident,
            "a set-up that panics has no value to hand out",
        ));
    };
    statements::mark(&mut function.block, harness);
    let (name, private) = (&signature.ident, quote!(#harness::__private));
    let visibility = std::mem::replace(&mut function.vis, syn::Visibility::Inherited);
    let (call, label) = (expand::call(&function, options), name.to_string());
    let awaited = function.sig.asyncness.map(|_| quote!(.await));
    let call = quote::quote_spanned!(expand::returned(&function)=> #call #awaited);
    let serve = quote_spanned!(returned.span()=> #private::serve(#label, #call));
    let ask =
        quote_spanned!(returned.span()=> #private::shared(#private::inner(scenario), &SET_UP));
    let value = quote_spanned!(returned.span()=> <#returned as #private::SetUpResult>::Value);
    let result = quote!(::core::result::Result<#value, #harness::Error>);
    let (body, output, ask) = match signature.asyncness {
        Some(_) => (
            quote!(#private::TestBody::Async(|| ::std::boxed::Box::pin(async { #serve.await }))),
            quote!(impl ::core::future::Future<Output = #result> + ::core::marker::Send + use<>),
            ask,
        ),
        None => (
            quote!(#private::TestBody::Sync(|| #harness::Blocking::blocking(#serve))),
            result,
            quote!(#harness::Blocking::blocking(#ask)),
        ),
    };
    let test = expand::describe(name, options, None, None, &body);
    let scenario = quote_spanned!(returned.span()=> scenario);
    Ok(quote! {
        #[track_caller]
        #[deny(unused_must_use)]
        #(#outer)*
        #visibility fn #name(#scenario: &#harness::Scenario) -> #output {
            #function
            static SET_UP: #private::Test = #test;
            #ask
        }
    })
}

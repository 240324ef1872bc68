//! What the attribute accepts of a function, and where each of its other attributes belongs.

use syn::spanned::Spanned;
use syn::{Attribute, Error, FnArg, ItemFn, LitStr, Meta, PatType, Result, Type};

use crate::options::Options;

/// Attributes that speak to libtest or the compiler about the test as a whole.
const OUTER: &[&str] = &["ignore", "doc", "cfg", "allow", "warn", "deny", "forbid"];
const SERIAL_TEST: &[&str] = &["serial", "parallel", "file_serial", "file_parallel"];

/// The attribute's name without its crate. In `#[case::timeout(..)]`, the rest names the case.
fn last_name(attribute: &Attribute) -> String {
    let mut segments = attribute.path().segments.iter().map(|segment| segment.ident.to_string());
    let first = segments.next().unwrap_or_default();
    if first == "case" { first } else { segments.next_back().unwrap_or(first) }
}

/// Reports every mistake in one pass.
pub(crate) fn validate(function: &ItemFn, options: &Options) -> Result<()> {
    let signature = &function.sig;
    let mut errors = Vec::new();
    for attribute in &function.attrs {
        let complaint = match last_name(attribute).as_str() {
            "test" | "test_attr" | "e2e" => {
                "`#[harness::e2e]` makes this a test already; remove this attribute"
            }
            "timeout" => {
                "this timeout would abandon the test's processes; use `#[harness::e2e(timeout = \"30s\")]`"
            }
            name if SERIAL_TEST.contains(&name) => {
                "each test has its own process, so this attribute cannot work; use `#[harness::e2e(serial = \"key\")]`"
            }
            _ => continue,
        };
        errors.push(Error::new_spanned(attribute, complaint));
    }
    errors.extend(function.attrs.iter().filter_map(|attribute| expected_panic(attribute).err()));
    if let Some(span) = options.flavor.filter(|_| signature.asyncness.is_none()) {
        errors.push(Error::new(
            span,
            "`flavor` chooses the runtime of an `async fn`, and this function is not one",
        ));
    }
    if let Some(receiver) = signature.receiver() {
        errors.push(Error::new_spanned(receiver, "a test cannot be a method"));
    } else if !uses_rstest(function) && !signature.generics.params.is_empty() {
        errors.push(Error::new_spanned(
            &signature.generics,
            "a test without cases cannot be generic",
        ));
    }
    if uses_rstest(function) && !cfg!(feature = "rstest") {
        let why = "cases and fixtures need harness's feature `rstest`; without it, a test takes only a `Scenario`";
        errors.push(Error::new_spanned(&signature.inputs, why));
    }
    for parameter in parameters(function) {
        if let Type::Reference(reference) = &*parameter.ty
            && names_scenario(&reference.elem)
        {
            errors.push(Error::new(
                parameter.ty.span(),
                "take the `Scenario` by value; it is cheap to clone",
            ));
        }
    }
    let mut errors = errors.into_iter();
    errors.next().map_or(Ok(()), |mut first| {
        first.extend(errors);
        Err(first)
    })
}

fn parameters(function: &ItemFn) -> impl Iterator<Item = &PatType> {
    function.sig.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(parameter) => Some(parameter),
        FnArg::Receiver(_) => None,
    })
}

fn names_scenario(ty: &Type) -> bool {
    match ty {
        Type::Path(path) => path.path.segments.last().is_some_and(|last| last.ident == "Scenario"),
        Type::Group(group) => names_scenario(&group.elem),
        _ => false,
    }
}

/// Whether the harness supplies this parameter.
pub(crate) fn is_scenario(parameter: &PatType) -> bool {
    parameter.attrs.is_empty() && names_scenario(&parameter.ty)
}

pub(crate) fn uses_rstest(function: &ItemFn) -> bool {
    !parameters(function).all(is_scenario)
        || function.attrs.iter().any(|attribute| last_name(attribute) == "case")
}

/// Whether rstest makes a module of cases out of the function, rather than one test.
pub(crate) fn has_cases(function: &ItemFn) -> bool {
    let mut attributes = parameters(function).flat_map(|parameter| &parameter.attrs);
    attributes.any(|attribute| ["case", "values", "files"].contains(&last_name(attribute).as_str()))
}

/// Removes a `#[rstest]` that the user wrote below ours, and returns it.
pub(crate) fn take_rstest(function: &mut ItemFn) -> Option<Attribute> {
    function.attrs.extract_if(.., |attribute| last_name(attribute) == "rstest").last()
}

/// For `#[should_panic]`, the text that the panic must contain.
fn expected_panic(attribute: &Attribute) -> Result<Option<String>> {
    if !attribute.path().is_ident("should_panic") {
        return Ok(None);
    }
    let mut expected = String::new();
    match &attribute.meta {
        Meta::Path(_) => {}
        Meta::NameValue(pair) => {
            expected = syn::parse2::<LitStr>(quote::ToTokens::to_token_stream(&pair.value))?.value()
        }
        Meta::List(list) => list.parse_nested_meta(|meta| {
            if !meta.path.is_ident("expected") {
                return Err(meta.error("expected `expected = \"text\"`"));
            }
            expected = meta.value()?.parse::<LitStr>()?.value();
            Ok(())
        })?,
    }
    Ok(Some(expected))
}

/// Leaves on the function only the attributes that wrap its body. Returns those for the test as a
/// whole, and the expected panic, which libtest must not see: it would pass on a timeout too.
pub(crate) fn split_attributes(function: &mut ItemFn) -> Result<(Vec<Attribute>, Option<String>)> {
    let (mut outer, mut should_panic) = (Vec::new(), None);
    for attribute in std::mem::take(&mut function.attrs) {
        match expected_panic(&attribute)? {
            Some(expected) => should_panic = Some(expected),
            None if matches!(attribute.style, syn::AttrStyle::Outer)
                && OUTER.contains(&last_name(&attribute).as_str()) =>
            {
                outer.push(attribute);
            }
            None => function.attrs.push(attribute),
        }
    }
    Ok((outer, should_panic))
}

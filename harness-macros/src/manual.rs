//! Turns a page of the manual into API docs. Only rustdoc runs this.

use std::path::Path;
use std::{env, fs};

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Error, LitStr, Result};

/// The text of `docs/<name>.md`, with links that work in the API docs. Its title becomes the summary.
pub(crate) fn page(name: TokenStream) -> Result<TokenStream> {
    let name: LitStr = syn::parse2(name)?;
    let package = env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default();
    let path = Path::new(&package).join(format!("docs/{}.md", name.value()));
    let text = fs::read_to_string(&path)
        .map_err(|error| Error::new(name.span(), format!("{}: {error}", path.display())))?;
    let body = text.trim_start_matches("# ");
    let parts: Vec<String> = body.split("](").map(|it| relink(it).unwrap_or(it.into())).collect();
    Ok(parts.join("](").into_token_stream())
}

/// Changes `duplex-protocol.md#limits)..` to `crate::manual::files#limits)..`.
fn relink(text: &str) -> Option<String> {
    let (file, rest) = text.split_at(text.find(['#', ')'])?);
    let page = file.strip_suffix(".md").or(file.strip_suffix(".json"))?;
    Some(format!("crate::manual::{}{rest}", page.replace(['-', '.'], "_")))
}

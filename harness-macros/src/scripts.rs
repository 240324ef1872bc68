//! `scripts!`: a function for each script that is there at the time of the build, and one for any that comes later.

use std::path::{Path, PathBuf};

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Error, Ident, LitStr, Result, Token};

use crate::expand::describe;
use crate::options::{OF_SCRIPTS, Options};

/// The test of the files that have no test of their own yet.
const ADDED: &str = "added_files";

/// What the macro's path selects.
struct Selection {
    /// From the package's folder.
    folder: String,
    /// How the names of the files end, if only some are meant.
    ending: Option<String>,
    /// The one that is meant.
    file: Option<String>,
    module: Ident,
}

struct Expansion<'a> {
    selection: &'a Selection,
    /// The static that describes the scripts.
    scripts: &'a Ident,
    folder: PathBuf,
    found: Vec<String>,
}

pub(crate) fn expand(input: TokenStream) -> Result<TokenStream> {
    let split = |input: ParseStream<'_>| {
        let usage = |error: Error| {
            Error::new(error.span(), r#"expected a folder, as in `scripts!("tests/cases")`"#)
        };
        let path: LitStr = input.parse().map_err(usage)?;
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
        Ok((path, input.parse::<TokenStream>()?))
    };
    let (path, options) = split.parse2(input)?;
    let (selection, options) = (select(&path)?, Options::parse_for(options, OF_SCRIPTS)?);
    let (harness, module) = (&options.harness, &selection.module);
    let private = quote!(#harness::__private);
    let scripts = format_ident!("__HARNESS_{}", module.to_string().to_uppercase());

    let package = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let folder = package.join(&selection.folder);
    let mut expansion =
        Expansion { selection: &selection, scripts: &scripts, folder, found: Vec::new() };
    let tests = match &selection.file {
        Some(file) => expansion.test(module, file, &quote!(super)),
        None => {
            let (tests, added) = (expansion.tests_in("", &quote!(super)), format_ident!("{ADDED}"));
            quote! {
                #tests
                #[::core::prelude::v1::test]
                fn #added() {
                    super::#scripts.run_added(::core::module_path!());
                }
            }
        }
    };

    let body = quote!(#private::TestBody::Sync(|| #scripts.carry_out()));
    let test = describe(&Ident::new(ADDED, path.span()), &options, None, None, &body);
    let setup = match &options.setup {
        Some(setup) => {
            let call = quote_spanned!(setup.span()=> #private::TestResult::ended(#setup(scenario)));
            quote!(|scenario| #call)
        }
        None => quote!(|_| ::core::result::Result::Ok(())),
    };
    let (folder, ending, known) = (&selection.folder, selection.ending.iter(), &expansion.found);
    let binaries = binaries();
    Ok(quote! {
        // Anywhere else cargo builds no binaries, and an installed copy would be tested in their place.
        const _: &str = ::core::env!("CARGO_TARGET_TMPDIR", "`scripts!` must be in an integration test, such as tests/cli.rs");
        static #scripts: #private::Scripts = #private::Scripts {
            test: #test,
            folder: #folder,
            endings: &[#(#ending),*],
            known: &[#(#known),*],
            binaries: &[#(#binaries),*],
            setup: #setup,
        };
        mod #module { #tests }
    })
}

fn select(literal: &LitStr) -> Result<Selection> {
    let path = literal.value();
    let path = path.trim_end_matches('/');
    let (parent, last) = path.rsplit_once('/').unwrap_or(("", path));
    let ending = last.strip_prefix('*');
    if path.is_empty() || parent.contains('*') || ending.unwrap_or(last).contains('*') {
        let message = r#"expected a folder, a file, or a folder's files with one ending, as in "tests/cmd/*.toml""#;
        return Err(Error::new(literal.span(), message));
    }
    let (folder, file, name) = match ending {
        Some(ending) => {
            (parent, None, format!("{}{ending}", parent.rsplit('/').next().unwrap_or_default()))
        }
        None if is_script(last) => (parent, Some(last.into()), stem(last).into()),
        None => (path, None, last.into()),
    };
    let module = unique(&name, "", &mut Vec::new());
    Ok(Selection { folder: folder.into(), ending: ending.map(String::from), file, module })
}

impl Expansion<'_> {
    /// The tests of a folder below the selected one, by the rule of `harness_scripts::list`. `up` leads
    /// from their module to the macro's.
    fn tests_in(&mut self, below: &str, up: &TokenStream) -> TokenStream {
        // Whatever cannot be listed is reported by the test of added files.
        let mut entries = Vec::new();
        for entry in self.folder.join(below).read_dir().into_iter().flatten().flatten() {
            if let (Ok(name), Ok(kind)) = (entry.file_name().into_string(), entry.file_type()) {
                entries.push((name, kind.is_dir()));
            }
        }
        entries.sort();
        let ending = self.selection.ending.as_deref();
        let (mut tests, mut functions, mut modules) =
            (TokenStream::new(), vec![ADDED.into()], Vec::new());
        for (name, is_folder) in entries {
            let path = format!("{below}{name}");
            if name.starts_with('.') {
                continue;
            } else if !is_folder && is_script(&name) && name.ends_with(ending.unwrap_or_default()) {
                tests.extend(self.test(&unique(stem(&name), &name, &mut functions), &path, up));
            } else if is_folder
                && ending.is_none()
                && !name.ends_with(".in")
                && !name.ends_with(".out")
            {
                let inner = self.tests_in(&format!("{path}/"), &quote!(super::#up));
                if !inner.is_empty() {
                    let module = unique(&name, "", &mut modules);
                    tests.extend(quote!(mod #module { #inner }));
                }
            }
        }
        tests
    }

    fn test(&mut self, function: &Ident, path: &str, up: &TokenStream) -> TokenStream {
        self.found.push(path.into());
        let (scripts, name, file) = (self.scripts, function.to_string(), self.folder.join(path));
        let readable = file
            .to_str()
            .filter(|_| file.is_file() && std::fs::File::open(&file).is_ok())
            .into_iter();
        quote! {
            #[::core::prelude::v1::test]
            fn #function() {
                // So that cargo builds the tests again when the file is removed.
                #(const _: &[u8] = ::core::include_bytes!(#readable);)*
                #up::#scripts.run(::core::module_path!(), #name, #path);
            }
        }
    }
}

/// Each binary of the package, as a pair of its name and its path.
fn binaries() -> Vec<TokenStream> {
    let mut variables = Vec::new();
    for (variable, _) in std::env::vars_os() {
        variables.extend(variable.into_string().ok().filter(|it| it.starts_with("CARGO_BIN_EXE_")));
    }
    variables.sort();
    let pair = |variable: &String| {
        let name = &variable["CARGO_BIN_EXE_".len()..];
        quote!((#name, ::core::env!(#variable)))
    };
    variables.iter().map(pair).collect()
}

fn is_script(name: &str) -> bool {
    let extension = Path::new(name).extension().unwrap_or_default().to_ascii_lowercase();
    extension == "md" || extension == "trycmd" || extension == "toml"
}

fn stem(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

/// An identifier for `name` that is not `taken`. If it is, `longer` is tried, and then numbers.
fn unique(name: &str, longer: &str, taken: &mut Vec<String>) -> Ident {
    let mut identifier = identifier(name);
    let base = if longer.is_empty() { identifier.clone() } else { self::identifier(longer) };
    for number in 1.. {
        if !taken.contains(&identifier) {
            break;
        }
        identifier = if number == 1 {
            base.clone()
        } else {
            format!("{}_{number}", base.trim_end_matches('_'))
        };
    }
    taken.push(identifier.clone());
    Ident::new(&identifier, Span::call_site())
}

fn identifier(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    let words = name.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    match words.collect::<Vec<_>>().join("_") {
        name if name.is_empty() => "script".into(),
        name if name.starts_with(|it: char| it.is_ascii_digit()) => format!("_{name}"),
        // syn does not know the latest keyword.
        name if name == "gen" || syn::parse_str::<Ident>(&name).is_err() => format!("{name}_"),
        name => name,
    }
}

//! The attribute's options.

use proc_macro2::{Span, TokenStream};
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Error, LitInt, LitStr, Path, Result, Token};

/// Which options there are, in the words of the error for any other.
const OF_A_TEST: &str = "the options are `timeout`, `requires`, `snapshot`, `record_output`, `serial`, `seed`, `allow_leaks`, `allow_panics`, `trace`, `isolated`, `flavor`, `worker_threads` and `crate`";
pub(crate) const OF_A_SET_UP: &str = "a set-up's options are `timeout`, `requires`, `allow_leaks`, `allow_panics`, `flavor`, `worker_threads` and `crate`";
pub(crate) const OF_SCRIPTS: &str = "the options of `scripts!` are `setup`, `timeout`, `requires`, `serial`, `allow_leaks`, `trace`, `isolated` and `crate`";

pub(crate) struct Options {
    pub(crate) timeout_millis: Option<u64>,
    pub(crate) requires: Vec<LitStr>,
    pub(crate) snapshot: bool,
    pub(crate) snapshot_folder: Option<LitStr>,
    pub(crate) serial: Option<LitStr>,
    pub(crate) seed: Option<u64>,
    pub(crate) allow_leaks: bool,
    pub(crate) allow_panics: bool,
    pub(crate) record_output: bool,
    pub(crate) trace: bool,
    pub(crate) isolated: bool,
    pub(crate) multi_thread: bool,
    /// Where `flavor` is, if it is given.
    pub(crate) flavor: Option<Span>,
    pub(crate) worker_threads: Option<(usize, Span)>,
    pub(crate) setup: Option<Path>,
    pub(crate) harness: Path,
}

impl Options {
    pub(crate) fn parse(tokens: TokenStream) -> Result<Self> {
        Self::parse_for(tokens, OF_A_TEST)
    }

    pub(crate) fn parse_for(tokens: TokenStream, known: &str) -> Result<Self> {
        let mut options = Self {
            timeout_millis: None,
            requires: Vec::new(),
            snapshot: false,
            snapshot_folder: None,
            serial: None,
            seed: None,
            allow_leaks: false,
            allow_panics: false,
            record_output: false,
            trace: false,
            isolated: false,
            multi_thread: false,
            flavor: None,
            worker_threads: None,
            setup: None,
            harness: syn::parse_quote!(::harness),
        };
        let mut seen = Vec::new();
        let parser = syn::meta::parser(|meta| {
            let name = meta.path.get_ident().map(ToString::to_string).unwrap_or_default();
            if seen.contains(&name) {
                return Err(meta.error(format!("`{name}` is given twice")));
            } else if !known.contains(&format!("`{name}`")) {
                return Err(meta.error(format!("unknown option; {known}")));
            }
            options.set(&name, &meta)?;
            seen.push(name);
            Ok(())
        });
        parser.parse2(tokens)?;
        match options.worker_threads {
            Some((_, span)) if !options.multi_thread => {
                Err(Error::new(span, "`worker_threads` needs `flavor = \"multi_thread\"`"))
            }
            _ => Ok(options),
        }
    }

    fn set(&mut self, name: &str, meta: &ParseNestedMeta<'_>) -> Result<()> {
        let has_value = meta.input.peek(Token![=]);
        let value = |example: &str| match has_value {
            true => meta.value(),
            false => Err(meta.error(format!("`{name}` needs a value, as in `{name} = {example}`"))),
        };
        let text = |example| value(example)?.parse().and_then(not_empty);
        match name {
            "allow_leaks" | "allow_panics" | "record_output" | "trace" | "isolated"
                if has_value =>
            {
                return Err(meta.error(format!("`{name}` takes no value")));
            }
            "allow_leaks" => self.allow_leaks = true,
            "record_output" => self.record_output = true,
            "allow_panics" => self.allow_panics = true,
            "trace" => self.trace = true,
            "isolated" if !cfg!(feature = "isolated") => {
                return Err(meta.error("this needs harness's feature `isolated`"));
            }
            "isolated" => self.isolated = true,
            "timeout" => self.timeout_millis = Some(millis(&text("\"30s\"")?)?),
            "serial" => self.serial = Some(text("\"database\"")?),
            "seed" => self.seed = Some(value("7")?.parse::<LitInt>()?.base10_parse()?),
            "crate" => self.harness = text("\"::renamed\"")?.parse()?,
            "snapshot" => {
                self.snapshot = true;
                self.snapshot_folder = has_value.then(|| text("")).transpose()?;
            }
            "requires" => {
                let input = value("\"git\"")?;
                if input.peek(syn::token::Bracket) {
                    let list;
                    syn::bracketed!(list in input);
                    let tools = Punctuated::<LitStr, Token![,]>::parse_terminated(&list)?;
                    self.requires = tools.into_iter().map(not_empty).collect::<Result<_>>()?;
                } else {
                    self.requires = vec![not_empty(input.parse()?)?];
                }
            }
            "flavor" => {
                let flavor = text("\"multi_thread\"")?;
                self.flavor = Some(meta.path.span());
                self.multi_thread = match flavor.value().as_str() {
                    "multi_thread" => true,
                    "current_thread" => false,
                    _ => {
                        return Err(Error::new(
                            flavor.span(),
                            "expected \"current_thread\" or \"multi_thread\"",
                        ));
                    }
                };
            }
            "worker_threads" => {
                let count: LitInt = value("2")?.parse()?;
                match count.base10_parse()? {
                    0 => {
                        return Err(Error::new(
                            count.span(),
                            "`worker_threads` must be at least 1",
                        ));
                    }
                    threads => self.worker_threads = Some((threads, meta.path.span())),
                }
            }
            "setup" => self.setup = Some(value("prepare")?.parse()?),
            _ => return Err(meta.error("unknown option")),
        }
        Ok(())
    }
}

fn not_empty(text: LitStr) -> Result<LitStr> {
    if text.value().is_empty() {
        Err(Error::new(text.span(), "this must not be empty"))
    } else {
        Ok(text)
    }
}

fn millis(duration: &LitStr) -> Result<u64> {
    let text = duration.value();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit = [("ms", 1.0), ("s", 1e3), ("m", 6e4), ("h", 3.6e6)]
        .into_iter()
        .find(|(name, _)| *name == unit.trim());
    let millis =
        number.parse::<f64>().ok().zip(unit).map(|(number, (_, size))| (number * size) as u64);
    millis.filter(|millis| *millis > 0).ok_or_else(|| {
        Error::new(
            duration.span(),
            "expected a positive duration such as \"500ms\", \"30s\", \"2m\" or \"1h\"",
        )
    })
}

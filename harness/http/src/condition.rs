//! What a rule asks of a request, beyond its method and its path.

use std::cell::OnceCell;
use std::sync::Arc;

use harness_base::text;
use harness_fakes::engine::includes;
use serde_json::Value;

use super::request::Request;
use super::{fields, secrets};

pub(super) type Predicate = Arc<dyn Fn(&Request) -> bool + Send + Sync>;

#[derive(Clone)]
pub(super) enum Condition {
    Query(String, String),
    /// Exactly these values, in this order.
    QueryAll(String, Vec<String>),
    Header(String, String),
    Json(Value),
    Form(String, String),
    #[cfg(feature = "multipart")]
    Part(String, Vec<u8>),
    /// A closure of the test's, with its label.
    Closure(String, Predicate),
}

/// A request, with its body parsed at most once for all rules.
pub(super) struct Parsed<'a> {
    pub(super) request: &'a Request,
    json: OnceCell<Option<Value>>,
    form: OnceCell<Result<Vec<(String, String)>, String>>,
}

impl<'a> Parsed<'a> {
    pub(super) fn new(request: &'a Request) -> Self {
        Self { request, json: OnceCell::new(), form: OnceCell::new() }
    }

    fn json(&self) -> Option<&Value> {
        match self.request.call {
            Some(_) => Some(self.request.params()),
            None => {
                self.json.get_or_init(|| serde_json::from_slice(&self.request.body).ok()).as_ref()
            }
        }
    }

    fn form(&self, name: &str) -> Result<Vec<&str>, &String> {
        let fields = self.form.get_or_init(|| self.request.form_fields()).as_ref()?;
        Ok(fields.iter().filter(|(known, _)| known == name).map(|(_, value)| &**value).collect())
    }
}

impl Condition {
    pub(super) fn is_met_by(&self, parsed: &Parsed<'_>, captures: &[(String, String)]) -> bool {
        let request = parsed.request;
        match self {
            Self::Query(name, value) => request.query_all(name).contains(value),
            Self::QueryAll(name, values) => request.query_all(name) == *values,
            Self::Header(name, value) => fields::has(&request.head.headers, name, value),
            Self::Json(part) => parsed.json().is_some_and(|json| includes(json, part)),
            Self::Form(name, value) => parsed.form(name).is_ok_and(|all| all.contains(&&**value)),
            #[cfg(feature = "multipart")]
            Self::Part(name, contents) => {
                let parts = request.split_parts().unwrap_or_default();
                parts.iter().any(|part| (part.name(), part.body()) == (name, contents))
            }
            Self::Closure(_, accepts) => {
                let mut request = request.clone();
                request.captures = captures.into();
                accepts(&request)
            }
        }
    }

    /// Whether a request that meets it also has another value for the same name, which none of `all`
    /// the rule's conditions asks for. A real server might take either.
    pub(super) fn is_contradicted(&self, parsed: &Parsed<'_>, all: &[Self]) -> bool {
        let request = parsed.request;
        let is_asked = |value: Self| all.iter().any(|it| it.is_same(&value));
        match self {
            Self::Query(name, _) | Self::Form(name, _) if name.ends_with("[]") => false,
            Self::Query(name, _) => {
                let is_listed = |it: &Self| matches!(it, Self::QueryAll(other, _) if other == name);
                let mut sent = request.query_all(name).into_iter();
                !all.iter().any(is_listed)
                    && !sent.all(|it| is_asked(Self::Query(name.clone(), it)))
            }
            Self::Form(name, _) => {
                let mut sent = parsed.form(name).into_iter().flatten();
                !sent.all(|it| is_asked(Self::Form(name.clone(), it.into())))
            }
            Self::Header(name, _) => {
                let asked = all.iter().filter_map(|it| match it {
                    Self::Header(other, value) if other == name => Some(value.as_str()),
                    _ => None,
                });
                fields::conflicts(&request.head.headers, name, &Vec::from_iter(asked))
            }
            Self::Json(part) => request.exact_json().is_some_and(|json| !includes(&json, part)),
            _ => false,
        }
    }

    /// Whether it is sure to ask the same as `other`.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Query(a, b), Self::Query(c, d))
            | (Self::Header(a, b), Self::Header(c, d))
            | (Self::Form(a, b), Self::Form(c, d)) => (a, b) == (c, d),
            (Self::Json(ours), Self::Json(theirs)) => ours == theirs,
            _ => false,
        }
    }

    pub(super) fn is_closure(&self) -> bool {
        matches!(self, Self::Closure(..))
    }

    /// What it asks for, beside what the request has.
    pub(super) fn contrast(&self, parsed: &Parsed<'_>) -> String {
        let contrast = |what: String, sent: Vec<String>| {
            let sent =
                if sent.is_empty() { "none".into() } else { text::excerpt(&sent.join(", "), 300) };
            format!("it wants {what}, and the request has {sent}")
        };
        let request = parsed.request;
        match self {
            Self::Query(name, value) => {
                contrast(format!("the query {name}={value}"), request.query_all(name))
            }
            Self::QueryAll(name, values) => {
                contrast(format!("the query {name} to be {values:?}"), request.query_all(name))
            }
            Self::Header(name, value) => contrast(
                format!("the header {name}: {}", secrets::header(name, value)),
                request.header_all(name).iter().map(|sent| secrets::header(name, sent)).collect(),
            ),
            Self::Json(part) => format!("it wants JSON that includes {part}"),
            Self::Form(name, value) => match parsed.form(name) {
                Ok(sent) => contrast(
                    format!("the field {name}={value}"),
                    sent.into_iter().map(String::from).collect(),
                ),
                Err(why) => format!("it wants a form, and the body is none: {why}"),
            },
            #[cfg(feature = "multipart")]
            Self::Part(name, contents) => {
                let outline = |name: &str, body: &[u8]| match str::from_utf8(body) {
                    Ok(body) => format!("`{name}` with {:?}", text::excerpt(body, 60)),
                    Err(_) => format!("`{name}` with {}", text::count(body.len(), "byte")),
                };
                match request.split_parts() {
                    Ok(parts) => contrast(
                        format!("the part {}", outline(name, contents)),
                        parts.iter().map(|part| outline(part.name(), part.body())).collect(),
                    ),
                    Err(why) => format!("it wants parts, and the body has none: {why}"),
                }
            }
            Self::Closure(label, _) => format!("it wants `{label}`"),
        }
    }
}

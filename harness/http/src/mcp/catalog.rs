//! What one server offers, by its rules.

use rmcp::model::{Prompt, Resource, ResourceTemplate, ServerCapabilities, Tool};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::matcher::Target;
use crate::offer::Offer;
use crate::request::CallKind;
use crate::server::Server;

pub(super) struct Catalog {
    /// Each once, however many rules it has.
    offers: Vec<Offer>,
    capabilities: Map<String, Value>,
}

impl Catalog {
    pub(super) fn of(server: &Server, endpoint: usize, path: &str) -> Self {
        let (mut offers, mut capabilities) =
            (Vec::<Offer>::new(), Map::from_iter([("tools".into(), json!({}))]));
        for matcher in server
            .engine
            .rules()
            .iter()
            .map(|rule| rule.matcher())
            .filter(|it| it.path.text == path)
        {
            let (name, settings) = match &matcher.target {
                Target::Offer(offer) => {
                    match offers
                        .iter_mut()
                        .find(|it| (it.kind, &it.name) == (offer.kind, &offer.name))
                    {
                        Some(first) => {
                            first.fields = offer
                                .fields
                                .clone()
                                .into_iter()
                                .chain(first.fields.clone())
                                .collect()
                        }
                        None => offers.push(offer.clone()),
                    }
                    match offer.kind {
                        CallKind::Resource => ("resources", json!({ "subscribe": true })),
                        CallKind::Prompt => ("prompts", json!({})),
                        _ => continue,
                    }
                }
                Target::Rpc(method) if method == "completion/complete" => {
                    ("completions", json!({}))
                }
                _ => continue,
            };
            capabilities.insert(name.into(), settings);
        }
        capabilities.extend(server.endpoints.0.lock()[endpoint].capabilities.clone());
        Self { offers, capabilities }
    }

    pub(super) fn offers(&self, kind: CallKind) -> bool {
        self.offers.iter().any(|offer| offer.kind == kind)
    }

    pub(super) fn has(&self, capability: &str) -> bool {
        self.capabilities.contains_key(capability)
    }

    pub(super) fn capabilities(&self) -> ServerCapabilities {
        serde_json::from_value(self.capabilities.clone().into()).unwrap_or_default()
    }

    /// `T` is the SDK's type for such an entry, against which each has been checked.
    pub(super) fn list<T: DeserializeOwned>(&self, kind: CallKind, is_template: bool) -> Vec<T> {
        let offers =
            self.offers.iter().filter(|it| (it.kind, it.is_template()) == (kind, is_template));
        offers.filter_map(|offer| serde_json::from_value(offer.entry()).ok()).collect()
    }
}

/// Why `field` of `whole` would not reach a client by way of the SDK's type `T`.
fn lost<T: DeserializeOwned + Serialize>(whole: Value, field: &str) -> Option<String> {
    match serde_json::from_value::<T>(whole) {
        Ok(read) => json!(read).get(field).is_none().then(|| "MCP has no such field".into()),
        Err(error) => Some(error.to_string()),
    }
}

pub(super) fn unusable_field(offer: &Offer, field: &str) -> Option<String> {
    let why = match offer.kind {
        CallKind::Resource if offer.is_template() => lost::<ResourceTemplate>(offer.entry(), field),
        CallKind::Resource => lost::<Resource>(offer.entry(), field),
        CallKind::Prompt => lost::<Prompt>(offer.entry(), field),
        _ => lost::<Tool>(offer.entry(), field),
    };
    why.map(|why| {
        format!(
            "the {} `{}` cannot be listed with that `{field}`: {why}",
            offer.kind.word(),
            offer.name
        )
    })
}

pub(super) fn unusable_capability(name: &str, settings: &Value) -> Option<String> {
    let why = lost::<ServerCapabilities>(json!({ name: settings }), name);
    why.map(|why| format!("the server cannot have that capability `{name}`: {why}"))
}

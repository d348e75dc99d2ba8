//! Makes requests out of deliveries, and sends each through the right client.

use std::sync::Arc;

use arc_swap::ArcSwap;
use http::{Method, header};
use serde_json::json;
use url::Url;

use super::client::{Answer, Client};
use super::guard::Guard;
use super::{DeliverySettings, forward, signature};
use crate::ledger::Result;
use crate::ledger::deliveries::endpoints::{FORWARDED_EVENTS, FORWARDED_MESSAGES, Kind};
use crate::ledger::deliveries::pending::{Content, Target};
use crate::ledger::deliveries::secrets::SigningKey;
use crate::ledger::deliveries::webhook_body;
use crate::message::{Key, Time};
use crate::providers::Source;

pub enum Destination {
    Tenant { url: Url, keys: Vec<SigningKey> },
    Application { url: Url, source: Arc<Source> },
}

pub struct Destinations {
    guarded: Client,
    /// For the operator's own URLs. It shares no connection with `guarded`.
    trusted: Client,
    sources: ArcSwap<Vec<Arc<Source>>>,
}

impl Destinations {
    pub(super) fn new(
        settings: &DeliverySettings,
        sources: Vec<Arc<Source>>,
    ) -> reqwest::Result<Self> {
        let guard = Guard::new(&settings.allow_networks);
        Ok(Self {
            guarded: Client::new(Some(guard), settings.timeout)?,
            trusted: Client::new(None, settings.timeout)?,
            sources: ArcSwap::from_pointee(sources),
        })
    }

    pub fn set_sources(&self, sources: Vec<Arc<Source>>) {
        self.sources.store(Arc::new(sources));
    }

    /// The source and the URL that this process's settings give a forwarding endpoint.
    pub fn forwarding(&self, source: &str, endpoint: &str) -> Option<(Arc<Source>, Url)> {
        let sources = self.sources.load();
        let source = sources.iter().find(|known| **known.name() == *source)?;
        let url = match endpoint {
            FORWARDED_MESSAGES => source.forward_to(),
            FORWARDED_EVENTS => source.forward_events_to(),
            _ => None,
        };
        Some((source.clone(), url?.clone()))
    }

    /// `None` if the endpoint has no URL.
    pub(super) fn of(&self, target: &Target) -> Option<Destination> {
        let endpoint = &target.endpoint;
        Some(match endpoint.kind {
            Kind::Tenant => {
                let url = target.url.as_ref()?.parse().ok()?;
                Destination::Tenant { url, keys: target.keys.clone() }
            }
            Kind::Source => {
                let (source, url) = self.forwarding(&endpoint.owner, &endpoint.name)?;
                Destination::Application { url, source }
            }
        })
    }

    pub(super) async fn send(
        &self,
        destination: &Destination,
        key: Key,
        content: Content,
    ) -> Answer {
        match (destination, content) {
            (Destination::Tenant { url, keys }, Content::Webhook(body)) => {
                let request = signature::headers(keys, key, Time::now(), &body).into_iter().fold(
                    self.guarded.request(Method::POST, url.clone()),
                    |request, (name, value)| request.header(name, value),
                );
                let request = request.header(header::CONTENT_TYPE, "application/json");
                self.guarded.send(request.body(body)).await
            }
            (Destination::Application { url, source }, Content::Forward(mut original)) => {
                source.refresh(&mut original, Time::now());
                let public: Vec<Url> =
                    source.public_urls().iter().filter_map(|url| url.parse().ok()).collect();
                match forward::address(original, key, url, &public) {
                    Ok((head, body)) => {
                        let request = self.trusted.request(head.method, head.url);
                        self.trusted.send(request.headers(head.headers).body(body)).await
                    }
                    Err(error) => Answer::unsent(error.to_string()),
                }
            }
            _ => Answer::unsent("the delivery is for another kind of endpoint".into()),
        }
    }

    /// Tries an endpoint once, whatever its state, and records nothing. `None` if it has no URL.
    pub async fn test(&self, target: &Target) -> Result<Option<Answer>> {
        Ok(match self.of(target) {
            None => None,
            // Anything in the provider's format would be taken for a real message.
            Some(Destination::Application { url, .. }) => {
                Some(self.trusted.send(self.trusted.request(Method::HEAD, url)).await)
            }
            Some(tenant) => {
                let data =
                    json!({"tenant": target.endpoint.owner, "endpoint": target.endpoint.name});
                let body = webhook_body("endpoint.test", Time::now(), data)?;
                Some(self.send(&tenant, Key(rand::random()), Content::Webhook(body)).await)
            }
        })
    }
}

//! iosor's own JSON format, or any webhook that a mapping describes.

use super::mapping::Mapping;
use super::prelude::*;

pub struct Generic {
    mapping: Mapping,
    is_mapped: bool,
}

impl Provider for Generic {
    fn new(setup: &mut Setup) -> Self {
        let settings = setup.mapping();
        let is_mapped = settings.is_some();
        Self { mapping: Mapping::new(settings.unwrap_or_default(), setup), is_mapped }
    }

    fn profile(&self) -> Profile {
        Profile {
            ack: self.mapping.ack.clone(),
            retries_long: true,
            sends_bearer_token: true,
            ids_are_per_source: true,
            ..Profile::default()
        }
    }

    fn parse(&self, request: &Request) -> Result<Items, ParseError> {
        if self.is_mapped && !request.is_json() {
            return self.mapping.parse_form(request);
        }
        self.mapping.parse_json(request).map_err(|mut error| {
            // Whoever writes iosor's own format can correct a batch, so it is all or nothing.
            if !self.is_mapped {
                error.readable.clear();
            }
            error
        })
    }

    fn draft(&self, sms: &Sms, _: Time) -> Result<RawRequest, CannotCompose> {
        self.mapping.draft(sms)
    }
}

//! A commented `[sources.NAME]` table for any provider, from the settings that it asks for.

use super::setup::Setup;
use super::{SourceSettings, formats};
use crate::secret::Secret;

pub struct Starter {
    /// Credentials that we choose are fresh. Those that the provider issues are empty.
    pub table: String,
    pub keys_to_fill_in: Vec<&'static str>,
    /// What to enter at the provider.
    pub hint: String,
}

/// Nothing for an unknown provider.
pub fn starter(provider: &str, name: &str, fresh: &Secret) -> Option<Starter> {
    let mut setup = Setup::new(&SourceSettings::default());
    let (provider, format) = formats::build(provider, &mut setup)?;
    let (profile, fresh) = (format.profile(), fresh.expose());
    let mut url = format!("https://HOST/in/{name}");
    let mut lines = vec![format!("[sources.{name}]"), format!("provider = \"{provider}\"")];
    if setup.signs_url {
        lines.push(format!(
            "# Fill in the URL exactly as you enter it at {provider}, which signs it."
        ));
        lines.push("public_url = \"\"".into());
    }
    let credentials = match setup.key_setting {
        Some(key) => {
            lines.push(format!("# Fill in the key that checks {provider}'s webhook signatures."));
            lines.push(format!("{key} = \"\""));
            ""
        }
        None if profile.waits_for_challenge => {
            lines.push(format!("username = \"iosor\"\npassword = \"{fresh}\""));
            ", with `username` and `password` for Basic authentication"
        }
        None => {
            lines.push(format!("token = \"{fresh}\""));
            if profile.sends_bearer_token {
                ", with the header Authorization: Bearer TOKEN"
            } else {
                url += if profile.hint.is_none() { "?token=TOKEN" } else { "" };
                ""
            }
        }
    };
    for (key, values) in &setup.choices {
        lines.push(format!("# {key} = \"{}\"  # one of {}", values[0], values.join(", ")));
    }
    let general = format!("Have inbound messages sent to {{url}}{credentials}.");
    Some(Starter {
        table: lines.join("\n"),
        keys_to_fill_in: setup
            .signs_url
            .then_some("public_url")
            .into_iter()
            .chain(setup.key_setting)
            .collect(),
        hint: profile.hint.unwrap_or(&general).replace("{url}", &url),
    })
}

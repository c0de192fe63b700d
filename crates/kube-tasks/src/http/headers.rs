use std::cmp::Reverse;
use std::fmt;

use http::{HeaderMap, HeaderName, HeaderValue, header};

use super::Error;

/// These say where a request ends, and a wrong one lets a body pass for a second request.
const FRAMING: [HeaderName; 3] =
    [header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::UPGRADE];
/// Hiding a value such as `1` or `true` would shred a server's text and protect nothing.
const SHORTEST_SECRET: usize = 6;

/// The caller's headers. Any value may be a secret.
#[derive(Clone, Default)]
pub(super) struct Headers(HeaderMap);

impl Headers {
    pub(super) fn append(&mut self, name: &str, value: &str) -> Result<(), Error> {
        // A bad name is not shown: it may be a whole `Name: secret` line.
        let name = HeaderName::try_from(name)
            .map_err(|_| Error::invalid("a header name is empty or has a forbidden character"))?;
        if FRAMING.contains(&name) {
            return Err(Error::invalid(format!("header {name} is the client's to set")));
        }
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| Error::invalid(format!("header {name} has a control character")))?;
        value.set_sensitive(true);
        self.0.try_append(name, value).map_err(|_| Error::invalid("too many headers"))?;
        Ok(())
    }

    pub(super) fn set_bearer(&mut self, token: &str) -> Result<(), Error> {
        // A token from a file or a Secret often ends in a newline.
        let token = token.trim();
        if token.is_empty() {
            return Err(Error::invalid("the bearer token is empty"));
        }
        self.0.remove(header::AUTHORIZATION);
        self.append(header::AUTHORIZATION.as_str(), &format!("Bearer {token}"))
    }

    /// Adds each of `defaults` whose name is not here.
    pub(super) fn inherit(&mut self, defaults: &Self) -> Result<(), Error> {
        let missing: Vec<_> = defaults.0.iter().filter(|h| !self.0.contains_key(h.0)).collect();
        for (name, value) in missing {
            self.0
                .try_append(name, value.clone())
                .map_err(|_| Error::invalid("too many headers"))?;
        }
        Ok(())
    }

    pub(super) fn map(&self) -> &HeaderMap {
        &self.0
    }

    /// Makes a server's text fit for an error: short, and without any value that it echoes.
    pub(super) fn quote(&self, text: &str) -> String {
        let mut secrets = Vec::new();
        for value in self.0.values().filter_map(|value| str::from_utf8(value.as_bytes()).ok()) {
            secrets.push(value);
            // The credential after a scheme such as `Bearer` may be echoed alone.
            secrets.extend(value.split_once(' ').map(|(_, credential)| credential));
        }
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        // One secret may contain another.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        let text = secrets.iter().fold(text.to_owned(), |text, s| text.replace(s, "***"));
        kube_tasks_core::text::cut(text.trim(), 512)
    }
}

impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

use std::time::Instant;

use serde_json::Value;

/// A request as a node received it.
#[derive(Clone, Debug)]
pub struct Request {
    /// When it arrived.
    pub at: Instant,
    /// Such as `POST`.
    pub method: String,
    /// The path and query, as sent.
    pub target: String,
    /// The `Content-Type` header.
    pub content_type: Option<String>,
    /// `Null` if it was empty, and a string if it was not JSON.
    pub body: Value,
}

impl Request {
    /// The target without its query.
    pub fn path(&self) -> &str {
        self.target.split_once('?').map_or(&self.target, |(path, _)| path)
    }

    /// The query's names and values, as sent.
    pub fn query(&self) -> impl Iterator<Item = (&str, &str)> {
        let query = self.target.split_once('?').map_or("", |(_, query)| query);
        query.split('&').filter_map(|pair| pair.split_once('='))
    }

    pub(super) fn parameter(&self, name: &str) -> &str {
        self.query().find(|pair| pair.0 == name).map_or("", |pair| pair.1)
    }

    pub(super) fn text(&self, member: &str) -> &str {
        self.body[member].as_str().unwrap_or_default()
    }

    pub(super) fn has_token(&self) -> bool {
        ["start_token", "end_token"].iter().any(|token| !self.text(token).trim().is_empty())
    }
}

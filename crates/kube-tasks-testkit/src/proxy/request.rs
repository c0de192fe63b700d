use http::{Method, Uri};
use serde_json::Value;

/// What a request asks for, in RBAC's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verb {
    /// Reads one object, or a path that is no resource.
    Get,
    /// Reads a collection.
    List,
    /// Opens a watch.
    Watch,
    /// A `POST`, which includes evictions.
    Create,
    /// A `PUT`.
    Update,
    /// A patch of any type, which includes server-side apply.
    Patch,
    /// Deletes one object or a collection.
    Delete,
}

/// A request that reached a [`Proxy`](crate::Proxy).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// What it asks for.
    pub verb: Verb,
    /// The path and query, as sent.
    pub uri: String,
    /// The API group, which is empty for the core group.
    pub group: String,
    /// The plural name, such as `pods`. It is empty for discovery and other paths of no resource.
    pub resource: String,
    /// Such as `status` or `eviction`.
    pub subresource: Option<String>,
    /// The namespace in the path.
    pub namespace: Option<String>,
    /// The object's name. That of a create comes from its body.
    pub name: Option<String>,
    /// The body, or `Null` if it is absent or not JSON.
    pub body: Value,
    /// The status code of the API server's answer or of the injected refusal, even if the reply was
    /// then lost. `None` until there is one, and for a request that was cut.
    pub code: Option<u16>,
}

impl Request {
    /// Whether it creates, updates, patches or deletes.
    pub fn is_write(&self) -> bool {
        matches!(self.verb, Verb::Create | Verb::Update | Verb::Patch | Verb::Delete)
    }

    pub(crate) fn parse(method: &Method, uri: &Uri, body: &[u8]) -> Self {
        let segments: Vec<_> =
            uri.path().split('/').filter(|segment| !segment.is_empty()).collect();
        let (group, rest) = match segments.as_slice() {
            ["api", _, rest @ ..] => ("", rest),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => ("", &[][..]),
        };
        let (namespace, rest) = match rest {
            // Subresources of the Namespace object itself.
            ["namespaces", _, "status" | "finalize"] => (None, rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => {
                (Some((*namespace).to_owned()), rest)
            }
            _ => (None, rest),
        };
        let segment = |index: usize| rest.get(index).map(|segment| (*segment).to_owned());
        let watch = uri
            .query()
            .unwrap_or_default()
            .split('&')
            .any(|pair| matches!(pair, "watch=true" | "watch=1"));
        let verb = match *method {
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE => Verb::Delete,
            _ if rest.len() != 1 => Verb::Get,
            _ if watch => Verb::Watch,
            _ => Verb::List,
        };
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        Self {
            verb,
            uri: uri.to_string(),
            group: group.to_owned(),
            resource: segment(0).unwrap_or_default(),
            subresource: segment(2),
            namespace,
            name: segment(1).or_else(|| Some(body["metadata"]["name"].as_str()?.to_owned())),
            body,
            code: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_split_as_the_api_server_splits_them() {
        for (uri, expected) in [
            ("/version", "Get ||||"),
            ("/apis/apps/v1", "Get apps||||"),
            ("/api/v1/namespaces", "List |namespaces|||"),
            ("/api/v1/namespaces/a", "Get |namespaces||a|"),
            ("/api/v1/namespaces/a/status", "Get |namespaces||a|status"),
            ("/api/v1/pods?&watch=true", "Watch |pods|||"),
            (
                "/apis/apps/v1/namespaces/a/statefulsets/db/scale",
                "Get apps|statefulsets|a|db|scale",
            ),
        ] {
            let r = Request::parse(&Method::GET, &uri.parse().unwrap(), b"");
            let parts = [Some(r.group), Some(r.resource), r.namespace, r.name, r.subresource];
            assert_eq!(
                format!("{:?} {}", r.verb, parts.map(Option::unwrap_or_default).join("|")),
                expected
            );
        }
    }
}

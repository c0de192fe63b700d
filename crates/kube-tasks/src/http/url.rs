use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Error;

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Routers match the colon of `/v1/table:compact` before they decode.
const IN_SEGMENT: &AsciiSet = &IN_QUERY.remove(b':');

/// The encoded path and query of a request. No `Debug`, since a query may hold a secret.
#[derive(Default)]
pub(super) struct PathAndQuery {
    path: String,
    query: String,
}

impl PathAndQuery {
    pub(super) fn push_path(&mut self, path: &str) -> Result<(), Error> {
        let relative = path.strip_prefix('/').unwrap_or(path);
        for segment in relative.split_terminator('/') {
            self.push_segment(segment)?;
        }
        if path.ends_with('/') {
            self.path.push('/');
        }
        Ok(())
    }

    pub(super) fn push_segment(&mut self, segment: &str) -> Result<(), Error> {
        // Servers, the API server among them, decode a path and then resolve these. No encoding
        // would keep them as data.
        if segment.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(Error::invalid(r#"a path segment may not be empty, "." or "..""#));
        }
        if !self.path.ends_with('/') {
            self.path.push('/');
        }
        self.path.extend(utf8_percent_encode(segment, IN_SEGMENT));
        Ok(())
    }

    pub(super) fn push_query(&mut self, key: &str, value: &str) {
        self.query.push(if self.query.is_empty() { '?' } else { '&' });
        self.query.extend(utf8_percent_encode(key, IN_QUERY));
        self.query.push('=');
        self.query.extend(utf8_percent_encode(value, IN_QUERY));
    }

    pub(super) fn path(&self) -> &str {
        if self.path.is_empty() { "/" } else { &self.path }
    }

    pub(super) fn has_slash_in_segment(&self) -> bool {
        self.path.contains("%2F")
    }

    /// The URI of this path and query under `base`.
    pub(super) fn under(&self, base: &str) -> Result<http::Uri, Error> {
        let uri = format!("{base}{}{}", self.path(), self.query);
        uri.parse().map_err(|error| Error::invalid(format!("the URL is unusable: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode(path: &str) -> Result<String, Error> {
        let mut url = PathAndQuery::default();
        url.push_path(path)?;
        let uri = url.under("http://127.0.0.1:1")?;
        assert_eq!((uri.authority().unwrap().as_str(), uri.query()), ("127.0.0.1:1", None));
        Ok(uri.path().to_owned())
    }

    #[test]
    fn a_path_is_data() {
        for (path, encoded) in [
            ("", "/"),
            ("/", "/"),
            ("a/b", "/a/b"),
            ("/a/b.c:d/", "/a/b.c:d/"),
            ("@localhost/a", "/%40localhost/a"),
            ("/%2e%2e/a", "/%252e%252e/a"),
            ("/a?b#c", "/a%3Fb%23c"),
            ("/..;/..\\é \r\n", "/..%3B/..%5C%C3%A9%20%0D%0A"),
        ] {
            assert_eq!(encode(path).unwrap(), encoded);
        }
    }

    #[test]
    fn segments_that_a_server_would_resolve_are_refused() {
        for path in ["..", "/a/../b", "/a/./b", "/a/..", "//", "//localhost", "http://localhost"] {
            assert!(encode(path).is_err(), "{path}");
        }
        for segment in ["", "..", "a/../..", "/a", "a/"] {
            assert!(PathAndQuery::default().push_segment(segment).is_err(), "{segment}");
        }
    }
}

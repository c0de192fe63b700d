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

/// The scheme, host and port of a URL.
pub(super) struct Origin {
    pub(super) is_secure: bool,
    pub(super) address: String,
}

impl Origin {
    pub(super) fn base(&self) -> String {
        format!("{}://{}", if self.is_secure { "https" } else { "http" }, self.address)
    }
}

/// No error quotes `url`, which may hold a secret.
pub(super) fn split(url: &str) -> Result<(Origin, PathAndQuery), Error> {
    let uri = parse(url)?;
    let (Some(scheme @ ("http" | "https")), Some(authority)) = (uri.scheme_str(), uri.authority())
    else {
        return Err(Error::invalid("the URL does not begin with http:// or https://"));
    };
    if authority.as_str().contains('@') {
        return Err(Error::invalid("the URL has a user name: send credentials in a header"));
    }
    // hyper would take a port that it cannot read for the scheme's default.
    let has_port = authority.as_str() != authority.host();
    if authority.host().is_empty() || has_port && matches!(authority.port_u16(), None | Some(0)) {
        return Err(Error::invalid("the URL has no host, or a port not between 1 and 65535"));
    }
    let origin = Origin { is_secure: scheme == "https", address: authority.to_string() };
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    Ok((origin, PathAndQuery { path: uri.path().to_owned(), query }))
}

fn parse(url: &str) -> Result<http::Uri, Error> {
    url.parse().map_err(|error| Error::invalid(format!("the URL is unusable: {error}")))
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
        parse(&format!("{base}{}{}", self.path(), self.query))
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
    fn a_url_needs_a_host_and_a_port_that_can_be_read() {
        for address in ["a", "a:1", "[::1]", "[::1]:65535"] {
            assert_eq!(split(&format!("http://{address}/b")).unwrap().0.address, address);
        }
        for address in [":1", "a:0", "a:65536", "a:http", "[::1]:x"] {
            assert!(split(&format!("http://{address}/b")).is_err(), "{address}");
        }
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

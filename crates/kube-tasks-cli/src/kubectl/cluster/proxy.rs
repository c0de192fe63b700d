//! Which proxy leads to the API server, by kubectl's rules.

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

use crate::kubectl::failure::{Failure, Result};

const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";

/// `own` is the kubeconfig's `proxy-url`, to which `NO_PROXY` does not apply.
pub fn choose(server: &Uri, own: Option<String>) -> Result<Option<Uri>> {
    let name = if server.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" };
    let ambient = variable(name)
        .filter(|_| !is_exempt(server, &variable("NO_PROXY").unwrap_or_default()))
        .map(|url| if url.contains("://") { url } else { format!("http://{url}") });
    // The URL may hold a password, so it is not quoted.
    let unusable = |error| Failure::new(format!("its proxy-url or {name} is no URL: {error}"));
    own.filter(|url| !url.is_empty())
        .or(ambient)
        .map(|url| url.parse().map_err(unusable))
        .transpose()
}

fn variable(name: &str) -> Option<String> {
    let read = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    read(name).or_else(|| read(&name.to_lowercase()))
}

fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let usual = if server.scheme_str() == Some("http") { 80 } else { 443 };
    let port = format!(":{}", server.port_u16().unwrap_or(usual));
    // The matcher knows neither ports nor `*.`, and its `*` covers no IP address.
    let entries = no_proxy.split(',').map(str::trim).map(|entry| match entry {
        "*" => "*,0.0.0.0/0,::/0",
        _ => entry.strip_suffix(&port).unwrap_or(entry).trim_matches(['*', '[', ']']),
    });
    let entries: Vec<_> = entries.chain([LOOPBACK]).collect();
    Matcher::builder().all("http://proxy").no(entries.join(",")).build().intercept(server).is_none()
}

#[test]
fn no_proxy_takes_domains_networks_ports_and_stars() {
    for (server, no_proxy, exempt) in [
        ("api.example.com", "example.com", true),
        ("api.example.com", " ,*.example.com", true),
        ("api.example.com", "ample.com,", false),
        ("api.example.com", "api.example.com:443", true),
        ("api.example.com:6443", "api.example.com:443", false),
        ("10.1.2.3:6443", "10.0.0.0/8", true),
        ("10.1.2.3:6443", "*", true),
        ("10.1.2.3:6443", "", false),
        ("[fd00::1]:6443", "[fd00::1]:6443", true),
        ("[::1]:6443", "", true),
    ] {
        let url = format!("https://{server}").parse().unwrap();
        assert_eq!(is_exempt(&url, no_proxy), exempt, "{server} {no_proxy}");
    }
}

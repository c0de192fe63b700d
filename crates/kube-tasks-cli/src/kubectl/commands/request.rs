//! The words of a request, as curl's users type them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::podtask::crd::{SecretHeader, SecretKey};
use crate::podtask::http::split_query;

type Parsed<T> = Result<T, String>;

/// Reads a URL that has a port in place of its host.
pub fn url(text: &str) -> Parsed<Value> {
    let secure = text.strip_prefix("https://");
    let rest = secure.or(text.strip_prefix("http://")).unwrap_or(text).trim_start_matches(':');
    let (rest, query) = split_query(rest);
    let (port, path) = rest.split_once('/').unwrap_or((rest, ""));
    if port.is_empty() || !port.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err("begin with the number or name of the pod's port, as in 8080/flush".to_owned());
    }
    let mut pairs = BTreeMap::new();
    for (name, value) in query {
        if pairs.insert(name.clone(), value).is_some() {
            return Err(format!("the query can have {name} only once"));
        }
    }
    Ok(json!({
        "port": port.parse::<i32>().map_or_else(|_| json!(port), Value::from),
        "path": format!("/{path}"),
        "scheme": secure.map(|_| "HTTPS"),
        "query": (!pairs.is_empty()).then_some(pairs),
    }))
}

pub fn header(text: &str) -> Parsed<(String, String)> {
    let (name, value) = text.split_once(':').ok_or("write it as \"NAME: VALUE\"")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

/// Reads `Authorization: Bearer SECRET/KEY`.
pub fn secret_header(text: &str) -> Parsed<(String, SecretHeader)> {
    let (name, value) = header(text)?;
    let (scheme, place) =
        value.rsplit_once(' ').map_or((None, &*value), |(a, b)| (Some(a.trim().to_owned()), b));
    Ok((name, SecretHeader { value: secret_key(place)?, scheme }))
}

pub fn secret_key(text: &str) -> Parsed<SecretKey> {
    match text.split('/').collect::<Vec<_>>()[..] {
        [secret, key] | ["secret" | "secrets", secret, key]
            if !secret.is_empty() && !key.is_empty() =>
        {
            Ok(SecretKey { secret: secret.to_owned(), key: key.to_owned() })
        }
        _ => Err("name the value as SECRET/KEY".to_owned()),
    }
}

use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::batch::v1::Job;
use serde_json::{Value, json};

use super::{CompletionReport, Reporter};
use crate::http::{self, ErrorKind, Response, StatusCode, UrlHttp};
use crate::{Error, Result};

const MAX_REDIRECTS: usize = 10;
/// The courier's own timeout ends an attempt.
const NO_TIMEOUT: Duration = Duration::from_hours(24);

type Locate = Box<dyn Fn(&Job) -> Option<String> + Send + Sync>;
type Render = Box<dyn Fn(CompletionReport<'_>) -> Result<Value> + Send + Sync>;

/// POSTs each completion as JSON, with its key in the header `Idempotency-Key`.
///
/// A 2xx or a 303 is an acknowledgement. A 307 or 308 is followed, but never from HTTPS to HTTP.
/// Any other answer is retried, since a proxy says 404 for a receiver that is only away.
///
/// ```
/// use k8s_openapi::api::core::v1::Secret;
/// use kube::ResourceExt;
/// use kube_tasks::completion::{Courier, HttpReporter};
/// use kube_tasks::http::{Tls, UrlHttp};
///
/// fn courier(certificates: &Secret) -> kube_tasks::Result<Courier> {
///     let http = UrlHttp::with_tls(&Tls::from_secret(certificates)?)?;
///     let reporter = HttpReporter::new(http, |job| {
///         Some(format!("https://shop.internal/orders/{}", job.labels().get("example.com/order")?))
///     });
///     Ok(Courier::new(reporter.follow("main")))
/// }
/// ```
#[must_use]
pub struct HttpReporter {
    http: UrlHttp,
    url: Locate,
    body: Render,
    container: Option<String>,
}

impl HttpReporter {
    /// Reports the Jobs for which `url` gives a URL.
    ///
    /// If that comes from the Job, whoever may create one chooses where the operator posts.
    pub fn new(
        http: UrlHttp,
        url: impl Fn(&Job) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { http, url: Box::new(url), body: Box::new(default_body), container: None }
    }

    /// Replaces the body, which is by default the [`Completion`](super::Completion) with the Job's
    /// `namespace` and `name`.
    pub fn body(
        self,
        body: impl Fn(CompletionReport<'_>) -> Result<Value> + Send + Sync + 'static,
    ) -> Self {
        Self { body: Box::new(body), ..self }
    }

    /// Reports as soon as this [container](Reporter::container) has ended.
    pub fn follow(self, container: impl Into<String>) -> Self {
        Self { container: Some(container.into()), ..self }
    }
}

#[async_trait]
impl Reporter for HttpReporter {
    fn wants(&self, job: &Job) -> bool {
        (self.url)(job).is_some()
    }

    fn container(&self, _: &Job) -> Option<String> {
        self.container.clone()
    }

    async fn report(&self, report: CompletionReport<'_>) -> Result<()> {
        let url = (self.url)(report.job);
        let mut url = url.ok_or_else(|| Error::terminal("the Job has no callback URL"))?;
        let body = (self.body)(report)?;
        for _ in 0..=MAX_REDIRECTS {
            let request = self.http.post(&url).header("idempotency-key", report.key).json(&body);
            let request = request.timeout(NO_TIMEOUT).max_response_bytes(0).status_only();
            let response = request.send().await.map_err(failure)?;
            match redirect(&url, &response) {
                Some(next) => url = next,
                None if response.status() == StatusCode::SEE_OTHER => return Ok(()),
                None => return response.error_for_status().map(drop).map_err(failure),
            }
        }
        Err(Error::possible_effect(format!("more than {MAX_REDIRECTS} redirects")))
    }
}

crate::runtime::debug_fields!(HttpReporter, |it| { http: it.http });

fn default_body(report: CompletionReport<'_>) -> Result<Value> {
    let mut body = serde_json::to_value(report.completion)?;
    body["namespace"] = json!(report.job.metadata.namespace);
    body["name"] = json!(report.job.metadata.name);
    Ok(body)
}

fn failure(error: http::Error) -> Error {
    let class =
        if error.kind() == ErrorKind::Invalid { Error::terminal } else { Error::possible_effect };
    class(error)
}

/// Only these two redirects keep the method and the body.
fn redirect(from: &str, response: &Response) -> Option<String> {
    let to = response.headers().get("location")?.to_str().ok();
    resolve(from, to.filter(|_| matches!(response.status().as_u16(), 307 | 308))?)
}

fn resolve(from: &str, to: &str) -> Option<String> {
    let from: ::http::Uri = from.parse().ok()?;
    let (scheme, authority) = (from.scheme_str()?, from.authority()?);
    if to.starts_with('/') && !to.starts_with("//") {
        return Some(format!("{scheme}://{authority}{to}"));
    }
    let is_safe = to.starts_with("https://") || scheme == "http" && to.starts_with("http://");
    is_safe.then(|| to.to_owned())
}

#[cfg(test)]
mod tests {
    use super::resolve;

    #[test]
    fn a_redirect_never_drops_tls() {
        for (from, to, expected) in [
            ("https://a:1/x?y", "/z", Some("https://a:1/z")),
            ("http://a/x", "https://b/z", Some("https://b/z")),
            ("http://a/x", "http://b/z", Some("http://b/z")),
            ("https://a/x", "http://a/x", None),
            ("https://a/x", "z", None),
        ] {
            assert_eq!(resolve(from, to).as_deref(), expected);
        }
    }
}

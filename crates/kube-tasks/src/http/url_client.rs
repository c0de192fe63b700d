use http::Method;

use super::direct::Direct;
use super::url::Origin;
use super::{Error, Request, Tls};

/// An HTTP client for servers that are not pods. Clones are cheap, and share their connections.
///
/// The promises of the [module](super) hold here too: read "the server" for "the pod". A request
/// has 30 s and an answer 1 MiB, unless the [`Request`] says otherwise.
///
/// ```
/// use kube_tasks::http::{Error, Tls, UrlHttp};
///
/// async fn clean_up(ca: &str, token: &str, table: &str) -> Result<(), Error> {
///     let http = UrlHttp::with_tls(&Tls::with_ca(ca))?;
///     let request = http.post("https://db.shop.svc:8443/cleanup").segment(table);
///     request.query("threads", 2).bearer_token(token).send().await?.error_for_status()?;
///     Ok(())
/// }
/// ```
#[derive(Clone, educe::Educe)]
#[educe(Default)]
pub struct UrlHttp {
    #[educe(Default = Direct::plain())]
    plain: Direct,
    secure: Option<Direct>,
}

impl UrlHttp {
    /// A client for `http://` URLs only.
    pub fn new() -> Self {
        Self::default()
    }

    /// A client for `https://` URLs too. By default the certificate must name the URL's host.
    ///
    /// # Errors
    ///
    /// [`Invalid`](super::ErrorKind::Invalid) for an unusable certificate or key, and without a
    /// crypto provider.
    pub fn with_tls(tls: &Tls) -> Result<Self, Error> {
        Ok(Self { secure: Some(Direct::new(Some(tls))?), ..Self::new() })
    }

    /// Prepares a GET. See [`request`](Self::request) for `url`.
    pub fn get(&self, url: impl AsRef<str>) -> Request<'_> {
        self.request(Method::GET, url)
    }

    /// Prepares a POST. See [`request`](Self::request) for `url`.
    pub fn post(&self, url: impl AsRef<str>) -> Request<'_> {
        self.request(Method::POST, url)
    }

    /// Prepares a request with any method but CONNECT.
    ///
    /// `url` is absolute, already encoded, and without a user name. Its path and query are sent as
    /// they stand; [`Request::segment`] and [`Request::query`] append to them.
    pub fn request(&self, method: Method, url: impl AsRef<str>) -> Request<'_> {
        Request::to_url(self, method, url.as_ref())
    }

    pub(super) fn route(&self, origin: &Origin) -> Result<&Direct, Error> {
        let route = if origin.is_secure { self.secure.as_ref() } else { Some(&self.plain) };
        route.ok_or_else(|| Error::invalid("the URL is https, but no TLS settings were given"))
    }
}

crate::runtime::debug_fields!(UrlHttp, |it| { tls: it.secure.is_some() });

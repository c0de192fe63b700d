use std::error::Error as StdError;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;

use super::headers::Headers;
use super::{Error, ErrorKind, Request};
use crate::blanking::{Filter, Secrets};

/// However small the limit, a failure's text must be read whole: to tell the API server's errors
/// from the pod's, and to find any secret in the part that is quoted.
const FAILURE_BYTES: usize = 16 * 1024;

/// Sees each piece of a body as it arrives.
pub(super) type Listener<'a> = &'a mut (dyn FnMut(&[u8]) + Send);

/// A pod's answer, already read to its end.
///
/// A body over the limit fails only the methods that return it. The status is still known, so an
/// operation that succeeded with a long answer is not mistaken for a failure.
#[derive(Clone)]
pub struct Response {
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
    truncated: bool,
    label: String,
    is_from_pod: bool,
    request_headers: Headers,
}

impl Response {
    /// Reads on past the limit, since a server that reports its progress is done only at the end.
    pub(super) async fn read<B>(
        response: http::Response<B>,
        request: &Request<'_>,
        listener: Listener<'_>,
    ) -> Result<Self, Error>
    where
        B: BodyExt<Data = Bytes, Error: StdError + 'static> + Unpin,
    {
        let (head, mut stream) = response.into_parts();
        let floor = if head.status.is_success() { 0 } else { FAILURE_BYTES };
        let limit = request.max_response_bytes.max(floor);
        let (mut body, mut truncated) = (Vec::new(), false);
        while (!truncated || request.awaits_end)
            && let Some(frame) = stream.frame().await
        {
            if let Some(data) = frame.map_err(|error| Error::interrupted(&error))?.data_ref() {
                listener(data);
                let room = limit - body.len();
                truncated |= data.len() > room;
                body.extend(data.iter().take(room));
            }
        }
        Ok(Self {
            status: head.status,
            headers: head.headers,
            body,
            truncated,
            label: request.label(),
            is_from_pod: request.is_to_pod(),
            request_headers: request.headers.clone(),
        })
    }

    /// The status code.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// Passes a 2xx answer on.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Status`] for any other, a redirect included. The error quotes up to 512 bytes
    /// of the body, with `***` for any header value of six bytes or more that the pod echoed.
    pub fn error_for_status(self) -> Result<Self, Error> {
        if self.status.is_success() {
            return Ok(self);
        }
        let mut text = String::from_utf8_lossy(&self.body).into_owned();
        if self.truncated {
            text.push_str("...");
        }
        let mut error =
            self.error(ErrorKind::Status, format!("{}{}", self.status, self.quote(&text)));
        error.status = Some(self.status);
        Err(error)
    }

    /// Blanks these values in the body, so that no error quotes them.
    #[must_use]
    pub fn blanked(self, secrets: &Secrets) -> Self {
        let mut filter = Filter::new(secrets.clone());
        let mut body = filter.push(&self.body);
        // Where the body was cut, a value may have been too.
        if !self.truncated {
            body.extend(filter.finish());
        }
        Self { body, ..self }
    }

    /// Drops the body, so that no error quotes it.
    #[must_use]
    pub fn without_body(self) -> Self {
        Self { body: Default::default(), truncated: false, ..self }
    }

    /// The body.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::TooLarge`] if it is over the limit.
    pub fn bytes(&self) -> Result<&[u8], Error> {
        if self.truncated {
            let (status, limit) = (self.status, self.body.len());
            let message = format!("{status}, but the body is over the limit of {limit} bytes");
            return Err(self.error(ErrorKind::TooLarge, message));
        }
        Ok(&self.body)
    }

    /// The body as text, with U+FFFD for invalid UTF-8.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::TooLarge`] if it is over the limit.
    pub fn text(&self) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(self.bytes()?).into_owned())
    }

    /// The body, parsed as JSON whatever its `Content-Type`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::TooLarge`] if it is over the limit, [`ErrorKind::Decode`] if it is not a `T`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_slice(self.bytes()?).map_err(|error| {
            let cause = self.quote(&error.to_string());
            let message = format!("{}, but the body is not the expected JSON{cause}", self.status);
            self.error(ErrorKind::Decode, message)
        })
    }

    /// What follows a message, if `words` are not empty.
    fn quote(&self, words: &str) -> String {
        match self.request_headers.quote(words) {
            words if words.is_empty() => words,
            words if self.is_from_pod => format!(": {}", crate::text::quote(&words)),
            words => format!(": {words}"),
        }
    }

    fn error(&self, kind: ErrorKind, message: String) -> Error {
        Error::sent(kind, message).context(&self.label)
    }
}

crate::runtime::debug_fields!(Response, |it| {
    to: it.label,
    status: it.status,
    bytes: it.body.len(),
    truncated: it.truncated,
});

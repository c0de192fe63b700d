//! What controllers tell people through Kubernetes events.

/// Something that happened to an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub warning: bool,
    pub reason: String,
    pub message: String,
    pub pod: Option<String>,
}

impl Notice {
    pub fn normal(reason: impl ToString, message: impl Into<String>) -> Self {
        Self { warning: false, reason: reason.to_string(), message: message.into(), pod: None }
    }

    pub fn warning(reason: impl ToString, message: impl Into<String>) -> Self {
        Self { warning: true, ..Self::normal(reason, message) }
    }

    #[must_use]
    pub fn about(self, pod: &str) -> Self {
        Self { pod: Some(pod.to_owned()), ..self }
    }
}

//! How the program ends.

use std::fmt;

use kube_tasks::Phase;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    TaskFailed = 1,
    /// As for a mistake on the command line.
    Trouble = 2,
    TaskCancelled = 3,
    /// The task has succeeded, but a program has been given only a part of its output.
    OutputIncomplete = 4,
    Interrupted = 130,
}

impl From<Phase> for Exit {
    fn from(end: Phase) -> Self {
        match end {
            Phase::Succeeded | Phase::Planned => Self::Success,
            Phase::Cancelled => Self::TaskCancelled,
            _ => Self::TaskFailed,
        }
    }
}

/// One line that says what went wrong and what to do.
#[derive(Clone, Debug)]
pub struct Failure {
    message: String,
    /// The status code, if the API server answered.
    pub code: Option<u16>,
}

pub type Result<T> = std::result::Result<T, Failure>;

pub fn fail<T>(message: impl Into<String>) -> Result<T> {
    Err(Failure::new(message))
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), code: None }
    }

    pub fn of_api(error: kube::Error, server: &str) -> Self {
        let kube::Error::Api(status) = error else {
            let cause = kube_tasks::Error::from(error);
            return Self::new(format!("cannot talk to {server}: {cause}; check the context"));
        };
        let message = match status.code {
            401 => format!("{server} does not accept your credentials; log in again"),
            403 if status.message.contains(" cannot ") => {
                format!("{}; ask an administrator for that right", status.message)
            }
            _ => status.message,
        };
        Self { message, code: Some(status.code) }
    }

    pub fn is_denial(&self) -> bool {
        matches!(self.code, Some(401 | 403))
    }
}

impl<E: std::error::Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(kube_tasks::Error::from(error).to_string())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

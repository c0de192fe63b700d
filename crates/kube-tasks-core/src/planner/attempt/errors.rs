//! What a handler's error says about its attempt.

use crate::planner::call::{AttemptCall, Report, Verb};

/// The four constructors of the library's `Error`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    Terminal,
    Transient,
    Retryable,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub class: ErrorClass,
    /// The handler gave up waiting, so the work is likely to be running.
    pub timed_out: bool,
    pub message: String,
}

impl Failure {
    /// The report for a call that itself failed. Only a start's error speaks of the work.
    pub fn of_call(self, call: &AttemptCall) -> Report {
        if call.verb == Verb::Start { self.of_work(call) } else { Report::Unclear(self.message) }
    }

    /// The report for work that the handler says has failed.
    pub fn of_work(self, call: &AttemptCall) -> Report {
        let (Self { class, timed_out, message }, starting) = (self, call.verb == Verb::Start);
        match class {
            ErrorClass::Terminal if starting && timed_out => Report::GaveUp(message),
            ErrorClass::Terminal => Report::Failed { message, retry: false },
            ErrorClass::Transient => Report::Failed { message, retry: call.repeatable },
            ErrorClass::Retryable => Report::Failed { message, retry: true },
            ErrorClass::Unknown if starting && timed_out => Report::TimedOut(message),
            ErrorClass::Unknown if starting => Report::Unclear(message),
            ErrorClass::Unknown => Report::Lost(message),
        }
    }
}

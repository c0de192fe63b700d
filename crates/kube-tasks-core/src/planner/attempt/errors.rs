//! What a handler's error says about its attempt.

use crate::planner::call::{AttemptCall, Report, Verb};

/// What a handler's error says about its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// It failed, and trying again cannot help.
    Terminal,
    /// It failed and is not running, but may have had an effect. It is tried again only if it is repeatable.
    PossibleEffect,
    /// It failed and has left no effect, so it is tried again, repeatable or not.
    NoEffect,
    /// It may have happened, or may still be running.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub class: ErrorKind,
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
            ErrorKind::Terminal if starting && timed_out => Report::GaveUp(message),
            ErrorKind::Terminal => Report::Failed { message, retry: false },
            ErrorKind::PossibleEffect => Report::Failed { message, retry: call.repeatable },
            ErrorKind::NoEffect => Report::Failed { message, retry: true },
            ErrorKind::Unknown if starting && timed_out => Report::TimedOut(message),
            ErrorKind::Unknown if starting => Report::Unclear(message),
            ErrorKind::Unknown => Report::Lost(message),
        }
    }
}

//! When a Job has ended, and what to do next about reporting that.

mod decide;
mod delivery;
mod ending;
#[cfg(test)]
mod tests;

pub use decide::{DeliveryAction, Facts, Rules, decide};
pub use delivery::{Answer, Delivery, Earlier, State, Verdict};
pub use ending::{Completion, Ending, ending, ending_despite_sidecar};

/// On a Job: any value has its completion delivered again, with a full set of attempts. The
/// operator removes it once it has acted.
pub const REDELIVER: &str = "kube-tasks.io/redeliver";
/// Holds a Job's deletion while its completion is undelivered. Create a Job with it, and the Job
/// cannot come and go unseen while the operator is down.
pub const FINALIZER: &str = "kube-tasks.io/report-completion";
/// A label on a Job: `pending`, `delivered` or `given-up`.
pub const DELIVERY: &str = "kube-tasks.io/delivery";

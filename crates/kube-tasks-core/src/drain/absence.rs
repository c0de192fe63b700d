//! What becomes of a hold while its target does not exist.

use std::time::Duration;

use jiff::Timestamp;

use super::{Remark, Standing};
use crate::format;
use crate::time::after;

/// An owner's first reconcile asks for the hold before it creates the target.
const CREATION: Duration = Duration::from_secs(10);
/// A StatefulSet is deleted without its pods, and made anew, to change a field that is immutable.
const RECREATION: Duration = Duration::from_mins(5);

#[derive(Clone, Debug)]
pub struct Absence {
    /// No run can hand over meanwhile, so they do not stay for good.
    pub keeps_budgets: bool,
    pub standing: Standing,
    pub wake: Option<Timestamp>,
}

impl Absence {
    pub fn of(target: &str, since: Timestamp, now: Timestamp) -> Self {
        let (told, lifted) = (after(since, CREATION), after(since, RECREATION));
        let keeps_budgets = now < lifted;
        let effect = if keeps_budgets {
            format!("no pod is handed over, and none is held after {}", format::time(lifted))
        } else {
            "no pod is held".to_owned()
        };
        let remark = Remark::new("TargetMissing", &format!("{target} does not exist, so {effect}"));
        Self {
            keeps_budgets,
            standing: Standing { degraded: (told <= now).then_some(remark), ..Standing::default() },
            wake: [told, lifted].into_iter().find(|&time| time > now),
        }
    }
}

//! The real planner in a small world with a virtual clock.

// The world.
mod cluster;
mod controllers;
mod driver;
mod effects;
mod exclusion;
mod handlers;
mod operator;
mod planning;
mod promises;
mod restarts;
mod results;
mod sight;
mod story;
mod uptime;
mod world;

// What happens in it.
mod admission;
mod approval;
mod availability;
mod binding;
mod brakes;
mod cleanup;
mod crashes;
mod deadlines;
mod disruption;
mod dry_run;
mod economy;
mod gates;
mod guards;
mod halts;
mod handover;
mod history;
mod hooks;
mod jobs;
mod left_out;
mod live_order;
mod long_work;
mod only_if;
mod pace;
mod passing;
mod pods;
mod pools;
mod prerequisites;
mod read_only;
mod rolls;
mod runs;
mod selection;
mod settling;
mod shards;
mod shutdown;
mod simulator;
mod size;
mod slowness;
mod untrusted;
mod workloads;

mod prelude {
    pub use std::time::Duration;

    pub use serde_json::{Value, json};

    pub use super::cluster::{Kind, Readiness};
    pub use super::driver::{Fault, Write};
    pub use super::handlers::{Command, Mode, Outcome};
    pub use super::world::{World, mins, secs};
    pub use crate::annotations::{APPROVE, CANCEL, PAUSED, RESOLVE, SKIP};
    pub use crate::ledger::{Role, Scope};
    pub use crate::planner::{Report, Verdict};
    pub use crate::{Phase, PodState, Reason};
}

//! The engine, one file for each theme.

mod admission;
mod availability;
mod bounds;
mod brakes;
mod churn;
mod cleanup;
mod composing;
mod crashes;
mod disruption;
mod history;
mod hooks;
mod identity;
mod input;
mod lifecycle;
mod live_order;
mod ownership;
mod pace;
mod pod_jobs;
mod stalls;
mod stores;
mod sweeps;
mod waiting;
mod zones;

//! The engine, one file for each theme.

mod admission;
mod bounds;
mod brakes;
mod crashes;
mod disruption;
mod identity;
mod input;
mod lifecycle;
mod pace;
mod pod_jobs;
mod stores;
mod sweeps;
mod waiting;

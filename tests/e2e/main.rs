//! The library and its examples against a real API server.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "all of this is tests")]

mod backups;
mod bench;
mod cassandra;
mod causes;
mod checked_success;
mod coherence;
mod dismas;
mod drains;
mod eirini;
mod engine;
mod etcd;
mod fleets;
mod functions;
mod harness;
mod install;
mod jobs;
mod kubectl;
mod manual;
mod out_of_service;
mod podtask;
mod postgres;
mod probes;
mod production;
mod progress;
mod real_node;
mod rights;
mod runs;
mod schedules;
mod scylla;
mod snapshots;
mod upgrade;
mod valkey;
mod without_a_cluster;
mod workloads;

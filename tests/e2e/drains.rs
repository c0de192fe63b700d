//! Holds against node drains, on a database that is no more than the names of its primaries.

mod budgets;
mod crashes;
mod moves;
mod roles;
mod runs;
mod site;
mod targets;
mod tasks;

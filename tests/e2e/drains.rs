//! Holds against node drains, on a database that is no more than the names of its primaries.

mod budgets;
mod moves;
mod site;

//! A success is checked, no work is done twice, and what is certain to fail is refused.

mod coverage;
mod keys;
mod refusals;
mod rolls;
mod sequences;
mod swept_pods;
mod upgrades;

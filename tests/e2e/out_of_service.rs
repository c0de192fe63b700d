//! A pod is out of service from its first disruption until it is proven back.

mod budgets;
mod cleanup;
mod identity;
mod left_out;
mod settling;
mod successors;

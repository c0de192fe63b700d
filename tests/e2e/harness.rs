//! What the tests are built from: a task type, an operator that can be killed, and a receiver.

mod chore;
mod installed;
mod kill;
mod logs;
mod operator;
mod receiver;
mod scene;
mod upstream;
mod web;

pub use chore::{Chore, ChoreSpec, Fleet};
pub use installed::{ELECTION, Installed, example, install_crds, printed_crds};
pub use kill::kill_at_write;
pub use logs::logged;
pub use operator::Operator;
pub use receiver::Receiver;
pub use scene::{Scene, condition, waits_for};
pub use upstream::{upstream_dir, upstream_fixture};
pub use web::Web;

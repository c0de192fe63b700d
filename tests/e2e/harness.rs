mod chore;
mod containers;
mod installed;
mod logs;
mod operator;
mod receiver;
mod scene;
mod upstream;
mod web;

pub use chore::{Chore, ChoreSpec, Fleet};
pub use containers::set_containers;
pub use installed::{ELECTION, Installed, example, install_crds, printed_crds};
pub use logs::logged;
pub use operator::Operator;
pub use receiver::Receiver;
pub use scene::{Scene, condition, waits_for};
pub use upstream::{upstream_dir, upstream_fixture};
pub use web::Web;

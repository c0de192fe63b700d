//! What the end-to-end tests and the demo share.

mod etcd;
mod evidence;

pub use etcd::{DefragRun, LocalEtcd, Member};
pub use evidence::{Check, Evidence, MemberEvidence};

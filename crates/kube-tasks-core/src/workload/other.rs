//! Any other controller. Where it does not tell its size, a task expects the pods of its admission.

use super::Kind;

#[derive(Debug)]
pub(super) struct Other {
    /// From its scale subresource, or from the spec of a ReplicaSet.
    pub size: Option<usize>,
}

impl Kind for Other {
    fn size(&self) -> Option<usize> {
        self.size
    }
}

//! What one call to a handler says of how far it has come.

use kube_tasks_core::ledger::Headway;
use kube_tasks_core::limits::CHECKPOINT_BYTES;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::{Error, Result};

/// Clones share it.
#[derive(Clone, Default)]
pub(crate) struct CallHeadway {
    pub latest: watch::Sender<Headway>,
    /// Where an earlier attempt had come to.
    pub stored: Option<String>,
    /// The ledger has no room for a checkpoint of this step.
    pub lacks_room: bool,
}

impl CallHeadway {
    pub fn last<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let json = self.latest.borrow().checkpoint.clone().or(self.stored.clone());
        let checkpoint = json.as_deref().map(serde_json::from_str).transpose();
        checkpoint.map_err(|error| {
            Error::terminal(error).context("the stored checkpoint has another type")
        })
    }

    pub fn set(&self, checkpoint: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string(checkpoint).map_err(Error::terminal)?;
        if self.lacks_room {
            return Err(Error::terminal(
                "the step has no room for a checkpoint; mark it with Work::resumable, unless it is a cleanup",
            ));
        } else if json.len() > CHECKPOINT_BYTES {
            let bytes = json.len();
            return Err(Error::terminal(format!(
                "the checkpoint takes {bytes} bytes as JSON, and may have {CHECKPOINT_BYTES}"
            )));
        }
        self.latest.send_modify(|headway| headway.checkpoint = Some(json));
        Ok(())
    }
}

//! How a pod's output is stored.

use k8s_openapi::ByteString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The end of one stream of one pod.
// No field is left out when it is empty, since a merge patch would then keep the old value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Tail {
    /// In base64.
    #[schemars(with = "String")]
    pub bytes: ByteString,
    /// How many bytes came before these.
    pub dropped: u64,
    /// Some of the stream could not be read.
    pub lost: bool,
    /// On stderr: the exit code of the work's last command, if that has failed.
    pub exit_code: Option<i32>,
    /// The step that printed last, counted from 0.
    pub step: usize,
    /// The attempt that printed last.
    pub attempt: String,
    /// Where in the stream that attempt begins.
    pub attempt_offset: u64,
    /// How often a retry has taken the bytes of an earlier attempt out.
    pub rewrites: u32,
}

impl Tail {
    /// The length of the whole stream.
    pub fn end(&self) -> u64 {
        self.dropped.saturating_add(self.bytes.0.len() as u64)
    }

    /// What is kept from `offset` of the stream on.
    pub fn since(&self, offset: u64) -> &[u8] {
        let start = usize::try_from(offset.saturating_sub(self.dropped)).unwrap_or(usize::MAX);
        self.bytes.0.get(start..).unwrap_or_default()
    }

    /// Keeps at most `limit` bytes.
    pub fn trim(&mut self, limit: usize) {
        let excess = self.bytes.0.len().saturating_sub(limit);
        self.bytes.0.drain(..excess);
        self.dropped = self.dropped.saturating_add(excess as u64);
    }

    pub fn skip(&mut self, bytes: u64) {
        self.trim(0);
        self.dropped = self.dropped.saturating_add(bytes);
    }

    /// Removes what the last attempt has printed, and returns as much of it as was kept.
    pub fn take_attempt(&mut self) -> Vec<u8> {
        let earlier = self.bytes.0.len() - self.since(self.attempt_offset).len();
        self.dropped = self.dropped.min(self.attempt_offset);
        self.bytes.0.split_off(earlier)
    }

    /// Without the bytes, which change only when some of this does.
    pub fn outline(&self) -> (u64, bool, Option<i32>, u32) {
        (self.end(), self.lost, self.exit_code, self.rewrites)
    }
}

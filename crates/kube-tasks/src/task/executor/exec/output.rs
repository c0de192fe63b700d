//! Reads any amount of output in bounded memory.

use tokio::io::{AsyncRead, AsyncReadExt};

pub(super) const CHUNK_BYTES: usize = 32 << 10;
pub(super) const TAIL_BYTES: usize = 16 << 10;

/// How a command ended, from [`Exec::run`](super::Exec::run).
///
/// Each stream is its last 16 KiB, with U+FFFD for invalid UTF-8. One that was cut starts with
/// `...`. Both are empty after [`discard_output`](super::Exec::discard_output).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExecOutput {
    /// The exit code. Death by a signal is 128 plus its number.
    pub code: i32,
    /// The end of standard output.
    pub stdout: String,
    /// The end of standard error.
    pub stderr: String,
}

pub(super) async fn drain(
    pipe: Option<impl AsyncRead + Unpin>,
    mut keep: Option<impl FnMut(&[u8])>,
) {
    let Some(mut pipe) = pipe else { return };
    let mut chunk = vec![0; CHUNK_BYTES];
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        if let Some(keep) = &mut keep {
            keep(&chunk[..length]);
        }
    }
}

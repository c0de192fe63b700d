//! Where one call's output goes, and the filters on its way.

use std::sync::{Arc, Mutex};

use kube_tasks_core::format;

use crate::blanking::{Filter, Secrets};
use crate::runtime::lock::lock;

/// Of a result, as JSON.
pub(crate) const RESULT_BYTES: usize = 256;
/// How much of the end of stdout is searched for the result.
const WINDOW_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stream {
    Out,
    Err,
}

#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "exec"), allow(dead_code, reason = "only commands skip and exit"))]
pub(crate) enum Piece<'a> {
    Bytes(Stream, &'a [u8]),
    /// So many bytes were printed, and dropped at the source.
    Skipped(Stream, u64),
    /// The attempt's output follows anew, from its start.
    Rewind,
    /// Some of it cannot be read.
    Lost,
    Exit(i32),
}

#[derive(Clone)]
pub(crate) struct OutputSink {
    take: Arc<dyn Fn(Piece<'_>) + Send + Sync>,
    /// How much of the end of each stream is of any use.
    pub capacity: usize,
}

impl OutputSink {
    pub fn new(capacity: usize, take: impl Fn(Piece<'_>) + Send + Sync + 'static) -> Self {
        Self { take: Arc::new(take), capacity }
    }

    pub fn send(&self, piece: Piece<'_>) {
        (self.take)(piece);
    }

    pub fn blanking(self, secrets: &Secrets) -> Self {
        let filters = Mutex::new([(); 2].map(|()| Filter::new(secrets.clone())));
        let blanking = Blanking { next: self, filters };
        Self::new(blanking.next.capacity, move |piece| blanking.take(piece))
    }
}

/// Passes on what is safe, and the rest when it is dropped.
struct Blanking {
    next: OutputSink,
    filters: Mutex<[Filter; 2]>,
}

impl Blanking {
    fn take(&self, piece: Piece<'_>) {
        let mut filters = lock(&self.filters);
        match piece {
            Piece::Bytes(stream, bytes) => {
                return self.next.send(Piece::Bytes(stream, &filters[stream as usize].push(bytes)));
            }
            Piece::Skipped(stream, _) => filters[stream as usize].resume_after_a_cut(),
            Piece::Rewind => filters.iter_mut().for_each(|filter| _ = filter.finish()),
            Piece::Lost | Piece::Exit(_) => {}
        }
        self.next.send(piece);
    }
}

impl Drop for Blanking {
    fn drop(&mut self) {
        for stream in [Stream::Out, Stream::Err] {
            self.next.send(Piece::Bytes(stream, &lock(&self.filters)[stream as usize].finish()));
        }
    }
}

/// Watches one call's stdout for its last line.
#[derive(Clone, Default)]
pub(crate) struct LastLine(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    window: Vec<u8>,
    exited_well: bool,
    is_lost: bool,
}

impl LastLine {
    pub fn sink(&self, next: Option<OutputSink>) -> OutputSink {
        let (seen, capacity) = (self.0.clone(), next.as_ref().map_or(0, |next| next.capacity));
        OutputSink::new(capacity.max(WINDOW_BYTES), move |piece| {
            let Seen { window, exited_well, is_lost } = &mut *lock(&seen);
            match piece {
                Piece::Bytes(Stream::Out, bytes) => {
                    kube_tasks_core::text::extend_tail(window, bytes, WINDOW_BYTES);
                }
                Piece::Exit(code) => *exited_well = code == 0,
                Piece::Lost => *is_lost = true,
                _ => {}
            }
            next.iter().for_each(|next| next.send(piece));
        })
    }

    /// The last line that is not blank, if the work has `succeeded` or its command has exited with 0.
    pub fn result(&self, succeeded: bool) -> Option<String> {
        let seen = lock(&self.0);
        let text = kube_tasks_core::text::tail(&seen.window, WINDOW_BYTES);
        let line = text.split(['\n', '\r']).rfind(|line| !line.trim().is_empty())?;
        let is_valid = (succeeded || seen.exited_well) && !seen.is_lost;
        is_valid.then(|| format::fit(line, RESULT_BYTES - r#""""#.len()))
    }
}

//! Follows a stream of which only the latest tail can be read.

use kube_tasks_core::output::Tail;

use crate::kubectl::cluster::outputs::CUT;

#[derive(Default)]
pub struct Cursor {
    /// How far the stream has been printed.
    offset: u64,
    rewrites: u32,
}

impl Cursor {
    /// The lines that are new in `tail`. A line without an end is held back until the stream `is_whole`.
    pub fn advance(&mut self, tail: &Tail, is_whole: bool) -> String {
        if std::mem::replace(&mut self.rewrites, tail.rewrites) != tail.rewrites {
            self.offset = self.offset.min(tail.attempt_offset);
        }
        let mut news = tail.since(self.offset);
        if !is_whole {
            news = &news
                [..news.iter().rposition(|byte| b"\n\r".contains(byte)).map_or(0, |at| at + 1)];
        }
        if news.is_empty() {
            return String::new();
        }
        let mark = if self.offset < tail.dropped { CUT } else { "" };
        self.offset = self.offset.max(tail.dropped).saturating_add(news.len() as u64);
        format!("{mark}{}", String::from_utf8_lossy(news))
    }
}

#[test]
fn each_line_comes_once_and_a_gap_shows() {
    let mut cursor = Cursor::default();
    for (dropped, text, rewrites, is_whole, news) in [
        (0, "line 1\nline 2\nli", 0, false, "line 1\nline 2\n"),
        (0, "line 1\nline 2\nli", 0, false, ""),
        (7, "line 2\nline 3\nline", 0, false, "line 3\n"),
        (52, "e 8\nline 9", 0, false, "...e 8\n"),
        (52, "e 8\nline 9", 0, true, "line 9"),
        (52, "e 8\nline 9", 0, true, ""),
        (0, "again\n", 1, true, "again\n"),
    ] {
        let mut tail = Tail::default();
        (tail.dropped, tail.bytes.0, tail.rewrites) = (dropped, text.into(), rewrites);
        assert_eq!(cursor.advance(&tail, is_whole), news, "{text:?}");
    }
}

//! Follows a stream of which only the latest tail can be read.

/// What a tail that was cut starts with.
const CUT: &str = "...";

#[derive(Default)]
pub struct Tail {
    seen: String,
    /// A line that has not ended.
    held: String,
}

impl Tail {
    /// The lines that are new in `text`. A line without an end is held back until the stream `is_whole`.
    pub fn advance(&mut self, text: &str, is_whole: bool) -> String {
        let text = if is_whole { text } else { text.trim_end_matches(char::REPLACEMENT_CHARACTER) };
        let rest = text.strip_prefix(&self.seen).or_else(|| {
            // The longest overlap is the least that can have been cut.
            let kept = text.strip_prefix(CUT)?;
            self.seen.char_indices().find_map(|(at, _)| {
                kept.strip_prefix(&self.seen[at..]).filter(|_| self.is_telling(at))
            })
        });
        if rest.is_none() && !self.held.is_empty() {
            self.held.push('\n');
        }
        self.held.push_str(rest.unwrap_or(text));
        text.clone_into(&mut self.seen);
        let end = if is_whole {
            self.held.len()
        } else {
            self.held.rfind(['\n', '\r']).map_or(0, |at| at + 1)
        };
        self.held.drain(..end).collect()
    }

    /// A few bytes can match by chance, which would hide a gap.
    fn is_telling(&self, from: usize) -> bool {
        self.seen.len() - from >= 8
    }
}

#[test]
fn each_line_comes_once_and_a_gap_shows() {
    let mut tail = Tail::default();
    for (text, is_whole, news) in [
        ("line 1\nline 2\nli", false, "line 1\nline 2\n"),
        ("line 1\nline 2\nli", false, ""),
        ("...line 2\nline 3\nline", false, "line 3\n"),
        ("...e 8\nline 9", false, "line\n...e 8\n"),
        ("...e 8\nline 9", true, "line 9"),
        ("...e 8\nline 9", true, ""),
    ] {
        assert_eq!(tail.advance(text, is_whole), news, "{text:?}");
    }
}

//! Fits foreign text into messages, and shows where some was lost.

const MARK: &str = "...";

/// Keeps the start of `text`, in at most `max_bytes`.
///
/// Text that does not fit is cut between two characters and ends in `...`, or in as many dots
/// as there is room for.
///
/// ```
/// use kube_tasks_core::text::cut;
///
/// assert_eq!(cut("disk is full", 12), "disk is full");
/// assert_eq!(cut("disk is full", 10), "disk is...");
/// ```
pub fn cut(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let mark = mark(max_bytes);
    let end = text.floor_char_boundary(max_bytes - mark.len());
    [&text[..end], mark].concat()
}

/// Keeps the end of `bytes` as text, in at most `max_bytes`.
///
/// Invalid UTF-8 becomes U+FFFD. Text that does not fit is cut between two characters and
/// starts with `...`, or with as many dots as there is room for.
///
/// ```
/// use kube_tasks_core::text::tail;
///
/// assert_eq!(tail(b"copying\nerror 28", 11), "...error 28");
/// ```
pub fn tail(bytes: &[u8], max_bytes: usize) -> String {
    // Decoding never shrinks text, so the rest cannot matter. The margin holds any character
    // that this splits, and keeps text that was too long too long.
    let window = &bytes[bytes.len().saturating_sub(max_bytes.saturating_add(4))..];
    let text = String::from_utf8_lossy(window);
    if text.len() <= max_bytes {
        return text.into_owned();
    }
    let mark = mark(max_bytes);
    let start = text.ceil_char_boundary(text.len() - (max_bytes - mark.len()));
    [mark, &text[start..]].concat()
}

/// Appends `bytes` to `kept`, and drops all that a [`tail`] of `max_bytes` cannot show.
pub fn extend_tail(kept: &mut Vec<u8>, bytes: &[u8], max_bytes: usize) {
    // One byte more than fits shows that there was a cut.
    kept.extend(&bytes[bytes.len().saturating_sub(max_bytes + 1)..]);
    kept.drain(..kept.len().saturating_sub(max_bytes + 1));
}

/// Marks what a pod has said, so that [`unquoted`] can find it in any message.
pub fn quote(words: &str) -> String {
    format!("“{}”", words.replace(['“', '”'], "\""))
}

/// `message` without what pods have said. A quotation may have lost its end to a cut.
pub fn unquoted(message: &str) -> String {
    let mut parts = message.split('“');
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |all, part| all + "(see status)" + part.split_once('”').map_or("", |it| it.1))
}

/// With a space for all that could break a line, or steer a terminal.
pub fn one_line(text: &str) -> String {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(steers, " ")
}

fn mark(max_bytes: usize) -> &'static str {
    &MARK[..MARK.len().min(max_bytes)]
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIXED: &str = "aé€😀z😀€éa";

    #[test]
    fn text_that_fits_is_untouched() {
        for max in [MIXED.len(), usize::MAX] {
            assert_eq!(cut(MIXED, max), MIXED);
            assert_eq!(tail(MIXED.as_bytes(), max), MIXED);
        }
    }

    #[test]
    fn every_limit_is_kept_used_and_marked() {
        for max in 0..MIXED.len() {
            let (head, end) = (cut(MIXED, max), tail(MIXED.as_bytes(), max));
            for kept in [&head, &end] {
                assert!(kept.len() <= max && kept.len() + 4 > max, "{kept:?} for {max}");
            }
            assert!(MIXED.starts_with(head.strip_suffix(mark(max)).unwrap()));
            assert!(MIXED.ends_with(end.strip_prefix(mark(max)).unwrap()));
        }
    }

    #[test]
    fn no_words_of_a_pod_outlast_unquoting_wherever_the_message_was_cut() {
        let message = format!("db-0: {}; db-1: {}", quote("x” x “x"), quote("x"));
        assert_eq!(unquoted(&message), "db-0: (see status); db-1: (see status)");
        for max in 0..message.len() {
            assert!(!unquoted(&format!("{}; {message}", cut(&message, max))).contains('x'));
        }
    }

    #[test]
    fn invalid_bytes_count_at_their_decoded_size() {
        assert_eq!(tail(b"a\xff", 4), "a\u{fffd}");
        assert_eq!(tail(&[0xff; 8], 8), "...\u{fffd}");
    }
}

//! Keeps secret values out of text that others read.

use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::AhoCorasick;

use crate::{Error, Result};

const BLANK: &[u8] = b"***";

/// Values to replace with `***`. Clones are cheap.
///
/// Each line of a value is blanked by itself, also as it would be in a JSON string. Other encodings,
/// such as base64, are not recognised.
///
/// ```
/// let secrets = kube_tasks::executors::Secrets::new(["hunter2\n"])?;
/// assert_eq!(secrets.blank("wrong password hunter2"), "wrong password ***");
/// # Ok::<(), kube_tasks::Error>(())
/// ```
///
/// Where an error of `Exec` or `PodHttp` quotes a pod, the words are between “ and ”. Status and
/// history keep them. In a task's events and in the log they become `(see status)`, and no message
/// can break a line there. A `ReadyAction` keeps its probe's last line on the pod, as the kubelet
/// does in its events.
#[derive(Clone, Default)]
pub struct Secrets(Option<AhoCorasick>);

impl Secrets {
    /// Fails only for gigabytes of values.
    pub fn new(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Self> {
        let mut forms = BTreeSet::new();
        for value in values {
            let value = value.as_ref().trim_ascii();
            // A line such as `}` would shred the text and protect nothing.
            let tells = |line: &&[u8]| *line == value || !line.iter().all(u8::is_ascii_punctuation);
            let lines = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(tells);
            for line in lines.filter(|line| !line.is_empty()) {
                forms.insert(line.to_vec());
                forms.extend(in_json(&String::from_utf8_lossy(line)).map(String::into_bytes));
            }
        }
        let finder = (!forms.is_empty()).then(|| AhoCorasick::new(forms));
        Ok(Self(finder.transpose().map_err(Error::terminal)?))
    }

    /// `text` without the values.
    pub fn blank(&self, text: &str) -> String {
        let mut filter = Filter::new(self.clone());
        String::from_utf8_lossy(&[filter.push(text.as_bytes()), filter.finish()].concat()).into()
    }

    /// In order, with those that overlap as one.
    fn find(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let mut all: Vec<Range<usize>> = Vec::new();
        for found in self.0.iter().flat_map(|finder| finder.find_overlapping_iter(bytes)) {
            let mut range = found.range();
            while let Some(last) = all.pop_if(|last| range.start < last.end) {
                range.start = range.start.min(last.start);
            }
            all.push(range);
        }
        all
    }
}

/// As most encoders write it, as PHP's does, and as Go's does.
fn in_json(text: &str) -> [String; 3] {
    let quoted = serde_json::Value::from(text).to_string();
    let plain = &quoted[1..quoted.len() - 1];
    let for_html = plain.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
    [plain.to_owned(), plain.replace('/', r"\/"), for_html]
}

/// Blanks a stream, wherever its pieces are cut.
#[derive(Default)]
pub(crate) struct Filter {
    secrets: Secrets,
    /// The end so far, in which a value may begin.
    held: Vec<u8>,
    /// How many of those bytes the last blank stands for.
    covered: usize,
}

impl Filter {
    pub fn new(secrets: Secrets) -> Self {
        Self { secrets, held: Vec::new(), covered: 0 }
    }

    /// Returns what is now known to be safe.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend(bytes);
        let longest = self.secrets.0.as_ref().map_or(1, AhoCorasick::max_pattern_len);
        // No value spans a line break, so whole lines need not wait.
        let whole_lines = self.held.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        self.release(whole_lines.max(self.held.len().saturating_sub(longest - 1)))
    }

    /// Drops as much of what follows as could be the rest of a value.
    pub fn resume_after_a_cut(&mut self) {
        self.held.clear();
        self.covered = self.secrets.0.as_ref().map_or(1, AhoCorasick::max_pattern_len) - 1;
    }

    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.held.len())
    }

    fn release(&mut self, end: usize) -> Vec<u8> {
        let (mut safe, mut done) = (Vec::new(), self.covered);
        for found in self.secrets.find(&self.held).into_iter().filter(|it| it.start < end) {
            if found.start >= done {
                safe.extend([&self.held[done..found.start], BLANK].concat());
            }
            done = done.max(found.end);
        }
        safe.extend(self.held.get(done..end).unwrap_or_default());
        self.covered = done.saturating_sub(end);
        self.held.drain(..end);
        safe
    }
}

crate::runtime::debug_fields!(Secrets, |_| {});

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn each_line_and_its_json_forms_are_blanked() {
        let secrets = Secrets::new(["{\r\n  a\"/<b \r\n}\n", "!?", ""]).unwrap();
        let text = r#"{ a"/<b a\"/<b a\"\/<b a\"/\u003cb !? }"#;
        assert_eq!(secrets.blank(text), "{ *** *** *** *** *** }");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..Default::default() })]
        #[test]
        fn exactly_the_values_go_wherever_a_stream_is_cut(
            values in prop::collection::vec("[ab]{2,5}", 0..3),
            pieces in prop::collection::vec("[aabbc\n]{0,4}", 0..12),
        ) {
            let (text, secrets) = (pieces.concat(), Secrets::new(&values).unwrap());
            let mut filter = Filter::new(secrets.clone());
            let mut shown: Vec<u8> = pieces.iter().flat_map(|it| filter.push(it.as_bytes())).collect();
            shown.extend(filter.finish());
            let shown = String::from_utf8(shown).unwrap();

            let is_in_value = |at: usize| {
                (0..=at).any(|from| values.iter().any(|it| text[from..].starts_with(it) && at < from + it.len()))
            };
            let rest: String = text.char_indices().filter(|it| !is_in_value(it.0)).map(|it| it.1).collect();
            prop_assert_eq!(shown.replace('*', ""), rest);
            prop_assert_eq!(shown, secrets.blank(&text));
        }
    }
}

//! All output. Text is disarmed here, last of all, so that no source of it can be forgotten.

use std::fmt::Write as _;
use std::io::{ErrorKind, IsTerminal, Write};
use std::time::Duration;

use console::{Style, Term, measure_text_width};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Serialize;

use crate::kubectl::failure::{Result, fail};
use crate::kubectl::flags::Format;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Bad,
    Busy,
    Notice,
}

/// Text that stays on one line and holds no escapes but those of its tones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line(Vec<(Tone, String)>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Colour {
    On,
    Off,
}

impl Line {
    pub fn new(tone: Tone, text: impl Into<String>) -> Self {
        Self::default().and(tone, text)
    }

    pub fn and(mut self, tone: Tone, text: impl Into<String>) -> Self {
        self.0.push((tone, text.into()));
        self
    }

    pub fn plain(self, text: impl Into<String>) -> Self {
        self.and(Tone::Plain, text)
    }

    pub fn then(mut self, rest: Self) -> Self {
        self.0.extend(rest.0);
        self
    }

    pub fn paint(&self, colour: Colour) -> String {
        let spans = self.0.iter().map(|(tone, text)| {
            let style = Style::new().force_styling(colour == Colour::On);
            let style = match tone {
                Tone::Plain => style,
                Tone::Strong => style.bold(),
                Tone::Faint => style.dim(),
                Tone::Good => style.green(),
                Tone::Bad => style.red(),
                Tone::Busy => style.cyan(),
                Tone::Notice => style.yellow(),
            };
            style.apply_to(escape(&console::strip_ansi_codes(text).replace('\n', " "))).to_string()
        });
        spans.collect::<String>().trim_end().to_owned()
    }
}

/// Spells out, as JSON would, what could steer a terminal or reorder its text.
fn escape(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (c.is_control() && !matches!(c, '\n' | '\t')) {
            let _ = write!(safe, "\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}

#[derive(Clone, Copy)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    /// Whether it can be redrawn.
    pub fn is_live(self) -> bool {
        let terminal = match self {
            Self::Out => std::io::stdout().is_terminal(),
            Self::Err => std::io::stderr().is_terminal(),
        };
        terminal && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
    }

    fn colour(self) -> Colour {
        let wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        if self.is_live() && wanted { Colour::On } else { Colour::Off }
    }

    pub fn line(self, line: Line) {
        self.lines(&[line]);
    }

    pub fn lines(self, lines: &[Line]) {
        let colour = self.colour();
        self.write(&lines.iter().map(|line| line.paint(colour) + "\n").collect::<String>());
    }

    /// Replaces the last `drawn` rows, and returns how many there are now.
    pub fn redraw(self, drawn: usize, lines: &[Line]) -> usize {
        let term = if matches!(self, Self::Out) { Term::stdout() } else { Term::stderr() };
        let ((rows, columns), colour) = (term.size(), self.colour());
        let lines = &lines[..lines.len().min(usize::from(rows).saturating_sub(1))];
        let mut frame = if drawn > 0 { format!("\r\x1b[{drawn}A") } else { String::new() };
        for line in lines {
            let text = line.paint(colour).replace('\t', " ");
            frame += &console::truncate_str(&text, usize::from(columns).max(2) - 1, "…");
            frame += "\x1b[K\n";
        }
        self.write(&(frame + "\x1b[J"));
        lines.len()
    }

    /// A reader that has left, such as `head`, is no reason to fail.
    fn write(self, text: &str) {
        let mut stream: Box<dyn Write> = match self {
            Self::Out => Box::new(std::io::stdout()),
            Self::Err => Box::new(std::io::stderr()),
        };
        let _ = stream.write_all(text.as_bytes()).and_then(|()| stream.flush());
    }
}

/// Prints bytes as they are, unless they would reach a terminal.
pub fn raw(bytes: &[u8]) -> Result<()> {
    let mut out = std::io::stdout();
    let escaped = out.is_terminal().then(|| escape(&String::from_utf8_lossy(bytes)));
    match out.write_all(escaped.as_ref().map_or(bytes, String::as_bytes)).and_then(|()| out.flush())
    {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            fail(format!("cannot write the output: {error}"))
        }
        _ => Ok(()),
    }
}

pub fn warn(text: impl Into<String>) {
    Stream::Err.line(Line::new(Tone::Notice, "warning: ").plain(text));
}

/// Prints text of many lines.
pub fn document(text: &str) {
    Stream::Out.write(&(escape(text.trim_end()) + "\n"));
}

pub fn data(format: Format, value: &impl Serialize) -> Result<()> {
    document(&match format {
        Format::Yaml => serde_saphyr::to_string(value)?,
        _ => serde_json::to_string_pretty(value)?,
    });
    Ok(())
}

pub fn object(format: Format, object: &DynamicObject) -> Result<()> {
    if format == Format::Name {
        document(&reference(object));
        return Ok(());
    }
    let mut object = object.clone();
    object.metadata.managed_fields = None;
    data(format, &object)
}

pub fn objects<'a>(format: Format, all: impl IntoIterator<Item = &'a DynamicObject>) -> Result<()> {
    if format == Format::Name {
        return all.into_iter().try_for_each(|one| object(format, one));
    }
    let mut items: Vec<_> = all.into_iter().cloned().collect();
    items.iter_mut().for_each(|item| item.metadata.managed_fields = None);
    data(format, &serde_json::json!({"apiVersion": "v1", "kind": "List", "items": items}))
}

/// `podtask/flush`
pub fn reference(object: &DynamicObject) -> String {
    let kind = object.types.as_ref().map_or("", |types| &types.kind);
    format!("{}/{}", kind.to_lowercase(), object.name_any())
}

/// Rows whose columns line up.
pub fn table(rows: Vec<Vec<Line>>) -> Vec<Line> {
    let width = |cell: &Line| measure_text_width(&cell.paint(Colour::Off));
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widest = |at| rows.iter().filter_map(|row| row.get(at)).map(width).max().unwrap_or(0);
    let widths: Vec<usize> = (0..columns).map(widest).collect();
    let join = |row: Vec<Line>| {
        row.into_iter().zip(&widths).fold(Line::default(), |line, (cell, widest)| {
            let gap = " ".repeat(widest - width(&cell) + 3);
            line.then(cell).plain(gap)
        })
    };
    rows.into_iter().map(join).collect()
}

/// Like [`brief`], with milliseconds below a second.
pub fn precise(duration: Duration) -> String {
    if duration.as_secs() == 0 { format!("{}ms", duration.as_millis()) } else { brief(duration) }
}

/// `45s`, `3m20s` or `2d4h`.
pub fn brief(duration: Duration) -> String {
    let seconds = duration.as_secs();
    for (large, name, small, part) in
        [(86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")]
    {
        match (seconds / large, seconds % large / small) {
            (0, _) => {}
            (whole, 0) => return format!("{whole}{name}"),
            (whole, rest) => return format!("{whole}{name}{rest}{part}"),
        }
    }
    format!("{seconds}s")
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b[31mb\x1b]0;title\x07c\rd\ne\u{9b}2J\x7f\x08\u{202e}f\x1b";

    #[test]
    fn a_line_keeps_its_words_and_loses_its_controls() {
        let text = Line::new(Tone::Bad, HOSTILE).paint(Colour::Off);
        assert!(text.starts_with("ab") && text.contains("\\u000dd e"), "{text}");
        assert!(text.is_ascii() && !text.contains(char::is_control), "{text:?}");
    }

    #[test]
    fn escaped_json_and_yaml_mean_the_same() {
        let json = escape(&serde_json::to_string(HOSTILE).unwrap());
        let yaml = escape(&serde_saphyr::to_string(&HOSTILE).unwrap());
        assert!(json.is_ascii() && !json.contains(char::is_control));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
        assert_eq!(serde_saphyr::from_str::<String>(&yaml).unwrap(), HOSTILE);
    }

    #[test]
    fn durations_have_at_most_two_units() {
        let shown = [0, 59, 60, 200, 3601, 187_300].map(|n| brief(Duration::from_secs(n)));
        assert_eq!(shown, ["0s", "59s", "1m", "3m20s", "1h", "2d4h"]);
    }
}

//! Text from a file or from standard input, which becomes part of a task.

use std::fs::File;
use std::io::{IsTerminal, Read, Seek};
use std::path::Path;

use crate::kubectl::failure::{Failure, Result, fail};
use crate::kubectl::output::terminal;

/// A job's arguments may have 64 KiB as JSON, in which a newline takes two bytes.
const MOST_BYTES: u64 = 48 << 10;
const SHELLS: [&str; 6] = ["sh", "ash", "bash", "dash", "ksh", "zsh"];

/// `-` is standard input.
pub fn read(path: &Path) -> Result<String> {
    let name = if path == "-" { "standard input".into() } else { path.to_string_lossy() };
    let unreadable =
        |error: &dyn std::fmt::Display| Failure::new(format!("cannot read {name}: {error}"));
    let mut bytes = Vec::new();
    let result = if path == "-" {
        std::io::stdin().take(MOST_BYTES + 1).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes))
    };
    if result.map_err(|error| unreadable(&error))? as u64 > MOST_BYTES {
        return fail(format!(
            "{name} is over {} KiB, which is all that a task can hold",
            MOST_BYTES >> 10
        ));
    }
    String::from_utf8(bytes).map_err(|error| unreadable(&error))
}

/// Whether standard input is meant for `command` although `-i` is not given. For any other command
/// than a bare shell it may belong to the script around us.
pub fn is_redirected_for(command: &[String]) -> bool {
    let is_meant = awaits_script(command) && !std::io::stdin().is_terminal();
    let is_unread = |mut file: File| {
        file.metadata().is_ok_and(|it| it.is_file() && it.len() > 0)
            && file.stream_position().is_ok_and(|at| at == 0)
    };
    if !is_meant && stdin_as_file().is_some_and(is_unread) {
        terminal::warn("standard input is a file, which the command gets only with -i");
    }
    is_meant
}

#[cfg(unix)]
fn stdin_as_file() -> Option<File> {
    std::os::fd::AsFd::as_fd(&std::io::stdin()).try_clone_to_owned().ok().map(File::from)
}

#[cfg(not(unix))]
fn stdin_as_file() -> Option<File> {
    None
}

fn is_shell(word: &str) -> bool {
    word.rsplit('/').next().is_some_and(|name| SHELLS.contains(&name))
}

/// Whether `command` is a shell that has only its standard input to run.
pub fn awaits_script(command: &[String]) -> bool {
    let is_option =
        |word: &&String| word.starts_with('-') && !word.starts_with("--") && !word.contains('c');
    command.split_first().is_some_and(|(program, rest)| {
        let options: Vec<_> = rest.iter().take_while(is_option).collect();
        is_shell(program)
            && (options.len() == rest.len() || options.iter().any(|it| it.contains('s')))
    })
}

pub struct Script {
    pub text: String,
    /// That of its `#!` line, or else `sh`.
    interpreter: Vec<String>,
    name: String,
}

impl Script {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read(path)?.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        if text.trim().is_empty() {
            return fail(format!("the script {} is empty", path.display()));
        }
        let first = text.lines().next().and_then(|line| line.strip_prefix("#!"));
        let first = first.filter(|line| !line.trim().is_empty()).unwrap_or("sh");
        let interpreter = first.split_whitespace().map(str::to_owned).collect();
        let name = path.file_name().filter(|_| path != "-").unwrap_or("script".as_ref());
        Ok(Self { interpreter, name: name.to_string_lossy().into_owned(), text })
    }

    /// The command that runs it from standard input. A shell reads all of it first, so that no
    /// command in it can swallow the rest.
    pub fn command(&self) -> Vec<String> {
        let as_file = || [&self.interpreter[..], &["/dev/stdin".to_owned()]].concat();
        self.under_shell(r#"eval "$(cat)""#).unwrap_or_else(as_file)
    }

    /// The command that has its shell run `text`, if its interpreter is a shell.
    pub fn under_shell(&self, text: &str) -> Option<Vec<String>> {
        let words = self.interpreter.iter().map(String::as_str).chain(["-c", text, &self.name]);
        self.interpreter
            .iter()
            .any(|word| is_shell(word))
            .then(|| words.map(str::to_owned).collect())
    }
}

//! Completions: a script for a shell, and answers for kubectl's own completion.

use std::time::Duration;

use clap::{Arg, Command, CommandFactory, FromArgMatches};
use kube::ResourceExt;

use super::args::{Cli, Shell};
use crate::kubectl::cluster::session::Session;
use crate::kubectl::cluster::{find, kinds, left_out};
use crate::kubectl::failure::Result;
use crate::kubectl::flags::Globals;
use crate::kubectl::output::terminal::document;

/// Tells kubectl not to fall back on file names.
const NO_FILES: &str = ":4";
const PATIENCE: Duration = Duration::from_secs(5);

pub fn script(shell: Shell) {
    let shell = match shell {
        Shell::Kubectl => return document("#!/bin/sh\nexec kubectl-task __complete -- \"$@\""),
        Shell::Bash => clap_complete::Shell::Bash,
        Shell::Zsh => clap_complete::Shell::Zsh,
        Shell::Fish => clap_complete::Shell::Fish,
    };
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kubectl-task", &mut script);
    document(&String::from_utf8_lossy(&script));
}

/// The last of `words` is the one being typed.
pub async fn suggest(words: &[String]) {
    let (typed, before) = words.split_last().map_or(("", words), |(last, rest)| (last, rest));
    let choices = tokio::time::timeout(PATIENCE, choices(before, typed)).await;
    let mut choices = choices.ok().and_then(Result::ok).unwrap_or_default();
    choices.retain(|choice| choice.starts_with(typed));
    choices.push(NO_FILES.to_owned());
    document(&choices.join("\n"));
}

async fn choices(before: &[String], typed: &str) -> Result<Vec<String>> {
    let mut root = Cli::command();
    root.build();
    let (mut command, mut given, mut pending) = (&root, Vec::new(), None);
    let mut connection = vec!["kubectl-task".to_owned()];
    for word in before {
        let flag = pending.take().or_else(|| flag(command, word));
        if flag.is_some_and(Arg::is_global_set) {
            connection.push(word.clone());
        }
        match (flag, command.find_subcommand(word)) {
            _ if word == "--" => return Ok(Vec::new()),
            (Some(flag), _) => {
                let bare = word.starts_with('-') && (word.len() == 2 || word.starts_with("--"));
                let open = bare && !word.contains('=') && !flag.is_require_equals_set();
                pending = (open && flag.get_action().takes_values()).then_some(flag);
            }
            (None, Some(verb)) => command = verb,
            (None, None) => given.push(word),
        }
    }
    if typed.starts_with('-') {
        let flags = command.get_arguments().filter_map(Arg::get_long);
        return Ok(flags.map(|long| format!("--{long}")).collect());
    }
    let positional = || {
        let many = command
            .get_positionals()
            .last()
            .filter(|arg| ["pods", "left_out"].contains(&arg.get_id().as_str()));
        command.get_positionals().nth(given.len()).or(many)
    };
    let Some(arg) = pending.or_else(positional) else {
        let verbs = command.get_subcommands().filter(|verb| !verb.is_hide_set());
        let about = |verb: &Command| verb.get_about().map(ToString::to_string).unwrap_or_default();
        return Ok(verbs.map(|verb| format!("{}\t{}", verb.get_name(), about(verb))).collect());
    };
    let connect = async || {
        let flags = <Globals as clap::Args>::augment_args(Command::new("kubectl-task"));
        Session::connect(&Globals::from_arg_matches(&flags.try_get_matches_from(&connection)?)?)
            .await
    };
    Ok(match (arg.get_id().as_str(), given.first()) {
        ("task", _) => {
            let (tasks, _) =
                find::all(&connect().await?, None, find::Namespaces::Current, None).await?;
            let qualified = typed.contains('/');
            tasks
                .iter()
                .map(|it| if qualified { it.reference() } else { it.object.name_any() })
                .collect()
        }
        ("pod" | "pods", Some(task)) if arg.is_positional() => {
            let task = find::one(&connect().await?, task).await?;
            task.progress().pods().iter().map(|pod| pod.name.to_owned()).collect()
        }
        ("left_out", _) => {
            let kind = if typed.contains('/') { "pod/" } else { "" };
            let all = left_out::all(&connect().await?).await?;
            let mut pods: Vec<_> = all.iter().map(|it| format!("{kind}{}", it.pod)).collect();
            pods.dedup();
            pods.retain(|pod| !given.contains(&pod));
            pods
        }
        ("schedule", _) => {
            let session = connect().await?;
            let api = session.api(&kinds::named(&session, "pts").await?.resource);
            session
                .call(api.list_metadata(&Default::default()))
                .await?
                .iter()
                .map(ResourceExt::name_any)
                .collect()
        }
        ("target", _) => targets(&connect().await?, typed).await?,
        _ => arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect(),
    })
}

fn flag<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let name = word.strip_prefix('-')?.split('=').next()?;
    command.get_arguments().find(|arg| match name.strip_prefix('-') {
        Some(long) => arg.get_long() == Some(long),
        None => arg.get_short().is_some_and(|short| name.starts_with(short)),
    })
}

async fn targets(session: &Session, typed: &str) -> Result<Vec<String>> {
    let words = typed.split_once('/').map_or(vec!["sts", "ds", "deploy"], |(word, _)| vec![word]);
    let mut names = Vec::new();
    for word in words {
        let api = session.api(&kinds::named(session, word).await?.resource);
        let list = session.call(api.list_metadata(&Default::default())).await;
        names.extend(list.into_iter().flatten().map(|it| format!("{word}/{}", it.name_any())));
    }
    Ok(names)
}

//! Commands that the user is advised to run. They reach the cluster that this one has.

use std::sync::OnceLock;

use crate::kubectl::flags::Globals;

/// The flags that choose the cluster and the user, each after a space.
static FLAGS: OnceLock<String> = OnceLock::new();

pub fn remember(flags: &Globals) {
    let kubeconfig = flags.kubeconfig.as_ref().map(|path| path.display().to_string());
    let given = [
        ("kubeconfig", &kubeconfig),
        ("context", &flags.context),
        ("cluster", &flags.cluster),
        ("user", &flags.user),
        ("as", &flags.impersonate),
    ];
    let given = given.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    let groups = flags.as_group.iter().map(|group| ("as-group", group));
    FLAGS.get_or_init(|| {
        given.chain(groups).map(|(name, value)| format!(" --{name} {}", quote(value))).collect()
    });
}

fn quote(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// `kubectl PROGRAM`, such as `task` or `delete`, with the user's flags.
pub fn kubectl(program: &str) -> String {
    format!("kubectl {program}{}", FLAGS.get().map_or("", String::as_str))
}

pub fn task(namespace: &str, words: &str) -> String {
    format!("{} -n {namespace} {words}", kubectl("task"))
}

/// Adds the user's flags to the commands in a message of the operator, which cannot know them.
pub fn qualify(message: &str) -> String {
    ["task", "delete"].iter().fold(message.to_owned(), |message, program| {
        message.replace(&format!("run kubectl {program} "), &format!("run {} ", kubectl(program)))
    })
}

//! Turns a binary's own flags back into arguments.

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command};

/// The long flags of `F` that were given, on the command line or in the environment.
pub(super) fn arguments<F: Args>(matches: &ArgMatches) -> Vec<String> {
    let own = F::augment_args(Command::new("own"));
    own.get_arguments().filter_map(|flag| spell(flag, matches)).flatten().collect()
}

fn spell(flag: &Arg, matches: &ArgMatches) -> Option<Vec<String>> {
    let (id, long) = (flag.get_id().as_str(), format!("--{}", flag.get_long()?));
    matches.value_source(id).filter(|source| *source != ValueSource::DefaultValue)?;
    let times = match flag.get_action() {
        ArgAction::SetTrue => usize::from(*matches.try_get_one::<bool>(id).ok()??),
        ArgAction::SetFalse => usize::from(!*matches.try_get_one::<bool>(id).ok()??),
        ArgAction::Count => usize::from(*matches.try_get_one::<u8>(id).ok()??),
        _ => {
            let each = matches.get_raw_occurrences(id)?.flat_map(|values| {
                let values: Vec<_> = values.map(|it| it.to_string_lossy().into_owned()).collect();
                match (&values[..], flag.get_value_delimiter()) {
                    ([value], _) => vec![format!("{long}={value}")],
                    ([_, ..], Some(by)) => vec![format!("{long}={}", values.join(&by.to_string()))],
                    _ => [vec![long.clone()], values].concat(),
                }
            });
            return Some(each.collect());
        }
    };
    Some(vec![long; times])
}

#[test]
fn flags_that_were_given_parse_to_the_same_again() {
    #[derive(Debug, PartialEq, clap::Parser)]
    struct Own {
        #[arg(long)]
        on: bool,
        #[arg(long)]
        off: bool,
        #[arg(short, long, action = ArgAction::Count)]
        verbose: u8,
        #[arg(long)]
        many: Vec<String>,
        #[arg(long, value_delimiter = ',')]
        list: Vec<String>,
        #[arg(long, num_args = 2)]
        pair: Vec<String>,
        #[arg(long, default_value = "x")]
        usual: String,
    }
    use clap::{CommandFactory, Parser};
    let line = ["", "--on", "-vv", "--many=-a b", "--many", "", "--list=c,d", "--pair", "e", "f"];
    let again = arguments::<Own>(&Own::command().get_matches_from(line));
    assert!(!again.iter().any(|it| it.contains("usual")), "{again:?}");
    assert_eq!(Own::parse_from([vec![String::new()], again].concat()), Own::parse_from(line));
}

//! Holds the manual to the code, where a doc test cannot.

mod commands;
mod drain;
mod failover;
#[expect(dead_code, reason = "it is a whole program, and only its test runs")]
mod first_command;
mod jobs;
mod shards;

use crate::harness::shell::blocks;

#[test]
fn the_first_command_is_the_one_that_is_tested() {
    let page = include_str!("../../docs/first-command.md");
    assert_eq!(blocks(page, "rust").join("\n"), include_str!("manual/first_command.rs"));
}

#[test]
fn the_opening_examples_are_those_that_are_tested() {
    for (page, example) in [
        (include_str!("../../docs/roll.md"), include_str!("manual/rolling_restart.rs")),
        (include_str!("../../docs/shards.md"), include_str!("manual/shards_example.rs")),
        (include_str!("../../docs/node-drains.md"), include_str!("manual/drain_example.rs")),
        (include_str!("../../docs/jobs.md"), include_str!("manual/jobs_example.rs")),
    ] {
        assert_eq!(blocks(page, "rust"), [example]);
    }
}

#[test]
fn every_reason_of_a_task_is_explained() {
    let page = include_str!("../../docs/troubleshooting.md");
    let reasons = include_str!("../../crates/kube-tasks-core/src/ledger/golden/1/reasons.txt");
    let more = include_str!("../../crates/kube-tasks-core/src/ledger/golden/2/reasons.txt");
    let latest = include_str!("../../crates/kube-tasks-core/src/ledger/golden/3/reasons.txt");
    for reason in [reasons, more, latest].into_iter().flat_map(str::lines) {
        assert!(page.contains(&format!("`{reason}`")), "{reason} is missing");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let root = crate::snapshots::committed("");
    let files = |dir: &str| std::fs::read_dir(root.join(dir)).unwrap().map(|it| it.unwrap().path());
    let examples = files("examples").map(|it| it.join("README.md"));
    let pages = ["", "docs", "docs/internals"].into_iter().flat_map(files).chain(examples);
    let mut broken = Vec::new();
    for page in pages.filter(|it| it.is_file() && it.extension().is_some_and(|it| it == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let target = std::fs::read_to_string(&file).unwrap_or_default();
            if !file.exists() || !(heading.is_empty() || anchors(&target).any(|it| it == heading)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

/// As GitHub makes them from headings.
fn anchors(page: &str) -> impl Iterator<Item = String> {
    page.lines().filter(|line| line.starts_with('#')).map(|line| {
        let words = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    })
}

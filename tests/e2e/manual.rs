//! Holds the manual to the code, where a doc test cannot.

mod failover;
#[expect(dead_code, reason = "it is a whole program, and only its test runs")]
mod first_command;

#[test]
fn the_first_command_is_the_one_that_is_tested() {
    let page = include_str!("../../docs/first-command.md");
    let blocks = page.split("```").skip(1).step_by(2).filter_map(|it| it.split_once('\n'));
    let rust: Vec<_> = blocks.filter(|it| it.0.starts_with("rust")).map(|it| it.1).collect();
    assert_eq!(rust.join("\n"), include_str!("manual/first_command.rs"));
}

#[test]
fn the_main_example_is_the_one_that_is_tested() {
    let page = include_str!("../../docs/commands.md");
    assert!(page.contains(include_str!("manual/rolling_restart.rs")));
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

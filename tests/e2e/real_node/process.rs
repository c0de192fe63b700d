//! What `/proc` says of this process and its children.

use std::fs;

/// Starts the measurement of [`peak_kib`] again, from the present size.
pub fn reset_peak() {
    fs::write("/proc/self/clear_refs", "5").unwrap();
}

pub fn peak_kib() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse().unwrap()
}

/// Kills the child of this process that has this name.
pub fn kill_child(name: &str) {
    let wanted = [format!("Name:\t{name}"), format!("PPid:\t{}", std::process::id())];
    let child = fs::read_dir("/proc").unwrap().flatten().find(|entry| {
        let status = fs::read_to_string(entry.path().join("status")).unwrap_or_default();
        wanted.iter().all(|wanted| status.lines().any(|line| line == wanted))
    });
    let mut kill = std::process::Command::new("sh");
    kill.args(["-c", "kill -KILL $0"]).arg(child.unwrap().file_name());
    assert!(kill.status().unwrap().success());
}

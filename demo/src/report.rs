//! The closing table and verdict.

use console::style;

use crate::evidence::{Check, Evidence};

pub fn print(evidence: &Evidence, checks: &[Check]) {
    let heading = format!("{:16} {:>8} {:>8}  defrags in its log", "member", "before", "after");
    println!("\n{}", style(heading).bold());
    for member in &evidence.members {
        let name = format!("{}{}", member.name, if member.leader { " (leader)" } else { "" });
        let runs = member.runs.iter().map(|run| {
            let offset = run.started.duration_since(evidence.killed_at).as_secs_f32();
            format!(
                "{:.1}s {} the kill",
                offset.abs(),
                if offset > 0.0 { "after" } else { "before" }
            )
        });
        let runs = runs.collect::<Vec<_>>().join(", ");
        let (before, after) = (size(member.before), size(member.after));
        println!("{name:16} {before:>8} {after:>8}  {}: {runs}", member.runs.len());
    }
    println!();
    for check in checks {
        let mark = if check.holds { style("ok").green() } else { style("FAILED").red() };
        println!("{:6} {}", mark.bold(), check.claim);
    }
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..1_000_000 => format!("{} kB", bytes / 1000),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

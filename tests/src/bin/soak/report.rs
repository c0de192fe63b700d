//! What a soak found.

use std::time::Duration;

use anyhow::{Context, Result};
use kube_tasks_testkit::{Process, Promise, Violation};
use kube_tasks_tests::Usage;
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep_until};

const SAMPLES: u32 = 10;

pub struct Report {
    figures: Vec<(&'static str, Value)>,
    is_clean: bool,
}

impl Report {
    pub fn new(
        counts: &[(&'static str, u64)],
        memory: Vec<u64>,
        broken: &[Violation],
        hook_faults: &[String],
        stuck: u64,
    ) -> Self {
        broken.iter().for_each(|violation| eprintln!("{violation}"));
        hook_faults.iter().for_each(|fault| eprintln!("Hooks: {fault}"));
        let of = |kinds: &[Promise]| broken.iter().filter(|it| kinds.contains(&it.promise)).count();
        let duplicates = of(&[Promise::IntentBeforeEffect, Promise::FinishedStaysFinished]);
        let (invented, limits) = (of(&[Promise::NoInventedSuccess]), of(&[Promise::LimitsHold]));
        let silent = of(&[Promise::NoSilentWaiting]);
        let mut figures: Vec<_> =
            counts.iter().map(|&(name, count)| (name, json!(count))).collect();
        figures.extend([
            ("operator_rss_kib", json!(memory)),
            ("other_violations", json!(broken.len() - duplicates - invented - limits - silent)),
            ("duplicate_effects", json!(duplicates)),
            ("false_successes", json!(invented)),
            ("limit_violations", json!(limits)),
            ("silent_waits", json!(silent)),
            ("hook_violations", json!(hook_faults.len())),
            ("stuck_tasks", json!(stuck)),
        ]);
        Self { figures, is_clean: broken.is_empty() && hook_faults.is_empty() && stuck == 0 }
    }

    pub fn is_clean(&self) -> bool {
        self.is_clean
    }

    pub fn print(&self, as_json: bool) {
        let figures = self.figures.iter().map(|(name, value)| ((*name).to_owned(), value.clone()));
        if as_json {
            return println!("{}", Value::Object(figures.collect::<Map<_, _>>()));
        }
        let line: Vec<_> = figures.map(|(name, value)| format!("{name}={value}")).collect();
        println!("{}", line.join(" "));
    }
}

/// The resident memory of `process` at even intervals until `end`.
pub async fn sample_memory(process: &Process, end: Instant) -> Result<Vec<u64>> {
    let (start, mut samples) = (Instant::now(), Vec::new());
    let interval: Duration = (end - start) / SAMPLES;
    for sample in 1..=SAMPLES {
        sleep_until(start + interval * sample).await;
        samples.push(Usage::of(process).context("the operator that is never killed")?.resident_kib);
    }
    Ok(samples)
}

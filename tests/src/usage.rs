use std::time::Duration;

use anyhow::{Context, Result};
use kube_tasks_testkit::Process;

/// What a process has used so far, as Linux accounts for it.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// User and system time of all its threads.
    pub cpu: Duration,
    /// Its resident memory now.
    pub resident_kib: u64,
    /// The most that it has had.
    pub peak_kib: u64,
}

impl Usage {
    /// It is an error if the process has died.
    pub fn of(process: &Process) -> Result<Self> {
        let read = |file| std::fs::read_to_string(format!("/proc/{}/{file}", process.id()));
        let (status, stat) = (read("status")?, read("stat")?);
        let kib = |field| -> Result<u64> {
            let value = status.lines().find_map(|line| line.strip_prefix(field));
            Ok(value.context("the process has died")?.trim().trim_end_matches(" kB").parse()?)
        };
        // The program's name, in brackets, may hold spaces.
        let (_, fields) = stat.rsplit_once(") ").context("the process has no name")?;
        let ticks = fields.split(' ').skip(11).take(2).map(str::parse::<u64>);
        let ticks = ticks.sum::<Result<u64, _>>()?;
        let cpu = Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
        Ok(Self { cpu, resident_kib: kib("VmRSS:")?, peak_kib: kib("VmHWM:")? })
    }
}

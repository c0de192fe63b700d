//! The ticks of a cron line in a time zone.

use croner::Cron;
use croner::parser::{CronParser, Year};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};

use crate::spec::Invalid;
use crate::time::parse_duration;

/// Counting stops here, so that a long outage costs little.
pub const MOST_COUNTED: usize = 20_000;

pub enum Calendar {
    Cron(Box<WallClock>),
    /// Every so many seconds since the second `from`.
    Interval {
        seconds: i64,
        from: i64,
    },
}

pub struct WallClock {
    cron: Cron,
    zone: TimeZone,
    every_hour: bool,
}

/// Splits off the zone of `CRON_TZ=Europe/Berlin 0 3 * * *`.
pub fn split_zone(line: &str) -> (Option<&str>, &str) {
    let line = line.trim();
    let Some(rest) = line.strip_prefix("CRON_TZ=").or(line.strip_prefix("TZ=")) else {
        return (None, line);
    };
    let (zone, line) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    (Some(zone), line.trim_start())
}

/// croner ends a range at the Sunday after Saturday, even one that begins on a Sunday.
fn with_single_sundays(line: &str) -> String {
    let Some((time, days)) = line.rsplit_once(char::is_whitespace) else { return line.to_owned() };
    let days = days.split(',').map(|part| match part.to_uppercase().split('/').next() {
        Some("SUN-SUN" | "0-SUN") => "0",
        _ => part,
    });
    format!("{time} {}", days.collect::<Vec<_>>().join(","))
}

/// Rewrites the few forms that croner reads otherwise than a CronJob does.
pub fn as_in_cron_job(line: &str) -> String {
    let fields: Vec<_> = line.split_whitespace().map(|field| field.replace('?', "*")).collect();
    let rewrite = |(index, field): (usize, &String)| {
        // Only a bare star leaves the choice of days to the other field.
        if field.split(',').any(|part| ["*", "*/1"].contains(&part)) {
            return "*".to_owned();
        }
        // Steps through the week end on Saturday.
        let is_last = index + 1 == fields.len();
        let parts = field.split(',').map(|part| match part.split_once('/') {
            Some((first, step)) if is_last && !first.contains(['*', '-', '7']) => {
                format!("{first}-6/{step}")
            }
            _ => part.to_owned(),
        });
        parts.collect::<Vec<_>>().join(",")
    };
    fields.iter().enumerate().map(rewrite).collect::<Vec<_>>().join(" ")
}

impl WallClock {
    fn next(&self, after: Timestamp) -> Option<Timestamp> {
        let start = Timestamp::from_second(after.as_second()).ok()?.to_zoned(self.zone.clone());
        if self.every_hour {
            return Some(self.cron.find_next_occurrence(&start, false).ok()?.timestamp());
        }
        // Left to croner, a line with two hours or minutes would tick twice in a repeated hour.
        let following = |wall: &DateTime| self.cron.find_next_occurrence(wall, false).ok();
        std::iter::successors(following(&start.datetime()), following)
            .filter_map(|wall| self.first_moment_at(wall))
            .find(|&tick| tick > after)
    }

    /// When the wall clock first shows `wall`, or jumps over it.
    fn first_moment_at(&self, wall: DateTime) -> Option<Timestamp> {
        let moment = self.zone.to_ambiguous_timestamp(wall);
        let earlier = moment.earlier().ok()?;
        match moment.offset() {
            AmbiguousOffset::Gap { .. } => Some(self.zone.following(earlier).next()?.timestamp()),
            _ => Some(earlier),
        }
    }
}

impl Calendar {
    pub fn new(line: &str, zone: TimeZone, now: Timestamp) -> Result<Self, Invalid> {
        let blame = |problem: &str| Invalid::new("schedule", format!("{line:?} {problem}"));
        let calendar = if let Some(interval) = line.strip_prefix("@every ") {
            let interval = parse_duration(interval.trim());
            let interval = interval.map_err(|problem| Invalid::new("schedule", problem))?;
            let seconds = i64::try_from(interval.as_secs()).ok().filter(|&seconds| seconds > 0);
            let seconds = seconds.ok_or_else(|| blame("is more often than once a second"))?;
            Self::Interval { seconds, from: now.as_second() }
        } else {
            let parser = CronParser::builder().year(Year::Disallowed).sloppy_ranges(true).build();
            let plain = with_single_sundays(if line == "@midnight" { "@daily" } else { line });
            let cron = parser.parse(&plain).map_err(|error| {
                blame(&format!("is not a cron line such as \"0 2 * * *\": {error}"))
            })?;
            let every_hour = (0..24).all(|hour| cron.pattern.hour_match(hour).unwrap_or(false));
            Self::Cron(Box::new(WallClock { cron, zone, every_hour }))
        };
        calendar.next(now).ok_or_else(|| blame("never comes"))?;
        Ok(calendar)
    }

    /// Counts an interval from `start`. A cron line needs no start.
    pub fn start_at(&mut self, start: Timestamp) {
        if let Self::Interval { from, .. } = self {
            *from = start.as_second();
        }
    }

    /// The first tick after `after`.
    pub fn next(&self, after: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Cron(clock) => clock.next(after),
            Self::Interval { seconds, from } => {
                let past = (after.as_second() - from).rem_euclid(*seconds);
                Timestamp::from_second(after.as_second() - past + seconds).ok()
            }
        }
    }

    /// The last tick after `after` and up to `until`, found by bisection.
    pub fn last(&self, after: Timestamp, until: Timestamp) -> Option<Timestamp> {
        let next = |second| self.next(Timestamp::from_second(second).ok()?).filter(|&t| t <= until);
        let (mut found, mut end) = (next(after.as_second())?, until.as_second());
        while found.as_second() < end {
            let middle = found.as_second().midpoint(end).min(end - 1);
            match next(middle) {
                Some(later) => found = later,
                None => end = middle,
            }
        }
        Some(found)
    }

    /// How many ticks there are after `after` and up to `until`, or [`MOST_COUNTED`].
    pub fn count(&self, after: Timestamp, until: Timestamp) -> usize {
        let ticks = std::iter::successors(self.next(after), |&tick| self.next(tick));
        ticks.take_while(|&tick| tick <= until).take(MOST_COUNTED).count()
    }
}

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;

/// A schedule on a fake clock, whose decisions are all carried out.
struct World {
    stored: Snapshot,
    now: Timestamp,
    created: Vec<String>,
    cancelled: Vec<String>,
    notices: Vec<String>,
}

fn at(time: &str) -> Timestamp {
    format!("2026-{time}Z").parse().unwrap()
}

impl World {
    fn new(start: &str, spec: Value) -> Self {
        let record = Record { through: at(start), ..Record::default() };
        let stored = Snapshot {
            spec: Err(String::new()),
            template_error: None,
            record,
            children: Vec::new(),
        };
        let (created, cancelled, notices) = Default::default();
        let mut world = Self { stored, now: at(start), created, cancelled, notices };
        world.edit(spec);
        world
    }

    fn edit(&mut self, spec: Value) -> Decision {
        self.stored.spec = Ok(serde_json::from_value(spec).unwrap());
        self.settle()
    }

    fn settle(&mut self) -> Decision {
        let decision = decide(self.stored.clone(), self.now);
        self.stored.record = decision.record.clone();
        self.notices.extend(decision.notices.iter().map(|notice| notice.message.clone()));
        self.cancelled.extend(decision.cancel.clone());
        self.stored.children.retain(|child| !decision.delete.contains(&child.name));
        let Some(tick) = decision.create else { return decision };
        let name = tick.strftime("%m-%dT%H:%M").to_string();
        self.created.push(name.clone());
        self.stored.children.push(Child { name, tick, succeeded: None, ended: None, output: None });
        self.settle()
    }

    fn jump_to(&mut self, time: &str) -> Decision {
        self.now = at(time);
        self.settle()
    }

    fn end_tasks(&mut self, succeeded: bool) {
        for child in &mut self.stored.children {
            child.succeeded.get_or_insert(succeeded);
            child.ended.get_or_insert(self.now);
        }
        self.settle();
    }

    /// Looks every few minutes, and deletes each task as soon as it is recorded.
    fn run_until(mut self, time: &str) -> Vec<String> {
        while self.now < at(time) {
            self.now += Duration::from_millis(299_500);
            self.settle();
            self.stored.children.clear();
        }
        assert_eq!(self.notices, [""; 0]);
        self.created
    }
}

fn in_berlin(line: &str, from: &str, until: &str) -> Vec<String> {
    World::new(from, json!({"schedule": line, "timeZone": "Europe/Berlin"})).run_until(until)
}

#[test]
fn a_time_in_the_repeated_autumn_hour_ticks_once() {
    let ticks = |line| in_berlin(line, "10-24T23:10", "10-26T01:10");
    assert_eq!(ticks("0 2 * * *"), ["10-25T00:00", "10-26T01:00"]);
    assert_eq!(ticks("0 2,14 * * *"), ["10-25T00:00", "10-25T13:00", "10-26T01:00"]);
    assert_eq!(ticks("*/30 2 * * *"), ["10-25T00:00", "10-25T00:30", "10-26T01:00"]);
}

#[test]
fn a_time_in_the_missing_spring_hour_ticks_as_the_clocks_change() {
    for line in ["30 2 * * *", "15,30 2 * * *", "30 2,14 * * *"] {
        assert_eq!(in_berlin(line, "03-28T23:10", "03-29T03:00"), ["03-29T01:00"], "{line}");
    }
}

#[test]
fn a_line_for_every_hour_keeps_its_rhythm_when_the_clocks_change() {
    for day in ["03-29", "10-25"] {
        let ticks = in_berlin("30 * * * *", &format!("{day}T00:00"), &format!("{day}T03:00"));
        assert_eq!(ticks, [0, 1, 2].map(|hour| format!("{day}T0{hour}:30")));
    }
}

#[test]
fn ten_thousand_missed_ticks_give_one_task_and_a_report() {
    let mut world = World::new("01-01T00:00", json!({"schedule": "* * * * *"}));
    world.jump_to("01-07T22:40:30");
    assert_eq!(world.created, ["01-07T22:40"]);
    let report = "skipped 9999 ticks up to 2026-01-07T22:39:00Z: a later tick is due";
    assert_eq!(std::mem::take(&mut world.notices), [report]);
    assert_eq!(world.stored.record.skipped, 9999);
    world.end_tasks(true);
    world.jump_to("01-07T22:41");
    assert_eq!((world.created.len(), world.notices.len()), (2, 0));
}

#[test]
fn counting_skipped_ticks_is_bounded() {
    let mut world = World::new("01-01T00:00", json!({"schedule": "* * * * * *"}));
    world.jump_to("12-01T00:00");
    assert_eq!(world.created, ["12-01T00:00"]);
    assert!(
        world.notices[0].starts_with("skipped at least 20000 ticks up to 2026-11-30T23:59:59Z")
    );
}

#[test]
fn a_tick_past_its_deadline_is_skipped() {
    let spec = json!({"schedule": "@hourly", "startingDeadline": "10m"});
    let mut world = World::new("01-01T00:00", spec);
    world.jump_to("01-01T02:10:01");
    let report = "skipped 2 ticks up to 2026-01-01T02:00:00Z: the deadline of 10m has passed";
    assert_eq!(world.notices, [report]);
    world.jump_to("01-01T03:10");
    assert_eq!(world.created, ["01-01T03:00"]);
}

#[test]
fn forbid_holds_the_latest_tick_until_the_task_ends() {
    let mut world = World::new("01-01T00:00", json!({"schedule": "@hourly"}));
    world.jump_to("01-01T01:00");
    let waiting = world.jump_to("01-01T02:00");
    assert_eq!(
        (waiting.state, waiting.wake),
        (ScheduleState::Overlapping, Some(at("01-01T02:01")))
    );
    world.jump_to("01-01T03:30");
    let report = "skipped 1 tick up to 2026-01-01T02:00:00Z: 01-01T01:00 has not ended";
    assert_eq!((world.created.len(), &world.notices[..]), (1, &[report.to_owned()][..]));
    world.end_tasks(false);
    assert_eq!(world.created, ["01-01T01:00", "01-01T03:00"]);
}

#[test]
fn allow_and_replace_go_ahead_and_only_replace_cancels() {
    for (policy, cancelled) in [("Allow", &[][..]), ("Replace", &["01-01T01:00"])] {
        let spec = json!({"schedule": "@hourly", "overlapPolicy": policy});
        let mut world = World::new("01-01T00:00", spec);
        world.jump_to("01-01T01:00");
        world.jump_to("01-01T02:00");
        assert_eq!(world.created, ["01-01T01:00", "01-01T02:00"]);
        assert_eq!(world.cancelled, cancelled);
    }
}

#[test]
fn history_keeps_the_newest_of_each_outcome() {
    let spec = json!({"schedule": "@hourly", "successfulHistoryLimit": 2, "failedHistoryLimit": 1});
    let mut world = World::new("01-01T00:00", spec);
    for (hour, succeeded) in (1..).zip([false, true, false, true, true]) {
        world.jump_to(&format!("01-01T0{hour}:00"));
        world.end_tasks(succeeded);
    }
    world.jump_to("01-01T06:00");
    let kept: Vec<_> = world.stored.children.iter().map(|child| &child.name[6..]).collect();
    assert_eq!(kept, ["03:00", "04:00", "05:00", "06:00"]);
}

#[test]
fn resuming_repairing_or_editing_makes_up_for_nothing() {
    let suspended = json!({"schedule": "@hourly", "suspend": true});
    for before in [suspended, json!({"schedule": "often"}), json!({"schedule": "@monthly"})] {
        let mut world = World::new("01-01T00:00", before);
        world.jump_to("01-02T05:30");
        assert_eq!(world.edit(json!({"schedule": "@hourly"})).next_tick, Some(at("01-02T06:00")));
        world.jump_to("01-02T06:00");
        assert_eq!(world.created, ["01-02T06:00"]);
    }
}

#[test]
fn a_clock_that_goes_back_repeats_no_tick() {
    let mut world = World::new("01-01T00:00", json!({"schedule": "@hourly"}));
    world.jump_to("01-01T01:00");
    world.stored.children.clear();
    world.jump_to("01-01T00:50");
    assert_eq!(world.run_until("01-01T02:10"), ["01-01T01:00", "01-01T02:00"]);
}

#[test]
fn bad_input_names_its_field_once() {
    for (spec, field) in [
        (json!({"schedule": ""}), "schedule"),
        (json!({"schedule": "61 * * * *"}), "schedule"),
        (json!({"schedule": "*/0 * * * *"}), "schedule"),
        (json!({"schedule": "0 0 30 2 *"}), "schedule"),
        (json!({"schedule": "@every 0s"}), "schedule"),
        (json!({"schedule": "@every day"}), "schedule"),
        (json!({"schedule": "TZ=Mars/Olympus @daily"}), "schedule"),
        (json!({"schedule": "TZ=UTC"}), "schedule"),
        (json!({"schedule": "@daily", "timeZone": "Mars/Olympus"}), "timeZone"),
        (json!({"schedule": "@daily", "startingDeadline": "soon"}), "startingDeadline"),
    ] {
        let mut world = World::new("01-01T00:00", spec);
        let decision = world.jump_to("01-03T00:00");
        assert!(decision.message.starts_with(&format!("{field}: ")), "{decision:?}");
        assert_eq!((world.notices, world.created.len()), (vec![decision.message], 0));
    }
}

#[test]
fn a_flawed_template_gets_no_task_and_mending_it_makes_up_for_nothing() {
    let mut world = World::new("01-01T00:00", json!({"schedule": "@daily"}));
    world.stored.template_error = Some(crate::spec::Invalid::new("retryDelay", "no"));
    assert_eq!(world.jump_to("01-03T01:00").state, ScheduleState::InvalidSpec);
    world.stored.template_error = None;
    assert_eq!((world.settle().state, world.created.len()), (ScheduleState::Scheduled, 0));
}

#[test]
fn the_last_result_is_of_the_latest_tick_whose_task_has_ended() {
    let spec = json!({"schedule": "@daily", "failedHistoryLimit": 0});
    let mut world = World::new("01-01T00:00", spec);
    for (day, succeeded) in [("01-02T00:00", true), ("01-03T00:00", false)] {
        world.jump_to(day);
        world.end_tasks(succeeded);
    }
    let last = world.jump_to("01-04T00:00").record.last_result.unwrap();
    assert_eq!((&*last.task, &*last.outcome), ("01-03T00:00", "Failed"));
}

#[test]
fn a_step_of_one_is_a_star_whichever_release_has_stored_the_record() {
    let spec = json!({"schedule": "0 0 */1 * MON"});
    assert_eq!(World::new("01-01T12:00", spec.clone()).run_until("01-06T01:00"), ["01-05T00:00"]);

    // Release 0.1.0 ticked on each day, and 0.2.0 stored that it did not.
    for more in [json!({}), json!({"likeCronJob": true})] {
        let mut stored = json!({
            "schedule": "", "basis": "UTC 0 0 */1 * MON", "skipped": 0,
            "through": at("01-05T00:00"), "lastTick": at("01-05T00:00"),
        });
        stored.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let mut old = World::new("01-08T12:00", spec.clone());
        old.stored.record = serde_json::from_value(stored).unwrap();
        assert_eq!(old.settle().record.skipped, 0);
        assert_eq!(old.run_until("01-13T01:00"), ["01-12T00:00"]);
    }
}

#[test]
fn a_range_from_sunday_to_sunday_is_one_day() {
    for days in ["SUN-SUN", "sun-sun/2", "0-SUN", "0-0", "SUN-0", "7-SUN"] {
        let world = World::new("01-01T12:00", json!({"schedule": format!("0 0 * * {days}")}));
        assert_eq!(world.run_until("01-12T01:00"), ["01-04T00:00", "01-11T00:00"], "{days}");
    }
    let weekend = World::new("01-01T12:00", json!({"schedule": "0 0 * * SAT-SUN"}));
    assert_eq!(weekend.run_until("01-06T01:00"), ["01-03T00:00", "01-04T00:00"]);
}

#[test]
fn a_line_may_name_its_time_zone() {
    for line in ["CRON_TZ=Europe/Berlin 0 3 * * *", " TZ=Europe/Berlin  0 3 ? * *"] {
        let world = World::new("01-01T00:00", json!({ "schedule": line }));
        assert_eq!(world.run_until("01-01T09:00"), ["01-01T02:00"], "{line}");
        assert_eq!(in_berlin(line, "01-01T00:00", "01-01T09:00"), ["01-01T02:00"]);
    }
    let torn = json!({"schedule": "TZ=Asia/Tokyo @daily", "timeZone": "Europe/Berlin"});
    assert!(World::new("01-01T00:00", torn).settle().message.starts_with("timeZone: "));
}

#[test]
fn an_interval_counts_from_the_start_and_keeps_its_rhythm() {
    let mut world = World::new("01-01T00:10", json!({"schedule": "@every 1h30m"}));
    assert_eq!(world.jump_to("01-01T01:00").next_tick, Some(at("01-01T01:40")));
    world.jump_to("01-01T05:00");
    assert_eq!(world.stored.record.skipped, 2);
    world.notices.clear();
    world.end_tasks(true);
    assert_eq!(world.edit(json!({"schedule": "@every 2h"})).next_tick, Some(at("01-01T07:00")));
    assert_eq!(world.run_until("01-01T09:30"), ["01-01T04:40", "01-01T07:00", "01-01T09:00"]);
}

/// The values that a CronJob reads in `field`, and whether it counts as a star.
fn cron_job_field(field: &str, (least, most): (i8, i8)) -> (Vec<i8>, bool) {
    let (mut values, mut star) = (Vec::new(), false);
    for part in field.split(',') {
        let (range, step) = part.split_once('/').map_or((part, None), |(a, b)| (a, b.parse().ok()));
        let number = |text: &str| text.parse::<i8>().unwrap();
        let (from, to) = match range.split_once('-') {
            _ if ["*", "?"].contains(&range) => (least, most),
            Some((from, to)) => (number(from), number(to)),
            None => (number(range), if step.is_some() { most } else { number(range) }),
        };
        star |= ["*", "?"].contains(&range) && step.is_none_or(|step| step == 1);
        values.extend((from..=to).step_by(step.unwrap_or(1)));
    }
    (values, star)
}

proptest::proptest! {
    #[test]
    fn a_line_chooses_the_days_that_a_cron_job_would(
        dates in "([*?]|[1-9]|[1-4]-[5-9])(/[1-3]|/40)?(,([*]|2[0-8]))?",
        days in "([*?]|[0-6]|[0-2]-[3-6])(/[1-3])?(,([*]|[0-6]))?",
    ) {
        let mut world = World::new("01-01T12:00", json!({"schedule": format!("0 0 {dates} * {days}")}));
        let ((dates, any_date), (days, any_day)) = (cron_job_field(&dates, (1, 31)), cron_job_field(&days, (0, 6)));
        let expected = jiff::civil::date(2026, 1, 2).series(jiff::Span::new().days(1)).filter(|date| {
            let (by_date, by_day) = (dates.contains(&date.day()), days.contains(&date.weekday().to_sunday_zero_offset()));
            if any_date || any_day { by_date && by_day } else { by_date || by_day }
        });
        for date in expected.take(8) {
            let tick = world.settle().next_tick;
            proptest::prop_assert_eq!(tick.map(|it| it.to_string()), Some(format!("{date}T00:00:00Z")));
            world.now = tick.unwrap();
            world.stored.children.clear();
        }
    }
}

#[test]
fn a_success_is_missed_whether_a_task_fails_or_queues_or_no_tick_comes() {
    let hourly = json!({"schedule": "0 * * * *"});
    let mut world = World::new("01-01T00:30", hourly.clone());
    assert_eq!(world.jump_to("01-01T01:10").success_due, Some(at("01-01T02:00")));
    world.end_tasks(true);
    assert_eq!(world.stored.record.last_success, Some(at("01-01T01:10")));

    world.jump_to("01-01T02:00");
    assert_eq!(world.jump_to("01-01T02:50").success_due, Some(at("01-01T03:00")));
    world.end_tasks(false);
    assert_eq!(world.settle().success_due, Some(at("01-01T02:00")));
    world.jump_to("01-01T03:05");
    world.end_tasks(true);
    world.stored.children.clear();
    world.jump_to("01-01T04:00");
    assert_eq!(world.jump_to("01-01T09:00").success_due, Some(at("01-01T05:00")));

    assert_eq!(world.edit(json!({"schedule": "0 * * * *", "suspend": true})).success_due, None);
    world.jump_to("01-05T00:30");
    assert_eq!(world.edit(hourly).success_due, Some(at("01-05T02:00")));
    world.edit(json!({"schedule": "never"}));
    assert_eq!(world.jump_to("01-06T00:00").success_due, Some(at("01-05T00:30")));
    assert_eq!(world.stored.record.last_success, Some(at("01-01T03:05")));
}

//! The plugin, the API server and the operator accept the same values.

use futures::StreamExt;
use kube::ResourceExt;
use kube::api::{DynamicObject, PostParams};
use kube_tasks::{Phase, annotations};
use serde_json::{Value, json};

use super::plugin::{Plugin, Said, running};
use crate::podtask::scene::{Scene, get};

struct Field {
    flag: &'static str,
    /// `{}` stands for the value, in the flag's argument and in the policy.
    argument: &'static str,
    policy: Value,
    /// What people type.
    good: &'static [&'static str],
    /// Random values are made of these.
    pieces: &'static [&'static str],
}

fn fields() -> Vec<Field> {
    let window = |days, start, end| json!({"windows": [{"days": [days], "start": start, "end": end, "timeZone": "UTC"}]});
    let time = &[
        "0", "1", "15", "1.5", "h", "1h", "30m", "min", "d", "ms", " ", ",", ":00", "-", "P", "T",
        "M", "never",
    ];
    let clock = &["9", "0", "2", "24", ":", ":00", ":5", ":60", "am"];
    let field =
        |flag, argument, policy, good, pieces| Field { flag, argument, policy, good, pieces };
    vec![
        field(
            "--soak",
            "{}",
            json!({"canary": {"soak": "{}"}}),
            &["1h 30m", "10min", "1.5d", "0", "PT1H"],
            time,
        ),
        field("--deadline", "{}", json!({"timeouts": {"task": "{}"}}), &["0", "0s"], time),
        field("--ttl", "{}", json!({"ttlAfterFailed": "{}"}), &["never", "Never", "1 week"], time),
        field(
            "--max-in-flight",
            "{}",
            json!({"maxInFlight": "{}"}),
            &["2", "20%", "100 %"],
            &["0", "1", "10", "%", " ", "-", ".5"],
        ),
        field(
            "--window",
            "Sat {}-1:00 UTC",
            window("Sat", "{}", "1:00"),
            &["9:00", "09:00"],
            clock,
        ),
        field("--window", "Sat 1:00-{} UTC", window("Sat", "1:00", "{}"), &["24:00"], clock),
        field(
            "--window",
            "{} 1:00-2:00 UTC",
            window("{}", "1:00", "2:00"),
            &["Mon-Fri", "sat,sun", "Friday"],
            &["Mon", "fri", "day", "-Sun", "-", ",Tue", "s"],
        ),
    ]
}

/// Whether the plugin, the API server and the operator each take `text`.
async fn verdicts(
    scene: &Scene,
    plugin: &Plugin<'_>,
    name: &str,
    field: &Field,
    text: &str,
) -> [bool; 3] {
    let mut command = plugin.command("run sts/db --restart --dry-run");
    command.arg(format!("{}={}", field.flag, field.argument.replace("{}", text)));
    let by_plugin = Said::by(command).await.code == 0;

    let policy = field.policy.to_string().replace("{}", text);
    let task = |mut spec: Value| -> DynamicObject {
        (spec["target"], spec["jobs"]) =
            (json!({"kind": "StatefulSet", "name": "db"}), json!([get("/")]));
        serde_json::from_value(json!({"apiVersion": "kube-tasks.io/v1", "kind": "PodTask", "metadata": {"name": name}, "spec": spec})).unwrap()
    };
    let dry = PostParams { dry_run: true, ..Default::default() };
    let by_server =
        scene.tasks.create(&dry, &task(serde_json::from_str(&policy).unwrap())).await.is_ok();

    // The API server does not look into the annotation.
    let mut unchecked = task(json!({"dryRun": true}));
    unchecked.annotations_mut().insert(annotations::POLICY.to_owned(), policy);
    scene.tasks.create(&Default::default(), &unchecked).await.unwrap();
    let status = scene.until(name, |status| status.phase.is_some_and(Phase::is_final)).await;
    [by_plugin, by_server, status.phase == Some(Phase::Planned)]
}

#[tokio::test]
async fn all_three_agree_on_typed_and_on_random_values() {
    let ((scene, plugin, _operator), fields) = (running(1).await, fields());
    let (mut random, mut cases) = (fastrand::Rng::with_seed(1), Vec::new());
    for field in &fields {
        cases.extend(field.good.iter().map(|text| (field, text.to_string(), true)));
        for _ in 0..20 {
            let text =
                (0..random.usize(1..=3)).map(|_| *random.choice(field.pieces).unwrap()).collect();
            cases.push((field, text, false));
        }
    }
    let checks = futures::stream::iter(cases.iter().enumerate()).map(
        async |(index, (field, text, is_good))| {
            let all = verdicts(&scene, &plugin, &format!("t{index}"), field, text).await;
            assert_eq!(all, [*is_good || all[0]; 3], "{} {text:?}", field.flag);
            all[0]
        },
    );
    let accepted = checks.buffer_unordered(4).filter(|&it| async move { it }).count().await;
    assert!((30..cases.len() - 30).contains(&accepted), "{accepted} of {}", cases.len());

    plugin.ok("run sts/db --http admin/a -X post --ttl never").await;
    let job = json!({"http": {"port": "admin", "method": "post", "scheme": "http"}});
    scene.run("lower", json!({"jobs": [job]}), Phase::Succeeded).await;
    assert_eq!(scene.web.lines(), ["POST /a", "POST /"]);
}

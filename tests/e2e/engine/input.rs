//! Bad input fails at once, and a task reaches no further than it may.

use kube_tasks::{Command, Context, Controller, Error, Result, Work, annotations, async_trait};
use serde_json::json;

use crate::harness::{Chore, Receiver, Scene};

struct Flush(Receiver);

#[derive(serde::Deserialize)]
struct FlushArgs {
    table: String,
    #[serde(rename = "threads")]
    _threads: Option<u8>,
}

#[async_trait]
impl Command<Chore> for Flush {
    type Args = FlushArgs;

    async fn work(&self, _: &Context<Chore>, _: FlushArgs) -> Result<Work> {
        Ok(self.0.blocking())
    }

    async fn validate(&self, _: &Context<Chore>, args: &FlushArgs) -> Result<()> {
        if args.table == "system" {
            Err(Error::terminal("args.table: not that one"))
        } else {
            Ok(())
        }
    }
}

#[tokio::test]
async fn bad_input_fails_at_once_even_behind_a_running_task() {
    let scene = Scene::new(2).await;
    scene.receiver.hold(&["db-0"]);
    let controller = Controller::new().command("flush", Flush(scene.receiver.clone()));
    let _operator = scene.start(controller.command("work", scene.receiver.polled()));
    scene.submit("running", json!({})).await;
    scene.receiver.until_started(1).await;

    let job = |job| json!({"jobs": [{"command": "work"}, job]});
    let flush = |args| job(json!({"command": "flush", "args": args}));
    let on = |pods| job(json!({"command": "work", "pods": pods}));
    let cases = [
        (json!({"jobs": []}), "jobs: the list is empty; the commands are flush, work"),
        (
            job(json!({"command": "flsh"})),
            r#"jobs[1].command: unknown command "flsh"; there are flush, work"#,
        ),
        (flush(json!({})), "jobs[1]: args: missing field `table`"),
        (
            flush(json!({"table": 7})),
            "jobs[1]: args.table: invalid type: integer `7`, expected a string",
        ),
        (
            flush(json!({"table": "t", "thread": 2})),
            "args.thread: unknown argument; there are table, threads",
        ),
        (flush(json!({"table": "system"})), "jobs[1]: args.table: not that one"),
        (flush(json!({"table": "t".repeat(70_000)})), "jobs[1].args: they are over 65536 bytes"),
        (on(json!({"names": []})), "jobs[1].pods.names: it is empty"),
        (
            json!({"jobs": vec![json!({"command": "work"}); 101]}),
            "jobs: there are 101, and there may be 100",
        ),
        (json!({"maxInFlight": "200%"}), "maxInFlight: "),
        (json!({"timeouts": {"attempt": "soon"}}), "timeouts.attempt: "),
        (
            json!({"windows": [{"start": "9", "end": "10:00", "timeZone": "UTC"}]}),
            "windows[0].start: ",
        ),
        (
            json!({"windows": [{"start": "09:00", "end": "10:00", "timeZone": "Berlin"}]}),
            "windows[0].timeZone: ",
        ),
        (json!({"address": "not an address"}), "the task cannot be read: spec.address"),
        (json!({"fleetNamespace": "default"}), "a task reaches only its own"),
    ];
    for (index, (spec, expected)) in cases.into_iter().enumerate() {
        let name = format!("bad-{index}");
        scene.submit(&name, spec).await;
        let message = scene.failed(&name, "InvalidSpec").await;
        assert!(message.contains(expected), "{message}");
    }
    // The cluster may yet change, so these only say what they would fail on.
    let misfits = [
        (
            json!({"zones": ["b"]}),
            "jobs[1]: pods.zones: the zone or rack b does not exist; there are a",
        ),
        (json!({"names": ["db-7"]}), "pods.names: pod db-7 does not exist; there are db-0, db-1"),
        (json!({"selector": {"matchLabels": {"x": "y"}}}), "pods: the filter matches no pod"),
    ];
    for (index, (pods, expected)) in misfits.into_iter().enumerate() {
        let name = format!("misfit-{index}");
        scene.submit(&name, on(pods)).await;
        scene
            .until(&name, |it| it.waiting.iter().any(|wait| wait.message.contains(expected)))
            .await;
    }
    let policy = json!({ annotations::POLICY: r#"{"maxInflight": 2}"# });
    scene.submit_annotated("bad-annotation", json!({}), policy).await;
    assert!(
        scene.failed("bad-annotation", "InvalidSpec").await.contains("unknown field maxInflight")
    );
    assert_eq!(scene.receiver.started(), ["db-0"]);

    scene.submit("next", json!({})).await;
    scene.receiver.release("db-0");
    scene.succeeded("next").await;
}

#[tokio::test]
async fn another_namespace_is_reached_only_if_the_author_allows_it() {
    let (home, abroad) = (Scene::empty().await, Scene::new(2).await);
    let controller = Controller::new().command("work", home.receiver.polled());
    let _operator = home.start(controller.allow_other_namespaces());
    home.submit("t", json!({"fleetNamespace": abroad.namespace.name()})).await;

    home.succeeded("t").await;
    assert_eq!(home.receiver.started(), ["db-0", "db-1"]);
    // The garbage collector would delete a task whose owner is in another namespace.
    assert_eq!(home.task("t").await.metadata.owner_references, None);
}

#[tokio::test]
async fn a_namespaced_operator_asks_for_nothing_outside_and_shows_no_arguments() {
    let scene = Scene::new(1).await;
    let _operator = scene.start(Controller::new().command("flush", Flush(scene.receiver.clone())));
    scene.submit("t", json!({"jobs": [{"command": "flush", "args": {"table": "hunter2"}}]})).await;

    let status = scene.succeeded("t").await;
    scene.event("t", "Succeeded").await;
    assert!(!format!("{status:?}").contains("hunter2"));
    for request in scene.proxy.requests() {
        assert_eq!(request.namespace.as_deref(), Some(scene.namespace.name()), "{request:?}");
        assert!(request.resource != "events" || !request.body.to_string().contains("hunter2"));
    }
}

#[tokio::test]
async fn what_is_over_a_stated_limit_is_refused_with_the_limit() {
    let scene = Scene::empty().await;
    // Its first pod never gets a node, so the StatefulSet controller makes no other.
    let labels = json!({"fleet": "db"});
    let pod = json!({"nodeName": "nowhere", "containers": [{"name": "db", "image": "db"}]});
    let set = json!({"metadata": {"name": "db"}, "spec": {
        "replicas": 10_001,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }});
    let set: k8s_openapi::api::apps::v1::StatefulSet = serde_json::from_value(set).unwrap();
    scene.namespace.api().create(&Default::default(), &set).await.unwrap();
    let _operator = scene.start(Controller::new().command("flush", Flush(scene.receiver.clone())));

    let flush = |table: String| json!({"command": "flush", "args": {"table": table}});
    for (name, jobs, limit) in [
        ("pods", vec![flush("t".into())], "10000"),
        ("jobs", vec![flush("t".into()); 101], "there are 101, and there may be 100"),
        ("args", vec![flush("t".repeat(65_536))], "jobs[0].args: they are over 65536 bytes"),
    ] {
        scene.submit(name, json!({ "jobs": jobs })).await;
        let message = scene.failed(name, "InvalidSpec").await;
        assert!(message.contains(limit), "{message}");
    }
    assert_eq!(scene.receiver.started_count(), 0);
}

#[tokio::test]
async fn a_malformed_field_is_named_though_it_is_flattened() {
    let scene = Scene::empty().await;
    let _operator = scene.run(scene.receiver.polled());
    scene.submit("t", json!({"priority": 2_147_483_648_u32})).await;
    let message = scene.failed("t", "InvalidSpec").await;
    assert!(message.contains("spec.priority: invalid value"), "{message}");
}

#[tokio::test]
async fn a_task_with_the_longest_name_has_events() {
    let (scene, name) = (Scene::new(1).await, "t".repeat(253));
    let _operator = scene.run(scene.receiver.polled());
    scene.submit(&name, json!({})).await;
    scene.event(&name, "Succeeded").await;
}

//! Probes, and the action that runs when a pod becomes Ready.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::Patch;
use kube_tasks::executors::{Handle, Probe, ReadyAction};
use kube_tasks::http::PodHttp;
use kube_tasks::{Attempt, Error, Outcome, PodExecutor, async_trait};
use kube_tasks_testkit::{Fault, free_ports};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::harness::{Receiver, Scene, Web};

const KEY: &str = "test.kube-tasks.io/ready";

fn probe(spec: Value) -> kube_tasks::Result<Probe> {
    Probe::from_spec(&serde_json::from_value(spec).unwrap())
}

async fn db_0(scene: &Scene) -> Pod {
    scene.namespace.api::<Pod>().get("db-0").await.unwrap()
}

#[tokio::test]
async fn nothing_dials_the_address_of_a_pod_that_has_ended() {
    let (scene, web) = (Scene::empty().await, Web::start().await);
    scene.namespace.stateful_set("db", 1).port("rest", web.port).create().await.unwrap();
    let (client, mut pod) = (scene.namespace.client(), db_0(&scene).await);
    pod.status.as_mut().unwrap().phase = Some("Failed".into());
    let mut errors =
        vec![kube_tasks::pods::pod_address(&pod, "rest").err().map(|it| it.to_string())];
    for action in ["httpGet", "tcpSocket"] {
        let verdict = probe(json!({action: {"port": "rest"}})).unwrap().check(&client, &pod).await;
        errors.push(verdict.err().map(|it| it.to_string()));
    }
    let proxied = PodHttp::builder().port("rest").via_api_server(client).build().unwrap();
    errors.push(proxied.get(&pod, "/").send().await.err().map(|it| it.to_string()));
    let is_refused = |it: &Option<String>| it.iter().any(|it| it.ends_with("the pod has ended"));
    assert!(errors.iter().all(is_refused) && web.lines().is_empty(), "{errors:?}");
}

#[tokio::test]
async fn a_probe_gives_the_true_verdict() {
    let (scene, web) = (Scene::empty().await, Web::start().await);
    scene.namespace.stateful_set("db", 1).port("rest", web.port).create().await.unwrap();
    let (client, pod, [closed]) =
        (scene.namespace.client(), db_0(&scene).await, free_ports().unwrap());
    let get = |path: &str| json!({"httpGet": {"port": "rest", "path": path}});
    let headers = json!([{"name": "x-why", "value": "ready"}]);
    let cases = [
        (json!({"httpGet": {"port": "rest", "path": "a?b=c", "httpHeaders": headers}}), None),
        (get("/302"), None),
        (get("/500"), Some("this is 500")),
        (json!({"httpGet": {"port": "rest", "path": "hang"}, "timeoutSeconds": 0}), Some("1s")),
        (json!({"httpGet": {"port": "nope"}}), Some("no TCP port named \"nope\"")),
        (json!({"httpGet": {"port": "rest", "scheme": "ftp"}}), Some("not HTTP or HTTPS")),
        (json!({"httpGet": {"port": closed}}), Some("refused")),
        (json!({"tcpSocket": {"port": web.port.to_string()}}), None),
        (json!({"tcpSocket": {"port": closed}}), Some("refused")),
    ];
    for (spec, failure) in cases {
        let verdict = probe(spec.clone()).unwrap().check(&client, &pod).await;
        match (verdict, failure) {
            (Ok(()), None) => {}
            (Err(error), Some(text)) if error.to_string().contains(text) => {}
            (verdict, _) => panic!("{spec} gave {verdict:?}"),
        }
    }
    assert_eq!(web.lines()[..3], ["GET /a?b=c", "GET /302", "GET /500"]);
    assert_eq!(web.requests()[0].headers()["x-why"], "ready");
    assert!(probe(json!({})).unwrap_err().to_string().contains("exec, httpGet or tcpSocket"));
}

#[tokio::test]
async fn a_ready_action_runs_once_for_each_time_that_the_pod_becomes_ready() {
    let scene = Scene::new(1).await;
    let (client, stale) = (scene.proxy.client(), db_0(&scene).await);
    let action = ReadyAction::new(KEY, scene.receiver.blocking_executor());
    let (first, second) = tokio::join!(action.run(&client, &stale), action.run(&client, &stale));
    let verdict = first.unwrap().unwrap();
    assert_eq!((&verdict.error, second.unwrap().as_ref()), (&None, Some(&verdict)));
    assert_eq!(action.run(&client, &stale).await.unwrap().as_ref(), Some(&verdict));
    assert_eq!(scene.receiver.started(), ["db-0"]);

    let requests = scene.proxy.requests().len();
    assert_eq!(action.run(&client, &db_0(&scene).await).await.unwrap().as_ref(), Some(&verdict));
    assert_eq!(scene.proxy.requests().len(), requests);

    let later = verdict.ready_since + Duration::from_secs(5);
    let ready = json!([{"type": "Ready", "status": "True", "lastTransitionTime": later}]);
    let patch = Patch::Strategic(json!({"status": {"conditions": ready}}));
    let pods = scene.namespace.api::<Pod>();
    let pod = pods.patch_status("db-0", &Default::default(), &patch).await.unwrap();
    scene.receiver.fail("db-0", Error::terminal("cold"));
    let verdict = action.run(&client, &pod).await.unwrap().unwrap();
    assert_eq!((verdict.ready_since, verdict.error.as_deref()), (later, Some("cold")));
    assert_eq!(action.verdict(&db_0(&scene).await).unwrap(), Some(verdict));
    assert_eq!(scene.receiver.started(), ["db-0", "db-0"]);
}

#[tokio::test]
async fn a_ready_action_needs_a_ready_pod_and_a_stored_intent() {
    let scene = Scene::new(1).await;
    let (client, action) = (scene.proxy.client(), ReadyAction::new(KEY, scene.receiver.clone()));
    scene.proxy.intercept(|r| if r.is_write() { Fault::refuse(403) } else { Fault::pass() });
    assert!(action.run(&client, &db_0(&scene).await).await.is_err());
    scene.proxy.intercept(|_| Fault::pass());
    scene.namespace.pod("db-0").hold_unready().await.unwrap();
    assert_eq!(action.run(&client, &db_0(&scene).await).await.unwrap(), None);
    assert_eq!(scene.receiver.started_count(), 0);

    scene.namespace.pod("db-0").release().await.unwrap();
    assert_eq!(action.run(&client, &db_0(&scene).await).await.unwrap().unwrap().error, None);
    assert_eq!((scene.receiver.started_count(), scene.receiver.polls()), (1, 1));
}

#[tokio::test]
async fn an_interrupted_ready_action_is_no_success_and_is_not_repeated() {
    let scene = Scene::new(1).await;
    let (client, pod) = (scene.proxy.client(), db_0(&scene).await);
    let action = ReadyAction::new(KEY, scene.receiver.blocking_executor());
    scene.receiver.hold(&["db-0"]);
    tokio::select! {
        verdict = action.run(&client, &pod) => panic!("it ended with {verdict:?}"),
        () = scene.receiver.until_started(1) => {}
    }
    assert_eq!(action.verdict(&db_0(&scene).await).unwrap(), None);
    let verdict = action.timeout(Duration::from_secs(1)).run(&client, &pod).await.unwrap();
    assert_eq!(verdict.unwrap().error.as_deref(), Some("its end was not seen"));
    assert_eq!(scene.receiver.started_count(), 1);
}

#[tokio::test]
async fn a_check_needs_only_the_status_and_work_the_whole_answer() {
    let scene = Scene::new(1).await;
    let (client, pod) = (scene.proxy.client(), db_0(&scene).await);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let probe = probe(json!({"httpGet": {"port": listener.local_addr().unwrap().port()}})).unwrap();
    let break_off = async || {
        let mut stream = listener.accept().await.unwrap().0;
        assert_ne!(stream.read(&mut [0; 1024]).await.unwrap(), 0);
        let head = "HTTP/1.1 200 OK\r\ncontent-length: 9999999\r\n\r\n".to_owned();
        drop(stream.write_all((head + &"x".repeat(2 << 20)).as_bytes()).await);
    };
    tokio::join!(probe.check(&client, &pod), break_off()).0.unwrap();
    let action = ReadyAction::new(KEY, probe);
    let verdict = tokio::join!(action.run(&client, &pod), break_off()).0.unwrap().unwrap();
    assert!(verdict.error.unwrap().contains("the connection broke"));
}

struct Jammed(Receiver);

#[async_trait]
impl PodExecutor for Jammed {
    async fn start(&self, _: &Pod, _: &Attempt) -> kube_tasks::Result<Outcome> {
        Ok(Outcome::Stuck(Handle::new("work"), "no room".to_owned()))
    }

    async fn cancel(&self, _: &Pod, _: &Attempt, work: &Handle) -> kube_tasks::Result<Outcome> {
        self.0.record("cancel");
        Ok(Outcome::Running(work.clone()))
    }
}

#[tokio::test]
async fn an_overdue_ready_action_is_told_to_stop_and_says_what_held_it() {
    let scene = Scene::new(1).await;
    let action = ReadyAction::new(KEY, Jammed(scene.receiver.clone()));
    let (action, pod) = (action.timeout(Duration::from_millis(100)), db_0(&scene).await);
    let error = action.run(&scene.proxy.client(), &pod).await.unwrap().unwrap().error.unwrap();
    assert!(error.ends_with("may still be running: no room"), "{error}");
    assert_eq!(scene.receiver.started(), ["cancel"]);
}

/// Its start goes unanswered, and the work is found afterwards only if it `arrived`.
struct Unanswered {
    arrived: bool,
}

#[async_trait]
impl PodExecutor for Unanswered {
    async fn start(&self, _: &Pod, _: &Attempt) -> kube_tasks::Result<Outcome> {
        Err(Error::unknown("no reply"))
    }

    async fn recover(&self, _: &Pod, _: &Attempt) -> kube_tasks::Result<Outcome> {
        Ok(if self.arrived { Outcome::Succeeded } else { Outcome::Unknown("no trace".to_owned()) })
    }
}

#[tokio::test]
async fn a_ready_action_looks_up_work_whose_start_was_not_answered() {
    for (arrived, error) in [(true, None), (false, Some("no reply"))] {
        let scene = Scene::new(1).await;
        let (action, pod) = (ReadyAction::new(KEY, Unanswered { arrived }), db_0(&scene).await);
        let verdict = action.run(&scene.proxy.client(), &pod).await.unwrap().unwrap();
        assert_eq!(verdict.error.as_deref(), error);
    }
}

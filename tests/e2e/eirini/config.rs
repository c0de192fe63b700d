//! The configuration file, and the certificates.

use super::scene::Scene;

#[tokio::test]
async fn a_malformed_file_names_its_key() {
    let scene = Scene::new().await;
    for (settings, named) in [
        ("ttl_seconds: soon", ": ttl_seconds: "),
        ("ttl_seconds: -1", ": ttl_seconds: "),
        ("completion_callback_retry_limit: [1]", ": completion_callback_retry_limit: "),
        ("completion_callback_timeout_seconds: 0", ": completion_callback_timeout_seconds: "),
        ("cc_tls_disabled: maybe", ": cc_tls_disabled: "),
        ("leaderelectionid: {a: b}", ": leaderelectionid: "),
        ("ttl_seconds: 1\nttl_seconds: 2", "ttl_seconds"),
        ("ttl_seconds 1", "line 3"),
    ] {
        let reporter = scene.spawn(&mut scene.command(settings));
        assert_eq!(reporter.wait().await.unwrap().code(), Some(1), "{settings}");
        let log = reporter.log().unwrap();
        assert!(log.lines().next().unwrap().contains(named), "{settings}: {log}");
    }
}

#[tokio::test]
async fn empty_and_unknown_keys_are_tolerated_as_upstream_does() {
    let scene = Scene::new().await;
    let reporter = scene.reporter(
        "ttl_seconds:\r\ncompletion_callback_retry_limit: 0\nleaderelectionid: ''\n\
         leaderelectionnamespace: eirini\nttlSeconds: 3600",
    );
    let mut statuses = vec![500];
    scene.receiver.answer(move |_| statuses.pop().or(Some(200)));
    scene.task("a").finish(0).await.gone().await;
    assert!(reporter.log().unwrap().contains("unknown key ttlSeconds"));
}

#[tokio::test]
async fn a_missing_certificate_stops_the_start() {
    let scene = Scene::new().await;
    let dir = scene.new_path();
    let reporter = scene.spawn(scene.command("").env("CC_CERTS_DIR", &dir));
    assert_eq!(reporter.wait().await.unwrap().code(), Some(1));
    assert!(reporter.log().unwrap().contains(dir.join("tls.ca").to_str().unwrap()));
}

use std::time::Duration;

use anyhow::Result;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use kube_tasks_testkit::{Verb, Watches, eventually};
use serde_json::json;

use crate::faults::{Fixture, create};

type Events = BoxStream<'static, kube::Result<WatchEvent<ConfigMap>>>;

async fn watch(api: &Api<ConfigMap>) -> Result<Events> {
    let params =
        WatchParams::default().fields("metadata.name!=kube-root-ca.crt").disable_bookmarks();
    Ok(api.watch(&params, "0").await?.boxed())
}

async fn next(events: &mut Events) -> Result<String> {
    Ok(match tokio::time::timeout(Duration::from_secs(60), events.next()).await?.transpose()? {
        Some(WatchEvent::Added(object) | WatchEvent::Modified(object)) => object.name_any(),
        Some(WatchEvent::Error(status)) => status.code.to_string(),
        other => format!("{other:?}"),
    })
}

async fn intercepted(watches: &Watches, count: usize) -> Result<()> {
    Ok(eventually("events to reach the proxy", || async {
        (watches.intercepted() == count).then_some(())
    })
    .await?)
}

#[tokio::test]
async fn events_stream_through_while_another_resource_is_held() -> Result<()> {
    let Fixture { proxy, direct, proxied, .. } = Fixture::new().await?;
    proxy.watches_of("pods").hold();
    let mut events = watch(&proxied).await?;
    create(&direct, "a").await?;
    assert_eq!(next(&mut events).await?, "a");

    let spans_many_chunks = Patch::Merge(json!({"data": {"k": "v".repeat(500_000)}}));
    direct.patch("a", &PatchParams::default(), &spans_many_chunks).await?;
    assert_eq!(next(&mut events).await?, "a");
    assert_eq!(proxy.requests()[0].verb, Verb::Watch);
    Ok(())
}

#[tokio::test]
async fn held_events_arrive_in_order_on_release() -> Result<()> {
    let Fixture { proxy, direct, proxied, .. } = Fixture::new().await?;
    let mut events = watch(&proxied).await?;
    let watches = proxy.watches_of("configmaps");
    watches.hold();
    create(&direct, "a").await?;
    create(&direct, "b").await?;
    intercepted(&watches, 2).await?;
    // A round trip through the proxy, in which a leaked event would have arrived.
    proxied.get("b").await?;
    assert!(events.next().now_or_never().is_none());

    watches.release();
    assert_eq!([next(&mut events).await?, next(&mut events).await?], ["a", "b"]);
    Ok(())
}

#[tokio::test]
async fn dropped_events_never_arrive() -> Result<()> {
    let Fixture { proxy, direct, proxied, .. } = Fixture::new().await?;
    let mut events = watch(&proxied).await?;
    proxy.watches().drop_events();
    create(&direct, "a").await?;
    intercepted(&proxy.watches(), 1).await?;
    proxy.watches().release();
    create(&direct, "b").await?;
    assert_eq!(next(&mut events).await?, "b");
    Ok(())
}

#[tokio::test]
async fn expiry_ends_only_the_open_watches() -> Result<()> {
    let Fixture { proxy, direct, proxied, .. } = Fixture::new().await?;
    let mut events = watch(&proxied).await?;
    proxy.watches().hold();
    create(&direct, "a").await?;
    intercepted(&proxy.watches(), 1).await?;
    proxy.watches().expire();
    proxy.watches().release();
    assert_eq!([next(&mut events).await?, next(&mut events).await?], ["410", "None"]);
    assert_eq!(next(&mut watch(&proxied).await?).await?, "a");
    Ok(())
}

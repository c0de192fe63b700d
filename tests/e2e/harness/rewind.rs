use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http_body_util::BodyExt;
use hyper::Request;
use hyper::body::Bytes;
use kube::Client;
use kube::client::Body;
use kube_tasks_testkit::Proxy;

const FIELD: &str = r#""resourceVersion":""#;
/// Put in front of each version, which makes it far higher.
const LEAD: &str = "987654321";

/// A client for which resourceVersions go backwards once, as they do when etcd is restored.
pub struct Rewind {
    pub client: Client,
    rewound: Arc<AtomicBool>,
}

impl Rewind {
    pub fn behind(proxy: &Proxy) -> Self {
        let (inner, rewound) = (proxy.client(), Arc::new(AtomicBool::new(false)));
        let flag = rewound.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let (inner, is_early) = (inner.clone(), !flag.load(Ordering::SeqCst));
            let edit = move |text: &[u8], from: &str, to: &str| {
                let text = String::from_utf8_lossy(text);
                if is_early { text.replace(from, to) } else { text.into_owned() }
            };
            async move {
                let (mut head, body) = request.into_parts();
                head.uri = edit(head.uri.to_string().as_bytes(), LEAD, "").parse().unwrap();
                let body = edit(&body.collect_bytes().await?, LEAD, "").into_bytes();
                let reply = inner.send(Request::from_parts(head, body.into())).await?;
                let raise =
                    move |data: Bytes| Bytes::from(edit(&data, FIELD, &[FIELD, LEAD].concat()));
                Ok::<_, kube::Error>(reply.map(|body| body.map_frame(move |it| it.map_data(raise))))
            }
        });
        Self { client: Client::new(service, "default"), rewound }
    }

    /// Versions drop, and the watches that are open end.
    pub fn now(&self, proxy: &Proxy) {
        self.rewound.store(true, Ordering::SeqCst);
        proxy.watches().expire();
    }
}

use super::server::{Reply, Server, reply};
use crate::http::{PodHttp, Tls};

#[tokio::test]
async fn no_debug_or_error_text_shows_a_secret() {
    let echo = r#""bad token SECRET-token, bad key SECRET-header""#;
    let server = Server::start([reply(401, echo), Reply::Cut("")]).await;
    let builder = PodHttp::builder().port("admin").bearer_token("SECRET-token");
    let (http, pod) = (builder.clone().build().unwrap(), server.pod());
    let request = || {
        let request = http.post(&pod, "/").header("x-key", "SECRET-header");
        request.query("key", "SECRET-query").body("SECRET-body")
    };
    let response = request().send().await.unwrap();
    let refused = response.clone().error_for_status().unwrap_err();
    assert!(refused.to_string().ends_with(r#""bad token ***, bad key ***"”"#), "{refused}");

    super::install_provider();
    let tls = Tls::insecure().identity("-----BEGIN SECRET", "-----BEGIN SECRET");
    let errors = [
        refused,
        response.json::<u32>().unwrap_err(),
        request().send().await.unwrap_err(),
        request().header("x-key", "SECRET\n").send().await.unwrap_err(),
        request().header("x-key: SECRET", "").send().await.unwrap_err(),
        builder.clone().tls(tls.clone()).build().unwrap_err(),
        builder.clone().tls(Tls::with_ca("-----BEGIN SECRET")).build().unwrap_err(),
    ];
    let shown = format!("{:?}", (builder.tls(tls), &http, request(), response, errors));
    let as_bytes = format!("{:?}", b"SECRET");
    assert!(!shown.contains("SECRET") && !shown.contains(as_bytes.trim_matches(['[', ']'])));
}

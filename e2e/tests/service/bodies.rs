//! Compressed bodies, forms, uploads and repeated values.

use std::io::Write;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
use harness::{Fault, Result, Scenario, Service, Verdict, json};

use crate::client::{Wire, get, open, post, rest, send};
use crate::{assert_has, finding};

const JSON: &[u8] = br#"{"n":1}"#;
const FORM: &str = "content-type: application/x-www-form-urlencoded";

fn compressed(coding: &str, plain: &[u8]) -> Vec<u8> {
    let (mut bytes, level) = (Vec::new(), Compression::fast());
    match coding {
        "gzip" => GzEncoder::new(&mut bytes, level).write_all(plain),
        "deflate" => ZlibEncoder::new(&mut bytes, level).write_all(plain),
        _ => DeflateEncoder::new(&mut bytes, level).write_all(plain),
    }
    .expect("a vector takes it");
    bytes
}

async fn upload(service: &Service, header: &str, body: &[u8]) -> Result<Wire> {
    let head = format!(
        "POST / HTTP/1.1\r\nconnection: close\r\n{header}\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    Ok(rest(open(service, [head.as_bytes(), body].concat()).await?).await?)
}

#[harness::e2e]
#[case::gzip("GZIP", compressed("gzip", JSON))]
#[case::deflate("deflate", compressed("deflate", JSON))]
#[case::bare_deflate("deflate", compressed("bare", JSON))]
#[case::twice("deflate, identity, gzip", compressed("gzip", &compressed("deflate", JSON)))]
#[case::brotli("br", [b"\x0b\x03\x80", JSON, b"\x03"].concat())]
#[case::zstd("zstd", [b"\x28\xb5\x2f\xfd\x20\x07\x39\0\0", JSON].concat())]
async fn a_compressed_body_is_matched_and_read_decoded(
    s: Scenario,
    #[case] coding: &str,
    #[case] body: Vec<u8>,
) -> Result {
    let service = s.service().await?;
    let route = service.on("POST", "/").with_json(json!({ "n": 1 }));

    assert_eq!(
        upload(&service, &format!("content-encoding: {coding}"), &body).await?.status(),
        200
    );

    let request = &route.requests()?[0];
    assert_eq!(
        (request.body(), request.decoded_body(), request.json()?),
        (&body[..], JSON, json!({ "n": 1 }))
    );
    assert_eq!(s.finish().await?.stable()["fixtures"][0]["requests"][0]["body"], json!({ "n": 1 }));
    Ok(())
}

#[harness::e2e]
async fn the_evidence_has_every_body_decoded(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("POST", "/");

    upload(&service, "content-encoding: gzip", &compressed("gzip", JSON)).await?;

    assert_eq!(service.finish().await.details()["requests"][0]["body"], r#"{"n":1}"#);
    assert_eq!(s.finish().await?.stable()["fixtures"][0]["requests"][0]["body"], json!({ "n": 1 }));
    Ok(())
}

#[harness::e2e]
async fn the_digest_of_an_upload_leaves_out_its_boundary(s: Scenario) -> Result {
    let service = s.service().await?;
    service.on("POST", "/");

    for (boundary, byte) in [("b1", 0xff), ("b22", 0xff), ("b1", 0xfe)] {
        let mark = format!("--{boundary}");
        let header = format!("content-type: multipart/form-data; boundary={boundary}");
        upload(&service, &header, &[mark.as_bytes(), &[byte], mark.as_bytes()].concat()).await?;
    }

    let evidence = s.finish().await?;
    let [a, b, c] = [0, 1, 2].map(|index| &evidence.stable()["fixtures"][0]["requests"][index]);
    assert!(a == b && a != c, "{evidence}");
    Ok(())
}

#[harness::e2e]
#[case::past_the_limit("gzip", compressed("gzip", &[0; 1001]), 413, "oversized-request", "more than 1000 bytes")]
#[case::corrupt("gzip", JSON.into(), 400, "malformed-request", "it is not gzip")]
#[case::cut_short("gzip", compressed("gzip", JSON)[..15].into(), 400, "malformed-request", "it is not gzip")]
#[case::unknown("compress", vec![1], 404, "unexpected-request", "still in the coding `compress`")]
async fn one_that_cannot_be_decoded_fails_the_test(
    s: Scenario,
    #[case] coding: &str,
    #[case] body: Vec<u8>,
    #[case] status: u16,
    #[case] reason: &str,
    #[case] said: &str,
) -> Result {
    let service = s.service().await?.body_limit(1000);
    service.on("POST", "/").with_json(json!({})).optional();

    assert_eq!(
        upload(&service, &format!("content-encoding: {coding}"), &body).await?.status(),
        status
    );

    let report = service.finish().await;
    assert_eq!(report.reasons(), [reason]);
    assert_has(&report.to_string(), &[said]);
    Ok(())
}

#[harness::e2e]
async fn different_binary_uploads_differ_in_the_full_evidence(
    s: Scenario,
    #[values(10, 100_000)] size: usize,
) -> Result {
    let service = s.service().await?;
    service.on("POST", "/");

    for last in [0xfe, 0xff, 0xfe] {
        upload(&service, "accept: */*", &[vec![0xff; size], vec![last]].concat()).await?;
    }

    let report = service.finish().await;
    let [a, b, c] = [0, 1, 2].map(|index| &report.details()["requests"][index]["digest"]);
    assert!(a.is_string() && a != b && a == c, "{a} {b} {c}");
    Ok(())
}

#[harness::e2e]
async fn forms_and_repeated_values_are_matched_and_read(s: Scenario) -> Result {
    let service = s.service().await?;
    let form = service.on("POST", "/").with_form("tag", "b c").with_form("tag", "a");
    let query = service.on("GET", "/").with_query_all("id", ["1", "2"]);

    send(&service, "POST /", &[FORM], "tag=a&tag=b+c&x=%C3%A9").await?;
    get(&service, "/?id=1&x&id=2").await?;
    get(&service, "/?id=2&id=1").await?;
    send(&service, "POST /", &[FORM], "tag=d").await?;
    post(&service, "/", "tag=b+c").await?;

    let (form, query) = (&form.requests()?[0], &query.requests()?[0]);
    assert_eq!(
        (form.form_all("tag")?, form.form("x")?),
        (vec!["a".into(), "b c".into()], Some("é".into()))
    );
    assert_eq!(query.query_all("id"), ["1", "2"]);
    e2e::assert_says(query.form("id").unwrap_err(), "is not a form");
    let said = [
        "and the request has 2, 1",
        "the field tag=b c, and the request has d",
        "its Content-Type is missing",
    ];
    assert_has(&finding(&service, Verdict::Violated, "unexpected-request").await, &said);
    Ok(())
}

#[cfg(feature = "programs")]
#[harness::e2e(requires = "curl")]
async fn the_parts_of_an_upload_are_matched_and_read(s: Scenario) -> Result {
    let (service, picture) = (s.service().await?, b"\x89PNG\r\n--\0");
    let route = service.on("POST", "/").with_form("title", "cat").with_part("photo", picture);
    let curl =
        s.command("curl").args(["-s", "-F", "title=cat", "-F", "photo=@a.png", &service.url()]);

    for contents in [&picture[..], b"other"] {
        s.write("a.png", contents)?;
        curl.clone().run().await?;
    }

    let parts = route.requests()?[0].parts()?;
    let seen = parts.iter().map(|it| (it.name(), it.file_name(), it.media_type(), it.body()));
    assert_eq!(
        Vec::from_iter(seen),
        [("title", None, None, &b"cat"[..]), ("photo", Some("a.png"), Some("image/png"), picture)]
    );
    assert_has(
        &finding(&service, Verdict::Violated, "unexpected-request").await,
        &[r#"`photo` with "other""#],
    );
    Ok(())
}

#[harness::e2e]
async fn an_upload_that_breaks_off_has_no_parts(s: Scenario) -> Result {
    let service = s.service().await?;
    let route = service.on("POST", "/");
    let body = b"--x\r\ncontent-disposition: form-data; name=\"a\"\r\n\r\n1";

    upload(&service, "content-type: multipart/form-data; boundary=x", body).await?;

    e2e::assert_says(route.requests()?[0].parts().unwrap_err(), "is not multipart");
    Ok(())
}

#[harness::e2e]
async fn a_closure_chooses_the_request_that_meets_a_fault(s: Scenario) -> Result {
    let service = s.service().await?;
    let refund = service.on("POST", "/pay").matching("a refund", |it| it.text().contains("refund"));
    refund.fault(Fault::DropReply);

    assert_eq!(post(&service, "/pay", "charge").await?.status(), 404);
    assert_eq!(post(&service, "/pay", "refund").await?.text(), "");

    assert_has(
        &finding(&service, Verdict::Violated, "unexpected-request").await,
        &["it wants `a refund`"],
    );
    Ok(())
}

//! The worker and the service.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use bench::{median, row};
use harness::{Result, Scenario, json};
use wiremock::matchers::{method, path};
use wiremock::{Mock, MockServer, ResponseTemplate};

#[harness::e2e(timeout = "5m")]
async fn worker_frames(s: Scenario) -> Result {
    const FRAMES: usize = 100_000;
    let worker = s.worker();
    worker.on("ping").reply("pong").times(FRAMES);
    let requests = (0..FRAMES)
        .map(|id| format!("{}\n", json!({ "jsonrpc": "2.0", "id": id, "method": "ping" })));
    s.write("requests", requests.collect::<String>())?;
    let began = Instant::now();
    let output =
        s.command("sh").args(["-c", r#""$0" < requests | wc -l"#]).arg(worker.path()).run().await?;
    let time = began.elapsed();
    assert_eq!(output.stdout().trim(), FRAMES.to_string());
    let memory = fixtures::peak_memory() >> 20;
    println!(
        "| 100,000 requests and replies through a worker (peak memory {memory} MiB) | {time:.2?} | | | bounded memory |"
    );
    Ok(())
}

/// The time for each of many requests, from four clients that keep their connections.
fn per_request(url: &str) -> Duration {
    const REQUESTS: u32 = 1000;
    let client = || {
        let mut connection =
            BufReader::new(TcpStream::connect(url.trim_start_matches("http://")).unwrap());
        for _ in 0..REQUESTS {
            connection
                .get_mut()
                .write_all(b"GET /ping HTTP/1.1\r\nHost: localhost\r\n\r\n")
                .unwrap();
            connection
                .by_ref()
                .lines()
                .find(|line| line.as_ref().unwrap().is_empty())
                .unwrap()
                .unwrap();
            let mut body = [0; 4];
            connection.read_exact(&mut body).unwrap();
            assert_eq!(&body, b"pong");
        }
    };
    let began = Instant::now();
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(client))));
    began.elapsed() / (4 * REQUESTS)
}

#[harness::e2e(timeout = "5m")]
async fn service(s: Scenario) -> Result {
    let ([mut ours, mut theirs], [mut our_start, mut their_start]) =
        <[[Vec<_>; 2]; 2]>::default().into();
    for _ in 0..7 {
        let began = Instant::now();
        let service = s.service().await?;
        service.on("GET", "/ping").reply(200, "pong");
        our_start.push(began.elapsed());
        ours.push(per_request(&service.url()));

        let began = Instant::now();
        let server = MockServer::builder().start().await;
        let pong = ResponseTemplate::new(200).set_body_string("pong");
        Mock::given(method("GET")).and(path("/ping")).respond_with(pong).mount(&server).await;
        their_start.push(began.elapsed());
        theirs.push(per_request(&server.uri()));
    }
    row("starting a test's first service", our_start[0], "wiremock", their_start[0], "at most 1");
    row("starting another", median(our_start), "wiremock", median(their_start), "at most 1");
    let (ours, theirs) = (median(ours), median(theirs));
    let work = format!(
        "a request ({:.0} a second, against {:.0})",
        1.0 / ours.as_secs_f64(),
        1.0 / theirs.as_secs_f64()
    );
    row(&work, ours, "wiremock", theirs, "at most 1");
    Ok(())
}

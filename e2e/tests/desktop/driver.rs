//! A fake remote desktop driver, and the stubbed runner that deploys it.

use std::collections::HashSet;
use std::future::ready;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use harness::{
    Command, Gate, Request, Response, Result, Route, RpcResult, Scenario, Service, StubRule,
    ToolResult, Value, json,
};
use sha2::{Digest, Sha256};

const TOKEN: &str = "desk-6a0f3e92c1";
const STDOUT_LIMIT: usize = 1 << 20;

/// The driver's state. A test sets what it needs before it runs the client.
#[derive(Default)]
pub struct Desk {
    pub unready_polls: usize,
    pub unready_after_reset: usize,
    pub broken: bool,
    pub blank_frames: usize,
    pub frame: Vec<u8>,
    pub busy_calls: usize,
    /// `state.get` waits for it before it reads the state.
    pub hook: Option<Gate>,
    /// The input that has been applied, which is the app's state.
    pub input: Vec<String>,
    applied: HashSet<Value>,
    /// Where in the input the recording began.
    recording: Option<usize>,
}

type Shared = Arc<Mutex<Desk>>;

pub struct Driver {
    s: Scenario,
    desk: Shared,
    pub home: PathBuf,
    pub service: Service,
    pub ready: Route,
    pub screenshot: Route<ToolResult>,
    pub click: Route<ToolResult>,
    pub files: Route,
    pub deploy: StubRule,
    pub teardown: StubRule,
}

impl Driver {
    pub async fn start(s: &Scenario) -> Result<Self> {
        let (service, home) = (s.service().await?, s.dir().join("remote"));
        let desk = Arc::new(Mutex::new(Desk { frame: b"pixels".into(), ..Desk::default() }));
        s.write("remote/bin/whereami", "#!/bin/sh\necho remote\n")?;
        s.redact_field("request_id");
        let route = |method, path| service.on(method, path).bearer(TOKEN).optional();
        let method = |name| service.on_rpc("/app", name).bearer(TOKEN).optional();
        let mcp = service.mcp("/tools").bearer(TOKEN);

        let card = json!({ "mcp": "/tools", "rpc": "/app" });
        service.on("GET", "/.well-known/driver.json").optional().reply(200, card);
        let readiness = route("GET", "/ready").handle(with(&desk, |desk, _| {
            Ok(match count_down(&mut desk.unready_polls) {
                true => Response::new(503, "starting"),
                false if desk.broken => Response::new(500, "no display"),
                false => Response::new(200, "ready"),
            })
        }));

        let screenshot = mcp.on("screenshot").optional().polled().handle(with(&desk, |desk, _| {
            let is_blank = count_down(&mut desk.blank_frames);
            Ok(ToolResult::image(if is_blank { &[0; 6][..] } else { &desk.frame }, "image/png"))
        }));
        let click = mcp.on("click").optional().handle(with(&desk, apply));
        mcp.on("type").optional().handle(with(&desk, apply));

        route("POST", "/recording/start").handle(with(&desk, |desk, _| {
            desk.recording = Some(desk.input.len());
            Ok(Response::new(200, ""))
        }));
        let scenario = s.clone();
        route("POST", "/recording/stop").handle(with(&desk, move |desk, _| stop(&scenario, desk)));

        let shared = desk.clone();
        method("state.get").polled().handle(move |_| state(shared.clone()));
        method("state.reset").handle(with(&desk, |desk, _| {
            (desk.input, desk.unready_polls) = (Vec::new(), desk.unready_after_reset);
            Ok(RpcResult::ok(true))
        }));

        let root = home.clone();
        let files = route("GET", "/files/{*path}").handle(move |request| {
            let path = request.capture("path").filter(|path| !path.contains(".."));
            let file = path.and_then(|path| std::fs::read(root.join(format!("./{path}"))).ok());
            ready(Ok(file.map_or(Response::new(404, "no file"), |file| Response::new(200, file))))
        });
        let path = format!("{}/bin:/usr/bin:/bin", home.display());
        let shell = s.command("/bin/sh").current_dir(&home).env("HOME", &home).env("PATH", path);
        route("POST", "/exec").handle(move |request| exec(shell.clone(), request));

        let runner = s.stub("runner")?;
        let deploy = runner.on(["deploy"]).times(1).stdout(format!("url={}\n", service.url()));
        let teardown = runner.on(["teardown"]).times(1);
        let (s, ready) = (s.clone(), readiness);
        Ok(Self { s, desk, home, service, ready, screenshot, click, files, deploy, teardown })
    }

    pub fn desk(&self) -> std::sync::MutexGuard<'_, Desk> {
        self.desk.lock().unwrap()
    }

    /// The client under test.
    pub fn client(&self, steps: &[&str]) -> Command {
        self.s.command(harness::bin!("desktop")).env("DESKTOP_TOKEN", TOKEN).args(steps)
    }
}

/// A handler that only needs the state.
fn with<A, F: Fn(&mut Desk, Request) -> Result<A>>(
    desk: &Shared,
    work: F,
) -> impl Fn(Request) -> std::future::Ready<Result<A>> + use<A, F> {
    let desk = desk.clone();
    move |request| ready(work(&mut desk.lock().unwrap(), request))
}

fn count_down(left: &mut usize) -> bool {
    std::mem::replace(left, left.saturating_sub(1)) > 0
}

/// Applies a click or some text, once for each request id.
fn apply(desk: &mut Desk, request: Request) -> Result<ToolResult> {
    let arguments = request.params();
    if desk.applied.insert(arguments.get("request_id").ok_or("no request id")?.clone()) {
        let click = || format!("({}, {})", arguments["x"], arguments["y"]);
        desk.input.push(arguments["text"].as_str().map_or_else(click, String::from));
    }
    Ok(ToolResult::text("done"))
}

/// Writes a segment for each piece of input, and answers with their manifest.
fn stop(s: &Scenario, desk: &mut Desk) -> Result<Response> {
    let began = desk.recording.take().ok_or("stopped a recording that never started")?;
    let mut segments = Vec::new();
    for (number, input) in desk.input[began..].iter().enumerate() {
        s.write(format!("remote/video/{number}"), input)?;
        let digest: String =
            Sha256::digest(input).iter().map(|byte| format!("{byte:02x}")).collect();
        segments.push(json!({ "path": format!("video/{number}"), "sha256": digest }));
    }
    Ok(Response::new(200, json!({ "segments": segments })))
}

async fn state(desk: Shared) -> Result<RpcResult> {
    if count_down(&mut desk.lock().unwrap().busy_calls) {
        return Ok(RpcResult::error(-32001, "busy"));
    }
    let hook = desk.lock().unwrap().hook.clone();
    if let Some(hook) = hook {
        hook.pass().await;
    }
    Ok(RpcResult::ok(desk.lock().unwrap().input.clone()))
}

async fn exec(shell: Command, request: Request) -> Result<Response> {
    let body = request.json()?;
    let output = shell.args(["-c", body["script"].as_str().ok_or("no script")?]).output().await?;
    let all = output.stdout_bytes();
    let stdout = String::from_utf8_lossy(&all[..all.len().min(STDOUT_LIMIT)]);
    let (code, cut) = (output.status().code(), all.len() > STDOUT_LIMIT);
    Ok(Response::new(200, json!({ "code": code, "stdout": stdout, "cut": cut })))
}

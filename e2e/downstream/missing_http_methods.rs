//! With the default features, each marked line must have one error, which names that feature.

use harness::{Result, Scenario};

#[harness::e2e]
async fn calls(s: Scenario) -> Result {
    let service = s.service().await?;
    let _ = service.mcp("/mcp"); // mcp
    let _ = service.serve_as("example.invalid"); // isolated
    let _ = service.ca_file(); // tls
    let _ = s.command("curl").envs(service.trust_env()); // tls
    let _ = s.command("curl").envs(service.proxy_env()); // tls
    let _ = service.proxy_for("example.invalid"); // tls
    let _ = service.certificate_until(std::time::UNIX_EPOCH); // tls
    let _ = service.on("POST", "/").with_part("file", "text"); // multipart
    let _ = service.requests()?[0].parts()?; // multipart
    Ok(())
}

//! Serving the files of a folder.

use harness::{Result, Scenario, Service};

use crate::client::{get, send};

async fn serving(s: &Scenario) -> Result<Service> {
    s.write("public/digits.txt", "0123456789")?;
    let service = s.service().await?;
    service.serve_folder("/files", "public");
    Ok(service)
}

#[harness::e2e]
#[case::whole(&[], 200, "0123456789", None)]
#[case::a_range(&["range: bytes=2-4"], 206, "234", Some("bytes 2-4/10"))]
#[case::the_end(&["range: bytes=-3"], 206, "789", Some("bytes 7-9/10"))]
#[case::past_the_end(&["range: bytes=10-"], 416, "", Some("bytes */10"))]
#[case::several(&["range: bytes=0-1,4-5"], 200, "0123456789", None)]
#[case::resumed(&["range: bytes=8-", "if-range: TAG"], 206, "89", Some("bytes 8-9/10"))]
#[case::resumed_after_a_change(&["range: bytes=8-", "if-range: \"old\""], 200, "0123456789", None)]
#[case::known(&["if-none-match: \"old\", W/TAG"], 304, "", None)]
#[case::known_by_its_date(&["if-modified-since: DATE"], 304, "", None)]
#[case::changed(&["if-match: \"old\""], 412, "", None)]
async fn ranges_and_conditions(
    s: Scenario,
    #[case] headers: &[&str],
    #[case] status: u16,
    #[case] body: &str,
    #[case] range: Option<&str>,
) -> Result {
    let service = serving(&s).await?;
    let head = send(&service, "HEAD /files/digits.txt", &[], "").await?;
    let [tag, date] = ["etag", "last-modified"].map(|name| head.header(name).unwrap_or_default());
    let headers =
        Vec::from_iter(headers.iter().map(|it| it.replace("TAG", &tag).replace("DATE", &date)));

    let wire = send(
        &service,
        "GET /files/digits.txt",
        &Vec::from_iter(headers.iter().map(String::as_str)),
        "",
    )
    .await?;

    assert_eq!(
        (wire.status(), &*wire.body(), wire.header("content-range").as_deref()),
        (status, body, range)
    );
    Ok(())
}

#[harness::e2e]
async fn nothing_outside_is_served_and_names_stay_text(s: Scenario) -> Result {
    let (service, secret) = (serving(&s).await?, s.write("secret", "hidden")?);
    std::os::unix::fs::symlink("../secret", s.dir().join("public/link"))?;
    s.write("public/d/<a> & \"b\"#?", "odd")?;

    for name in [
        "../secret",
        "%2e%2e%2fsecret",
        "link",
        "missing",
        "%00",
        &secret.display().to_string().replace(' ', "%20").replace(|it: char| !it.is_ascii(), "_"),
    ] {
        assert_eq!(get(&service, &format!("/files/{name}")).await?.status(), 404, "{name}");
    }
    assert_eq!(get(&service, "/files").await?.header("location").as_deref(), Some("/files/"));
    let link = "%3Ca%3E%20%26%20%22b%22%23%3F";
    e2e::assert_says(
        get(&service, "/files/d/").await?.body(),
        &format!("<a href=\"{link}\">&lt;a> &amp; \"b\"#?</a>"),
    );
    assert_eq!(get(&service, &format!("/files/d/{link}")).await?.body(), "odd");
    Ok(())
}

#[cfg(feature = "programs")]
#[harness::e2e(requires = "git")]
async fn git_clones_from_it(s: Scenario) -> Result {
    let commit = "git add .; git -c user.name=a -c user.email=a@example.com commit -qm next";
    let script = format!(
        "set -e; git init -q work; cd work; echo 1 > packed; {commit}; git gc -q; echo 2 > loose; {commit}; git update-server-info"
    );
    e2e::sh(&s, &script).run().await?;
    let service = s.https_service().await?;
    service.serve_folder("/repo.git", "work/.git");

    s.command("git")
        .args(["clone", &(service.url() + "/repo.git")])
        .envs(service.trust_env())
        .run()
        .await?;

    assert_eq!(s.read("repo/packed")? + &s.read("repo/loose")?, "1\n2\n");
    Ok(())
}

#[cfg(feature = "programs")]
#[harness::e2e(requires = "python3", timeout = "3m")]
async fn pip_installs_from_it(s: Scenario) -> Result {
    s.write("wheel/pad.py", "WIDTH = 4\n")?;
    s.write(
        "wheel/pad-1.0.dist-info/METADATA",
        "Metadata-Version: 2.1\nName: pad\nVersion: 1.0\n",
    )?;
    s.write(
        "wheel/pad-1.0.dist-info/WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    )?;
    s.write("wheel/pad-1.0.dist-info/RECORD", "")?;
    e2e::sh(&s, "mkdir -p index/pad; cd wheel; python3 -m zipfile -c ../index/pad/pad-1.0-py3-none-any.whl *").run().await?;
    let service = s.https_service().await?;
    service.serve_folder("/simple", "index");

    let pip = s.command("python3").args([
        "-m",
        "pip",
        "install",
        "--disable-pip-version-check",
        "--target=site",
        "pad",
    ]);
    let pip = pip
        .env("PIP_CONFIG_FILE", "/dev/null")
        .arg(format!("--index-url={}/simple", service.url()));
    pip.envs(service.trust_env()).run().await?;

    assert_eq!(s.read("site/pad.py")?, "WIDTH = 4\n");
    Ok(())
}

#[harness::e2e]
async fn a_files_tag_and_date_have_placeholders(s: Scenario) -> Result {
    let wire = get(&serving(&s).await?, "/files/digits.txt").await?;

    let shown =
        ["etag", "last-modified"].map(|name| s.normalize(wire.header(name).unwrap_or_default()));

    assert_eq!(shown, [r#""[etag]""#, "[date]"]);
    Ok(())
}

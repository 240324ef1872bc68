//! The system's files that say what names mean and whom to trust. The test's own are mounted over them.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use harness_base::lock;
use harness_sys::{self as sys, FileId};

use super::{NAME_SERVER, OWN_ADDRESS, SEARCH_DOMAIN, is_localhost};

const HOSTS: &str = "/etc/hosts";
const RESOLV_CONF: &str = "/etc/resolv.conf";
const NSSWITCH_CONF: &str = "/etc/nsswitch.conf";

/// What distributions call the loopback addresses, besides `localhost`.
pub(super) const LOOPBACK_NAMES: [&str; 3] =
    ["localhost.localdomain", "ip6-localhost", "ip6-loopback"];
const LOOPBACK_LINES: &str =
    "127.0.0.1 localhost localhost.localdomain\n::1 localhost ip6-localhost ip6-loopback\n";

/// The sockets of nscd, systemd-resolved and Avahi, which would look a name up on the machine's network.
const DAEMONS: [&str; 3] =
    ["/var/run/nscd/socket", "/run/systemd/resolve/io.systemd.Resolve", "/run/avahi-daemon/socket"];

/// Where Debian, Fedora, SUSE and Alpine keep their authorities.
const BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

pub(crate) struct Files {
    /// Has our files, each under the name of the one that it covers.
    folder: PathBuf,
    machine_names: Vec<String>,
    resolv_conf: Option<FileId>,
    has_authority: Mutex<bool>,
}

impl Files {
    pub(super) fn of(folder: &Path) -> io::Result<Self> {
        let (machine_names, has_authority) = (machine_names()?, Mutex::default());
        let resolv_conf = FileId::at(RESOLV_CONF);
        Ok(Self { folder: folder.into(), machine_names, resolv_conf, has_authority })
    }

    pub(super) fn install(self) -> io::Result<()> {
        if !exists(RESOLV_CONF) {
            sys::make_extensible(Path::new("/etc"))?;
            File::create(RESOLV_CONF)?;
        }
        let server = NAME_SERVER.ip();
        let settings = format!("nameserver {server}\nsearch {SEARCH_DOMAIN}\noptions ndots:0\n");
        self.cover(RESOLV_CONF.as_ref(), settings.as_bytes())?;
        // The name server knows these names too, so a machine that has no such file needs none.
        if exists(HOSTS) {
            let mut lines = LOOPBACK_LINES.to_owned();
            if !self.machine_names.is_empty() {
                lines += &format!("{OWN_ADDRESS} {}\n", self.machine_names.join(" "));
            }
            self.cover(HOSTS.as_ref(), lines.as_bytes())?;
        }
        if let Some(settings) = fs::read(NSSWITCH_CONF).ok().and_then(|it| with_plain_hosts(&it)) {
            self.cover(NSSWITCH_CONF.as_ref(), settings.as_bytes())?;
        }
        for socket in DAEMONS.into_iter().filter(|socket| exists(socket)) {
            sys::cover(socket.as_ref(), "/dev/null".as_ref())?;
        }
        Ok(())
    }

    /// The machine's full name, and its short one if that is another.
    pub(super) fn machine_names(&self) -> &[String] {
        &self.machine_names
    }

    /// Leaves the machine's name to the name server, since the test has a use of its own for it.
    pub(super) fn forget_machine(&self) -> io::Result<()> {
        self.write(HOSTS.as_ref(), LOOPBACK_LINES.as_bytes()).map(drop)
    }

    /// Whether resolvers still find our server. If the machine replaces a file, the mount on it is lost.
    pub(crate) fn lead_to_our_server(&self) -> bool {
        FileId::at(RESOLV_CONF) == self.resolv_conf
    }

    /// Adds the certificate in the file `authority` to each of the system's bundles. A test has only one.
    pub(crate) fn trust(&self, authority: &Path) -> io::Result<()> {
        let mut has_authority = lock(&self.has_authority);
        if *has_authority {
            return Ok(());
        }
        let (certificate, mut covered) = (fs::read(authority)?, Vec::new());
        for bundle in BUNDLES {
            if let Ok(bundle) = fs::canonicalize(bundle)
                && !covered.contains(&bundle)
            {
                let source = PathBuf::from(format!("bundle-{}.pem", covered.len()));
                let contents = [&fs::read(&bundle)?[..], b"\n", &certificate].concat();
                sys::cover(&bundle, &self.write(&source, &contents)?)?;
                covered.push(bundle);
            }
        }
        *has_authority = true;
        Ok(())
    }

    fn cover(&self, target: &Path, contents: &[u8]) -> io::Result<()> {
        let covered = self.write(target, contents).and_then(|ours| sys::cover(target, &ours));
        covered.map_err(|error| io::Error::other(format!("{}: {error}", target.display())))
    }

    /// Writes our file of the same name as `target`, so that any user can read it.
    fn write(&self, target: &Path, contents: &[u8]) -> io::Result<PathBuf> {
        let path = self.folder.join(target.file_name().unwrap_or_default());
        let mut file = File::create(&path)?;
        file.set_permissions(Permissions::from_mode(0o644))?;
        file.write_all(contents).map(|()| path)
    }
}

/// A link that leads nowhere counts.
fn exists(path: &str) -> bool {
    fs::symlink_metadata(path).is_ok()
}

fn machine_names() -> io::Result<Vec<String>> {
    let full = fs::read("/proc/sys/kernel/hostname")?;
    let full = String::from_utf8_lossy(&full).trim().to_ascii_lowercase();
    let short = full.split('.').next().unwrap_or_default().to_owned();
    let mut names = if full == short { vec![full] } else { vec![full, short] };
    names.retain(|name| !name.is_empty() && !is_localhost(name));
    Ok(names)
}

/// `nsswitch.conf` with only the hosts file and DNS for hosts, or `None` if it is like that already.
fn with_plain_hosts(settings: &[u8]) -> Option<String> {
    const PLAIN: &str = "hosts: files dns";
    let (mut changed, mut is_plain) = (format!("{PLAIN}\n"), None);
    for line in String::from_utf8_lossy(settings).lines() {
        if line.trim_start().starts_with("hosts") {
            is_plain =
                Some(is_plain != Some(false) && line.split_ascii_whitespace().eq(PLAIN.split(' ')));
        } else {
            changed += line;
            changed.push('\n');
        }
    }
    (is_plain != Some(true)).then_some(changed)
}

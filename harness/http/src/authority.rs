//! The test's own certificate authority. Its key is never written down.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use harness_base::{Error, Result, files};
use harness_core::scenario::Scenario;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use tokio_rustls::rustls::server::NoServerSessionStorage;
use tokio_rustls::rustls::{ServerConfig, crypto};

/// From 1970 to the last second of 9999, with which RFC 5280 says that a certificate has no end.
const FOR_EVER: Duration = Duration::from_secs(253_402_300_799);

/// What a service shows to its clients, for [`Service::certificate`](crate::Service::certificate).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Certificate {
    /// One that the test's authority has issued for the service's address, or for the host of a tunnel.
    /// It is valid at every date, so it suits a client on any clock.
    #[default]
    Valid,
    /// The same, but it expired in 1970.
    Expired,
    /// The same, but for the host `wrong-host.invalid`.
    WrongHost,
    /// The same, but from an authority that nobody trusts.
    Untrusted,
}

impl Certificate {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Valid => "valid",
            Self::Expired => "expired",
            Self::WrongHost => "wrong-host",
            Self::Untrusted => "untrusted",
        }
    }
}

pub(super) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub(super) file: PathBuf,
}

/// Valid at every date, since a clock may be set or skewed at any time, and not every client is on it.
fn parameters(name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let mut parameters = CertificateParams::new(Vec::from_iter(hosts.iter().map(|&it| it.into())))?;
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.not_before = UNIX_EPOCH.into();
    parameters.not_after = (UNIX_EPOCH + FOR_EVER).into();
    Ok(parameters)
}

/// With its certificate as PEM.
fn new_issuer(name: &str) -> Result<(Issuer<'static, KeyPair>, String)> {
    let (mut parameters, key) = (parameters(name, &[])?, KeyPair::generate()?);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let pem = parameters.self_signed(&key)?.pem();
    Ok((Issuer::new(parameters, key), pem))
}

impl Authority {
    /// All the services of a test have the same one.
    pub(super) fn of(scenario: &Scenario) -> Result<&Self, Error> {
        let make = || -> Result<Self> {
            let (issuer, pem) = new_issuer("harness test authority")?;
            let file = scenario.scratch().root().join("ca.pem");
            files::write_private(&file, pem.as_bytes())?;
            fs::set_permissions(&file, Permissions::from_mode(0o644))?;
            scenario.placeholders().path(&file, "ca-file");
            Ok(Self { issuer, file })
        };
        let failed = |why| Error::internal(format!("cannot make a certificate authority: {why}"));
        let known = scenario.extension::<OnceLock<Result<Self, Error>>>();
        known.get_or_init(|| make().map_err(failed)).as_ref().map_err(Error::clone)
    }

    /// For `host`, or else for the loopback addresses.
    pub(super) fn configure(
        &self,
        certificate: Certificate,
        until: Option<SystemTime>,
        host: Option<&str>,
    ) -> Result<Arc<ServerConfig>> {
        let hosts = match host {
            _ if certificate == Certificate::WrongHost => &["wrong-host.invalid"][..],
            Some(host) => &[host],
            None => &["localhost", "127.0.0.1", "::1"],
        };
        let (mut parameters, key) =
            (parameters("harness fake service", hosts)?, KeyPair::generate()?);
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;
        if let Some(end) = until.or((certificate == Certificate::Expired).then_some(UNIX_EPOCH)) {
            let earliest = UNIX_EPOCH + Duration::from_secs(1);
            parameters.not_after = end.clamp(earliest, UNIX_EPOCH + FOR_EVER).into();
        }
        let stranger =
            (certificate == Certificate::Untrusted).then(|| new_issuer("untrusted authority"));
        let stranger = stranger.transpose()?;
        let issued =
            parameters.signed_by(&key, stranger.as_ref().map_or(&self.issuer, |it| &it.0))?;
        #[allow(
            deprecated,
            reason = "it lacks post-quantum ciphers, and builds much faster than the other"
        )]
        let provider = crypto::ring::default_provider();
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![issued.into()], key.into())?;
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        if certificate != Certificate::Valid || until.is_some() {
            // A client that resumes a session is shown no certificate.
            config.session_storage = Arc::new(NoServerSessionStorage {});
        }
        Ok(config.into())
    }
}

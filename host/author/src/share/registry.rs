//! OCI registries, in the layout of the CNCF's Wasm artifacts: a config, and the component as the first layer.

use std::collections::BTreeMap;
use std::time::Duration;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use futures_util::StreamExt;
use oci_client::client::{
    Certificate, CertificateEncoding, ClientConfig, ClientProtocol, Config as Blob, ImageLayer,
};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::{OciDescriptor, OciManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::json;
use skillcell::{Config, Skill};

use super::package::{MAX_FILE_BYTES, Package, Role, digest_of};
use super::refusal;
use crate::{AuthorError, Result, at};

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const TITLE: &str = "org.opencontainers.image.title";
/// Each role's media type and title.
const LAYERS: [(Role, &str, &str); 3] = [
    (Role::Component, "application/wasm", "skill.wasm"),
    (Role::Manifest, "application/vnd.skillcell.manifest.v1+yaml", "skill.yaml"),
    (Role::Descriptor, "application/vnd.skillcell.descriptor.v1+protobuf", "descriptor.binpb"),
];

/// Reaches registries as the config says, with Docker's stored logins.
pub struct Registries<'a>(pub &'a Config);

/// One repository, and the way in.
pub(super) struct Repository {
    pub(super) client: Client,
    pub(super) reference: Reference,
    auth: RegistryAuth,
}

fn login(registry: &str) -> Result<RegistryAuth> {
    // Docker keeps its own hub's login under an old address.
    let server = if ["docker.io", "index.docker.io", "registry-1.docker.io"].contains(&registry) {
        "https://index.docker.io/v1/"
    } else {
        registry
    };
    match docker_credential::get_credential(server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(RegistryAuth::Basic(user, password)),
        Ok(DockerCredential::IdentityToken(token)) => {
            Ok(RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".into(), token))
        }
        // A helper fails for a registry that it has no login for.
        Err(CredentialRetrievalError::CredentialDecodingError) => {
            Err(refusal(format_args!("Docker's login for {registry} can't be read")))
        }
        Err(CredentialRetrievalError::HelperCommunicationError) => {
            Err(refusal(format_args!("Docker's credential helper for {registry} can't be run")))
        }
        Err(_) => Ok(RegistryAuth::Anonymous),
    }
}

/// Without a host, a reference would mean Docker's hub, and is far more likely a slip.
fn has_host(reference: &str) -> bool {
    reference
        .trim_start_matches("oci://")
        .split_once('/')
        .is_some_and(|(host, _)| host.contains(['.', ':']) || host == "localhost")
}

fn role_of(layer: &OciDescriptor) -> Option<Role> {
    let title =
        layer.annotations.as_ref().and_then(|annotations| annotations.get(TITLE)).map_or("", String::as_str);
    let by_type = LAYERS.iter().find(|(_, kind, _)| *kind == layer.media_type).map(|(role, ..)| *role);
    by_type.or(match title.rsplit('.').next() {
        _ if layer.media_type.ends_with("+wasm") => Some(Role::Component),
        Some("wasm") => Some(Role::Component),
        Some("yaml" | "yml") => Some(Role::Manifest),
        Some("binpb" | "pb" | "desc") => Some(Role::Descriptor),
        _ => None,
    })
}

impl Repository {
    pub(super) fn failure(&self, error: OciDistributionError) -> AuthorError {
        let is_denied =
            |code: &OciErrorCode| matches!(code, OciErrorCode::Unauthorized | OciErrorCode::Denied);
        let needs_login = match &error {
            OciDistributionError::UnauthorizedError { .. }
            | OciDistributionError::AuthenticationFailure(_) => true,
            OciDistributionError::ServerError { code, .. } => [401, 403].contains(code),
            OciDistributionError::RegistryError { envelope, .. } => {
                envelope.errors.iter().any(|error| is_denied(&error.code))
            }
            _ => false,
        };
        let advice = if needs_login {
            format!("; log in with `docker login {0}` or `oras login {0}`", self.reference.registry())
        } else {
            String::new()
        };
        refusal(format_args!("{}: {}{advice}", self.reference, skillcell::root_cause(&error)))
    }

    pub(super) fn tagged(&self, tag: String) -> Reference {
        Reference::with_tag(self.reference.registry().into(), self.reference.repository().into(), tag)
    }

    /// A manifest or an index, with the digest of its very bytes.
    pub(super) async fn manifest(&self, reference: &Reference) -> Result<(OciManifest, String)> {
        use oci_client::manifest::{
            IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
        };
        let kinds = [OCI_IMAGE_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE];
        let (bytes, _) = self
            .client
            .pull_manifest_raw(reference, &self.auth, &kinds)
            .await
            .map_err(|error| self.failure(error))?;
        let digest = digest_of(&bytes);
        if reference.digest().is_some_and(|wanted| wanted != digest) {
            return Err(refusal(format_args!(
                "{reference}: the registry sent a manifest with another digest"
            )));
        }
        Ok((
            serde_json::from_slice(&bytes)
                .map_err(|error| refusal(format_args!("{reference}: its manifest can't be read: {error}")))?,
            digest,
        ))
    }

    pub(super) async fn blob(&self, layer: &OciDescriptor, max_bytes: u64) -> Result<Vec<u8>> {
        let refuse =
            |reason: &str| refusal(format_args!("{}: the layer {} {reason}", self.reference, layer.digest));
        if layer.size as u64 > max_bytes {
            return Err(refuse(&format!("is over {} MiB", max_bytes >> 20)));
        }
        // By its digest alone, so that a layer's own `urls` lead nowhere.
        let mut stream = self
            .client
            .pull_blob_stream(&self.reference, &*layer.digest)
            .await
            .map_err(|error| self.failure(error))?
            .stream;
        let mut bytes = Vec::new();
        while bytes.len() as i64 <= layer.size
            && let Some(chunk) = stream.next().await
        {
            bytes.extend(
                chunk
                    .map_err(|error| refuse(&format!("does not match its digest, or broke off: {error}")))?,
            );
        }
        if digest_of(&bytes) == layer.digest { Ok(bytes) } else { Err(refuse("does not match its digest")) }
    }
}

impl Registries<'_> {
    fn open(&self, text: &str) -> Result<Repository> {
        let reference =
            text.trim_start_matches("oci://").parse::<Reference>().ok().filter(|_| has_host(text));
        let reference = reference.ok_or_else(|| {
            AuthorError::Usage(format!(
                "`{text}` is not a reference such as registry.example.com/team/skill:1.0.0"
            ))
        })?;
        let (registry, network) = (reference.resolve_registry(), &self.0.network);
        let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
        let is_loopback =
            host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback());
        let roots = network
            .ca_file
            .as_ref()
            .map(|file| std::fs::read(file).map_err(at(file)))
            .transpose()?
            .unwrap_or_default();
        let roots = super::cosign::pem_blocks(&roots)
            .map(|data| Certificate { encoding: CertificateEncoding::Der, data });
        let config = ClientConfig {
            protocol: if is_loopback || self.0.registry.plain_http.iter().any(|plain| plain == registry) {
                ClientProtocol::Http
            } else {
                ClientProtocol::Https
            },
            extra_root_certificates: roots.collect(),
            use_monolithic_push: true,
            connect_timeout: Some(Duration::from_secs(10)),
            read_timeout: Some(Duration::from_secs(120)),
            user_agent: concat!("skillcell/", env!("CARGO_PKG_VERSION")),
            https_proxy: network.proxy.clone(),
            http_proxy: network.proxy.clone(),
            no_proxy: Some(
                Vec::from_iter(network.no_proxy.iter().map(|host| host.trim_start_matches('*'))).join(","),
            ),
            ..ClientConfig::default()
        };
        Ok(Repository {
            client: Client::try_from(config).map_err(refusal)?,
            auth: login(registry)?,
            reference,
        })
    }

    /// Pushes a skill, under its version if the reference has no tag. Returns the whole reference and the digest.
    pub async fn push(&self, skill: &Skill, reference: &str) -> Result<(String, String)> {
        let (mut package, mut repository) = (Package::of_skill(skill)?, self.open(reference)?);
        if reference.contains('@') {
            return Err(AuthorError::Usage("a skill is pushed to a tag, and not to a digest".into()));
        } else if !reference.rsplit('/').next().is_some_and(|last| last.contains(':')) {
            repository.reference = repository.tagged(skill.version().replace('+', "_"));
        }
        let titled = |title: &str| Some(BTreeMap::from([(TITLE.to_owned(), title.to_owned())]));
        let layers = LAYERS.iter().filter_map(|(role, kind, title)| {
            Some(ImageLayer::new(package.files.remove(role)?, kind.to_string(), titled(title)))
        });
        let layers: Vec<_> = layers.collect();
        // It has no time in it, so that the same files always get the same digest.
        let config = json!({"architecture": "wasm", "os": "wasip2", "layerDigests": Vec::from_iter(layers.iter().map(ImageLayer::sha256_digest)),
            "component": {"imports": skill.imports().unwrap_or_default(), "exports": [], "target": null}, "created": "1970-01-01T00:00:00Z"});
        let config = Blob::new(config.to_string(), CONFIG_TYPE.into(), None);
        let mut manifest = oci_client::manifest::OciImageManifest::build(&layers, &config, None);
        manifest.media_type = Some(oci_client::manifest::OCI_IMAGE_MEDIA_TYPE.into());
        let Repository { client, reference, auth } = &repository;
        client
            .push(reference, &layers, config, auth, Some(manifest))
            .await
            .map_err(|error| repository.failure(error))?;
        Ok((reference.whole(), repository.manifest(reference).await?.1))
    }

    /// Fetches a skill from a path or a registry. With a public key in the config, it has to be signed.
    pub async fn fetch(&self, source: &str) -> Result<Package> {
        let (path, key) = (skillcell::expand_tilde(source.as_ref()), self.0.registry.public_key.as_deref());
        let is_path = path.exists() || source.starts_with(['.', '/', '~']) || !has_host(source);
        if is_path && key.is_some() {
            return Err(refusal(format_args!(
                "{source} has no signature, as it is not in a registry, and the config has `registry.public_key`"
            )));
        } else if is_path {
            return Package::from_path(&path);
        }
        let repository = self.open(source)?;
        let (OciManifest::Image(manifest), digest) = repository.manifest(&repository.reference).await? else {
            return Err(refusal(format_args!("{source} is an index of images, and no skill")));
        };
        if let Some(key) = key {
            super::cosign::verify(&repository, &digest, key).await?;
        }
        let mut files = BTreeMap::new();
        for (role, layer) in manifest.layers.iter().filter_map(|layer| Some((role_of(layer)?, layer))) {
            if files.insert(role, repository.blob(layer, MAX_FILE_BYTES).await?).is_some() {
                return Err(refusal(format_args!("{source} has more than one component or manifest")));
            }
        }
        Ok(Package {
            files,
            source: format!("{}/{}", repository.reference.registry(), repository.reference.repository()),
            digest,
        })
    }
}

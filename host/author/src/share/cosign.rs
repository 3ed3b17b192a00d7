//! Checking cosign's signatures against a public key: Sigstore bundles, and the older `.sig` tags.

use std::path::Path;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, ParsedPublicKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use oci_client::manifest::{OciDescriptor, OciManifest};
use serde_json::Value;

use super::refusal;
use super::registry::Repository;
use crate::{Result, at};

const MAX_SIGNATURES: usize = 50;
const MAX_SIGNATURE_BYTES: u64 = 1 << 20;
const SIGNATURE: &str = "dev.cosignproject.cosign/signature";

pub(super) fn pem_blocks(text: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    pem::parse_many(text).unwrap_or_default().into_iter().map(pem::Pem::into_contents)
}

/// Whether `key` has signed something in `blob` that names `digest`.
fn vouches(key: &ParsedPublicKey, layer: &OciDescriptor, blob: &[u8], digest: &str) -> Option<bool> {
    let decoded = |text: Option<&str>| BASE64_STANDARD.decode(text?).ok();
    let json: Value = serde_json::from_slice(blob).ok()?;
    if let Some(signature) = layer.annotations.as_ref().and_then(|annotations| annotations.get(SIGNATURE)) {
        return Some(
            json["critical"]["image"]["docker-manifest-digest"] == digest
                && key.verify_sig(blob, &decoded(Some(signature))?).is_ok(),
        );
    }
    let envelope = &json["dsseEnvelope"];
    let (kind, payload) = (envelope["payloadType"].as_str()?, decoded(envelope["payload"].as_str())?);
    let statement: Value = serde_json::from_slice(&payload).ok()?;
    let signed = [format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()).into_bytes(), payload].concat();
    let is_signed = envelope["signatures"]
        .as_array()?
        .iter()
        .filter_map(|entry| decoded(entry["sig"].as_str()))
        .any(|signature| key.verify_sig(&signed, &signature).is_ok());
    let is_about_it = statement["subject"]
        .as_array()?
        .iter()
        .any(|subject| subject["digest"]["sha256"].as_str() == digest.strip_prefix("sha256:"));
    // An attestation has the same form, and may well say that the skill is bad.
    Some(is_signed && is_about_it && statement["predicateType"] == "https://sigstore.dev/cosign/sign/v1")
}

/// `key_file` may hold several keys, of which any one will do.
pub(super) async fn verify(repository: &Repository, digest: &str, key_file: &Path) -> Result<()> {
    let text = std::fs::read(key_file).map_err(at(key_file))?;
    let keys: Vec<_> =
        pem_blocks(&text).filter_map(|key| ParsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, key).ok()).collect();
    if keys.is_empty() {
        return Err(at(key_file)(
            "it holds no ECDSA P-256 public key, such as `cosign generate-key-pair` makes",
        ));
    }
    let (tag, by_digest) =
        (digest.replace(':', "-"), |digest: &str| repository.reference.clone_with_digest(digest.into()));
    // A registry with no list of referrers has them under a tag. Any of these places may be empty.
    let mut places = vec![repository.tagged(format!("{tag}.sig")), repository.tagged(tag)];
    let referrers = repository.client.pull_referrers(&by_digest(digest), None).await;
    places.extend(referrers.iter().flat_map(|index| &index.manifests).map(|entry| by_digest(&entry.digest)));
    let (mut seen, mut trouble) = (0, None);
    for _ in 0..MAX_SIGNATURES {
        let Some(place) = places.pop() else { break };
        let layers = match repository.manifest(&place).await {
            Ok((OciManifest::Image(manifest), _)) => manifest.layers,
            Ok((OciManifest::ImageIndex(index), _)) => {
                places.extend(index.manifests.iter().map(|entry| by_digest(&entry.digest)));
                continue;
            }
            Err(_) => continue,
        };
        for layer in layers
            .iter()
            .filter(|layer| {
                layer.media_type.contains("sigstore.bundle") || layer.media_type.contains("simplesigning")
            })
            .take(MAX_SIGNATURES)
        {
            seen += 1;
            let blob = repository
                .blob(layer, MAX_SIGNATURE_BYTES)
                .await
                .map_err(|error| trouble = Some(error))
                .unwrap_or_default();
            if keys.iter().any(|key| vouches(key, layer, &blob, digest) == Some(true)) {
                return Ok(());
            }
        }
    }
    let fault = if seen == 0 {
        "has no signature".into()
    } else {
        format!("has no signature that matches {}", key_file.display())
    };
    let trouble = trouble.map(|error| format!("; one could not be fetched: {error}")).unwrap_or_default();
    Err(refusal(format_args!("{} {fault}{trouble}", repository.reference)))
}

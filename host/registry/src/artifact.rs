//! The CNCF's layout for a WebAssembly component: a config that lists its imports and exports, and
//! one layer that is the component itself.

use billet_engine::wording::clipped;
use billet_sandbox::{Component, Manifest, digest};
use serde_json::{Value, json};

use crate::repository::{Descriptor, MANIFEST, Repository};
use crate::{Error, Reference};

const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const LAYER: &str = "application/wasm";
/// The layout requires a date. With a fixed one, pushing the same plugin again gives the same
/// digest, and so keeps its signatures.
const CREATED: &str = "1970-01-01T00:00:00Z";

/// A plugin to be pushed.
pub struct Contents<'a> {
    /// Other tools save it under this name, with `.wasm` added.
    pub name: &'a str,
    pub bytes: &'a [u8],
    pub component: &'a Component,
    pub manifest: &'a Manifest,
}

/// The digest of the manifest that `reference` names, and the layer that holds its component.
pub(crate) fn find(
    repository: &mut Repository,
    reference: &Reference,
) -> Result<(String, Descriptor), Error> {
    let Some((digest, manifest)) = repository.manifest(reference.version())? else {
        return Err(Error::Refused(format!(
            "{} has no tag or digest {:?} in {}",
            reference.registry,
            reference.version(),
            reference.repository
        )));
    };
    let found = match <[Descriptor; 1]>::try_from(manifest.layers) {
        Ok([layer]) if layer.media_type == LAYER => return Ok((digest, layer)),
        Ok([layer]) => format!("one of type {:?}", clipped(&layer.media_type, 80)),
        Err(layers) => layers.len().to_string(),
    };
    Err(Error::Refused(format!(
        "it is not a component, which has one layer of type {LAYER}; this has {found}"
    )))
}

/// Returns the digest of the manifest.
pub(crate) fn push(
    repository: &mut Repository,
    tag: &str,
    contents: &Contents,
) -> Result<String, Error> {
    let Contents { name, bytes, component, manifest } = *contents;
    let config = json!({
        "created": CREATED,
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [component.digest()],
        "component": {"exports": component.exports(), "imports": component.imports()},
    });
    let config = put(repository, CONFIG, config.to_string().as_bytes())?;
    let mut layer = put(repository, LAYER, bytes)?;
    layer["annotations"] = json!({"org.opencontainers.image.title": format!("{name}.wasm")});
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": config,
        "layers": [layer],
        "annotations": {
            "org.opencontainers.image.version": clipped(&manifest.version, 200),
            "org.opencontainers.image.description": clipped(&manifest.description, 1000),
        },
    });
    let manifest = manifest.to_string().into_bytes();
    repository.put_manifest(tag, &manifest)?;
    Ok(digest(&manifest))
}

/// Uploads a blob, and returns its descriptor.
fn put(repository: &mut Repository, media_type: &str, bytes: &[u8]) -> Result<Value, Error> {
    let digest = digest(bytes);
    repository.put_blob(&digest, bytes)?;
    Ok(json!({"mediaType": media_type, "digest": digest, "size": bytes.len()}))
}

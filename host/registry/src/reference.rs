//! The name of an artifact: `oci://REGISTRY/REPOSITORY[:TAG][@DIGEST]`.

use std::fmt;
use std::str::FromStr;

use billet_engine::wording::clipped;

pub const SCHEME: &str = "oci://";
const MAX_BYTES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// A host, with its port if it has one.
    pub registry: String,
    pub repository: String,
    pub tag: Option<String>,
    /// Of the manifest. Where there is one, the tag is only a comment.
    pub digest: Option<String>,
}

/// A registry, or the repositories under a path in one: `registry.example/ops`.
#[derive(Clone, Debug)]
pub struct Scope {
    registry: String,
    path: Vec<String>,
}

fn is_made_of(text: &str, punctuation: &str) -> bool {
    let belongs = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    !text.is_empty() && text.chars().all(belongs)
}

fn is_registry(text: &str) -> bool {
    is_made_of(text, ".-:[]") && text.parse::<ureq::http::uri::Authority>().is_ok()
}

/// A part cannot be `..`, by which a name could leave the path that it is allowed.
fn is_repository(text: &str) -> bool {
    let is_part = |part: &str| is_made_of(part, "._-") && !part.starts_with(['.', '_', '-']);
    text.split('/').all(is_part) && !text.contains(char::is_uppercase)
}

pub(crate) fn is_digest(text: &str) -> bool {
    let digits = text.strip_prefix("sha256:").unwrap_or_default();
    digits.len() == 64 && digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

impl Reference {
    /// What to ask the registry for.
    pub(crate) fn version(&self) -> &str {
        self.digest.as_deref().or(self.tag.as_deref()).unwrap_or("latest")
    }

    pub(crate) fn pinned_to(&self, digest: String) -> Self {
        Self { digest: Some(digest), ..self.clone() }
    }

    /// The last part of its repository.
    pub fn name(&self) -> &str {
        self.repository.rsplit('/').next().unwrap_or_default()
    }
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        billet_engine::limits::at_most(text.len(), MAX_BYTES, "bytes of reference")?;
        let wrong =
            |help: &str| Err(format!("{:?} is not a reference; {help}", clipped(text, 160)));
        let parts = text.strip_prefix(SCHEME).and_then(|rest| rest.split_once('/'));
        // A bare word is refused, where Docker would quietly take it to be a user of Docker Hub.
        let Some((registry, rest)) = parts.filter(|(registry, _)| {
            is_registry(registry) && (registry.contains(['.', ':']) || *registry == "localhost")
        }) else {
            return wrong("write it as oci://registry.example/ops/carbon:1.2");
        };
        let (rest, digest) = split_off(rest, '@');
        let (repository, tag) = split_off(rest, ':');
        if !is_repository(repository) {
            return wrong("a repository's name has lower-case letters, digits and . _ - /");
        }
        if tag.is_some_and(|tag| !is_made_of(tag, "._-") || tag.starts_with(['.', '-'])) {
            return wrong("a tag has letters, digits and . _ -");
        }
        if digest.is_some_and(|digest| !is_digest(digest)) {
            return wrong("a digest is sha256: and 64 hexadecimal digits");
        }
        Ok(Self {
            registry: registry.to_ascii_lowercase(),
            repository: repository.to_owned(),
            tag: tag.map(str::to_owned),
            digest: digest.map(str::to_owned),
        })
    }
}

fn split_off(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{SCHEME}{}/{}", self.registry, self.repository)?;
        if let Some(tag) = &self.tag {
            write!(f, ":{tag}")?;
        }
        if let Some(digest) = &self.digest {
            write!(f, "@{digest}")?;
        }
        Ok(())
    }
}

impl Scope {
    pub(crate) fn holds(&self, reference: &Reference) -> bool {
        let mut parts = reference.repository.split('/');
        self.registry == reference.registry
            && self.path.iter().all(|part| parts.next() == Some(part))
    }
}

impl FromStr for Scope {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.strip_prefix(SCHEME).unwrap_or(text).trim_end_matches('/');
        let (registry, path) = split_off(text, '/');
        if !is_registry(registry) || path.is_some_and(|path| !is_repository(path)) {
            return Err(
                "write a host, as in registry.example, and if you like a port and a path, \
                        as in registry.example:5000/ops"
                    .to_owned(),
            );
        }
        let path = path.into_iter().flat_map(|path| path.split('/')).map(str::to_owned).collect();
        Ok(Self { registry: registry.to_ascii_lowercase(), path })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_holds_whole_parts_of_one_registrys_paths() {
        let scope: Scope = "Registry.example/ops/".parse().unwrap();
        for (reference, is_held) in [
            ("oci://registry.example/ops/carbon:1.2", true),
            ("oci://REGISTRY.example/ops", true),
            ("oci://registry.example/ops-evil/carbon", false),
            ("oci://registry.example:5000/ops/carbon", false),
            ("oci://registry.example.evil.example/ops/carbon", false),
        ] {
            assert_eq!(scope.holds(&reference.parse().unwrap()), is_held, "{reference}");
        }
    }

    #[test]
    fn a_name_that_could_lead_elsewhere_is_no_reference() {
        for text in [
            "oci://registry.example/ops/../other",
            "oci://registry.example/ops/%2e%2e/other",
            "oci://registry.example@evil.example/ops",
            "oci://registry.example/ops:..",
            "oci://registry.example/ops:1/../../x",
            "oci://registry.example/ops?x=1",
            "oci://registry.example/ops@sha256:abc",
            "oci://ops/carbon",
            "registry.example/ops",
        ] {
            assert!(text.parse::<Reference>().is_err(), "{text}");
        }
    }
}

//! Answers a registry's challenge with what `docker login` has stored.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use docker_credential::{CredentialRetrievalError, DockerCredential};
use http_auth::ChallengeRef;
use serde::Deserialize;

use crate::Error;
use crate::repository::{Repository, SMALL_BYTES};

#[derive(Deserialize)]
struct TokenReply {
    token: Option<String>,
    access_token: Option<String>,
}

/// The login for a registry, from Docker's `config.json` or from the helper that it names.
fn stored(registry: &str) -> Result<Option<DockerCredential>, Error> {
    use CredentialRetrievalError::{ConfigNotFound, HelperFailure, NoCredentialConfigured};
    let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
    match docker_credential::get_credential(server) {
        Ok(credential) => Ok(Some(credential)),
        // A helper fails when it has no login, and a public repository needs none. Nor does it
        // need a config.json, whose absence the library reports as a failure to read it.
        Err(ConfigNotFound | NoCredentialConfigured | HelperFailure { .. }) => Ok(None),
        Err(CredentialRetrievalError::ConfigReadError) => Ok(None),
        Err(error) => {
            Err(Error::Refused(format!("cannot use Docker's login for {registry}: {error}")))
        }
    }
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
}

fn parameter(challenge: &ChallengeRef, name: &str) -> Option<String> {
    let found = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
    found.map(|(_, value)| value.to_unescaped())
}

impl Repository {
    /// The `Authorization` that answers a `WWW-Authenticate` header, if there is one to give.
    pub(crate) fn answer(&self, header: &str) -> Result<Option<String>, Error> {
        let challenges = http_auth::parse_challenges(header).unwrap_or_default();
        let credential = stored(&self.registry)?;
        let bearer = challenges.iter().find(|offer| offer.scheme.eq_ignore_ascii_case("bearer"));
        match (bearer, credential) {
            (Some(challenge), credential) => self.token(challenge, credential),
            (None, Some(DockerCredential::UsernamePassword(user, password))) => {
                Ok(Some(basic(&user, &password)))
            }
            (None, _) => Ok(None),
        }
    }

    /// Trades the login, or none, for a token from the service that the registry names.
    fn token(
        &self,
        challenge: &ChallengeRef,
        credential: Option<DockerCredential>,
    ) -> Result<Option<String>, Error> {
        let realm = self.checked(&parameter(challenge, "realm").unwrap_or_default())?;
        let service = parameter(challenge, "service").unwrap_or_default();
        let scope = self.scope();
        let fields = [("service", service.as_str()), ("scope", &scope)];
        let reply = match credential {
            Some(DockerCredential::IdentityToken(token)) => {
                let grant = [
                    ("grant_type", "refresh_token"),
                    ("refresh_token", &token),
                    ("client_id", "billet"),
                ];
                self.agent.post(realm).send_form(fields.into_iter().chain(grant))
            }
            Some(DockerCredential::UsernamePassword(user, password)) => {
                let request = self.agent.get(realm).query_pairs(fields);
                request.header("authorization", basic(&user, &password)).call()
            }
            None => self.agent.get(realm).query_pairs(fields).call(),
        };
        let reply = reply.map_err(|error| self.unreachable(&error))?;
        if matches!(reply.status().as_u16(), 401 | 403) {
            return Ok(None);
        }
        let bytes = self.body(self.successful(reply)?, SMALL_BYTES)?;
        let reply: TokenReply = self.parsed(&bytes, "token")?;
        Ok(reply.token.or(reply.access_token).map(|token| format!("Bearer {token}")))
    }
}

//! Leader election on a Lease.
//!
//! No two clocks are compared. A rival takes the Lease once it has seen it unchanged for its whole
//! duration. The leader stops after two thirds of that, counted from before its last renewal.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff;
use kube::api::{GetParams, PostParams};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::calls::locate;
use crate::{CallError, Cluster, ObjectRef};

const API: &str = "/apis/coordination.k8s.io/v1";

/// One unbroken time as the leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term(u64);

/// What this copy knows of the Lease.
#[derive(Default)]
struct Standing {
    /// Its latest term, and when that ends unless it is renewed.
    held: Option<(Term, Instant)>,
    terms: u64,
    /// As it was last read or written, and since when it has been so.
    lease: Option<(Lease, Instant)>,
    trouble: Option<String>,
}

/// One copy's part in the election.
pub struct Election {
    cluster: Cluster,
    /// As `namespace/name`.
    name: String,
    identity: String,
    duration: Duration,
    standing: watch::Sender<Standing>,
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

impl Standing {
    fn term(&self) -> Option<Term> {
        self.held.filter(|(_, until)| Instant::now() < *until).map(|(term, _)| term)
    }
}

impl Election {
    pub fn new(cluster: Cluster, name: String, duration: Duration) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "billet".to_owned());
        let started = jiff::Timestamp::now().as_nanosecond();
        let identity = format!("{host}_{started:x}");
        Self { cluster, name, identity, duration, standing: watch::Sender::default() }
    }

    /// The present term, if this copy leads.
    pub fn term(&self) -> Option<Term> {
        self.standing.borrow().term()
    }

    pub fn leader(&self) -> Option<String> {
        self.standing.borrow().lease.as_ref().and_then(|(lease, _)| holder(lease)).map(Into::into)
    }

    /// Why the last attempt to read or write the Lease failed, if it did.
    pub fn trouble(&self) -> Option<String> {
        self.standing.borrow().trouble.clone()
    }

    /// The Lease, as the subject of events about the scheduler itself.
    pub fn lease_ref(&self) -> Option<ObjectRef> {
        let uid = self.standing.borrow().lease.as_ref()?.0.metadata.uid.clone()?;
        let name = self.name.clone();
        Some(ObjectRef { api_version: "coordination.k8s.io/v1", kind: "Lease", name, uid })
    }

    /// Resolves once this copy leads in another term than `last`.
    pub async fn next_term(&self, last: Option<Term>) {
        let is_new = |standing: &Standing| standing.term().is_some_and(|term| Some(term) != last);
        _ = self.standing.subscribe().wait_for(is_new).await;
    }

    /// Resolves once `term` is over.
    pub async fn end_of(&self, term: Term) {
        loop {
            let held = self.standing.borrow().held;
            match held {
                Some((held, until)) if held == term && Instant::now() < until => {
                    tokio::time::sleep_until(until).await;
                }
                _ => return,
            }
        }
    }

    /// Takes or renews the Lease for as long as it is polled, at the times when `may_lead` holds.
    pub async fn run(&self, may_lead: impl Fn() -> bool) {
        loop {
            let attempt = tokio::time::timeout(self.duration / 2, self.attempt(may_lead())).await;
            let trouble = match attempt {
                Ok(Ok(()) | Err(CallError::Conflict(_))) => None,
                Ok(Err(error)) => Some(error.to_string()),
                Err(_) => Some("the API server did not answer in time".to_owned()),
            };
            if trouble.is_some() && trouble != self.trouble() {
                tracing::warn!(
                    lease = self.name,
                    error = trouble,
                    "cannot read or write the Lease"
                );
            }
            self.standing.send_modify(|standing| standing.trouble = trouble);
            tokio::time::sleep(self.duration / 8).await;
        }
    }

    async fn attempt(&self, may_lead: bool) -> Result<(), CallError> {
        let started = Instant::now();
        let (leases, name) = locate(API, "leases", &self.name);
        let (mut lease, unchanged_for) =
            match self.cluster.call(leases.get(name, &GetParams::default())).await {
                Err(CallError::NotFound(_)) => (Lease::default(), Duration::ZERO),
                reply => self.note(&reply?)?,
            };
        let is_own = holder(&lease) == Some(&self.identity);
        let is_free = holder(&lease).is_none();
        if !is_own {
            self.standing.send_modify(|standing| standing.held = None);
        }
        let spec = lease.spec.get_or_insert_default();
        let lasts = Duration::from_secs(spec.lease_duration_seconds.unwrap_or(0).max(0) as u64);
        if !may_lead || !(is_own || is_free || unchanged_for > lasts) {
            return Ok(());
        }

        let now = Some(MicroTime(jiff::Timestamp::now()));
        if !is_own {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count + 1));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(self.duration.as_secs_f64().ceil() as i32);
        self.write(lease).await?;
        self.standing.send_modify(|standing| {
            let term = standing.term().unwrap_or_else(|| {
                tracing::info!(lease = self.name, identity = self.identity, "became the leader");
                standing.terms += 1;
                Term(standing.terms)
            });
            standing.held = Some((term, started + self.duration * 2 / 3));
        });
        Ok(())
    }

    /// Keeps the Lease that a reply holds. Returns it, and how long it has been unchanged.
    fn note(&self, reply: &str) -> Result<(Lease, Duration), CallError> {
        let lease: Lease =
            serde_json::from_str(reply).map_err(|error| CallError::Unknown(error.to_string()))?;
        let mut since = Instant::now();
        self.standing.send_modify(|standing| {
            if let Some((known, known_since)) = &standing.lease
                && known.spec == lease.spec
            {
                since = *known_since;
            }
            standing.lease = Some((lease.clone(), since));
        });
        Ok((lease, since.elapsed()))
    }

    /// Fails if another copy has written the Lease since it was read.
    async fn write(&self, mut lease: Lease) -> Result<(), CallError> {
        let (leases, name) = locate(API, "leases", &self.name);
        lease.metadata.name = Some(name.to_owned());
        let body =
            serde_json::to_vec(&lease).map_err(|error| CallError::Refused(error.to_string()))?;
        let request = match lease.metadata.resource_version {
            Some(_) => leases.replace(name, &PostParams::default(), body),
            None => leases.create(&PostParams::default(), body),
        };
        self.note(&self.cluster.call(request).await?)?;
        Ok(())
    }

    /// Ends this copy's term, and frees the Lease so that another need not wait for it to run out.
    pub async fn resign(&self) {
        self.standing.send_modify(|standing| standing.held = None);
        let known = self.standing.borrow().lease.clone();
        if let Some((mut lease, _)) = known
            && holder(&lease) == Some(&self.identity)
        {
            lease.spec.get_or_insert_default().holder_identity = None;
            _ = tokio::time::timeout(self.duration / 8, self.write(lease)).await;
        }
    }
}

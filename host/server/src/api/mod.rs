//! Every route.

mod allocations;
mod automation;
mod backup;
mod console;
mod decisions;
mod declare;
mod events;
mod extender;
mod extender_preemption;
mod heatmap;
mod jobs;
mod links;
mod migrations;
mod nodes;
mod outcomes;
mod paging;
mod placements;
mod plugins;
mod policies;
mod probes;
mod profiles;
mod rebalance;
mod servers;
mod shadows;
mod sources;
mod telemetry;
mod workloads;

use billet_engine::answer::Removal;
use billet_engine::policy::PolicySpec;
use billet_engine::spec::{NodeSpec, WorkloadSpec};
use billet_store::Revision;
use schemars::JsonSchema;
use serde::Serialize;

use crate::http::{Lane, Role, Routes};
use crate::limits;
use crate::problem::Problem;
use crate::sharing::Venue;

/// A JSON merge patch (RFC 7386): it replaces the fields that it has, and `null` removes one.
type Patch = serde_json::Map<String, serde_json::Value>;

#[rustfmt::skip]
pub fn routes() -> Routes {
    use Role::{Admin, Read, Report, Schedule, Submit};
    use Venue::{Any, WriterIfAny};
    let mut api = Routes::default();

    api.add("POST /v1/placements", Read, Lane::Query, "Ask where workloads would go; changes nothing", placements::query)
        .takes::<placements::Query>().at(Any);
    api.add("POST /v1/why", Read, Lane::Query, "Ask why a node wins, loses or is refused", placements::why)
        .takes::<placements::Question>().at(Any);

    api.add("GET /v1/workloads", Read, Lane::Read, "List workloads", workloads::list);
    api.add_async("POST /v1/workloads", Some(Submit), "Declare, place and commit workloads", declare::many)
        .takes::<placements::Request>();
    api.add("GET /v1/workloads/{name}", Read, Lane::Query, "Read a workload, and why it is pending", workloads::get);
    api.add_async("PUT /v1/workloads/{name}", Some(Submit), "Declare, place and commit a workload", declare::one)
        .takes_named::<WorkloadSpec>();
    api.add_async("PATCH /v1/workloads/{name}", Some(Submit), "Change some fields of a workload", declare::patch)
        .takes::<Patch>();
    api.add("DELETE /v1/workloads/{name}", Submit, Lane::Write, "Delete a workload, and free its room", workloads::delete);
    api.add("GET /v1/jobs", Read, Lane::Read, "List jobs", jobs::list);
    api.add("GET /v1/jobs/{name}", Read, Lane::Read, "Read how far a job's workloads are placed", jobs::get);
    api.add("POST /v1/outcomes", Report, Lane::Write, "Report how runs went", outcomes::report).takes::<outcomes::Report>();
    api.add("GET /v1/profiles", Read, Lane::Read, "List profiles, learned and given", profiles::list);
    api.add("POST /v1/profiles", Admin, Lane::Write, "Give profiles", profiles::give).takes::<profiles::Given>();
    api.add("DELETE /v1/profiles", Admin, Lane::Write, "Reset profiles", profiles::reset);

    api.add("GET /v1/nodes", Read, Lane::Read, "List nodes", nodes::list);
    api.add("POST /v1/nodes", Admin, Lane::Write, "Declare nodes", nodes::put_many).takes::<nodes::Inventory>();
    api.add("GET /v1/nodes/{name}", Read, Lane::Read, "Read a node", nodes::get);
    api.add("PUT /v1/nodes/{name}", Admin, Lane::Write, "Declare a node", nodes::put).takes_named::<NodeSpec>();
    api.add("PATCH /v1/nodes/{name}", Admin, Lane::Write, "Change some fields of a node", nodes::patch).takes::<Patch>();
    api.add("DELETE /v1/nodes/{name}", Admin, Lane::Write, "Remove a node", nodes::delete);
    api.add("POST /v1/metrics", Report, Lane::Telemetry, "Report metrics, or post an exporter's scrape as text; makes no revision", telemetry::report)
        .takes::<telemetry::Samples>().at(WriterIfAny);
    api.add("POST /v1/heartbeats", Report, Lane::Telemetry, "Report that nodes are alive; makes no revision", telemetry::heartbeats)
        .takes::<telemetry::Alive>();
    api.add("POST /v1/nodes/{name}/heartbeat", Report, Lane::Telemetry, "The same, for one node", telemetry::heartbeat);
    api.add("GET /v1/links", Read, Lane::Read, "List round-trip times", links::list);
    api.add("POST /v1/links", Admin, Lane::Write, "Add or change round-trip times", links::merge).takes::<links::Links>();
    api.add("PUT /v1/links", Admin, Lane::Write, "Replace all round-trip times", links::replace).takes::<links::Links>();

    api.add("GET /v1/status", Read, Lane::Read, "Read utilisation and the balance score", rebalance::status);
    api.add("GET /v1/heatmap", Read, Lane::Read, "Read one metric of every node, or how full each is", heatmap::get);
    api.add("POST /v1/rebalance", Admin, Lane::Admin, "Plan moves; makes them only with apply", rebalance::plan)
        .takes::<rebalance::Request>().at(WriterIfAny);
    api.add("GET /v1/rebalance", Read, Lane::Read, "Read the moves that wait their turn", rebalance::queued);
    api.add("DELETE /v1/rebalance", Admin, Lane::Rescue, "Drop those moves", rebalance::cancel);
    api.add("GET /v1/migrations", Read, Lane::Read, "List the replicas that are moving", migrations::list);
    api.add("POST /v1/migrations", Report, Lane::Write, "Report a move as done or failed", migrations::report)
        .takes::<migrations::Report>();
    api.add("GET /v1/pause", Read, Lane::Read, "Read whether the server is paused or holding off", automation::get)
        .at(WriterIfAny);
    api.add("POST /v1/pause", Admin, Lane::Rescue, "Stop all automatic moves and evictions", automation::pause);
    api.add("POST /v1/resume", Admin, Lane::Rescue, "Start automatic moves and evictions again", automation::resume);

    api.add("GET /v1/allocations", Read, Lane::Read, "List what runs where", allocations::list);
    api.add("GET /v1/sources", Read, Lane::Read, "List the systems whose allocations are mirrored", sources::list);
    api.add("GET /v1/sources/{name}/allocations", Read, Lane::Read, "Read what another system has placed", sources::get);
    api.add("PUT /v1/sources/{name}/allocations", Submit, Lane::Write, "Replace what another system has placed", sources::put)
        .takes::<sources::Mirror>();
    api.add("DELETE /v1/sources/{name}/allocations", Submit, Lane::Write, "Forget what another system has placed", sources::delete);

    api.add("POST /v1/kubernetes/filter", Schedule, Lane::Scheduler, "For kube-scheduler: the nodes that may take a pod", extender::filter)
        .takes::<extender::ExtenderArgs>().at(WriterIfAny);
    api.add("POST /v1/kubernetes/prioritize", Schedule, Lane::Scheduler, "For kube-scheduler: their scores, 0 to 10", extender::prioritize)
        .takes::<extender::ExtenderArgs>().at(WriterIfAny);
    api.add("POST /v1/kubernetes/choose", Schedule, Lane::Scheduler, "For kube-scheduler: a filter that passes only the winner", extender::choose)
        .takes::<extender::ExtenderArgs>().at(WriterIfAny);
    api.add("POST /v1/kubernetes/preempt", Schedule, Lane::Scheduler, "For kube-scheduler: the nodes on which it is worth evicting pods", extender_preemption::preempt)
        .takes::<extender_preemption::ExtenderPreemptionArgs>().at(WriterIfAny);
    api.add("GET /v1/feeds", Read, Lane::Read, "Read how the Kubernetes watches and Prometheus queries fare", probes::feeds)
        .at(WriterIfAny);

    api.add("GET /v1/decisions", Read, Lane::Read, "List past decisions, newest first", decisions::list);
    api.add("GET /v1/decisions/{id}", Read, Lane::Read, "Read a past decision", decisions::get);
    api.add_async("GET /v1/events", Some(Read), "Follow changes; each event's data is a Commit", events::follow)
        .gives_events();

    api.add("GET /v1/plugins", Read, Lane::Read, "List plugins", plugins::list);
    api.add("GET /v1/plugins/{name}", Read, Lane::Admin, "Read a plugin's manifest", plugins::get);
    api.add("PUT /v1/plugins/{name}", Admin, Lane::Admin, "Upload a component", plugins::put)
        .takes_bytes(billet_sandbox::COMPONENT_BYTES);
    api.add("DELETE /v1/plugins/{name}", Admin, Lane::Write, "Remove an upload; policies keep running it", plugins::delete);

    api.add("GET /v1/policies", Read, Lane::Read, "List policies", policies::list);
    api.add("GET /v1/policies/{name}", Read, Lane::Read, "Read a policy, and its scorers' health", policies::get);
    api.add("PUT /v1/policies/{name}", Admin, Lane::Admin, "Check, try and activate a new version", policies::put)
        .takes::<PolicySpec>();
    api.add("DELETE /v1/policies/{name}", Admin, Lane::Write, "Delete a policy and its history", policies::delete);
    api.add("GET /v1/policies/{name}/versions", Read, Lane::Read, "List a policy's versions, newest first", policies::versions);
    api.add("POST /v1/policies/{name}/rollback", Admin, Lane::Rescue, "Bring back an earlier version", policies::rollback);
    api.add("POST /v1/policies/{name}/diff", Admin, Lane::Admin, "Answer its recent requests under two policies", shadows::diff)
        .takes::<shadows::Sides>().at(Any);
    api.add("GET /v1/policies/{name}/shadow", Read, Lane::Read, "Read the shadow's report", shadows::report);
    api.add("PUT /v1/policies/{name}/shadow", Admin, Lane::Admin, "Score live requests under a second policy", shadows::put)
        .takes::<PolicySpec>();
    api.add("DELETE /v1/policies/{name}/shadow", Admin, Lane::Rescue, "Stop the shadow", shadows::delete);
    api.add("POST /v1/policies/{name}/promote", Admin, Lane::Admin, "Make the shadow live", shadows::promote);

    api.add("GET /v1/fleet", Read, Lane::Read, "Export the fleet as a fleet file", backup::export);
    api.add_async("GET /v1/backup", Some(Admin), "Back up everything", backup::take).gives(backup::MEDIA_TYPE);
    api.add("POST /v1/restore", Admin, Lane::Admin, "Replace everything with a backup", backup::restore)
        .takes_bytes(limits::BACKUP_BYTES);

    api.add("GET /v1/servers", Read, Lane::Read, "List the servers that share the store, and what each serves", servers::list);
    api.add("GET /metrics", Read, Lane::Read, "Prometheus metrics", probes::metrics).gives("application/openmetrics-text");
    api.add_async("GET /healthz", None, "Whether the process is up", probes::health);
    api.add_async("GET /readyz", None, "Whether it can place", probes::ready);
    api.add_async("GET /openapi.json", None, "This document", probes::openapi);
    api.add_async("GET /", None, "The console", console::file).gives("text/html");
    api.add_async("GET /console/{name}", None, "One of its files", console::file).gives("*/*");
    api
}

/// The answer to a change that places nothing itself.
#[derive(Serialize, JsonSchema)]
struct Changed {
    revision: Revision,
    /// The replicas that it took off their nodes.
    removed: Vec<Removal>,
}

/// Names of plugins, policies and sources stand in files, flags and metric labels, so they are kept plain.
pub fn check_name(kind: &str, name: &str) -> Result<(), Problem> {
    let plain = name.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c));
    if plain && (1..=64).contains(&name.len()) && !name.starts_with('.') && !name.ends_with(".wasm")
    {
        return Ok(());
    }
    Err(Problem::bad_request(format!(
        "the name of a {kind} is up to 64 letters, digits, dots, dashes and underscores"
    )))
}

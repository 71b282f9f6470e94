//! Every route.

mod allocations;
mod audit;
mod automation;
mod backup;
mod capacity;
mod console;
mod damage;
mod decisions;
mod declare;
mod events;
mod extender;
mod extender_preemption;
mod heatmap;
mod jobs;
mod links;
mod migrations;
mod node_condition;
mod node_patches;
mod nodes;
mod outcomes;
mod paging;
mod placements;
mod plugins;
mod policies;
mod probes;
mod profiles;
mod queues;
mod rebalance;
mod search;
mod servers;
mod services;
mod shadows;
mod sources;
mod telemetry;
mod whoami;
mod workloads;

use billet_engine::answer::Removal;

use billet_store::Revision;
use schemars::JsonSchema;
use serde::Serialize;

pub use services::Services;

use crate::adapters::http::{Pool, Role, Routes};
use crate::adapters::replication::Routing;

#[rustfmt::skip]
pub fn routes() -> Routes<Services> {
    use Role::{Admin, Read, Report, Schedule, Submit};
    use Routing::{Any, WriterIfAny};
    let mut api = Routes::default();

    api.add("POST /v1/placements", Read, Pool::Query, "Ask where workloads would go; changes nothing", placements::query)
        .at(Any);
    api.add("POST /v1/why", Read, Pool::Query, "Ask why a node wins, loses or is refused", placements::why)
        .at(Any);
    api.add("POST /v1/capacity", Read, Pool::Query, "Ask how many more replicas of a workload fit", capacity::count)
        .at(Any);

    api.add("GET /v1/workloads", Read, Pool::Read, "List workloads", workloads::list);
    api.add_async("POST /v1/workloads", Some(Submit), "Declare, place and commit workloads", declare::many)
        .checks_confinement();
    api.add("GET /v1/workloads/{name}", Read, Pool::Query, "Read a workload, and why it is pending", workloads::get);
    api.add_async("PUT /v1/workloads/{name}", Some(Submit), "Declare, place and commit a workload", declare::one)
        .checks_confinement();
    api.add_async("PATCH /v1/workloads/{name}", Some(Submit), "Change some fields of a workload", declare::patch)
        .checks_confinement();
    api.add("DELETE /v1/workloads/{name}", Submit, Pool::Write, "Delete a workload, and free its room", workloads::delete)
        .checks_confinement();
    api.add("GET /v1/workloads/{name}/precedence", Read, Pool::Query, "Ask which of two waiting workloads goes first, and why", workloads::precedence);
    api.add("GET /v1/jobs", Read, Pool::Read, "List jobs", jobs::list);
    api.add("GET /v1/jobs/{name}", Read, Pool::Read, "Read how far a job's workloads are placed", jobs::get);
    api.add("POST /v1/outcomes", Report, Pool::Write, "Report how runs went", outcomes::report)
        .checks_confinement();
    api.add("GET /v1/profiles", Read, Pool::Read, "List profiles, learned and given", profiles::list);
    api.add("POST /v1/profiles", Admin, Pool::Write, "Give profiles", profiles::give);
    api.add("DELETE /v1/profiles", Admin, Pool::Write, "Reset profiles", profiles::reset);

    api.add("GET /v1/queues", Read, Pool::Read, "List queues, with their use, share and waiting", queues::list);
    api.add("POST /v1/queues", Admin, Pool::Write, "Declare queues", queues::put_many);
    api.add("GET /v1/queues/{name}", Read, Pool::Read, "Read a queue", queues::get);
    api.add("PUT /v1/queues/{name}", Admin, Pool::Write, "Declare a queue", queues::put);
    api.add("PATCH /v1/queues/{name}", Admin, Pool::Write, "Change some fields of a queue", queues::patch);
    api.add("DELETE /v1/queues/{name}", Admin, Pool::Write, "Delete a queue that has no workloads", queues::delete);

    api.add("GET /v1/nodes", Read, Pool::Read, "List nodes", nodes::list);
    api.add("POST /v1/nodes", Admin, Pool::Write, "Declare nodes", nodes::put_many);
    api.add("PATCH /v1/nodes", Admin, Pool::Write, "Change some fields of the nodes that a selector picks", node_patches::selected);
    api.add("GET /v1/nodes/{name}", Read, Pool::Read, "Read a node", nodes::get);
    api.add("GET /v1/nodes/{name}/condition", Read, Pool::Query, "Read a node's stale metrics, and what holds up its drain", node_condition::get);
    api.add("PUT /v1/nodes/{name}", Admin, Pool::Write, "Declare a node", nodes::put);
    api.add("PATCH /v1/nodes/{name}", Admin, Pool::Write, "Change some fields of a node", node_patches::one);
    api.add("DELETE /v1/nodes/{name}", Admin, Pool::Write, "Remove a node", nodes::delete);
    api.add("POST /v1/metrics", Report, Pool::Telemetry, "Report metrics, or post an exporter's scrape as text; makes no revision", telemetry::report)
        .at(WriterIfAny);
    api.add("POST /v1/heartbeats", Report, Pool::Telemetry, "Report that nodes are alive; makes no revision", telemetry::heartbeats);
    api.add("POST /v1/nodes/{name}/heartbeat", Report, Pool::Telemetry, "The same, for one node", telemetry::heartbeat);
    api.add("GET /v1/links", Read, Pool::Read, "List round-trip times", links::list);
    api.add("POST /v1/links", Admin, Pool::Write, "Add or change round-trip times", links::merge);
    api.add("PUT /v1/links", Admin, Pool::Write, "Replace all round-trip times", links::replace);

    api.add("GET /v1/status", Read, Pool::Read, "Read utilisation and the balance score", rebalance::status);
    api.add("POST /v1/status", Read, Pool::Query, "The same, under assumptions; changes nothing", rebalance::status_assuming)
        .at(Any);
    api.add("GET /v1/advice", Read, Pool::Query, "Ask what could be saved, and what is at risk", capacity::advise);
    api.add("GET /v1/heatmap", Read, Pool::Read, "Read one metric of every node, or how full each is", heatmap::get);
    api.add("POST /v1/rebalance", Admin, Pool::Admin, "Plan moves; makes them only with apply", rebalance::plan)
        .at(WriterIfAny);
    api.add("GET /v1/rebalance", Read, Pool::Read, "Read the moves that wait their turn", rebalance::queued);
    api.add("DELETE /v1/rebalance", Admin, Pool::Rescue, "Drop those moves", rebalance::cancel);
    api.add("GET /v1/migrations", Read, Pool::Read, "List the replicas that are moving", migrations::list);
    api.add("POST /v1/migrations", Report, Pool::Write, "Report a move as done or failed", migrations::report)
        .checks_confinement();
    api.add("GET /v1/pause", Read, Pool::Read, "Read whether the server is paused or holding off", automation::get)
        .at(WriterIfAny);
    api.add("POST /v1/pause", Admin, Pool::Rescue, "Stop all automatic moves and evictions", automation::pause);
    api.add("POST /v1/resume", Admin, Pool::Rescue, "Start automatic moves and evictions again", automation::resume);

    api.add("GET /v1/allocations", Read, Pool::Read, "List what runs where", allocations::list);
    api.add("GET /v1/sources", Read, Pool::Read, "List the systems whose allocations are mirrored", sources::list);
    api.add("GET /v1/sources/{name}/allocations", Read, Pool::Read, "Read what another system has placed", sources::get);
    api.add("PUT /v1/sources/{name}/allocations", Submit, Pool::Write, "Replace what another system has placed", sources::put)
        .checks_confinement();
    api.add("DELETE /v1/sources/{name}/allocations", Submit, Pool::Write, "Forget what another system has placed", sources::delete)
        .checks_confinement();

    api.add("POST /v1/kubernetes/filter", Schedule, Pool::Scheduler, "For kube-scheduler: the nodes that may take a pod", extender::filter)
        .at(WriterIfAny);
    api.add("POST /v1/kubernetes/prioritize", Schedule, Pool::Scheduler, "For kube-scheduler: their scores, 0 to 10", extender::prioritize)
        .at(WriterIfAny);
    api.add("POST /v1/kubernetes/choose", Schedule, Pool::Scheduler, "For kube-scheduler: a filter that passes only the winner", extender::choose)
        .at(WriterIfAny);
    api.add("POST /v1/kubernetes/preempt", Schedule, Pool::Scheduler, "For kube-scheduler: the nodes on which it is worth evicting pods", extender_preemption::preempt)
        .at(WriterIfAny);
    api.add("GET /v1/kubernetes/observations", Read, Pool::Read, "Read how another scheduler's choices compare with Billet's", probes::observations)
        .at(WriterIfAny);
    api.add("GET /v1/feeds", Read, Pool::Read, "Read how the Kubernetes watches and Prometheus queries fare", probes::feeds)
        .at(WriterIfAny);

    api.add("GET /v1/decisions", Read, Pool::Read, "List past decisions, newest first", decisions::list);
    api.add("GET /v1/decisions/{id}", Read, Pool::Read, "Read a past decision", decisions::get);
    api.add("GET /v1/audit", Read, Pool::Read, "List who changed what, newest first", audit::list);
    api.add_async("GET /v1/events", Some(Read), "Follow changes; each event's data is a Commit", events::follow)
        .gives_events();

    api.add("GET /v1/plugins", Read, Pool::Read, "List plugins", plugins::list);
    api.add("GET /v1/plugins/{name}", Read, Pool::Admin, "Read a plugin's manifest", plugins::get);
    api.add("GET /v1/plugins/{name}/component", Admin, Pool::Admin, "Download a component, by its name or its digest", plugins::download)
        .gives(plugins::MEDIA_TYPE);
    api.add("PUT /v1/plugins/{name}", Admin, Pool::Admin, "Upload a component", plugins::put);
    api.add("DELETE /v1/plugins/{name}", Admin, Pool::Write, "Remove an upload; policies keep running it", plugins::delete);

    api.add("GET /v1/policies", Read, Pool::Read, "List policies", policies::list);
    api.add("GET /v1/policies/{name}", Read, Pool::Read, "Read a policy, and its scorers' health", policies::get);
    api.add("PUT /v1/policies/{name}", Admin, Pool::Admin, "Check, try and activate a new version", policies::put);
    api.add("DELETE /v1/policies/{name}", Admin, Pool::Write, "Delete a policy and its history", policies::delete);
    api.add("GET /v1/policies/{name}/versions", Read, Pool::Read, "List a policy's versions, newest first", policies::versions);
    api.add("POST /v1/policies/{name}/rollback", Admin, Pool::Rescue, "Bring back an earlier version", policies::rollback);
    api.add("POST /v1/policies/{name}/diff", Admin, Pool::Admin, "Answer its recent requests under two policies", shadows::diff)
        .at(Any);
    api.add("GET /v1/policies/{name}/shadow", Read, Pool::Query, "Read the shadow's report", shadows::report);
    api.add("PUT /v1/policies/{name}/shadow", Admin, Pool::Admin, "Score live requests under a second policy", shadows::put);
    api.add("DELETE /v1/policies/{name}/shadow", Admin, Pool::Rescue, "Stop the shadow", shadows::delete);
    api.add("POST /v1/policies/{name}/promote", Admin, Pool::Admin, "Make the shadow live", shadows::promote);

    api.add("GET /v1/fleet", Read, Pool::Read, "Export the fleet as a fleet file", backup::export);
    api.add_async("GET /v1/backup", Some(Admin), "Back up everything", backup::take).gives(backup::MEDIA_TYPE);
    api.add("POST /v1/restore", Admin, Pool::Admin, "Replace everything with a backup", backup::restore);

    api.add_async("GET /v1/whoami", Some(Read), "Read the name and roles of the caller's token", whoami::get);
    api.add("GET /v1/servers", Read, Pool::Read, "List the servers that share the store, and what each serves", servers::list);
    api.add("GET /metrics", Read, Pool::Read, "Prometheus metrics", probes::metrics).gives("application/openmetrics-text");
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

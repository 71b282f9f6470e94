//! The console's files, which are built in. They hold no data, so they need no token.

use axum::http::header;

use crate::adapters::http::{Call, NoQuery, Opaque, Reply};
use crate::base::Problem;

macro_rules! embed {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../../console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embed! {
    "charts.css" "icon.svg" "index.html" "page.css" "actions.js" "activation.js" "address.js"
    "advice.js" "api.js" "attention.js" "automation.js" "balance.js" "changes.js" "decision.js"
    "decisions.js" "declaration.js" "dom.js" "experiment.js" "filters.js" "fleet.js" "format.js"
    "forms.js" "heatmap.js" "live.js" "lookup.js" "main.js" "maintenance.js" "node.js" "nodes.js"
    "parts.js" "plan.js" "policies.js" "policy-editor.js" "queues.js" "ranking.js" "readings.js"
    "record.js" "refusals.js" "replicas.js" "scorers.js" "session.js" "shadow.js" "table.js"
    "theme.js" "try.js" "waiting.js" "why.js" "workload.js" "workloads.js" "yaml.js"
};

/// Nothing is loaded from elsewhere, and no script can turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub async fn file(call: Call<NoQuery>) -> Result<Reply<Opaque>, Problem> {
    let name = if call.name.is_empty() { "index.html" } else { &call.name };
    let (_, text) = FILES
        .iter()
        .find(|&&(file, _)| file == name)
        .ok_or_else(|| Problem::no_such("file", name))?;
    let media_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    // Not cached, so that an upgrade never mixes old files with new.
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    Ok(Reply::opaque((headers, *text)))
}

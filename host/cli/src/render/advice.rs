//! Advice, as text and as a page that needs no script and loads nothing.

use std::fmt;
use std::io::{self, Write};

use billet_engine::advice::{Advice, Finding};
use billet_engine::balance::Utilisation;
use billet_engine::wording::counted;
use billet_simulate::html::{Text, head};

use super::{BOLD, DIM, GOOD, WARN, balance, plain};

fn headline(advice: &Advice) -> String {
    let nodes = &advice.overview.nodes;
    let replicas = &advice.overview.replicas;
    let pending = match replicas.pending {
        0 => String::new(),
        count => format!(", and {count} pending"),
    };
    let nodes = counted(nodes.ready + nodes.draining + nodes.down, "node");
    format!("{nodes} with {}{pending}", counted(replicas.placed, "replica"))
}

fn label(finding: &Finding) -> &'static str {
    if finding.kind.is_risk() { "Risk" } else { "Saving" }
}

pub fn advice(out: &mut dyn Write, advice: &Advice) -> io::Result<()> {
    writeln!(out, "{}\n", headline(advice))?;
    if !advice.overview.utilisation.is_empty() {
        balance::utilisation(out, &advice.overview)?;
        writeln!(out)?;
    }
    for finding in &advice.findings {
        let style = if finding.kind.is_risk() { WARN } else { GOOD };
        writeln!(
            out,
            "{style}{}:{style:#} {BOLD}{}{BOLD:#}",
            label(finding),
            plain(&finding.summary)
        )?;
        for detail in &finding.details {
            writeln!(out, "  {}", plain(detail))?;
        }
        writeln!(out, "  $ {}\n", plain(&finding.command))?;
    }
    for note in &advice.notes {
        writeln!(out, "{DIM}{}{DIM:#}", plain(note))?;
    }
    Ok(())
}

pub fn advice_page(advice: &Advice) -> impl fmt::Display {
    fmt::from_fn(move |out| {
        write!(out, "{}", head("Billet advice"))?;
        writeln!(out, "<p class=\"lead\">{}</p>", headline(advice))?;
        for warning in &advice.warnings {
            writeln!(out, "<p class=\"warning\">{}</p>", Text(warning))?;
        }
        for finding in &advice.findings {
            writeln!(
                out,
                "<h2>{}: {}</h2><div class=\"wide\"><ul>",
                label(finding),
                Text(&finding.summary)
            )?;
            for detail in &finding.details {
                writeln!(out, "<li>{}</li>", Text(detail))?;
            }
            writeln!(out, "</ul><pre><code>{}</code></pre></div>", Text(&finding.command))?;
        }
        writeln!(out, "<h2>The fleet</h2><div class=\"wide\"><table><tr><th>Resource</th>")?;
        writeln!(
            out,
            "<th class=\"figure\">Used</th><th class=\"figure\">Capacity</th><th>Share</th></tr>"
        )?;
        for (resource, Utilisation { used, capacity, share }) in &advice.overview.utilisation {
            write!(out, "<tr><td>{}</td>", Text(resource))?;
            for amount in [used, capacity] {
                write!(out, "<td class=\"figure\">{}</td>", Utilisation::readable(*amount))?;
            }
            writeln!(out, "<td><meter value=\"{share}\"></meter> {:.1}%</td></tr>", 100.0 * share)?;
        }
        writeln!(out, "</table></div>")?;
        for note in &advice.notes {
            writeln!(out, "<p class=\"note\">{}</p>", Text(note))?;
        }
        writeln!(out, "</main></body></html>")
    })
}

//! How many more replicas fit.

use std::io::{self, Write};

use anstyle::Style;
use billet_engine::answer::Code;
use billet_engine::capacity::Capacity;
use billet_engine::wording::{counted, some_of};

use super::table::{Align, Table};
use super::{BOLD, plain};

pub fn capacity(out: &mut dyn Write, capacity: &Capacity) -> io::Result<()> {
    let at_least = if capacity.at_least { "at least " } else { "" };
    let replicas = counted(capacity.fits, "more replica");
    let place = capacity.domain.as_ref().map(|domain| format!(", in {domain}")).unwrap_or_default();
    let workload = plain(&capacity.workload);
    writeln!(
        out,
        "There is room for {BOLD}{at_least}{replicas}{BOLD:#} of {workload}{}.",
        plain(&place)
    )?;
    if capacity.at_least || capacity.limits.is_empty() {
        return Ok(());
    }
    if let Some(limit) = capacity.limits.iter().find(|limit| limit.code == Code::Quota) {
        let room = capacity.beyond_quota.unwrap_or_default();
        return writeln!(out, "That is {}. The nodes would take {room}.", plain(&limit.reason));
    }
    writeln!(out, "\nThe next would be refused:")?;
    let mut table = Table::new(&[Align::Right, Align::Left]);
    for limit in &capacity.limits {
        let nodes = some_of(limit.nodes.iter().take(3), limit.count);
        table.row(Style::new(), [counted(limit.count, "node"), limit.reason.clone(), nodes]);
    }
    table.write(out, 2)
}

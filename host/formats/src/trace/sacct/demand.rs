//! What one Slurm job was given, and how that is cut into a replica for each of its nodes.

use std::collections::{BTreeMap, BTreeSet};

use billet_engine::spec::Resources;
use billet_engine::wording::clipped;
use billet_engine::{Quantity, limits};

use super::table::Row;
use super::values::amount;
use crate::trace::sizes::Sizes;

/// Headers, each list in order of preference.
pub const TRES: &[&str] = &["AllocTRES", "ReqTRES"];
pub const CPUS: &[&str] = &["AllocCPUS", "NCPUS", "ReqCPUS"];
const NODES: &[&str] = &["AllocNodes", "NNodes", "ReqNodes"];
const MIB: u64 = 1 << 20;
/// Trackable resources that are accounted, and take no room.
const ONLY_ACCOUNTED: [&str; 7] =
    ["billing", "energy", "vmem", "pages", "fs/disk", "gres/gpumem", "gres/gpuutil"];

/// The resources of a whole job.
#[derive(Default)]
pub struct Demand {
    cpus: Option<u64>,
    gpus: Option<u64>,
    bytes: Option<u64>,
    nodes: Option<u64>,
    /// The trackable resources that it had, and that are left out.
    pub unmodelled: BTreeSet<String>,
}

impl Demand {
    /// `None` if the row does not tell how many processors the job had.
    pub fn of(row: &Row) -> Result<Option<Self>, String> {
        let mut demand = row.value(TRES, |text| Self::parse(text).map(Some))?.unwrap_or_default();
        if demand.cpus.is_none() {
            demand.cpus = row.value(CPUS, |text| amount(text, 1))?;
        }
        if demand.nodes.is_none() {
            demand.nodes = row.value(NODES, |text| amount(text, 1))?;
        }
        let Some(cpus) = demand.cpus else { return Ok(None) };
        if demand.bytes.is_none() {
            let nodes = demand.nodes.unwrap_or(1);
            demand.bytes = row.value(&["ReqMem"], |text| requested_bytes(text, cpus, nodes))?;
        }
        // Before Slurm 20.11, GPUs might be listed only there.
        if demand.gpus.is_none() && row.text(&["AllocGRES", "ReqGRES"]).is_some() {
            demand.unmodelled.insert("the GRES columns".to_owned());
        }
        Ok(Some(demand))
    }

    /// A list like `cpu=8,gres/gpu:a100=2,gres/gpu=2,mem=64G,node=1`.
    fn parse(list: &str) -> Result<Self, String> {
        let mut demand = Self::default();
        let mut typed_gpus: u64 = 0;
        for entry in list.split(',') {
            let Some((name, text)) = entry.trim().split_once('=') else {
                return Err(format!("{:?} is not a resource like cpu=8", clipped(entry, 40)));
            };
            match name.to_lowercase().as_str() {
                "cpu" => demand.cpus = amount(text, 1)?,
                "node" => demand.nodes = amount(text, 1)?,
                "mem" => demand.bytes = amount(text, MIB)?,
                "gres/gpu" => demand.gpus = amount(text, 1)?,
                name if name.starts_with("gres/gpu:") => {
                    typed_gpus = typed_gpus.saturating_add(amount(text, 1)?.unwrap_or(0));
                    demand.unmodelled.insert("the types of GPUs".to_owned());
                }
                name if ONLY_ACCOUNTED.contains(&name) => {}
                name => _ = demand.unmodelled.insert(clipped(name, 40)),
            }
        }
        if demand.gpus.is_none() && typed_gpus > 0 {
            demand.gpus = Some(typed_gpus);
        }
        Ok(demand)
    }

    /// The counts and requests of its replicas, which are as even as whole processors and GPUs allow.
    pub fn pieces(&self, sizes: &Sizes) -> Result<Vec<(u32, Resources)>, String> {
        let cpus = self.cpus.unwrap_or(1);
        let gpus = self.gpus.unwrap_or(0);
        let nodes = self.nodes.unwrap_or_else(|| cpus.div_ceil(sizes.piece_width(cpus)));
        limits::at_most(nodes as usize, limits::REPLICAS_PER_WORKLOAD as usize, "nodes")?;
        let bytes = if sizes.has_memory { self.bytes.unwrap_or(0) } else { 0 };

        // The first nodes take what does not divide.
        let mut pieces = Vec::new();
        let mut first = 0;
        for end in BTreeSet::from([cpus % nodes, gpus % nodes, nodes]) {
            if end == 0 {
                continue;
            }
            let part = |total: u64| total / nodes + u64::from(first < total % nodes);
            let amounts = [("cpu", part(cpus)), ("gpu", part(gpus)), ("memory", bytes / nodes)];
            let mut requests = BTreeMap::new();
            for (resource, units) in amounts.into_iter().filter(|&(_, units)| units > 0) {
                let quantity = Quantity::from_milli(u128::from(units) * 1000);
                requests.insert(resource.to_owned(), quantity.unwrap_or(Quantity::MAX));
            }
            pieces.push(((end - first) as u32, requests));
            first = end;
        }
        Ok(pieces)
    }
}

/// `ReqMem` is for the whole job. Before Slurm 21.08 it ended in `c` for each processor, or in `n`
/// for each node.
fn requested_bytes(text: &str, cpus: u64, nodes: u64) -> Result<Option<u64>, String> {
    let times = match text.chars().last() {
        Some('c') => cpus,
        Some('n') => nodes,
        _ => 1,
    };
    let each = amount(text.strip_suffix(['c', 'n', '?']).unwrap_or(text), MIB)?;
    Ok(each.map(|each| each.saturating_mul(times)))
}

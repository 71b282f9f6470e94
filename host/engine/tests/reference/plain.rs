//! The reference: the documented rules, node by node, recounting everything for every question.

use crate::world::{Allocation, Condition, Node, Scorer, Workload, World};

/// One placement that the reference made.
pub struct Decided {
    pub allocation: Allocation,
    pub total: f64,
    /// Every feasible node and its total, best first.
    pub ranking: Vec<(String, f64)>,
}

/// Returns what was placed and how many replicas were not. The world gains the allocations.
pub fn place(world: &mut World) -> (Vec<Decided>, usize) {
    let mut all = Vec::new();
    // One workload's replicas can lift what refused another's.
    loop {
        match round(world) {
            (decided, unplaced) if decided.is_empty() => return (all, unplaced),
            (decided, _) => all.extend(decided),
        }
    }
}

fn round(world: &mut World) -> (Vec<Decided>, usize) {
    let mut order = world.workloads.clone();
    order.sort_by_key(|workload| {
        (-workload.priority, workload.count.is_some(), workload.name.clone())
    });
    let mut decided = Vec::new();
    let mut unplaced = 0;
    for workload in &order {
        let coupled = workload.per_zone.is_some()
            || workload.max_skew.is_some()
            || workload.avoids_team == Some(workload.team);
        while world.missing(workload) != Some(0) {
            let ranking = world.ranking(workload);
            if ranking.is_empty() {
                unplaced += world.missing(workload).unwrap_or(0);
                break;
            }
            let mut winners = if workload.count.is_none() && !coupled {
                ranking.clone()
            } else {
                ranking[..1].to_vec()
            };
            winners.sort_by(|(a, _), (b, _)| a.cmp(b));
            for (node, total) in winners {
                let taken = |replica: &u32| {
                    world.allocations.iter().any(|allocation| {
                        allocation.workload == workload.name && allocation.replica == *replica
                    })
                };
                let replica = (0..).find(|replica| !taken(replica)).unwrap();
                let devices = world.devices_for(workload, world.node(&node)).unwrap();
                let allocation = Allocation {
                    workload: workload.name.clone(),
                    replica,
                    node,
                    devices,
                    age_s: 0,
                };
                world.allocations.push(allocation.clone());
                decided.push(Decided { allocation, total, ranking: ranking.clone() });
            }
        }
    }
    (decided, unplaced)
}

impl Node {
    fn label(&self, key: &str) -> Option<&'static str> {
        self.labels.iter().find(|(name, _)| *name == key).map(|&(_, value)| value)
    }

    pub fn capacity(&self, resource: usize) -> u64 {
        let factor = if resource == 0 { self.cpu_overcommit } else { 1000 };
        (self.declared[resource] - self.reserved[resource]) * factor / 1000
    }

    fn fresh(&self, reading: Option<f64>) -> Option<f64> {
        if self.sample_age_s <= 300 { reading } else { None }
    }

    fn is_open_to(&self, workload: &Workload) -> bool {
        let barred = self.taint.is_some_and(|(key, effect)| {
            effect != "PreferNoSchedule" && workload.tolerates != Some(key)
        });
        self.status == "ready" && self.eligible && !barred
    }
}

fn units(milli: u64) -> f64 {
    milli as f64 / 1000.0
}

impl World {
    pub fn node(&self, name: &str) -> &Node {
        self.nodes.iter().find(|node| node.name == name).unwrap()
    }

    fn running(&self) -> impl Iterator<Item = (&Allocation, &Workload)> {
        self.allocations.iter().map(|allocation| {
            (
                allocation,
                self.workloads
                    .iter()
                    .find(|workload| workload.name == allocation.workload)
                    .unwrap(),
            )
        })
    }

    fn on(&self, node: &Node) -> impl Iterator<Item = (&Allocation, &Workload)> {
        self.running().filter(|(allocation, _)| allocation.node == node.name)
    }

    fn in_zone(&self, zone: &str) -> impl Iterator<Item = (&Allocation, &Workload)> {
        self.running()
            .filter(move |(allocation, _)| self.node(&allocation.node).label("zone") == Some(zone))
    }

    fn missing(&self, workload: &Workload) -> Option<usize> {
        Some(
            workload.count?
                - self
                    .allocations
                    .iter()
                    .filter(|allocation| allocation.workload == workload.name)
                    .count(),
        )
    }

    pub fn used(&self, node: &Node, resource: usize) -> u64 {
        self.on(node).map(|(_, workload)| workload.requests[resource]).sum()
    }

    pub fn device_used(&self, node: &Node, device: u32) -> u64 {
        self.on(node)
            .filter(|(allocation, _)| allocation.devices.contains(&device))
            .map(|(_, workload)| workload.gpu.min(1000))
            .sum()
    }

    fn devices_for(&self, workload: &Workload, node: &Node) -> Option<Vec<u32>> {
        let devices = 0..node.gpus as u32;
        let free = |device: &u32| 1000 - self.device_used(node, *device);
        if workload.gpu > 0 && workload.gpu < 1000 {
            return devices
                .filter(|device| free(device) >= workload.gpu)
                .min_by_key(free)
                .map(|device| vec![device]);
        }
        let needed = workload.gpu.div_ceil(1000) as usize;
        Some(devices.filter(|device| free(device) == 1000).take(needed).collect::<Vec<_>>())
            .filter(|got| got.len() == needed)
    }

    fn holds(&self, (attribute, operator, value): Condition, node: &Node) -> bool {
        let found = match attribute {
            "node.metric.temp" => node.fresh(node.temp).map(|temp| temp.to_string()),
            "node.free.cpu" => {
                Some(units(node.capacity(0).saturating_sub(self.used(node, 0))).to_string())
            }
            "${meta.zone}" => node.label("zone").map(str::to_owned),
            label => node.label(label).map(str::to_owned),
        };
        let Some(found) = found else { return ["!=", "not_in", "is_not_set"].contains(&operator) };
        let number = |text: &str| text.parse::<f64>().unwrap();
        match operator {
            "=" | "in" => value.split(',').any(|item| item == found),
            "!=" | "not_in" => value.split(',').all(|item| item != found),
            "<" => number(&found) < number(value),
            "<=" => number(&found) <= number(value),
            ">" => number(&found) > number(value),
            ">=" => number(&found) >= number(value),
            other => other == "is_set",
        }
    }

    fn suits(&self, workload: &Workload, node: &Node) -> bool {
        node.is_open_to(workload)
            && workload.constraints.iter().all(|&condition| self.holds(condition, node))
    }

    fn passes(&self, workload: &Workload, node: &Node) -> bool {
        let fits = |resource: usize| {
            workload.requests[resource] == 0
                || self.used(node, resource) + workload.requests[resource]
                    <= node.capacity(resource)
        };
        let zone = node.label("zone");
        let neighbours =
            || zone.into_iter().flat_map(|zone| self.in_zone(zone)).map(|(_, other)| other);
        let alone = !self.on(node).any(|(_, other)| other.name == workload.name);
        let within = |limit| {
            zone.is_some()
                && neighbours().filter(|other| other.name == workload.name).count() < limit
        };
        let clashes = |other: &Workload| {
            workload.avoids_team == Some(other.team) || other.avoids_team == Some(workload.team)
        };
        self.suits(workload, node)
            && fits(0)
            && fits(1)
            && self.devices_for(workload, node).is_some()
            && (alone || (workload.count.is_some() && !workload.distinct_hosts))
            && workload.per_zone.is_none_or(within)
            && !neighbours().any(clashes)
            && workload
                .max_skew
                .is_none_or(|skew| zone.is_some_and(|zone| self.skew_after(workload, zone) <= skew))
    }

    fn skew_after(&self, workload: &Workload, zone: &str) -> usize {
        let count = |zone: &str| {
            self.in_zone(zone)
                .filter(|(allocation, other)| {
                    other.class == workload.class
                        && self.suits(workload, self.node(&allocation.node))
                })
                .count()
        };
        let usable = |zone: &&str| {
            self.nodes
                .iter()
                .any(|node| node.label("zone") == Some(zone) && self.suits(workload, node))
        };
        count(zone) + 1 - ["a", "b", "c"].into_iter().filter(usable).map(count).min().unwrap()
    }

    fn ranking(&self, workload: &Workload) -> Vec<(String, f64)> {
        let candidates: Vec<&Node> =
            self.nodes.iter().filter(|node| self.passes(workload, node)).collect();
        let total = |node: &Node| {
            self.scorers.iter().try_fold(0.0, |total, scorer| {
                Some(total + scorer.weight * self.counted(scorer, workload, node, &candidates)?)
            })
        };
        let mut ranking: Vec<_> =
            candidates.iter().filter_map(|node| Some((node.name.clone(), total(node)?))).collect();
        ranking.sort_by(|(a, a_total), (b, b_total)| {
            b_total.partial_cmp(a_total).unwrap().then(a.cmp(b))
        });
        ranking
    }

    /// `None` if the scorer bars the node.
    fn counted(
        &self,
        scorer: &Scorer,
        workload: &Workload,
        node: &Node,
        candidates: &[&Node],
    ) -> Option<f64> {
        let (score, worst) = match scorer.plugin {
            "load" => (
                node.fresh(node.cpu_load)
                    .map(|load| (100.0 - load - self.added_percent(node, 0)).max(0.0)),
                0.0,
            ),
            "thermal" => {
                let rise =
                    self.degrees_per_percent * self.added_percent(node, workload.requests[0]);
                let expected = node.fresh(node.temp).map(|temp| temp + rise);
                if expected.zip(self.heat_limit).is_some_and(|(expected, limit)| expected > limit) {
                    return None;
                }
                (expected.map(|expected| -expected.min(150.0)), -150.0)
            }
            "policy" => return Some(self.preference(workload, node)),
            "feedback" => return Some(self.record(workload, node)),
            "binpack" => return Some(self.fullness(workload, node).unwrap_or(0.0)),
            "headroom" => {
                return Some(self.fullness(workload, node).map_or(0.0, |full| 100.0 - full));
            }
            _ => return Some(self.apartness(workload, node, candidates)),
        };
        score.or(if scorer.unknown == "worst" { Some(worst) } else { scorer.unknown.parse().ok() })
    }

    fn added_percent(&self, node: &Node, own: u64) -> f64 {
        let unseen: u64 = self
            .on(node)
            .filter(|(allocation, _)| allocation.age_s <= node.sample_age_s)
            .map(|(_, workload)| workload.requests[0])
            .sum();
        if node.declared[0] == 0 {
            0.0
        } else {
            100.0 * (units(own) + units(unseen)) / units(node.declared[0])
        }
    }

    fn preference(&self, workload: &Workload, node: &Node) -> f64 {
        let affinity: f64 = workload
            .affinities
            .iter()
            .filter(|(condition, _)| self.holds(*condition, node))
            .map(|(_, weight)| weight)
            .sum();
        let soft = node.taint.is_some_and(|(key, effect)| {
            effect == "PreferNoSchedule" && workload.tolerates != Some(key)
        });
        let label = match node.label("policy") {
            Some("preferred") => 20.0,
            Some(_) => -50.0,
            None => 0.0,
        };
        affinity + label - if soft { 50.0 } else { 0.0 }
    }

    fn record(&self, workload: &Workload, node: &Node) -> f64 {
        let find = |node: Option<&String>| {
            self.profiles
                .iter()
                .find(|profile| profile.class == workload.class && profile.node.as_ref() == node)
        };
        let [thermal, instability, performance] =
            find(Some(&node.name)).or(find(None)).map_or([0.0; 3], |profile| profile.values);
        -0.3 * thermal - 0.2 * instability + 20.0 * (performance - 1.0).clamp(0.0, 2.0)
    }

    fn fullness(&self, workload: &Workload, node: &Node) -> Option<f64> {
        let share = |at: usize| {
            ((units(self.used(node, at)) + units(workload.requests[at])) / units(node.capacity(at)))
                .min(1.0)
        };
        let shares: Vec<f64> =
            (0..2).filter(|&resource| node.capacity(resource) > 0).map(share).collect();
        (!shares.is_empty()).then(|| 100.0 * shares.iter().sum::<f64>() / shares.len() as f64)
    }

    fn apartness(&self, workload: &Workload, node: &Node, candidates: &[&Node]) -> f64 {
        let own = self.on(node).filter(|(_, other)| other.class == workload.class).count() as f64;
        let crowd = own + 0.001 * (self.on(node).count() as f64 - own);
        let lag = if workload.spreads { self.lag(workload, node, candidates) } else { 0.0 };
        100.0 / (1.0 + lag + crowd / (crowd + 1.0))
    }

    fn lag(&self, workload: &Workload, node: &Node, candidates: &[&Node]) -> f64 {
        let count = |zone: &str| {
            self.in_zone(zone).filter(|(_, other)| other.class == workload.class).count() as f64
        };
        let is_open = |zone: &&str| candidates.iter().any(|node| node.label("zone") == Some(zone));
        let target = |zone: &str| {
            if zone == "a" { workload.zone_a_target.map(|percent| percent / 100.0) } else { None }
        };
        let (open, closed): (Vec<&str>, Vec<&str>) = ["a", "b", "c"].into_iter().partition(is_open);
        let placed = self.running().filter(|(_, other)| other.class == workload.class).count();
        let whole = (placed + self.missing(workload).unwrap_or(1)) as f64;
        let rest = (1.0 - target("a").unwrap_or(0.0)) * whole
            - closed
                .iter()
                .filter(|zone| target(zone).is_none())
                .map(|zone| count(zone))
                .sum::<f64>();
        let sharers = open.iter().filter(|zone| target(zone).is_none()).count() as f64;
        let need =
            |zone: &str| target(zone).map_or(rest / sharers, |share| share * whole) - count(zone);
        let lag = |zone: &str| {
            open.iter().map(|other| (need(other) - need(zone) - 1e-9).ceil()).fold(0.0, f64::max)
        };
        match node.label("zone") {
            Some(zone) => lag(zone),
            None => open.iter().map(|zone| lag(zone) + 1.0).fold(0.0, f64::max),
        }
    }
}

//! One node's exact books: what it has of each resource, and what is taken.

mod standby;

use std::sync::Arc;

use crate::base::Quantity;
use crate::base::quantity::MILLI;
use crate::model::spec::{Devices, NodeSpec, WorkloadSpec};

/// One node's accounts, in order of resource.
#[derive(Clone, Default)]
pub(crate) struct Ledger(Vec<Account>);

/// What a node has of one resource, and what is taken of it.
#[derive(Clone, Default)]
pub(crate) struct Account {
    pub resource: Arc<str>,
    pub physical: Quantity,
    pub capacity: Quantity,
    /// Thousandths. Existing allocations count even past capacity, and no number of them wraps
    /// this.
    pub used: u128,
    /// Thousandths taken of each device; empty for a pooled resource.
    pub devices: Vec<u64>,
    /// Each replica's shared request, by name and then amount. Only the largest of a name is in
    /// `used`.
    shared: Vec<(String, u64)>,
    /// What a failover from each other node would take, in order of name.
    reserves: Vec<Reserve>,
}

/// The thousandths of a resource that a failover from one other node would take.
#[derive(Clone)]
struct Reserve {
    primary: Arc<str>,
    milli: u128,
}

/// The thousandths that a request takes: on devices, 1 or more is rounded up to whole ones.
pub(crate) fn charge(request: Quantity, on_devices: bool) -> u64 {
    if on_devices && request >= Quantity::ONE {
        request.milli().next_multiple_of(MILLI)
    } else {
        request.milli()
    }
}

/// Where `name` is, or belongs, in a list that is in order of name. The first few items are tested
/// for equality first: most names differ from it in length, which is quicker to tell than their
/// order.
pub(super) fn position<T>(
    list: &[T],
    name_of: impl Fn(&T) -> &str,
    name: &str,
) -> Result<usize, usize> {
    match list.iter().take(8).position(|item| name_of(item) == name) {
        Some(at) => Ok(at),
        None => list.binary_search_by(|item| name_of(item).cmp(name)),
    }
}

impl Account {
    pub fn has_devices(&self) -> bool {
        !self.devices.is_empty()
    }

    pub fn free(&self) -> u64 {
        u128::from(self.capacity.milli()).saturating_sub(self.used) as u64
    }

    pub fn is_overbooked(&self) -> bool {
        self.used > self.capacity.milli().into() || self.devices.iter().any(|&used| used > MILLI)
    }

    /// Whether a replica with a shared request may join. Devices cannot be shared. Nor can an
    /// overbooked resource: the replica would be evicted, even if all that it needs is charged
    /// already.
    pub fn can_share(&self) -> bool {
        !self.has_devices() && !self.is_overbooked()
    }

    /// The thousandths that are charged under a shared name.
    pub fn shared(&self, name: &str) -> u64 {
        let end = self.shared.partition_point(|(held, _)| held.as_str() <= name);
        self.shared[..end].last().filter(|(held, _)| held == name).map_or(0, |&(_, amount)| amount)
    }

    fn share(&mut self, name: &str, amount: u64, taking: bool) {
        self.used -= u128::from(self.shared(name));
        let at =
            self.shared.partition_point(|(held, size)| (held.as_str(), *size) < (name, amount));
        if taking {
            self.shared.insert(at, (name.to_owned(), amount));
        } else {
            self.shared.remove(at);
        }
        self.used += u128::from(self.shared(name));
    }

    pub fn device_free(&self) -> impl Iterator<Item = u64> {
        self.devices.iter().map(|&used| MILLI.saturating_sub(used))
    }

    /// The largest request that fits, so that one comparison filters pools and devices alike.
    pub fn room(&self) -> u64 {
        let whole = self.device_free().filter(|&free| free == MILLI).count() as u64;
        match self.device_free().max() {
            None => self.free(),
            Some(emptiest) => emptiest.max(whole * MILLI),
        }
    }

    fn devices_needed(&self, request: Quantity) -> usize {
        (request.milli().div_ceil(MILLI) as usize).min(self.devices.len())
    }

    /// A share goes on the tightest device that fits it, and whole requests on the first free ones.
    /// Where nothing fits, as with an allocation that was made elsewhere, the emptiest are taken.
    pub fn pick(&self, request: Quantity) -> Vec<u32> {
        let share = request.milli().min(MILLI);
        let mut order: Vec<u32> = (0..self.devices.len() as u32).collect();
        order.sort_by_key(|&index| {
            let used = self.devices[index as usize];
            if used + share <= MILLI { (false, MILLI - used) } else { (true, used) }
        });
        order.truncate(self.devices_needed(request));
        order.sort_unstable();
        order
    }

    fn check(&self, request: Quantity, held: &[u32]) -> Result<(), String> {
        let resource = &self.resource;
        let count = self.devices.len();
        let needed = self.devices_needed(request);
        if let Some(index) = held.iter().find(|&&index| index as usize >= count) {
            return Err(format!(
                "it holds {resource} {index}, but the node has {count}, numbered from 0"
            ));
        }
        if held.len() != needed {
            return Err(format!(
                "it lists {} of {resource}, but its request takes {needed}",
                held.len()
            ));
        }
        if held.iter().enumerate().any(|(at, index)| held[..at].contains(index)) {
            return Err(format!("it lists one {resource} twice"));
        }
        Ok(())
    }
}

impl Ledger {
    pub fn new(spec: &NodeSpec) -> Result<Self, String> {
        let mut accounts = Vec::with_capacity(spec.capacity.len() + spec.devices.len());
        for (resource, &physical) in &spec.capacity {
            let capacity = spec.allocatable(resource)?;
            accounts.push(Account {
                resource: resource.as_str().into(),
                physical,
                capacity,
                ..Account::default()
            });
        }
        for (resource, &count) in &spec.devices {
            let total =
                Quantity::from_milli(u128::from(count) * u128::from(MILLI)).unwrap_or_default();
            accounts.push(Account {
                resource: resource.as_str().into(),
                physical: total,
                capacity: total,
                devices: vec![0; count as usize],
                ..Account::default()
            });
        }
        accounts.sort_by(|a, b| a.resource.cmp(&b.resource));
        Ok(Self(accounts))
    }

    pub fn accounts(&self) -> &[Account] {
        &self.0
    }

    /// The index of the account for `resource`, or else where it would go.
    pub fn position(&self, resource: &str) -> Result<usize, usize> {
        position(&self.0, |account| &account.resource, resource)
    }

    pub fn account(&self, resource: &str) -> Option<&Account> {
        self.position(resource).ok().map(|at| &self.0[at])
    }

    /// The devices that a replica of `workload` would be given.
    pub fn pick_devices(&self, workload: &WorkloadSpec) -> Devices {
        let picks = workload.demands().filter_map(|(resource, request)| {
            let account = self.account(resource).filter(|account| account.has_devices())?;
            Some((resource.to_owned(), account.pick(request)))
        });
        picks.collect()
    }

    /// Whether a replica of `workload` could be holding exactly these devices.
    pub fn check_devices(&self, workload: &WorkloadSpec, devices: &Devices) -> Result<(), String> {
        for (resource, held) in devices {
            let Some(account) = self.account(resource) else {
                return Err(format!("it holds {resource}, but the node has no such devices"));
            };
            account.check(workload.request(resource), held)?;
        }
        Ok(())
    }

    /// Whether a replica of `workload` would fit on exactly these devices.
    pub fn has_room_on(&self, workload: &WorkloadSpec, devices: &Devices) -> bool {
        let fits = |(resource, request): (&str, Quantity)| {
            let Some(account) = self.account(resource).filter(|account| account.has_devices())
            else {
                return true;
            };
            let has_room = |&index: &u32| {
                account.devices[index as usize] + request.milli().min(MILLI) <= MILLI
            };
            devices.get(resource).is_some_and(|held| held.iter().all(has_room))
        };
        self.check_devices(workload, devices).is_ok() && workload.demands().all(fits)
    }

    /// The thousandths of `resource` that one more replica of `workload` would ask of this node.
    pub fn need(&self, workload: &WorkloadSpec, resource: &str) -> u64 {
        let held = |name| self.account(resource).map_or(0, |account| account.shared(name));
        let shared = workload.shared_demands().filter(|&(_, shared, _)| shared == resource);
        let extra: u64 =
            shared.map(|(name, _, amount)| amount.milli().saturating_sub(held(name))).sum();
        workload.request(resource).milli().saturating_add(extra)
    }

    /// The largest request for `resource` that fits, in thousandths. It is 0 if the node has none.
    pub fn room(&self, resource: &str) -> u64 {
        self.account(resource).map_or(0, Account::room)
    }

    /// Whether there is too little `resource` for one more replica of `workload`.
    pub fn lacks(&self, workload: &WorkloadSpec, resource: &str) -> bool {
        self.need(workload, resource) > self.room(resource)
    }

    /// Whether one more replica of `workload` would fit.
    pub fn fits(&self, workload: &WorkloadSpec) -> bool {
        let room = |resource| self.account(resource).map_or(0, Account::room);
        let pooled = |resource| self.account(resource).is_none_or(Account::can_share);
        workload.demands().all(|(resource, _)| self.need(workload, resource) <= room(resource))
            && workload.shared_demands().all(|(_, resource, _)| {
                pooled(resource) && self.need(workload, resource) <= room(resource)
            })
            && self.encroachment(workload).is_none()
    }

    /// A resource that is overbooked here, and that this replica of `workload` takes a part of.
    pub fn shortage<'a>(&self, workload: &'a WorkloadSpec, devices: &Devices) -> Option<&'a str> {
        let own = workload.demands().map(|(resource, _)| resource);
        let shared = workload.shared_demands().map(|(_, resource, _)| resource);
        own.chain(shared).find(|&resource| {
            self.account(resource).is_some_and(|account| match devices.get(resource) {
                Some(held) => {
                    held.iter().any(|&index| account.devices[index as usize] > MILLI)
                        || charge(workload.request(resource), true) > account.capacity.milli()
                }
                None => account.used > account.capacity.milli().into(),
            })
        })
    }

    pub fn take(&mut self, workload: &WorkloadSpec, devices: &Devices) {
        self.post(workload, devices, |used, amount| used + amount);
        for (name, resource, amount) in workload.shared_demands() {
            self.open(resource).share(name, amount.milli(), true);
        }
    }

    pub fn give_back(&mut self, workload: &WorkloadSpec, devices: &Devices) {
        self.post(workload, devices, |used, amount| used - amount);
        for (name, resource, amount) in workload.shared_demands() {
            self.open(resource).share(name, amount.milli(), false);
        }
        self.close_empty();
    }

    fn close_empty(&mut self) {
        self.0.retain(|account| {
            account.used > 0 || !account.physical.is_zero() || !account.reserves.is_empty()
        });
    }

    /// A resource that the node lacks gets an account for as long as something is charged to it.
    fn open(&mut self, resource: &str) -> &mut Account {
        let at = match self.position(resource) {
            Ok(at) => at,
            Err(at) => {
                self.0.insert(at, Account { resource: resource.into(), ..Account::default() });
                at
            }
        };
        &mut self.0[at]
    }

    fn post(&mut self, workload: &WorkloadSpec, devices: &Devices, apply: fn(u128, u128) -> u128) {
        for (resource, request) in workload.demands() {
            let account = self.open(resource);
            account.used = apply(account.used, charge(request, account.has_devices()).into());
            for &index in devices.get(resource).into_iter().flatten() {
                let used = &mut account.devices[index as usize];
                *used = apply((*used).into(), request.milli().min(MILLI).into()) as u64;
            }
        }
    }
}

//! The books of a node that stands by for others.

use std::sync::Arc;

use super::{Account, Ledger, Reserve};
use crate::base::Quantity;
use crate::model::spec::WorkloadSpec;

impl Account {
    pub fn reserves(&self) -> impl Iterator<Item = (&str, u128)> {
        self.reserves.iter().map(|reserve| (&*reserve.primary, reserve.milli))
    }

    pub fn reserve_for(&self, primary: &str) -> u128 {
        self.reserves
            .binary_search_by(|reserve| (*reserve.primary).cmp(primary))
            .map_or(0, |at| self.reserves[at].milli)
    }

    /// The most that the loss of any one node would bring here.
    pub fn reserve(&self) -> u128 {
        self.reserves.iter().map(|reserve| reserve.milli).max().unwrap_or(0)
    }

    pub fn fails_n1(&self) -> bool {
        !self.reserves.is_empty() && u128::from(self.free()) <= self.reserve()
    }
}

impl Ledger {
    pub fn stand_by(&mut self, workload: &WorkloadSpec, primary: &Arc<str>, taking: bool) {
        let apply = |sum: u128, amount: u64| {
            if taking { sum + u128::from(amount) } else { sum - u128::from(amount) }
        };
        for (resource, amount, is_held) in workload.standby_demands() {
            let account = self.open(resource);
            if is_held {
                account.used = apply(account.used, amount.milli());
                continue;
            }
            let reserves = &mut account.reserves;
            let at = match reserves.binary_search_by(|reserve| reserve.primary.cmp(primary)) {
                Ok(at) => at,
                Err(at) => {
                    reserves.insert(at, Reserve { primary: primary.clone(), milli: 0 });
                    at
                }
            };
            reserves[at].milli = apply(reserves[at].milli, amount.milli());
            reserves.retain(|reserve| reserve.milli > 0);
        }
        self.close_empty();
    }

    /// The account whose reserve one more replica of `workload` would leave uncovered.
    pub fn encroachment(&self, workload: &WorkloadSpec) -> Option<&Account> {
        self.0.iter().filter(|account| !account.reserves.is_empty()).find(|account| {
            let need = self.need(workload, &account.resource);
            need > 0 && u128::from(account.free()) <= account.reserve() + u128::from(need)
        })
    }

    /// The resource that keeps it from standing by for a replica of `workload` on `primary`.
    pub fn lack_as_standby<'a>(
        &self,
        workload: &'a WorkloadSpec,
        primary: &str,
    ) -> Option<&'a str> {
        let lacks = |&(resource, amount, is_held): &(&str, Quantity, bool)| {
            let Some(account) = self.account(resource) else { return true };
            let amount = u128::from(amount.milli());
            let free = u128::from(account.free());
            if is_held {
                // A standby is given no devices of its own.
                account.has_devices()
                    || free < amount
                    || (account.reserve() > 0 && free - amount <= account.reserve())
            } else {
                free <= account.reserve().max(account.reserve_for(primary) + amount)
            }
        };
        workload.standby_demands().find(lacks).map(|(resource, _, _)| resource)
    }

    /// How it is worse off than `before`, if it has come to be overbooked or to fail N+1, or is
    /// more so.
    pub fn decline_from(&self, before: &Self) -> Option<String> {
        let shortfall = |account: &Account| {
            account.fails_n1().then(|| account.reserve() - u128::from(account.free()))
        };
        for account in &self.0 {
            let resource = &account.resource;
            let old = before.account(resource);
            if account.used > account.capacity.milli().into()
                && old.is_none_or(|old| account.used > old.used)
            {
                return Some(format!("would have too little {resource}"));
            }
            if shortfall(account) > old.and_then(shortfall) {
                return Some(format!("would fail N+1 on {resource}"));
            }
        }
        None
    }
}

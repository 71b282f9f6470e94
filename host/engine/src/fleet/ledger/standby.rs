//! The books of a node that stands by for others.

use std::sync::Arc;

use super::{Account, Ledger};
use crate::model::spec::WorkloadSpec;

impl Account {
    pub fn reserves(&self) -> impl Iterator<Item = (&str, u128)> {
        self.reserves.iter().map(|(primary, amount)| (&**primary, *amount))
    }

    pub fn reserve_for(&self, primary: &str) -> u128 {
        self.reserves
            .binary_search_by(|it| (*it.0).cmp(primary))
            .map_or(0, |at| self.reserves[at].1)
    }

    /// The most that the loss of any one node would bring here.
    pub fn reserve(&self) -> u128 {
        self.reserves.iter().map(|it| it.1).max().unwrap_or(0)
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
            let at =
                account.reserves.binary_search_by(|it| it.0.cmp(primary)).unwrap_or_else(|at| {
                    account.reserves.insert(at, (primary.clone(), 0));
                    at
                });
            account.reserves[at].1 = apply(account.reserves[at].1, amount.milli());
            account.reserves.retain(|it| it.1 > 0);
        }
        self.close_empty();
    }

    /// The account whose reserve one more replica of `workload` would leave uncovered.
    pub fn encroachment(&self, workload: &WorkloadSpec) -> Option<&Account> {
        self.0.iter().filter(|it| !it.reserves.is_empty()).find(|account| {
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
        let lacks = |&(resource, amount, is_held): &(&str, crate::base::Quantity, bool)| {
            let (Some(account), amount) = (self.account(resource), u128::from(amount.milli()))
            else {
                return true;
            };
            let free = u128::from(account.free());
            match is_held {
                // A standby is given no devices of its own.
                true => {
                    account.has_devices()
                        || free < amount
                        || (account.reserve() > 0 && free - amount <= account.reserve())
                }
                false => free <= account.reserve().max(account.reserve_for(primary) + amount),
            }
        };
        workload.standby_demands().find(lacks).map(|it| it.0)
    }

    /// How it is worse off than `before`, if it has come to be overbooked or to fail N+1, or is more so.
    pub fn decline_from(&self, before: &Self) -> Option<String> {
        self.0.iter().find_map(|account| {
            let (old, resource) = (before.account(&account.resource), &account.resource);
            let shortfall =
                |it: &Account| it.fails_n1().then(|| it.reserve() - u128::from(it.free()));
            if account.used > account.capacity.milli().into()
                && old.is_none_or(|old| account.used > old.used)
            {
                return Some(format!("would have too little {resource}"));
            }
            (shortfall(account) > old.and_then(shortfall))
                .then(|| format!("would fail N+1 on {resource}"))
        })
    }
}

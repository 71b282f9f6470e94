//! Cursors and page sizes, for the routes that list.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::{Problem, limits};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    /// Default 1,000.
    #[schemars(range(min = 1, max = limits::PAGE))]
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

pub fn page_size(limit: Option<usize>) -> Result<usize, Problem> {
    match limit.unwrap_or(limits::DEFAULT_PAGE) {
        size @ 1..=limits::PAGE => Ok(size),
        _ => Err(Problem::bad_request(format!("limit must be from 1 to {}", limits::PAGE))),
    }
}

/// One page of `items`, and the cursor of its last if there are more.
pub fn page<T>(
    mut items: impl Iterator<Item = T>,
    limit: Option<usize>,
    cursor: impl Fn(&T) -> String,
) -> Result<(Vec<T>, Option<String>), Problem> {
    let page: Vec<T> = items.by_ref().take(page_size(limit)?).collect();
    let next = items.next().and(page.last()).map(cursor);
    Ok((page, next))
}

/// The range of names that come after a cursor.
pub fn after(cursor: Option<&str>) -> (std::ops::Bound<&str>, std::ops::Bound<&str>) {
    (
        cursor.map_or(std::ops::Bound::Unbounded, std::ops::Bound::Excluded),
        std::ops::Bound::Unbounded,
    )
}

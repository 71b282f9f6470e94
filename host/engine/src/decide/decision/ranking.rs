//! Finds the best few of many, without sorting them all.

use std::cmp::Ordering;

/// The `count` least of `items`, in order, without sorting the rest.
pub(crate) fn least<T: Copy>(
    mut items: impl Iterator<Item = T>,
    count: usize,
    order: impl Fn(&T, &T) -> Ordering,
) -> Vec<T> {
    let mut kept: Vec<T> = items.by_ref().take(count).collect();
    kept.sort_unstable_by(&order);
    let Some(&(mut worst)) = kept.last() else { return kept };
    // Items that beat the worst so far pile up, and are cut back in bulk, so any order of input is
    // linear.
    for item in items {
        if order(&item, &worst).is_lt() {
            kept.push(item);
            if kept.len() >= 2 * count + 8 {
                let (_, last, _) = kept.select_nth_unstable_by(count - 1, &order);
                worst = *last;
                kept.truncate(count);
            }
        }
    }
    kept.sort_unstable_by(&order);
    kept.truncate(count);
    kept
}

/// The highest of numbers that are not NaN. Eight running maxima let it compile to SIMD.
pub(super) fn highest(numbers: &[f64]) -> f64 {
    let higher = |a: f64, b: f64| if a > b { a } else { b };
    let (whole, rest) = numbers.as_chunks::<8>();
    let lanes = whole.iter().fold([f64::NEG_INFINITY; 8], |lanes, next| {
        std::array::from_fn(|lane| higher(lanes[lane], next[lane]))
    });
    lanes.iter().chain(rest).copied().fold(f64::NEG_INFINITY, higher)
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_agrees_with_a_full_sort() {
        let items: Vec<u32> = (0..500).map(|n| n * 7919 % 503).collect();
        let mut sorted = items.clone();
        sorted.sort_unstable();
        for count in [0, 1, 5, 100, 500, usize::MAX] {
            let expected = &sorted[..count.min(500)];
            assert_eq!(super::least(items.iter().copied(), count, u32::cmp), expected);
            assert_eq!(super::least(sorted.iter().rev().copied(), count, u32::cmp), expected);
        }
    }
}

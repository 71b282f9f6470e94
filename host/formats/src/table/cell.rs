//! Numbers as spreadsheets write them.

/// The digits of `text` with a point for its decimal mark, and the unit after them.
///
/// Refuses a number such as `1,024`, whose mark may or may not group thousands.
pub(crate) fn number(text: &str, by_semicolons: bool) -> Result<(String, &str), String> {
    let end = text.find(|c: char| !c.is_ascii_digit() && !"+-.,".contains(c)).unwrap_or(text.len());
    let (digits, unit) = text.split_at(end);
    let may_group = |mark: char| {
        let groups = digits.trim_start_matches(['+', '-']).split_once(mark);
        groups.is_some_and(|(head, tail)| {
            (1..=3).contains(&head.len()) && head != "0" && tail.len() == 3
        })
    };
    let marks = digits.matches([',', '.']).count();
    let spaced = unit.trim_start().starts_with(|c: char| c.is_ascii_digit());
    if marks > 1 || spaced || may_group(',') || (by_semicolons && may_group('.')) {
        return Err(format!(
            "{text:?} may or may not group thousands; write it without separators, with . for \
             decimals"
        ));
    }
    Ok((digits.replace(',', "."), unit.trim()))
}

/// Kubernetes' suffix for a unit such as `GiB`, and whether it was a guess.
///
/// Memory is sold in powers of 1024 and called GB all the same; disks are sold in powers of 1000.
pub(super) fn suffix(unit: &str, resource: &str) -> (String, bool) {
    let upper = unit.to_uppercase();
    match upper.as_bytes() {
        [prefix @ (b'K' | b'M' | b'G' | b'T' | b'P'), rest @ ..] => {
            let prefix = char::from(*prefix);
            match rest {
                b"IB" | b"I" => (format!("{prefix}i"), false),
                b"B" if resource == "memory" => (format!("{prefix}i"), true),
                b"B" => (if prefix == 'K' { 'k' } else { prefix }.to_string(), false),
                _ => (unit.to_owned(), false),
            }
        }
        b"B" | b"BYTES" | b"CORES" => (String::new(), false),
        _ => (unit.to_owned(), false),
    }
}

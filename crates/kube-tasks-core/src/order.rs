//! The order in which people count names.

use std::cmp::Ordering;

/// Compares names with their runs of digits as numbers, so that `db-2` precedes `db-10`.
pub fn natural(a: &str, b: &str) -> Ordering {
    runs(a).cmp(runs(b)).then_with(|| a.cmp(b))
}

/// Each run as a key. Numbers compare by length first, so none can overflow.
fn runs(name: &str) -> impl Iterator<Item = (bool, usize, &[u8])> {
    name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(|run| {
        if run.first().is_some_and(u8::is_ascii_digit) {
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            (false, digits.len(), digits)
        } else {
            (true, 0, run)
        }
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_sort_by_value() {
        let huge = format!("db-{}", "9".repeat(40));
        let sorted = ["db", "db-02", "db-2", "db-10", &huge, "r2-1", "r10-0"];
        let mut names = sorted;
        names.reverse();
        names.sort_by(|a, b| super::natural(a, b));
        assert_eq!(names, sorted);
    }
}

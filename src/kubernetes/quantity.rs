//! Quantities, such as `500m` and `10Gi`.

use serde_json::Value;

/// Parses a quantity into a number. Returns `None` if the value is not a quantity.
pub fn amount_of(quantity: &Value) -> Option<f64> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let Some(written) = quantity.as_str().map(str::trim) else { return quantity.as_f64() };
    let (number, unit) = written.split_at(written.find(|c: char| c.is_alphabetic()).unwrap_or(written.len()));
    let position_in = |units: &[&str]| units.iter().position(|each| *each == unit).map(|index| index as i32);
    let factor = match (position_in(&DECIMAL), position_in(&BINARY)) {
        (Some(index), _) => 1000_f64.powi(index - 3),
        (_, Some(index)) => 1024_f64.powi(index + 1),
        _ => 10_f64.powi(unit.strip_prefix(['e', 'E'])?.parse().ok()?),
    };
    // Kubernetes reads a unit without a number as zero.
    let number = if number.is_empty() && !unit.is_empty() { 0.0 } else { number.parse::<f64>().ok()? };
    Some(number * factor)
}

/// Whether `first` is greater than `second` by more than a rounding error.
pub fn exceeds(first: f64, second: f64) -> bool {
    first > second * (1.0 + 1e-12)
}

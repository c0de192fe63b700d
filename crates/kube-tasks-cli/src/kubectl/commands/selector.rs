//! kubectl's `-l`.

use serde_json::{Value, json};

/// Reads `a=b,c!=d,e,!f,g in (h,i)` into a LabelSelector.
pub fn parse(text: &str) -> Result<Value, String> {
    let mut inside = false;
    let terms = text.split(|c| {
        inside = (inside || c == '(') && c != ')';
        c == ',' && !inside
    });
    let terms = terms.map(|term| {
        requirement(term.trim())
            .ok_or(format!("{term:?} is not like a=b, a!=b, a, !a or a in (b,c)"))
    });
    Ok(json!({"matchExpressions": terms.collect::<Result<Vec<_>, _>>()?}))
}

fn requirement(term: &str) -> Option<Value> {
    let (key, operator, values) = if let Some((head, list)) = term.split_once('(') {
        let (key, word) = head.trim().split_once(' ')?;
        let operator = [("in", "In"), ("notin", "NotIn")].iter().find(|it| it.0 == word.trim())?.1;
        (key, operator, list.strip_suffix(')')?.split(',').collect())
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, "NotIn", vec![value])
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        (key, "In", vec![value])
    } else {
        term.strip_prefix('!').map_or((term, "Exists", vec![]), |key| (key, "DoesNotExist", vec![]))
    };
    let (key, values): (_, Vec<_>) = (key.trim(), values.into_iter().map(str::trim).collect());
    let plain = |text: &&str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let mut requirement = json!({"key": key, "operator": operator});
    if !values.is_empty() {
        requirement["values"] = json!(values);
    }
    (!key.is_empty() && plain(&key) && values.iter().all(plain)).then_some(requirement)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

    use super::*;

    #[test]
    fn every_form_is_read_and_nothing_else() {
        let parsed = parse("a=b, c!=d,e,!f,g notin (h, i),j==k").unwrap();
        let parsed: LabelSelector = serde_json::from_value(parsed).unwrap();
        let selector = kube::core::Selector::try_from(parsed).unwrap();
        assert_eq!(selector.to_string(), "a in (b),c notin (d),e,!f,g notin (h,i),j in (k)");
        for bad in ["", "a=b,", "=b", "a b", "a in (b", "a on (b)", "a>1"] {
            assert!(parse(bad).is_err(), "{bad:?}");
        }
    }
}

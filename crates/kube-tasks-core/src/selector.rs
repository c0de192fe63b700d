//! Label selectors as text, and targets that are nothing but one.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

/// The kind of a target that is no object. Its name is the [`text`] of its selector.
pub const KIND: &str = "Selector";
pub const GROUP: &str = "kube-tasks.io";
const LONGEST: usize = 2048;

/// Reads kubectl's `a=b,c!=d,e,!f,g in (h,i)`.
pub fn parse(text: &str) -> Result<LabelSelector, String> {
    let mut inside = false;
    let terms = text.split(|c| {
        inside = (inside || c == '(') && c != ')';
        c == ',' && !inside
    });
    let terms = terms.map(|term| {
        requirement(term.trim())
            .ok_or(format!("{term:?} is not like a=b, a!=b, a, !a or a in (b,c)"))
    });
    Ok(of(terms.collect::<Result<_, _>>()?))
}

fn requirement(term: &str) -> Option<LabelSelectorRequirement> {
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
    let values: Vec<_> = values.into_iter().map(|value| value.trim().to_owned()).collect();
    let (key, operator) = (key.trim().to_owned(), operator.to_owned());
    let values = Some(values).filter(|values| !values.is_empty());
    Some(LabelSelectorRequirement { key, operator, values }).filter(|it| check(it).is_ok())
}

/// By the API server's rules, since a watch that it refuses would never work.
fn check(
    LabelSelectorRequirement { key, values, .. }: &LabelSelectorRequirement,
) -> Result<(), String> {
    let is_word = |text: &str, marks: &str| {
        let is_plain = |c: char| c.is_ascii_alphanumeric();
        text.starts_with(is_plain)
            && text.ends_with(is_plain)
            && text.chars().all(|c| is_plain(c) || marks.contains(c))
    };
    let is_name = |text: &str| text.len() <= 63 && is_word(text, "-_.");
    let is_domain = |text: &str| {
        text.len() <= 253
            && text == text.to_lowercase()
            && text.split('.').all(|it| is_word(it, "-"))
    };
    let is_key = key
        .split_once('/')
        .map_or(is_name(key), |(domain, name)| is_domain(domain) && is_name(name));
    let rule = "use up to 63 letters, digits and -_. that begin and end with a letter or a digit";
    match values.iter().flatten().find(|value| !value.is_empty() && !is_name(value)) {
        _ if !is_key => Err(format!("{key:?} cannot be the key of a label; {rule}")),
        Some(value) => Err(format!("{value:?} cannot be the value of a label; {rule}")),
        None => Ok(()),
    }
}

pub fn of(requirements: Vec<LabelSelectorRequirement>) -> LabelSelector {
    LabelSelector { match_expressions: Some(requirements), match_labels: None }
}

/// Its labels and its expressions, in one form.
pub fn requirements(selector: LabelSelector) -> impl Iterator<Item = LabelSelectorRequirement> {
    let labels = selector.match_labels.into_iter().flatten().map(|(key, value)| {
        LabelSelectorRequirement { key, operator: "In".to_owned(), values: Some(vec![value]) }
    });
    labels.chain(selector.match_expressions.into_iter().flatten())
}

/// Whether only pods that have its label meet it.
pub fn includes(requirement: &LabelSelectorRequirement) -> bool {
    ["In", "Exists"].contains(&requirement.operator.as_str())
}

/// The same text for any order of the same requirements, so that their tasks share a queue.
pub fn text(selector: &LabelSelector) -> Result<String, String> {
    let mut terms = requirements(selector.clone()).map(term).collect::<Result<Vec<_>, _>>()?;
    terms.sort();
    terms.dedup();
    match terms.join(",") {
        text if text.is_empty() => Err("the selector is empty, and would match every pod".into()),
        text if text.len() > LONGEST => Err(format!("the selector is over {LONGEST} bytes")),
        text => Ok(text),
    }
}

fn term(requirement: LabelSelectorRequirement) -> Result<String, String> {
    check(&requirement)?;
    let LabelSelectorRequirement { key, operator, values } = requirement;
    let mut values = values.unwrap_or_default();
    values.sort();
    values.dedup();
    Ok(match (operator.as_str(), &values[..]) {
        ("Exists", []) => key,
        ("DoesNotExist", []) => format!("!{key}"),
        ("In", [value]) => format!("{key}={value}"),
        ("NotIn", [value]) => format!("{key}!={value}"),
        ("In" | "NotIn", [_, ..]) => {
            format!("{key} {} ({})", operator.to_lowercase(), values.join(","))
        }
        _ => {
            return Err(format!(
                "{key} needs In or NotIn with values, or Exists or DoesNotExist without"
            ));
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_form_is_read_and_nothing_else() {
        let canonical =
            text(&parse("j==k, c!=d,e,!f,g notin (i, h),a in (b),a=b").unwrap()).unwrap();
        assert_eq!(canonical, "!f,a=b,c!=d,e,g notin (h,i),j=k");
        assert_eq!(text(&parse(&canonical).unwrap()).unwrap(), canonical);
        for bad in [
            "", "a=b,", "=b", "a b", "a in (b", "a on (b)", "a>1", "app=db-", "a/b/c", "-a",
            "a=b/c",
        ] {
            assert!(parse(bad).is_err(), "{bad:?}");
        }
    }

    #[test]
    fn a_selector_that_would_read_back_as_another_has_no_text() {
        let no_values = json!({"matchExpressions": [{"key": "a", "operator": "NotIn"}]});
        for bad in [json!({}), json!({"matchLabels": {"a": "b,c"}}), no_values] {
            assert!(text(&serde_json::from_value(bad.clone()).unwrap()).is_err(), "{bad}");
        }
    }
}

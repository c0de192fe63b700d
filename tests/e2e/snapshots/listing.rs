//! What a crate promises, read from rustdoc's JSON.

use std::collections::HashSet;
use std::path::Path;

use public_api::PublicItem;
use serde_json::{Value, json};

const CORE: &str = "kube_tasks_core";
/// Promising these would forbid most changes to private fields.
const UNPROMISED: [&str; 5] = ["Freeze", "Unpin", "UnsafeUnpin", "UnwindSafe", "RefUnwindSafe"];

/// One line for each item. Of core, only what `kube-tasks` re-exports counts.
pub fn promised_lines(docs: &Path, name: &str) -> Vec<String> {
    let json = public_api::Builder::from_rustdoc_json(docs.join(format!("{name}.json")));
    let api = json.omit_blanket_impls(true).build().unwrap();
    let mut items: Vec<_> = api.items().collect();
    if name == CORE {
        let ids = with_descendants(reexported_ids(docs), &items);
        items.retain(|item| ids.contains(&item.id().0));
    }
    let mut seen = HashSet::new();
    (items.iter().map(|item| without_internal_modules(&item.to_string())))
        .filter(|line| !UNPROMISED.iter().any(|it| line.contains(&format!("::{it} for "))))
        // A type may gain an auto trait, and the hidden method of `Eq` is the compiler's.
        .filter(|line| !line.contains(" !core::marker::") && !line.contains("assert_fields_are_eq"))
        // The compiler adds this marker to a derived `Clone`, and no user can rely on it.
        .filter(|line| !line.contains("TrivialClone"))
        .filter(|line| seen.insert(line.clone()))
        .collect()
}

fn reexported_ids(docs: &Path) -> HashSet<u32> {
    let [facade, core] = ["kube_tasks", CORE].map(|name| {
        let json = std::fs::read(docs.join(format!("{name}.json"))).unwrap();
        serde_json::from_slice::<Value>(&json).unwrap()
    });
    let id_in_core = |path: &Value| {
        let mut known = core["paths"].as_object().unwrap().iter();
        let found = known.find(|(_, item)| item["path"] == *path);
        found.unwrap_or_else(|| panic!("{path} is not documented")).0.parse().unwrap()
    };
    (facade["index"].as_object().unwrap().values())
        .map(|item| &facade["paths"][item["inner"]["use"]["id"].to_string()]["path"])
        .filter(|path| path[0] == json!(CORE))
        .map(id_in_core)
        .collect()
}

fn with_descendants(mut ids: HashSet<u32>, items: &[&PublicItem]) -> HashSet<u32> {
    loop {
        let is_child = |item: &&&PublicItem| item.parent_id().is_some_and(|id| ids.contains(&id.0));
        let children: HashSet<_> = items.iter().filter(is_child).map(|item| item.id().0).collect();
        if children.is_subset(&ids) {
            return ids;
        }
        ids.extend(children);
    }
}

/// No user sees where in core an item lives, so it may move.
fn without_internal_modules(line: &str) -> String {
    let is_internal = |module: &str| {
        module.chars().all(|c| c.is_ascii_lowercase() || c == '_')
            && !["annotations", "conditions"].contains(&module)
    };
    let prefix = format!("{CORE}::");
    let mut parts: Vec<_> = line.split(&prefix).collect();
    for part in &mut parts[1..] {
        while let Some((_, rest)) = part.split_once("::").filter(|it| is_internal(it.0)) {
            *part = rest;
        }
    }
    parts.join(&prefix)
}

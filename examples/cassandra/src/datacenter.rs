//! A datacenter as a target.

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::core::Selector;
use kube_tasks::{Result, Target};

use crate::crd::CassandraDatacenter;

/// A name as cass-operator turns it into a label's value.
pub fn clean(name: &str) -> String {
    const MARKS: [char; 3] = ['_', '.', '-'];
    let name = name.replace(' ', "");
    let pieces = name.split(|c: char| !c.is_ascii_alphanumeric() && !MARKS.contains(&c));
    pieces.map(|piece| piece.trim_matches(MARKS)).collect()
}

impl CassandraDatacenter {
    fn pod_labels(&self) -> [(String, String); 2] {
        [
            ("cassandra.datastax.com/cluster".into(), clean(&self.spec.cluster_name)),
            ("cassandra.datastax.com/datacenter".into(), clean(&self.name_any())),
        ]
    }

    /// What cass-operator puts on everything that belongs to the datacenter.
    pub fn member_labels(&self) -> BTreeMap<String, String> {
        let standard = [
            ("managed-by", "cass-operator".to_owned()),
            ("created-by", "cass-operator".to_owned()),
            ("name", "cassandra".to_owned()),
            ("instance", format!("cassandra-{}", clean(&self.spec.cluster_name))),
            ("version", self.spec.server_version.clone()),
        ];
        let additional = self.spec.additional_labels.iter();
        (standard.into_iter().map(|(key, value)| (format!("app.kubernetes.io/{key}"), value)))
            .chain(additional.map(|(key, value)| (key.clone(), clean(value))))
            .chain(self.pod_labels())
            .collect()
    }
}

impl Target for CassandraDatacenter {
    fn selector(&self) -> Result<Selector> {
        Ok(self.pod_labels().into_iter().collect())
    }

    fn zone_label(&self) -> &str {
        "cassandra.datastax.com/rack"
    }
}

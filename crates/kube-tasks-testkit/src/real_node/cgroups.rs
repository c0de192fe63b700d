//! Cgroups outlive every namespace, so the node gets one in each hierarchy to keep its own under.

use std::fs;
use std::path::{Path, PathBuf};

use super::{read, write};
use crate::process::Watchdog;
use crate::{Error, Result};

/// A group is busy until its last process is dead, and a frozen process does not die.
const REMOVE: &str = r#"
for _ in $(seq 300); do
  left=
  for group; do
    [ -d "$group" ] || continue
    find "$group" -name freezer.state | while read -r state; do echo THAWED >"$state"; done
    find "$group" -depth -type d -exec rmdir {} + || left=yes
  done
  [ "$left" ] || break
  sleep 0.1
done"#;

/// Removed however this process ends.
pub(super) struct Cgroups {
    groups: Vec<Group>,
    _watchdog: Watchdog,
}

#[derive(Debug, PartialEq)]
struct Group {
    mount: PathBuf,
    path: PathBuf,
}

impl Cgroups {
    pub(super) fn create(name: &str) -> Result<Self> {
        let mounts = read("/proc/self/mountinfo".as_ref())?;
        let mut groups = own_groups(&mounts, &read("/proc/self/cgroup".as_ref())?)?;
        for group in &mut groups {
            group.path = parent(group).join(name);
        }
        let paths: Vec<_> = groups.iter().map(|group| group.path.as_path()).collect();
        let watchdog = Watchdog::spawn(REMOVE, &paths)?;
        for path in paths {
            fs::create_dir(path).map_err(Error::io(format!("create cgroup {}", path.display())))?;
            // In version 1 these start empty, and no process can join.
            for setting in ["cpuset.cpus", "cpuset.mems"] {
                let inherited = fs::read(path.with_file_name(setting));
                if let (Ok(value), true) = (inherited, path.join(setting).exists()) {
                    write(&path.join(setting), value)?;
                }
            }
        }
        Ok(Self { groups, _watchdog: watchdog })
    }

    /// A line for each hierarchy: where it is mounted, and our group in it.
    pub(super) fn table(&self) -> String {
        let line = |group: &Group| format!("{} {}\n", group.mount.display(), group.path.display());
        self.groups.iter().map(line).collect()
    }
}

/// Our own group, so that its limits hold for the node too. In version 2 a group with processes
/// passes no controllers on, so there it is the nearest one above that does.
fn parent(own: &Group) -> &Path {
    let delegates = |group: &&Path| {
        let enabled = fs::read_to_string(group.join("cgroup.subtree_control")).unwrap_or_default();
        ["cpu", "memory", "pids"].iter().all(|name| enabled.split_whitespace().any(|e| e == *name))
    };
    let mut above = own.path.ancestors().take_while(|group| group.starts_with(&own.mount));
    above.find(delegates).unwrap_or(&own.path)
}

fn own_groups(mountinfo: &str, memberships: &str) -> Result<Vec<Group>> {
    let mut groups = Vec::new();
    for line in mountinfo.lines() {
        let fields: Vec<_> = line.split(' ').collect();
        let [_, _, _, root, mount, .., kind @ ("cgroup" | "cgroup2"), _, options] = fields[..]
        else {
            continue;
        };
        if !mount.starts_with("/sys/fs/cgroup") {
            continue;
        }
        let own = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let matches = match controllers.split(',').next()? {
                "" => kind == "cgroup2",
                first => options.split(',').any(|option| option == first),
            };
            Path::new(path).strip_prefix(root).ok().filter(|_| matches)
        });
        let own = own
            .ok_or_else(|| Error::real_node(format!("{mount} lacks the cgroup of this process")))?;
        groups.push(Group { mount: mount.into(), path: Path::new(mount).join(own) });
    }
    Ok(groups)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_hierarchy_is_matched_with_our_group_in_it() {
        let mounts = "\
            1 0 0:1 / /sys/fs/cgroup rw - tmpfs tmpfs rw\n\
            2 1 0:2 /box /sys/fs/cgroup/cpu,cpuacct rw shared:1 - cgroup cgroup rw,cpu,cpuacct\n\
            3 1 0:3 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n\
            4 1 0:4 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw,nsdelegate\n";
        let groups = own_groups(mounts, "2:cpuset:/\n1:cpu,cpuacct:/box/a\n0::/b\n").unwrap();
        let paths: Vec<_> = groups.iter().map(|group| group.path.as_path()).collect();
        let expected = ["cpu,cpuacct/a", "cpuset", "unified/b"];
        assert_eq!(paths, expected.map(|path| Path::new("/sys/fs/cgroup").join(path)));
    }
}

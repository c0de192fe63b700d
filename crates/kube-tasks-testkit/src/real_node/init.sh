# Process 1 of the real node: furnishes the namespaces, then runs its arguments.
# When it ends, the kernel kills every process inside and drops every mount.
set -eu
[ $$ = 1 ]
here=${0%/*}
stage=$1
shift

if [ "$stage" = join ]; then
  while read -r _ group; do
    echo $$ >"$group/cgroup.procs"
  done <"$here/cgroups"
  exec "$TESTKIT_UNSHARE" --cgroup /bin/sh "$0" furnish "$@"
fi

# Our group becomes the root of each hierarchy, so every cgroup made inside lies below it.
mkdir "$here/stage"
while read -r hierarchy group; do
  mount -n --bind "$group" "$here/stage"
  umount -n -l "$hierarchy"
  mount -n --move "$here/stage" "$hierarchy"
done <"$here/cgroups"
if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
  # In version 2, only a group with no process of its own can pass controllers on.
  mkdir /sys/fs/cgroup/init
  echo $$ >/sys/fs/cgroup/init/cgroup.procs
  for controller in $(cat /sys/fs/cgroup/cgroup.controllers); do
    echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control
  done
fi

# The kubelet, containerd and CNI have fixed paths in these three.
mount -n -t tmpfs tmpfs /run
mount -n -t tmpfs tmpfs /var/log
state=$TESTKIT_STATE
mkdir -p "$state/upper" "$state/work" "$state/tmp"
# An overlay, because some CI systems keep the checkout here.
mount -n -t overlay -o "lowerdir=/var/lib,upperdir=$state/upper,workdir=$state/work" overlay /var/lib

echo testkit >/proc/sys/kernel/hostname
"$TESTKIT_IP" link set lo up
# Without an address of its own, a bridge changes it as pods come and go.
"$TESTKIT_IP" link add "$TESTKIT_BRIDGE" address 02:00:00:00:00:01 type bridge
"$TESTKIT_IP" address add "$TESTKIT_ADDRESS" dev "$TESTKIT_BRIDGE"
"$TESTKIT_IP" link set "$TESTKIT_BRIDGE" up

# Of the kernel's settings, only the network's belong to a namespace.
mount -n --bind /proc/sys /proc/sys
mount -n --bind /proc/sys/net /proc/sys/net
mount -n -o remount,bind,ro /proc/sys
mount -n -o remount,bind,ro /sys
# The kubelet stops unless it finds or can set these values, so it is shown copies.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  name=${setting%=*}
  [ -f "/proc/sys/$name" ] || continue
  echo "${setting#*=}" >"$state/${name##*/}"
  mount -n --bind "$state/${name##*/}" "/proc/sys/$name"
done

# Volumes need this. `unshare` has already cut propagation to the machine.
mount -n --make-rshared /

: >"$state/$KUBE_TASKS_REAL_NODE_RUN"
# No exec: this shell reaps the shims, which leave their parents.
TMPDIR=$state/tmp "$@" </dev/null
exit

# Starts one node. The settings of the spec come first, so that these override them.
exec valkey-server "$@" \
  --bind "$POD_IP" --bind-source-addr "$POD_IP" --cluster-announce-ip "$POD_IP" \
  --requirepass "$PASSWORD" --primaryauth "$PASSWORD" \
  --cluster-enabled yes --cluster-allow-replica-migration no \
  --appendonly yes --save '' --enable-protected-configs yes \
  --repl-diskless-load swapdb --repl-diskless-sync-delay 0

# Starts one member. An empty one copies the primary, and the first founds a cluster that is new.
set -eu
upstream="host=$PEERS target_session_attrs=primary connect_timeout=2"
if [ ! -e "$PGDATA" ]; then
  rm -rf "$PGDATA.new"
  if pg_basebackup --dbname="$upstream" --pgdata="$PGDATA.new" --checkpoint=fast; then
    touch "$PGDATA.new/standby.signal"
  else
    # A member that answers has data, even if the operator has yet to note that.
    if [ -n "${FOUNDED:-}" ] || pg_isready --dbname="host=$PEERS" --quiet; then
      echo "this member is empty and finds no primary to copy; if none comes back, promote one of the others" >&2
      exit 1
    fi
    [ "${POD_NAME##*-}" = 0 ] || exit 1
    echo "$PGPASSWORD" | initdb --username="$PGUSER" --pwfile=/dev/stdin --auth=scram-sha-256 "$PGDATA.new"
    printf 'host %s all all scram-sha-256\n' all replication >>"$PGDATA.new/pg_hba.conf"
  fi
  mv "$PGDATA.new" "$PGDATA"
fi
exec postgres -h "$PGHOST" -c primary_conninfo="$upstream" -c wal_keep_size=1GB "$@"

# Runs one command apart from its connection: VERB KEY [KEEP STDIN_BYTES COMMAND...]
#
# The command's directory has these files. Those that tell its state are empty, so a full disk loses none.
#   claim          its session, and when the container began
#   out.N, err.N   output, from the offset N on
#   lost           some output could not be written
#   code.N         its exit code
#   done           it has exited, and its output is whole
#   term, kill     the signals that it was sent
#
# An answer is one line, and then the output. Names begin with kt_, since the environment is the command's.
kt_verb=$1 kt_name=kube-tasks-$2 kt_dir=
shift 2

# Sets kt_state, kt_session and kt_began. The name of a process may have spaces and brackets.
kt_stat() {
  read -r kt_line 2>/dev/null <"$1/stat" || return
  set -- ${kt_line##*) }
  kt_state=$1 kt_session=$4 kt_began=${20}
}

kt_refuse() {
  echo "unfit $1"
  exit 0
}

# Refuses a container that cannot do it, or makes the directory.
kt_prepare() {
  for kt_tool in cat dd head mkdir rm sleep wc; do
    command -v $kt_tool >/dev/null || kt_refuse "the program $kt_tool"
  done
  kt_stat /proc/$$ && [ "$kt_session" = $$ ] || kt_refuse "a runtime that gives each exec its own session"
  read -r kt_first </proc/1/comm
  case $kt_first in postgres | postmaster)
    kt_refuse "a first process other than PostgreSQL, which takes the death of an orphan for a crash; set shareProcessNamespace" ;;
  esac
  [ -z "$kt_dir" ] || return
  for kt_base in "${TMPDIR:-/tmp}" /tmp /dev/shm; do
    kt_dir=$kt_base/$kt_name
    mkdir -m 700 "$kt_dir" 2>/dev/null || [ -d "$kt_dir" ] && return
  done
  kt_refuse "a writable /tmp, /dev/shm or TMPDIR"
}

# Writes its input to at most two files, which have at least the last kt_keep bytes.
kt_collect() {
  trap '' TERM
  kt_at=0 kt_seen=0 kt_old=
  while [ "$kt_keep" -gt 0 ]; do
    kt_file=$kt_dir/$1.$kt_at
    dd bs=65536 count=4 2>/dev/null >>"$kt_file" && kt_size=$(wc -c <"$kt_file") || {
      true >"$kt_dir/lost"
      break
    }
    [ $kt_size -gt $kt_seen ] || return
    kt_seen=$kt_size
    if [ $kt_size -ge "$kt_keep" ]; then
      [ -z "$kt_old" ] || rm "$kt_old"
      kt_old=$kt_file kt_at=$((kt_at + kt_size)) kt_seen=0
    fi
  done
  cat >/dev/null
}

kt_start() {
  kt_keep=$1 kt_bytes=$2 kt_input=$kt_dir/in.$$
  shift 2
  exec 3</dev/null
  if [ "$kt_bytes" -gt 0 ]; then
    head -c "$kt_bytes" >"$kt_input" && [ $(wc -c <"$kt_input") -eq "$kt_bytes" ] || {
      rm -f "$kt_input"
      [ -e "$kt_dir/claim" ] || rm -r "$kt_dir"
      kt_refuse "room for its standard input in $kt_dir"
    }
    exec 3<"$kt_input"
    rm "$kt_input"
  fi
  # Of two starts with one key, only one creates the claim.
  if ! (set -C && echo "$$ $kt_boot" >"$kt_dir/claim") 2>/dev/null; then
    [ ! -s "$kt_dir/claim" ] || return
    rm -r "$kt_dir"
    kt_refuse "room in $kt_dir"
  fi
  (
    trap : TERM
    {
      {
        trap : TERM
        (exec "$@" <&3 3<&- 2>&5 4>&- 5>&-)
        true >"$kt_dir/code.$?"
      } 5>&1 >&4 | kt_collect err >/dev/null 4>&-
    } 4>&1 | kt_collect out
    true >"$kt_dir/done"
    exit 0
  ) </dev/null >/dev/null 2>&1 &
}

# Sets kt_pids to the live processes of the command's session.
kt_members() {
  kt_pids=
  for kt_process in /proc/[0-9]*; do
    kt_stat "$kt_process" && [ "$kt_session" = "$kt_own" ] && [ "$kt_state" != Z ] && kt_pids="$kt_pids ${kt_process#/proc/}"
  done
  [ -n "$kt_pids" ]
}

# Sends a signal to them once, and waits so many seconds for their end.
kt_signal() {
  kt_members || return 0
  [ "$1" = TERM ] && [ -e "$kt_dir/$2" ] || {
    true >"$kt_dir/$2"
    kill -s "$1" $kt_pids 2>/dev/null
  }
  kt_left=$3
  while kt_members; do
    [ $((kt_left -= 1)) -ge 0 ] || return 1
    sleep 1
  done
}

# Sets kt_older and kt_newer to the offsets of a stream's files.
kt_offsets() {
  kt_older= kt_newer=
  for kt_file in "$kt_dir/$1".*; do
    [ -e "$kt_file" ] || continue
    kt_at=${kt_file##*.}
    [ "${kt_older:-$kt_at}" -lt "$kt_at" ] || kt_older=$kt_at
    [ "${kt_newer:-$kt_at}" -gt "$kt_at" ] || kt_newer=$kt_at
  done
}

kt_print() {
  [ -z "$2" ] || cat "$kt_dir/$1.$2" || exit
  [ "$2" = "$3" ] || cat "$kt_dir/$1.$3" || exit
}

kt_report() {
  kt_word=running kt_code=- kt_flags=
  if [ "$kt_then" != "$kt_boot" ]; then
    kt_word=restarted
  elif [ ! -e "$kt_dir/done" ] && ! kt_members; then
    kt_word=vanished
  fi
  [ ! -e "$kt_dir/done" ] || kt_word=done
  for kt_file in "$kt_dir"/code.*; do
    [ ! -e "$kt_file" ] || kt_code=${kt_file##*.}
  done
  for kt_flag in lost term kill; do
    [ ! -e "$kt_dir/$kt_flag" ] || kt_flags="$kt_flags $kt_flag"
  done
  kt_offsets out
  kt_out=$kt_older kt_out_end=$kt_newer
  kt_offsets err
  echo "$kt_word $kt_code ${kt_out:-0} ${kt_older:-0}$kt_flags"
  kt_print out "$kt_out" "$kt_out_end"
  kt_print err "$kt_older" "$kt_newer" >&2
}

kt_stat /proc/1
kt_boot=$kt_began
for kt_base in "${TMPDIR:-/tmp}" /tmp /dev/shm; do
  [ ! -d "$kt_base/$kt_name" ] || kt_dir=$kt_base/$kt_name
done

case $kt_verb in
check)
  kt_prepare
  rm -r "$kt_dir"
  echo fit
  ;;
start)
  kt_prepare
  kt_start "$@"
  echo started
  ;;
remove)
  [ -z "$kt_dir" ] || rm -rf "$kt_dir" || exit
  echo removed
  ;;
*)
  if [ -z "$kt_dir" ] || ! read -r kt_own kt_then 2>/dev/null <"$kt_dir/claim"; then
    # How old the container is, in hundredths of a second.
    read -r kt_up kt_line </proc/uptime
    echo "absent $((${kt_up%.*}${kt_up#*.} - kt_boot))"
    exit 0
  fi
  # A command that has just exited gets a moment to be done. What holds its output after that is part of it.
  if [ "$kt_verb" = stop ] && [ -e "$kt_dir"/code.* ] && [ ! -e "$kt_dir/done" ]; then
    sleep 1
  fi
  if [ "$kt_verb" = stop ] && [ "$kt_then" = "$kt_boot" ] && [ ! -e "$kt_dir/done" ]; then
    kt_signal TERM term 10 || kt_signal KILL kill 1 || kt_signal KILL kill 1
  fi
  kt_report
  ;;
esac

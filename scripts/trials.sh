#!/usr/bin/env bash
# Mishaps on a real disk and at a real size, which the test suite cannot afford.
#
#   scripts/trials.sh SRC WORK [TRIAL...]   TRIAL: kill, signal, full, read-only; all by default
#
# SRC is a download with a PLE table, such as `make-fixture flash-replica SRC` makes. WORK needs
# room for one conversion. `full` and `read-only` mount a tmpfs, and so need root. SEED picks the
# moments of the signals.
set -euo pipefail
PATH=${PROGRAMS:-$(dirname "$(readlink -f "$0")")/../build/bin}:$PATH
source=${1:?usage: trials.sh SRC WORK [TRIAL...]}
work=$(mktemp -d -p "${2:?usage: trials.sh SRC WORK [TRIAL...]}")
trials=("${@:3}")
[ ${#trials[@]} -gt 0 ] || trials=(kill signal full read-only)
RANDOM=${SEED:-1}
out=$work/out
volume=$work/volume
trap '! mountpoint -q "$volume" || umount "$volume"; rm -rf "$work"' EXIT

fail() {
  echo "FAILED: $*"
  cat "$work/log"
  exit 1
}

expect() {
  local status=0
  "${@:2}" >"$work/log" 2>&1 || status=$?
  [ "$status" = "$1" ] || fail "exit $status from ${*:2}"
}

said() { grep -q "$1" "$work/log" || fail "it did not say: $1"; }

sums() { (cd "$1" && find . -type f -exec cksum {} + | sort); }

milliseconds() { echo $((${EPOCHREALTIME/[.,]/} / 1000)); }

# Sends SIGNAL at a random moment of each run, within its first MOST milliseconds, until a run
# gets to its end before that. MOST grows, so that one does.
harass() {
  local signal=$1 most=$2 hits=0 slowest=0 status sent taken delay
  for (( ; ; most += 300, hits++)); do
    "${@:3}" >"$work/log" 2>&1 &
    delay=$((100 + RANDOM % most))
    sleep "${delay}e-3"
    sent=$(milliseconds)
    kill -"$signal" $! 2>/dev/null || true
    status=0
    wait $! 2>/dev/null || status=$?
    taken=$(($(milliseconds) - sent))
    [ $status != 0 ] || break
    if [ "$signal" = KILL ]; then
      [ $status = 137 ] || fail "exit $status after SIGKILL"
    else
      [ $status = 130 ] || fail "exit $status after SIG$signal"
      said "fix: "
      slowest=$((taken > slowest ? taken : slowest))
    fi
  done
  echo "$3 $4 ...: $hits times SIG$signal$([ "$signal" = KILL ] || echo ", slowest stop $slowest ms")"
  [ $slowest -le 1000 ] || fail "a stop took more than a second"
}

# The command must end in the bytes of an undisturbed run, which is made once.
harass_and_compare() {
  local reference=$work/$2.sums
  if [ ! -e "$reference" ]; then
    expect 0 "${@:2}"
    sums "$out" >"$reference"
    rm -r "$out"
  fi
  harass "$1" 4000 "${@:2}"
  sums "$out" | cmp - "$reference" || fail "other bytes after SIG$1"
}

harass_all() {
  harass_and_compare "$1" ft-pack-ple "$source" --out "$out/table.gguf"
  rm -r "$out"
  harass_and_compare "$2" ft-checkpoint "$source" "$out"
  truncate -s 1000000 "$out/freetoken-00001.ftw"
  rm "$(find "$out" -name '*.safetensors' | sort | head -n 1)"
  harass "$1" 6000 ft-checkpoint --repair "$out" --model "$source"
  sums "$out" | cmp - "$work/ft-checkpoint.sums" || fail "other bytes after the repair"
  rm -r "$out"
}

small_model_and_volume() {
  rm -rf "$work/small" "$work/whole"
  make-fixture qwen4-nvfp4 "$work/small" --quiet
  expect 0 ft-checkpoint "$work/small" "$work/whole"
  mkdir -p "$volume"
  mount -t tmpfs -o size=16m tmpfs "$volume"
}

fill_volume() { head -c 16m /dev/zero >"$volume/filler" 2>/dev/null || true; }

trial_full() {
  small_model_and_volume
  fill_volume
  expect 3 ft-checkpoint "$work/small" "$volume/out"
  said "not enough space"
  rm "$volume/filler"
  # Out of inodes, it passes the check for space and fails on the way.
  mount -o remount,nr_inodes=9 "$volume"
  expect 3 ft-checkpoint "$work/small" "$volume/out"
  said "No space left on device"
  expect 1 ft-verify --quick "$volume/out"
  said ftw.unfinished
  mount -o remount,nr_inodes=1000 "$volume"
  expect 0 ft-checkpoint "$work/small" "$volume/out"
  diff -r "$work/whole" "$volume/out"
  umount "$volume"
  echo "a full tmpfs: refused before the run, told during it, and resumed"
}

trial_read_only() {
  small_model_and_volume
  cp -a "$work/small" "$volume"
  mount -o remount,ro "$volume"
  expect 0 ft-checkpoint "$volume/small" "$out/ftw" --ple link --verify
  expect 0 ft-pack-ple "$volume/small" --out "$out/table.gguf"
  expect 3 ft-checkpoint "$work/small" "$volume/out"
  said "Read-only file system"
  umount "$volume"
  rm -r "$out"
  echo "a read-only volume: served as a source, and refused as an output"
}

for trial in "${trials[@]}"; do
  case $trial in
    kill) harass_all KILL KILL ;;
    signal) harass_all TERM INT ;;
    full) trial_full ;;
    read-only) trial_read_only ;;
    *) echo "no such trial: $trial" >&2 && exit 2 ;;
  esac
done

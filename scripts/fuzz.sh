#!/usr/bin/env bash
# Fuzzes the parsers under ASan and UBSan, one after the other. Needs clang and its libFuzzer.
#
#   scripts/fuzz.sh [SECONDS [TARGET...]]   300 seconds for each target by default
#
# Corpora, logs and failing inputs stay in build-fuzz/fuzz/TARGET/.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-300}
fuzzer=build-fuzz/bin/checkpoint-fuzzer

cmake --preset fuzz >/dev/null
cmake --build --preset fuzz --parallel "$(nproc)"
targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || mapfile -t targets < <($fuzzer)

status=0
for target in "${targets[@]}"; do
  folder=build-fuzz/fuzz/$target
  mkdir -p "$folder/corpus"
  if $fuzzer --target="$target" --seed-into="$folder/corpus" -dict=tests/fuzz/words.dict \
    -max_total_time="$seconds" -timeout=20 -artifact_prefix="$folder/" "$folder/corpus" \
    2>"$folder/log"; then
    echo "$target: $(tail -n 1 "$folder/log")"
  else
    echo "$target: FAILED, see $folder/log"
    status=1
  fi
done
exit $status

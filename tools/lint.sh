#!/usr/bin/env bash
# Checks the format and the lint of all code, and changes none of it.
#
#   tools/lint.sh [FILE...]    default: every file that git does not ignore
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
chosen=("$@")
venv=build-lint/venv

# Of the chosen files, those whose path matches the regular expression.
files() {
  git ls-files --cached --others --exclude-standard -- "${chosen[@]}" | { grep -E "$1" || true; }
}

mkdir -p build-lint
if ! cmp -s .ci/requirements.txt "$venv/requirements.txt"; then
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --requirement .ci/requirements.txt
  cp .ci/requirements.txt "$venv"
fi
cmake --preset lint >/dev/null

failed=()
check() {
  local pattern=$1 name=$2
  shift 2
  echo "$name: $(files "$pattern" | wc -l) files"
  files "$pattern" | xargs --no-run-if-empty "$@" || failed+=("$name")
}

check '\.(cpp|h|cu|cuh)$' clang-format clang-format --dry-run --Werror
check '(\.sh|/run)$' shellcheck shellcheck
check '\.py$' ruff "$venv/bin/ruff" check --quiet
check '\.py$' mypy "$venv/bin/mypy" --no-error-summary
# Headers are checked through the files that include them. Without carets clang does not count
# the warnings that it hides in system headers.
check '\.cpp$' clang-tidy --max-procs="$(nproc)" --max-args=1 clang-tidy -p build-lint --quiet \
  --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics

if [ ${#failed[@]} -gt 0 ]; then
  echo "failed: ${failed[*]}" >&2
  exit 1
fi

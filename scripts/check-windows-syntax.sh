#!/usr/bin/env bash
# Parses the library and the tools with GCC for Windows, all but lib/io/linux. It links nothing.
#
#   scripts/check-windows-syntax.sh [COMPILER]    default: x86_64-w64-mingw32-g++
#
# conda-forge has that compiler as gxx_win-64. The dependencies' headers are this system's.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
compiler=${1:-x86_64-w64-mingw32-g++}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Only these may be found, and not the headers of Linux that lie beside them.
mkdir "$work/include"
for name in CLI curl fmt nlohmann openssl pcre2.h simdjson.h utf8proc.h xxh_x86dispatch.h xxhash.h zstd.h; do
  for folder in /usr/include "/usr/include/$(gcc -print-multiarch)"; do
    if [ -e "$folder/$name" ]; then cp -r "$folder/$name" "$work/include"; fi
  done
done
for name in ask_engine render_chat; do echo '""' >"$work/include/$name.inc"; done

# One unit for each layer, as in the unity build. Each kernel file chooses its own instructions.
for folder in lib/*/ tools/*/; do
  find "$PWD/$folder" -name '*.cpp' -not -path '*/io/linux/*' -printf '#include "%p"\n' \
    >"$work/$(basename "$folder").cpp"
done
{ ls "$work"/*.cpp && find kernels -name '*.cpp'; } |
  xargs --max-procs="$(nproc)" --max-args=1 "$compiler" -std=c++20 -fsyntax-only -Wall -Wextra \
    -Wconversion -Wno-missing-field-initializers -Werror -DCHECKPOINT_VERSION='""' \
    -I. -Ilib -Ilib/include -Itools -isystem "$work/include"
echo "the library and the tools parse for Windows"

#!/usr/bin/env bash
# The smoke inference's speed on the CPU beside llama.cpp's: the same BF16 weights and threads.
#
#   scripts/bench/inference.sh DOWNLOAD WORK
#
# DOWNLOAD holds HuggingFaceTB/SmolLM2-135M-Instruct. WORK keeps llama.cpp, which micromamba
# installs from conda-forge, and both converted models. PROGRAMS, THREADS and ROUNDS may be set.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
source=${1:?usage: inference.sh DOWNLOAD WORK}
work=${2:?usage: inference.sh DOWNLOAD WORK}
programs=${PROGRAMS:-$here/../../build/bin}
threads=${THREADS:-$(nproc)}
rounds=${ROUNDS:-5}
prompt_tokens=512
decoded_tokens=128

mkdir -p "$work"
[ -x "$work/llama/bin/llama-bench" ] ||
  micromamba create -y -q -p "$work/llama" -c conda-forge 'llama.cpp=*=cpu*'
if [ ! -e "$work/model.gguf" ]; then
  python3 -m venv "$work/venv"
  "$work/venv/bin/pip" install -q gguf
  "$work/venv/bin/python" "$here/llama_to_gguf.py" "$source" "$work/model.gguf.part"
  mv "$work/model.gguf.part" "$work/model.gguf"
fi
"$programs/ft-checkpoint" --quiet "$source" "$work/ftw" >/dev/null

number_after() { grep -o "\"$1\": *[0-9.]*" | sed 's/.*: *//'; }

ours() { # field, prompt tokens, generated tokens
  "$programs/ft-verify" "$work/ftw" --smoke --json --quiet --device cpu --threads "$threads" \
    --tokens "$(seq -s, 1001 $((1000 + $2)))" --max-tokens "$3" | number_after "$1"
}

theirs() { # prompt tokens, generated tokens
  "$work/llama/bin/llama-bench" -m "$work/model.gguf" -t "$threads" -p "$1" -n "$2" -r 1 -o json \
    2>"$work/llama.log" | number_after avg_ts
}

median() { printf '%s\n' "$@" | sort -g | sed -n "$((($# + 1) / 2))p"; }

# In turns, so that a slow minute of the machine costs both alike.
our_prompt=() their_prompt=() our_decoding=() their_decoding=()
for _ in $(seq "$rounds"); do
  our_prompt+=("$(ours prompt_tokens_per_second $prompt_tokens 0)")
  their_prompt+=("$(theirs $prompt_tokens 0)")
  our_decoding+=("$(ours decode_tokens_per_second 1 $((decoded_tokens + 1)))")
  their_decoding+=("$(theirs 0 $decoded_tokens)")
done

row() { awk -v name="$1" -v a="$2" -v b="$3" 'BEGIN { printf "%-20s %10.1f %10.1f %6.2f\n", name, a, b, a / b }'; }
echo "tokens a second with $threads threads, the median of $rounds rounds"
printf '%-20s %10s %10s %6s\n' "" ft-verify llama.cpp ratio
row "prompt of $prompt_tokens" "$(median "${our_prompt[@]}")" "$(median "${their_prompt[@]}")"
row "decoding $decoded_tokens" "$(median "${our_decoding[@]}")" "$(median "${their_decoding[@]}")"

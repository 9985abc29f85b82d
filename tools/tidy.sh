#!/usr/bin/env bash
# Runs clang-tidy on one file, unless the same text has passed before, in any clone.
set -euo pipefail

file=$1
cd "$(dirname "$0")/../build/cmake"
objects=(CMakeFiles/*/"$file".o)
key=$(ninja -t deps "${objects[@]}" | sed -n 's/^    //p' |
      xargs -d '\n' cat "../../$file" ../../.clang-tidy ../../CMakeLists.txt ../../tools/tidy.sh |
      sha256sum | cut -c1-32)
passed=${XDG_CACHE_HOME:-$HOME/.cache}/serried-tidy/$key
[[ -e $passed ]] && exit

# Version 22 is the first to skip system headers, which makes it three times as fast.
clang-tidy-22 --quiet -p . --extra-arg=-fno-caret-diagnostics "../../$file"
install -D /dev/null "$passed"

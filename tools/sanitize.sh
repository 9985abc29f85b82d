#!/usr/bin/env bash
# Builds under a sanitizer, address or thread, and runs what that can check.
set -euo pipefail

cd "$(dirname "$0")/.."
kind=$1
build=build/$kind
export SERRIED_CACHE_DIR=
packages=$(.venv/bin/python -c 'import site; print(site.getsitepackages()[0])')

if [[ $kind == thread ]]; then
  cmake -B "$build" -GNinja --log-level=WARNING -DSERRIED_BUILD_TESTS=ON -DSERRIED_SANITIZE=thread \
      -DCMAKE_PREFIX_PATH="$packages"
  cmake --build "$build" --target serried_tests
  TSAN_OPTIONS=halt_on_error=1 exec "$build/serried_tests" --gtest_brief=1 --gtest_filter='-Codegen*'
fi

.venv/bin/uv pip install --quiet --python .venv --no-build-isolation --no-deps --reinstall \
    --target "$build/site" . -Cbuild-dir="$build" -Cinstall.strip=false \
    -Ccmake.define.SERRIED_BUILD_TESTS=ON -Ccmake.define.SERRIED_SANITIZE=address

runtime=$(clang++ -print-file-name=libclang_rt.asan-"$(uname -m)".so)
export LD_LIBRARY_PATH=${runtime%/*}
# LLVM's headers poison memory that its libraries, built with no sanitizer, never unpoison.
export ASAN_OPTIONS=allow_user_poisoning=0:allocator_may_return_null=1
export UBSAN_OPTIONS=print_stacktrace=1

"$build/serried_tests" --gtest_brief=1 --gtest_filter='-*halide*:*opencl*'
# libFuzzer puts libstdc++ before the runtime, which must be loaded first.
LD_PRELOAD=$runtime "$build/serried_fuzz_parsers" -dict=tests/fuzz/parsers.dict \
    -artifact_prefix="$build/" -max_total_time="${SECONDS_FOR_PARSERS:-60}" \
    -verbosity=0 -print_final_stats=1 -print_funcs=0

# Python leaks by design. Without -S it would find the ordinary build first.
export ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 SERRIED_DEBUG=guards
export LD_PRELOAD="$runtime libstdc++.so.6" PYTHONPATH=$PWD/$build/site:$packages
.venv/bin/python -S -m pytest --quiet tests/library/test_{every_operator,exchange,limits}.py \
    -k 'not finite_differences and not long_chain'
.venv/bin/python -S tests/python/fuzz.py --count "${PROGRAMS:-100}"

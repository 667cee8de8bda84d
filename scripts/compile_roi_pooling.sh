#!/usr/bin/env bash
# Builds the roi_pooling.so that Faster R-CNN code bases for TensorFlow load, with nothing but a
# C++ compiler and tf.sysconfig.
#
# Usage: compile_roi_pooling.sh [OUTPUT]    (honours PYTHON, CXX, CXXFLAGS and LDFLAGS)
set -euo pipefail

kernels=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../kernels" && pwd)
output=${1:-roi_pooling.so}
python=${PYTHON:-python3}
[[ $output == /* ]] || output=$PWD/$output
if [[ -d $output || ! -w $(dirname -- "$output") ]]; then
  echo "Cannot write $output: name a file in an existing, writable folder" >&2
  exit 1
fi

# One flag a line, so that paths with spaces survive.
flags=$("$python" -c '
import tensorflow as tf
for flag in tf.sysconfig.get_compile_flags() + tf.sysconfig.get_link_flags():
    print("-isystem" + flag[2:] if flag.startswith("-I") else flag)
')
mapfile -t tf_flags <<<"$flags"
read -ra compiler <<<"${CXX:-c++}"
read -ra cxxflags <<<"${CXXFLAGS:-}"
read -ra ldflags <<<"${LDFLAGS:-}"

# Overwriting a library in place would crash any process that has loaded it.
partial=$output.$$.partial
trap 'rm -f -- "$partial"' EXIT

# TensorFlow's library must come after the sources that use it.
"${compiler[@]}" -shared -fPIC -O2 -DNDEBUG "${cxxflags[@]}" -fno-fast-math \
  -I "$kernels/include" -iquote "$kernels/ops/roi_pool" \
  "$kernels/ops/roi_pool/faster_rcnn_op.cc" "$kernels/ops/roi_pool/arithmetic.cc" \
  "${tf_flags[@]}" "${ldflags[@]}" -o "$partial"
mv -f -- "$partial" "$output"
echo "$output"

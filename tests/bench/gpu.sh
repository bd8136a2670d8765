#!/bin/sh
# Checks and measures revis on a GPU. It needs about 15 GB under $TMPDIR, and NumPy.
# usage: gpu.sh REVIS cuda|hip
set -eu
revis=$1 device=$2
here=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

echo "== Self-test and kernels"
"$revis" selftest --device "$device" --bench --runs 5

if [ "$device" = cuda ] && command -v compute-sanitizer >/dev/null; then
    for tool in memcheck racecheck synccheck; do
        echo "== compute-sanitizer, $tool"
        compute-sanitizer --tool $tool --error-exitcode 1 --target-processes all \
            "$revis" selftest --device cuda >"$scratch/log" || { cat "$scratch/log"; exit 1; }
        tail -n 2 "$scratch/log"
    done
fi

if [ "$device" = cuda ] && command -v nvcc >/dev/null; then
    echo "== Baselines"
    nvcc -O2 -o "$scratch/baselines" "$here/gpu_baselines.cu" -lcublas -lcufft
    "$scratch/baselines"
fi

echo "== Whole commands"
"${PYTHON-python3}" "$here/gpu.py" "$(dirname "$revis")" "$device"

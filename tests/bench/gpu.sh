#!/bin/sh
# Checks and measures revis on a GPU. It needs about 15 GB under $TMPDIR, and NumPy.
# usage: gpu.sh REVIS cuda|hip
set -eu
revis=$1 device=$2
here=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

rate() {
    "$revis" correlate "$@" --device "$device" -t 1s -q -o "$scratch/out.uvh5" --overwrite \
        --summary "$scratch/summary.json"
    awk -F '[:,]' '/"input_bytes"/ { bytes = $2 } /"wall_s"/ { s = $2 }
        END { printf "%.3f s, %.2f GB/s\n", s, bytes / s / 1e9 }' "$scratch/summary.json"
}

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

echo "== Whole command: 24 bands to 1 s and 40 kHz. The telescope records 7.86 GB a second."
"$revis" simulate mwa -q -o "$scratch/sky" --bands 109-132
for file in "$scratch"/sky/*.dat; do
    name=${file##*/}
    for second in 1 2 3 4 5 6 7; do
        ln -s "$file" "$scratch/sky/${name%%_*}_$((${name%%_*} + second))_${name##*_}"
    done
done
for duration in 1s 8s; do
    for run in 1 2 3; do
        printf '%s of data, run %s: ' $duration $run
        rate "$scratch/sky" -f 40kHz --duration $duration
    done
done
for duration in 1s 8s; do
    for run in 1 2 3; do
        printf '%s of data, run %s: ' $duration $run
        "$revis" correlate "$scratch/sky" --device "$device" -t 1s -f 40kHz --duration $duration \
            -q -o "$scratch/out.uvh5" --overwrite --summary "$scratch/summary.json"
        awk -F '[:,]' '/"input_bytes"/ { bytes = $2 } /"wall_s"/ { s = $2 }
            END { printf "%.3f s, %.2f GB/s\n", s, bytes / s / 1e9 }' "$scratch/summary.json"
    done
done

echo "== VLBI: 6 stations, 2 polarisations, 512 MHz, with tones. Real time is 3.07 GB a second."
rm -r "$scratch/sky"
"${PYTHON-python3}" "$here/wide_band.py" "$scratch/band" 4
for run in 1 2 3; do
    printf '4 s of data, run %s: ' $run
    rate "$scratch/band" --setup "$scratch/band/band.ini" --nchan 4096 --pcal
done

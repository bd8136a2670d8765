#!/bin/bash
# MeerKAT F-engine captures, in L band. Options after OUT replace those here.
#
#   sbatch meerkat.sbatch CAPTURES ANTENNAS.txt SYNC-TIME OUT.uvh5 [OPTION...]
#   revis merge . -o OUT.uvh5
#
# Every shard indexes the captures, unless the same job was first run with --dry-run --save-plan.
# Submit the whole array again to finish what was stopped: finished shards end at once.

#SBATCH --array=0-7
#SBATCH --cpus-per-task=8
#SBATCH --mem=4G
#SBATCH --time=1:00:00
#SBATCH --signal=B:USR1@120

exec revis correlate --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" --resume \
    --receiver l --antennas "$2" --sync-time "$3" --output "${4:?no output}" "${@:5}" -- "$1"

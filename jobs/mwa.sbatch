#!/bin/bash
# An MWA observation, legacy or MWAX, to 0.5 s and 40 kHz. Options after OUT replace those here.
#
#   sbatch mwa.sbatch DIRECTORY OUT.uvh5 [OPTION...]
#   revis merge . -o OUT.uvh5
#
# Submit the whole array again to finish what was stopped: finished shards end at once.

#SBATCH --array=0-23
#SBATCH --cpus-per-task=8
#SBATCH --mem=8G
#SBATCH --time=2:00:00
#SBATCH --signal=B:USR1@120

exec revis correlate --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" --resume \
    --time-res 0.5s --freq-res 40kHz --output "${2:?no output}" "${@:3}" -- "$1"

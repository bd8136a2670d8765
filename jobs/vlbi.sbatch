#!/bin/bash
# A VLBI experiment, to 1 s with phase-cal tones. Options after OUT replace those here.
#
#   sbatch vlbi.sbatch SCHEDULE.vex DIRECTORY OUT.idifits [OPTION...]
#   revis merge . -o OUT.idifits
#
# Submit the whole array again to finish what was stopped: finished shards end at once.

#SBATCH --array=0-15
#SBATCH --cpus-per-task=16
#SBATCH --mem=8G
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@120

exec revis correlate --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" --resume \
    --vex "$1" --time-res 1s --pcal --output "${3:?no output}" "${@:4}" -- "$2"

#!/bin/bash
# One rank for each GPU, on two machines:  sbatch slurm.sbatch job.yaml runs/big
# Submit the same line again to go on with a run that was stopped, on any number of machines.
#SBATCH --job-name=covey
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=04:00:00

job=${1:?name a job file}
out=${2:?name a run folder}

# A job that Slurm requeues starts from here again, and must resume too.
resume=()
[[ ! -d $out ]] || resume=(--resume)

# `srun --mpi=list` shows what else this cluster has. Without the second flag, ranks wait for a dead one.
srun --mpi=pmix --kill-on-bad-exit covey run "$job" --out "$out" "${resume[@]}"

#!/bin/bash
# Usage: sbatch [--nodes N] deploy/slurm.sh train my.yml run_name=a
# Runs that command of Weft's with a process on each node. Five minutes before its time is up the run is saved, and the
# job goes back into the queue to resume it.
#SBATCH --job-name=weft
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=12:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_ON_NODE" weft "$@"
status=$?
if ((status == 128 + $(kill -l USR1))); then scontrol requeue "$SLURM_JOB_ID"; fi
exit "$status"

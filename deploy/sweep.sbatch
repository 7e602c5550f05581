#!/usr/bin/env bash
# A whole sweep, unattended. Submit it with ebm-tomography's environment active:
#
#   sbatch sweep.sbatch tim-thermal-50 --over state.g=0.5,1,2 --out tim --cluster slurm-cpu.toml
#
# With --cluster this job only directs the workers' jobs. Without, it computes on its own cores:
# give it more with `sbatch --cpus-per-task=32 --mem=48G`.
# Submit the same line again to resume. `ebm-tomo ui tim` shows the history, during and after.
#
#SBATCH --job-name=ebm-tomo
#SBATCH --output=ebm-tomo-%j.log
#SBATCH --cpus-per-task=1
#SBATCH --mem=3G
#SBATCH --time=24:00:00
# Shortly before the walltime, cancel the workers' jobs and save the history.
#SBATCH --signal=B:TERM@120

exec ebm-tomo sweep "$@"

"""icl-bench's Hydra plugins: the launchers `local` and `slurm`, and the sweeper `grid`.

Every Hydra program in the environment imports the modules here whose names have no leading underscore, so those
import icl_bench only when they are used.
"""

"""Data-parallel training on MPI: `optimizer = DataParallel(optimizer)`, then `mpiexec -n N ...`.

Each process, or rank, holds the whole model and takes a share of each batch. The cost of a batch
is a mean, so its gradient is the mean of the ranks' gradients, weighted by their shares.
"""

from minigrad.distributed.parallel import DataParallel
from minigrad.distributed.world import barrier, rank, size

__all__ = ["DataParallel", "barrier", "rank", "size"]

"""Have `malloc` keep the memory that one step frees, for the next.

A graph frees all its arrays at once. glibc would hand that memory back to the system, and the next
step would fault each page in again. It keeps more once it has seen a large block freed, so we free
one, of nearly the largest size that counts. It is never touched, so it takes no memory. This holds
for the whole process, and is described in docs/architecture.md.
"""

import numpy as np

np.empty(31 << 20, np.uint8)

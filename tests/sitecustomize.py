"""Every Python process that a test starts imports this, as conftest.py puts its folder on PYTHONPATH.

torch, transformers and MLflow make a million objects as they are imported. Collecting garbage among those, again and
again at the start and once more at the end, takes a third of a short process's time.
"""

import atexit
import gc

gc.set_threshold(50_000, 20, 20)
atexit.register(gc.freeze)

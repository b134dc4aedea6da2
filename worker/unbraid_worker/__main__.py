"""A worker under `unbraid serve`: python -m unbraid_worker PARENT_PID DEVICE."""

import sys

from unbraid_store.process import follow_parent
from unbraid_worker.main import run

if __name__ == "__main__":
    follow_parent(int(sys.argv[1]))
    run(sys.argv[2])

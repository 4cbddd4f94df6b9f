"""Choose a cell by cross-validation on a Dask cluster, through joblib.

Usage: python examples/dask_search.py

Dask starts its workers with OMP_NUM_THREADS=1, and gatework keeps to that, so each fit takes one core.
"""

import joblib
import numpy as np
from dask.distributed import Client, LocalCluster
from sklearn.model_selection import GridSearchCV

import gatework as gw


def cluster(workers):
    """For many machines, give `Client` their scheduler's address instead."""
    return LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def search():
    """Tell slow waves from fast ones, on whichever joblib back end is active."""
    rng = np.random.default_rng(0)
    labels = np.arange(24) % 2
    waves = np.sin((0.4 + 0.6 * labels[:, None]) * np.arange(16) + rng.uniform(0, 6, (24, 1)))
    grid = GridSearchCV(gw.SequenceClassifier(random_state=0), {"cell": [gw.GRU, gw.Elman]}, cv=2, refit=False)
    return grid.fit(waves + rng.normal(0, 0.2, waves.shape), labels)


if __name__ == "__main__":
    with cluster(gw.get_threads()) as workers, Client(workers), joblib.parallel_config("dask", n_jobs=-1):
        grid = search()
    print(grid.best_params_, grid.best_score_)

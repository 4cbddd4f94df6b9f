"""Running a benchmark as a new user would, so that its time includes compiling."""

import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context


def run_cold(function, *args):
    """The result of a call in a new process with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            return process.submit(function, *args).result()

"""Time one step of an exported C header, and print a Markdown table.

Usage: python -m benchmarks.c_header
"""

import subprocess
import tempfile
from pathlib import Path

import gatework as gw

SHAPES = [(1, 16), (8, 32), (16, 64), (64, 128)]  # inputs and units
FLAGS = ["-O2", "-O3 -march=native"]

# It prints the best of five runs, in microseconds a step. The volatile arrays keep the compiler from skipping work.
DRIVER = """
#include <stdio.h>
#include <time.h>
#include "model.h"

enum { STEPS = 5000 };
volatile float source[MODEL_INPUTS] = {0.5f}, sink;

int main(void) {
    static model_state state;
    float x[MODEL_INPUTS], y[MODEL_OUTPUTS];
    double best = INFINITY;
    for (int run = 0; run < 5; run++) {
        clock_t start = clock();
        model_reset(&state);
        for (int step = 0; step < STEPS; step++) {
            for (int i = 0; i < MODEL_INPUTS; i++) x[i] = source[i] + 0.1f * ((step + i) % 7 - 3);
            model_step(&state, x, y);
            sink = y[0];
        }
        best = fmin(best, 1e6 * (clock() - start) / CLOCKS_PER_SEC / STEPS);
    }
    printf("%f", best);
}
"""


def microseconds(folder: Path, flags: str) -> float:
    """The time of one step of the header in a folder."""
    (folder / "main.c").write_text(DRIVER)
    subprocess.run(["gcc", "-std=c99", *flags.split(), "main.c", "-o", "main", "-lm"], cwd=folder, check=True)
    return float(subprocess.check_output([folder / "main"]))


def main() -> None:
    """Each cell and shape, with one output."""
    print("| cell | inputs | units |", *(f"`{flags}`, µs |" for flags in FLAGS))
    print("| --- |" + " ---: |" * (2 + len(FLAGS)))
    with tempfile.TemporaryDirectory() as name:
        for cell in gw.GRU, gw.LSTM:
            for inputs, units in SHAPES:
                gw.to_c(gw.Sequential(inputs, [cell(units), gw.Dense(1)], seed=0), Path(name, "model.h"))
                times = (f"{microseconds(Path(name), flags):.2f} |" for flags in FLAGS)
                print(f"| {cell.__name__} | {inputs} | {units} |", *times, flush=True)


if __name__ == "__main__":
    main()

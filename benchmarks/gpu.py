"""Check the wide schedule on a GPU against the CPU's, and time both: `python benchmarks/gpu.py`.

Without a GPU it refuses, unless `--on-cpu` asks for the check alone.
"""

import argparse
import sys
from pathlib import Path

import jax
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

import phylojax as pj
from benchmarks.common import best_times, print_header, print_row, random_problem, seconds

PROBLEMS = [  # shape, tips, states, characters
    ("yule", 1_000, 4, 1),
    ("yule", 100_000, 4, 1),
    ("ladder", 1_000, 2, 1),
    ("star", 10_000, 2, 1),
    ("yule", 1_000, 4, 10_000),
    ("yule", 1_000, 20, 1),
]

value_and_gradient = jax.jit(jax.value_and_grad(lambda rates, likelihood: likelihood(rates)))


def measure(device, schedule, tree, characters, model, rates):
    """The value and gradient as one vector; the seconds of the first call and of a later one."""
    with jax.default_device(device):
        likelihood = pj.Likelihood(tree, characters, model, schedule=schedule)
        arguments = jax.device_put((rates, likelihood), device)

        def evaluate():
            return jax.block_until_ready(value_and_gradient(*arguments))

        first, (later,) = seconds(evaluate), best_times(evaluate)
        return np.array(jax.tree.leaves(jax.device_get(evaluate()))), first, later


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--on-cpu", action="store_true", help="run the wide schedule on the CPU")
    device, cpu = jax.devices()[0], jax.devices("cpu")[0]
    if not parser.parse_args().on_cpu and device.platform == "cpu":
        sys.exit("JAX finds no GPU. Install its CUDA build, or pass --on-cpu.")
    print(f"{device.device_kind}, JAX {jax.__version__}; the value with its gradient")
    headers = "shape", "tips", "states", "characters", "CPU, ms", "wide, ms", "first call, s"
    print_header(*headers, "ratio", "largest difference")
    for shape, num_tips, num_states, num_characters in PROBLEMS:
        problem = random_problem(num_tips, num_states, shape, num_characters=num_characters)
        expected, _, narrow = measure(cpu, "narrow", *problem)
        found, first, wide = measure(device, "wide", *problem)
        difference = np.max(np.abs(found - expected) / (1 + np.abs(expected)))
        times = f"{1e3 * narrow:.3g}", f"{1e3 * wide:.3g}", f"{first:.1f}", f"{narrow / wide:.2f}x"
        print_row(shape, num_tips, num_states, num_characters, *times, f"{difference:.0e}")
        if not difference < 1e-8:
            sys.exit("The two schedules disagree.")


if __name__ == "__main__":
    main()

"""What the benchmarks share: one core, a stopwatch, and simulated problems."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

REFERENCE = Path(__file__).parents[2] / "shared" / "reference" / "traits" / "data"


def use_one_core():
    """Call before JAX starts its threads. Child processes inherit it."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def best_times(*jobs, budget=1.0):
    """Each job's quickest run. They take turns, so a busy spell slows them alike."""
    times, start = [], time.perf_counter()
    while len(times) < 3 or time.perf_counter() - start < budget:
        times.append([min(seconds(job), seconds(job)) for job in jobs])
    return np.min(times, axis=0)


def evaluation_jobs(likelihood, values):
    """A call for the value, and one for the value with its gradient."""
    import jax

    def value(values, likelihood):
        return likelihood(values)

    values = jax.device_put({name: np.float64(each) for name, each in values.items()})
    programs = jax.jit(value), jax.jit(jax.value_and_grad(value))
    return [lambda f=f: jax.block_until_ready(f(values, likelihood)) for f in programs]


def in_new_process(module, *arguments):
    """The numbers that a module prints, when it starts with nothing compiled or cached."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    environment = os.environ | {"PHYLOJAX_CACHE_DIR": ""}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    return [float(word) for word in done.stdout.split()]


def print_row(*cells):
    """A row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def with_ratios(peer, ours):
    """Cells for the peer's time, and for each of ours with how many times as fast it is."""

    def shown(time):
        return f"{time:.3g}" if time < 100 else f"{time:,.0f}"

    return [shown(peer), *(cell for time in ours for cell in (shown(time), f"{peer / time:.1f}x"))]


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def random_tree(num_tips, shape="yule", seed=0):
    """A pure-birth tree of rate 1, or a ladder or star with lengths of mean 0.5."""
    import phylojax as pj

    rng, num_nodes = np.random.default_rng(seed), 2 * num_tips - 1
    forks = np.arange(num_tips, num_nodes)
    if shape == "star":
        parent = np.append(np.full(num_tips, num_tips), -1)
    elif shape == "ladder":
        parent = np.concatenate([[num_tips], forks, forks[1:], [-1]])
    else:
        parent, alive = np.full(num_nodes, -1), list(range(num_tips))
        for fork, picks in zip(forks.tolist(), rng.random((len(forks), 2)).tolist(), strict=True):
            for pick in picks:
                position = int(pick * len(alive))
                alive[position], alive[-1] = alive[-1], alive[position]
                parent[alive.pop()] = fork
            alive.append(fork)
    if shape == "yule":
        waits = rng.exponential(1 / np.arange(num_tips, 1, -1))
        ages = np.append(np.zeros(num_tips), waits.cumsum())
        lengths = ages[parent] - ages
    else:
        lengths = np.append(rng.exponential(0.5, len(parent) - 1), 0)
    labels = [f"t{tip}" for tip in range(num_tips)] + [""] * (len(parent) - num_tips)
    return pj.Tree(parent, lengths, labels)


def random_problem(num_tips, num_states=2, shape="yule", seed=0, num_characters=1):
    """A tree, characters simulated on it under ARD, the model, and its true rates."""
    import phylojax as pj

    tree, rng = random_tree(num_tips, shape, seed), np.random.default_rng(seed)
    model = pj.models.all_rates_different(num_states)
    rates = {name: rng.uniform(0.1, 0.6) / (num_states - 1) for name in model.parameter_names}
    return tree, pj.simulate(tree, model, rates, num_characters, seed=seed), model, rates

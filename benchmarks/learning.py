"""Accuracy and speed of photonic learning, in CPU seconds on one thread.

    python benchmarks/learning.py accuracy|small|pykan|scaling [FIRST_SEED] [SEEDS]

Each run prints a Markdown table. Every seed draws its own crystals, split and initial weights.
"""

import contextlib
import io
import resource
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits
from timing import measure_cpu_time, print_row

from aiida_topoml import learning, photonics

TEST_SEED_OFFSET = 1_000_000  # added to a seed for the test crystals
TARGET_ACCURACIES = (0.98, 0.99, 0.993, 0.995)
# Crystals, width, lamb, and whether scores are divided by the crystal's size, as this package's loss does.
PYKAN_SETTINGS = [
    (500, 4, 0, True),
    (500, 8, 0, False),
    (500, 24, 0, False),
    (2000, 4, 1e-3, False),
    (2000, 24, 0, False),
    (8000, 4, 0, True),
    (8000, 24, 0, False),
]


def label_sample(count, seed, polarization="tm", band=1):
    settings = photonics.SolverSettings(polarization=polarization, band=band, tolerance=0.01)
    return photonics.label(photonics.sample(count, seed), settings)


def format_range(values, digits=3):
    """Format the mean, minimum and maximum in per cent."""
    if None in values:
        return ""
    mean, minimum, maximum = (f"{100 * f(values):.{digits}f}" for f in (np.mean, np.min, np.max))
    return f"{mean} ({minimum}–{maximum})"


def run_accuracy(seeds):
    print_row(
        "Band", "Route", "KAN", "Formulas", "Amplitude 1", "Sign rule", "S8–S15", "Inputs", "Terms", "Seconds"
    )
    cases = [("tm", 1, ("splittings", "classes")), ("te", 1, ("splittings",)), ("tm", 2, ("splittings",))]
    for polarization, band, routes in cases:
        splits = [
            learning.split(label_sample(40_000, seed, polarization, band), learning.SplitSettings(seed=seed))
            for seed in seeds
        ]
        for route in routes:
            kans, formulas, seconds = [], [], []
            for seed, (train, test) in zip(seeds, splits, strict=True):
                kan, training_seconds = measure_cpu_time(
                    learning.train_kan, train, test, learning.KanSettings(route, seed)
                )
                extracted, extraction_seconds = measure_cpu_time(learning.extract_formulas, kan, train, test)
                kans.append(kan)
                formulas.append(extracted)
                seconds.append((training_seconds, extraction_seconds))
            terms = [max(model.terms) for model in formulas]
            print_row(
                f"{polarization.upper()} {band}",
                route,
                format_range([model.accuracy.test for model in kans]),
                format_range([model.accuracy.test for model in formulas]),
                format_range([model.accuracy.by_amplitude[-1].test for model in formulas], 2),
                format_range([model.accuracy.sign_rule for model in kans], 2),
                format_range([model.accuracy.printed_formulas for model in kans], 1),
                " or ".join({"all 9" if len(k.inputs) == 9 else ", ".join(k.inputs) for k in kans}),
                f"{min(terms)}–{max(terms)}",
                "{:.1f} + {:.1f}".format(*np.mean(seconds, axis=0)),
            )


def run_small(seeds):
    print_row("Crystals", "Route", "Augmented", "KAN", "Formulas")
    test = label_sample(20_000, TEST_SEED_OFFSET + seeds[0])
    for count in 64, 512, 3200:
        for route, augment in (
            ("splittings", True),
            ("splittings", False),
            ("classes", True),
            ("classes", False),
        ):
            results = []
            for seed in seeds:
                train = label_sample(count, seed)
                kan = learning.train_kan(train, test, learning.KanSettings(route, seed, augment))
                results.append((kan.accuracy.test, learning.extract_formulas(kan, train, test).accuracy.test))
            print_row(
                count,
                route,
                "yes" if augment else "no",
                *(format_range(r, 2) for r in zip(*results, strict=True)),
            )


def record_pykan_history(train, test, width, sparsity, scaled, seed, time_limit):
    """Return the CPU time and test accuracy after each step of pykan's `fit`, with the paper's splines."""
    import torch
    from kan import KAN

    torch.set_num_threads(1)
    train = photonics.augment_with_origin_shifts(train)
    inputs, test_inputs = (torch.tensor(value.coefficients, dtype=torch.float32) for value in (train, test))
    sizes = np.linalg.norm(train.coefficients, axis=1) if scaled else np.ones(len(train))
    labels = torch.tensor(np.column_stack([train.labels.classes - 1, sizes]), dtype=torch.float32)
    # `fit` evaluates its test set at every step, so it gets a minimal one.
    dataset = {
        "train_input": inputs,
        "train_label": labels,
        "test_input": inputs[:8],
        "test_label": labels[:8],
    }

    def compute_loss(scores, labels):
        return torch.nn.functional.cross_entropy(scores / labels[:, 1:], labels[:, 0].long())

    model = KAN([9, width, 8], grid=5, k=1, seed=seed, auto_save=False, symbolic_enabled=False)
    history, start = [], time.process_time()

    def record_step():
        nonlocal start
        seconds = time.process_time() - start
        with torch.no_grad():
            predicted = model(test_inputs).argmax(dim=1).numpy() + 1
        history.append((seconds, np.mean(predicted == test.labels.classes)))
        if seconds > time_limit:
            raise TimeoutError
        start = time.process_time() - seconds
        return torch.zeros(())

    with contextlib.suppress(TimeoutError), contextlib.redirect_stderr(io.StringIO()):
        model.fit(dataset, steps=100, lamb=sparsity, loss_fn=compute_loss, metrics=[record_step])
    return history


def run_pykan(seeds, time_limit=40):
    print_row(
        "Seed",
        "Trainer",
        "Crystals",
        "Width",
        "Best accuracy",
        *(f"Seconds to {target:.1%}" for target in TARGET_ACCURACIES),
    )
    for seed in seeds:
        train, test = label_sample(8000, seed), label_sample(20_000, TEST_SEED_OFFSET + seed)

        def print_result(trainer, count, width, history, seed=seed):
            times = (
                next((f"{t:.2f}" for t, a in history if a >= target), "–") for target in TARGET_ACCURACIES
            )
            print_row(seed, trainer, count, width, f"{100 * max(a for _, a in history):.2f}", *times)

        for route, count in [
            ("splittings", 64),
            *(("classes", count) for count in (250, 500, 1000, 2000, 8000)),
        ]:
            kan, seconds = measure_cpu_time(
                learning.train_kan, train[:count], test[:8], learning.KanSettings(route, seed)
            )
            print_result(route, count, "default", [(seconds, learning.score(kan, test))])
        for count, width, sparsity, scaled in PYKAN_SETTINGS:
            history = record_pykan_history(train[:count], test, width, sparsity, scaled, seed, time_limit)
            print_result(f"pykan, lamb {sparsity:g}{', scaled' * scaled}", count, width, history)


def run_scaling(seeds):
    print_row("Crystals", "Split", "KAN", "Formulas", "Formula accuracy", "Peak MB")
    for count in 4000, 40_000, 400_000:
        (train, test), split_seconds = measure_cpu_time(learning.split, label_sample(count, seeds[0]))
        kan, training_seconds = measure_cpu_time(learning.train_kan, train, test)
        formulas, extraction_seconds = measure_cpu_time(learning.extract_formulas, kan, train, test)
        seconds = (f"{value:.2f}" for value in (split_seconds, training_seconds, extraction_seconds))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print_row(count, *seconds, f"{100 * formulas.accuracy.test:.3f}", peak)


if __name__ == "__main__":
    benchmarks = {"accuracy": run_accuracy, "small": run_small, "pykan": run_pykan, "scaling": run_scaling}
    if len(sys.argv) < 2 or sys.argv[1] not in benchmarks:
        sys.exit(__doc__)
    first, count = (*map(int, sys.argv[2:]), *(100, 5)[len(sys.argv) - 2 :])
    with threadpool_limits(1):
        benchmarks[sys.argv[1]](range(first, first + count))

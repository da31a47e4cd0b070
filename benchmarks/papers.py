"""Reproduce both papers through the public interface: python benchmarks/papers.py

Run r of every experiment draws its data with seed r. `--scale 0.1` makes a tenth of the runs.
"""

import argparse
import multiprocessing
import os
import warnings
from functools import cache, partial

# A process a core, and so a thread a process. It must be set before numpy and numba load.
os.environ |= {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import numpy as np
import report
from scipy.special import expit, ndtri
from simulate import FORMULA, as_frame, slides_coefficients, slides_data

from sgdglm import SgdglmWarning, sgdglm, theory

warnings.simplefilter("ignore", SgdglmWarning)  # some rates here are too small on purpose
Z = ndtri(0.975)

# family, N, p, runs, and the slides' coverage / length for SGD and for the MLE.
SLIDES = [
    ("gaussian", 10_000, 50, 1000, "96.74 / 4.38", "94.75 / 3.93"),
    ("gaussian", 100_000, 500, 40, "96.81 / 1.40", "95.07 / 1.24"),
    ("binomial", 10_000, 50, 1000, "96.68 / 11.17", "95.14 / 8.91"),
    ("binomial", 100_000, 500, 100, "97.31 / 3.55", "94.92 / 2.80"),
    ("gaussian", 100_000, 2000, 12, "97.82 / 1.59", ""),
    ("gaussian", 100_000, 4000, 6, "98.36 / 1.78", ""),
]
MODELS = {"gaussian": "linear", "binomial": "logistic", "poisson": "Poisson"}


def repeat(function, runs):
    with multiprocessing.get_context("fork").Pool() as pool:
        return pool.map(function, range(max(2, round(runs * SCALE))), chunksize=1 + runs // 100)


def percent(values):
    """A mean over runs, with its Monte Carlo error."""
    values = 100 * np.asarray(values, dtype=float)
    return f"{values.mean():.1f} ± {values.std(ddof=1) / np.sqrt(len(values)):.1f}"


def newton(data, family, theta):
    """The MLE, its information, and the gradient's variance, by Newton's method in numpy."""
    x, y = data.drop(columns="y").to_numpy(), data["y"].to_numpy()
    while True:
        mu = expit(x @ theta) if family == "binomial" else x @ theta
        root = x * np.sqrt(mu * (1 - mu))[:, None] if family == "binomial" else x
        information = root.T @ root
        step = np.linalg.solve(information, x.T @ (y - mu))
        theta = theta + step
        if family == "gaussian" or step @ information @ step < 1e-3:
            return theta, information, y - x @ theta if family == "gaussian" else y - mu


def scored(truth, lower, upper):
    """Whether each coefficient is covered, and the mean length."""
    return np.asarray((lower <= truth) & (truth <= upper)), np.mean(upper - lower)


def fitted(data, family, truth, formula=FORMULA, **options):
    fit = sgdglm(formula, data, family, **options)
    interval = fit.conf_int()
    return fit, scored(truth, interval["lower"], interval["upper"])


def slides_run(family, n, p, seed):
    data, truth = slides_data(n, p, family, seed), slides_coefficients(p)
    fit, implicit = fitted(data, family, truth, method="implicit", seed=seed)
    found = {"implicit": implicit}
    if p <= 500:
        default, found["default"] = fitted(data, family, truth, seed=seed)
        theta, information, residuals = newton(data, family, default.params.to_numpy())
        dispersion = residuals @ residuals / (n - p) if family == "gaussian" else 1
        half = Z * np.sqrt(dispersion * np.linalg.inv(information).diagonal())
        found["MLE"] = scored(truth, theta - half, theta + half)
    if family == "binomial":
        cold = {"learning_rate": fit.learning_rate, "start": np.zeros(p)}
        found["plain implicit"] = fitted(data, family, truth, seed=seed, **cold)[1]
    return found


def coverage_cells(results):
    covered, lengths = map(np.array, zip(*results, strict=True))
    length = f"{100 * lengths.mean():.2f} ± {100 * lengths.std(ddof=1) / np.sqrt(len(lengths)):.3f}"
    least = f"{100 * covered.mean(axis=0).min():.1f}"
    return percent(covered.mean(axis=1)), length, percent(covered[:, 0]), least


COVERAGE = ["mean coverage, %", "length × 100", "largest coefficient, %", "least, %"]


def slides(wide=False):
    def rows():
        for family, n, p, runs, sgd, mle in SLIDES:
            if (p > 50) != wide:
                continue
            results = repeat(partial(slides_run, family, n, p), runs)
            for k, method in enumerate(results[0]):
                where = [f"{MODELS[family]}, {n:,} × {p:,}", len(results)] if k == 0 else ["", ""]
                paper = {"implicit": sgd, "MLE": mle}.get(method, "")
                yield *where, method, paper, *coverage_cells([r[method] for r in results])

    report.table("The slides' tables", ["model", "runs", "fit", "slides", *COVERAGE], rows())


def wide_slides():
    slides(wide=True)


def other_design(name, seed):
    rng, n, p = np.random.default_rng(seed), 10_000, 20
    x, theta = rng.standard_normal((p, n)), slides_coefficients(p)
    if name == "logistic, correlation 0.5":
        return as_frame((x + rng.standard_normal(n)) / np.sqrt(2), theta, "binomial", rng), theta
    if name == "logistic, three times the signal":
        return as_frame(x, 3 * theta, "binomial", rng), 3 * theta
    if name == "logistic, t₃ columns":
        return as_frame(rng.standard_t(3, (p, n)), theta, "binomial", rng), theta
    if name == "linear, 1,000 times the signal":
        return as_frame(x, 1000 * theta, "gaussian", rng), 1000 * theta
    return as_frame(x, theta, "gaussian", rng).assign(y=rng.poisson(np.exp(theta @ x))), theta


def other_run(name, family, seed):
    data, truth = other_design(name, seed)
    return fitted(data, family, truth, method="implicit", seed=seed)[1]


def other_designs():
    designs = {
        "logistic, correlation 0.5": "binomial",
        "logistic, three times the signal": "binomial",
        "logistic, t₃ columns": "binomial",
        "linear, 1,000 times the signal": "gaussian",
        "Poisson": "poisson",
    }
    results = {name: repeat(partial(other_run, name, f), 300) for name, f in designs.items()}
    rows = [(name, len(found), *coverage_cells(found)) for name, found in results.items()]
    report.table("Other designs, 10,000 × 20, implicit", ["design", "runs", *COVERAGE], rows)


PAIRINGS = [
    {"method": "implicit"},
    {"method": "implicit", "learning_rate": "trace-regression"},
    {"method": "implicit", "learning_rate": "min-variance"},
    {"method": "implicit", "learning_rate": "min-variance-matrix"},
    {"method": "implicit", "batch_size": 20},
    {"method": "implicit", "passes": 3},
    {"method": "implicit", "replace": True},
    {"method": "explicit"},
    {"method": "explicit", "learning_rate": "min-variance"},
    {"method": "explicit", "learning_rate": "min-variance-matrix"},
    {"method": "explicit", "learning_rate": "min-variance-matrix", "replace": True, "passes": 2},
    {"method": "averaged"},
    {"method": "svrg"},
    {"method": "natural"},
]


def pairing_run(family, options, seed):
    """Coverage of the intervals and of the joint region, or NaN where the fit gives none."""
    truth = slides_coefficients(5)
    fit = sgdglm(FORMULA, slides_data(10_000, 5, family, seed), family, seed=seed, **options)
    if fit.bse.isna().all():
        return np.nan, np.nan, np.nan
    covered = scored(truth, *fit.conf_int().T.to_numpy())[0]
    joint = np.nan if fit.method == "averaged" else fit.conf_region().contains(truth)
    return covered.mean(), covered[0], joint


def pairings():
    def rows():
        for options in PAIRINGS:
            runs = 100 if "trace-regression" in options.values() else 500
            cells = []
            for family in ("gaussian", "binomial"):
                found = np.array(repeat(partial(pairing_run, family, options), runs), dtype=float)
                given = found[~np.isnan(found[:, 0])]
                cells += ["" if np.isnan(c).any() else percent(c) for c in given.T]
                cells[-3] += f" ({len(found) - len(given)} withheld)" * (len(given) < len(found))
            yield ", ".join(f"`{k}={v!r}`" for k, v in options.items()), len(found), *cells

    headings = [
        f"{m}: {what}" for m in ("linear", "logistic") for what in ("mean", "largest", "joint")
    ]
    report.table("Coverage in %, 10,000 × 5", ["options", "runs", *headings], rows())


@cache
def figure_data(ill_conditioned):
    """Figure 1's data, its MLE, and J and V there."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((10, 2000))
    if ill_conditioned:
        x *= np.geomspace(1, 0.25, 10)[:, None]
    data = as_frame(x, 5 * np.exp(-np.arange(1, 11)), "binomial", rng)
    theta = np.zeros(10)
    for _ in range(2):  # the second time, the information is at the MLE itself
        theta, information, residuals = newton(data, "binomial", theta)
    return data, theta, information / 2000, (x * residuals**2) @ x.T / 2000


def error_run(ill_conditioned, options, seed):
    data, mle, *_ = figure_data(ill_conditioned)
    plain = {"method": "explicit", "replace": True, "standardize": False, "passes": 10}
    plain["start"] = np.zeros(10)
    fit = sgdglm(FORMULA, data, "binomial", seed=seed, **plain | options)
    return np.square(fit.params.to_numpy() - mle).sum()


def mean_error(runs, times, ill_conditioned=False, **options):
    """`times` the mean squared distance from the MLE, and its Monte Carlo error."""
    errors = times * np.array(repeat(partial(error_run, ill_conditioned, options), runs))
    return errors.mean(), errors.std(ddof=1) / np.sqrt(len(errors))


def predicted(ill_conditioned, rate):
    return np.trace(theory.asymptotic_covariance(*figure_data(ill_conditioned)[2:], rate))


def figure_1():
    figure, (left, right) = report.subplots(2, (9.5, 3.6))
    best, rows = theory.optimal_rate(*figure_data(False)[2:]), []

    def measured(panel, label, asked, rate, passes=10):
        ill = panel == "b"
        mean, error = mean_error(500, 2000 * passes, ill, learning_rate=asked, passes=passes)
        limit = predicted(ill, rate)
        if passes == 10:
            rows.append(
                (panel, label, f"{mean:.1f} ± {error:.1f}", f"{limit:.1f}", f"{mean / limit:.2f}")
            )
        return mean, error

    multiples = [0.75, 1, 1.5, 2, 4]
    points = [
        measured("a", f"{m} γ*", "min-variance" if m == 1 else m * best, m * best)
        for m in multiples
    ]
    inverse = theory.optimal_matrix_rate(figure_data(False)[2])
    measured("a", "Γ*", "min-variance-matrix", inverse)
    grid = np.geomspace(0.75, 4.2, 100)
    left.plot(grid, [predicted(False, m * best) for m in grid], color="grey", label="theory")
    left.errorbar(multiples, *zip(*points, strict=True), fmt="o", label="measured")
    left.set(xscale="log", xlabel="rate, in multiples of γ*", ylabel="n · MSE", ylim=(0, 300))
    left.set_xticks(multiples, map(str, multiples))
    left.minorticks_off()
    left.set_title("(a) Scalar rates, n = 20,000")

    hessian, variance = figure_data(True)[2:]
    rates = {
        "γ*": ("min-variance", theory.optimal_rate(hessian, variance)),
        "Γ*": ("min-variance-matrix", theory.optimal_matrix_rate(hessian)),
    }
    steps = 2000 * np.array([2, 5, 10])
    between = np.linspace(steps[0], steps[-1])
    for label, (asked, rate) in rates.items():
        means, errors = np.array([measured("b", label, asked, rate, n // 2000) for n in steps]).T
        line = right.errorbar(steps, means / steps, errors / steps, fmt="o", label=label)[0]
        right.plot(between, predicted(True, rate) / between, color=line.get_color(), alpha=0.5)
    right.set(xlabel="steps, n", ylabel="MSE (lines are theory)", ylim=0)
    right.set_xticks(steps, [f"{n:,}" for n in steps])
    right.set_title("(b) Ill-conditioned columns")
    left.legend(frameon=False)
    right.legend(frameon=False)
    report.save(figure, "figure-1.png")
    title = f"Figure 1, {round(500 * SCALE)} runs"
    report.table(title, ["panel", "rate", "n · MSE", "theory", "ratio"], rows)


def section_4():
    _, mle, hessian, _ = figure_data(False)
    rate, runs = 1 / np.linalg.eigvalsh(hessian)[0], 200
    show = "{0[0]:.3g} ± {0[1]:.2g}".format

    rows = []
    for m in (1, 4, 16):
        found = mean_error(runs, 8000, learning_rate=rate, batch_size=m, passes=4 * m, start=mle)
        rows.append((m, show(found), f"{predicted(False, rate) / m:.3g}"))
    title = f"Mini-batches, 8,000 steps, {round(runs * SCALE)} runs"
    report.table(title, ["batch size", "n · MSE", "theory"], rows)

    rows, cold = [], {"learning_rate": rate}
    for passes in (1, 2, 4, 8, 16):
        plain = mean_error(runs, 2000 * passes, passes=passes, **cold)
        reduced = mean_error(runs, 2000 * passes, passes=passes, method="svrg", tol=1e-9, **cold)
        rows.append((f"{2000 * passes:,}", show(plain), show(reduced)))
    title = f"Variance reduction, steps of γ/n, {round(runs * SCALE)} runs"
    report.table(title, ["n", "n · MSE, explicit", "n · MSE, svrg"], rows)

    rows, runs = [], 50
    for multiple in (1 / 16, 1 / 4, 1, 4):
        rates = {"explicit": multiple * rate, "adagrad": multiple * 0.1}
        errors = [
            mean_error(runs, 1, method=method, learning_rate=tried, passes=passes)
            for method, tried in rates.items()
            for passes in (10, 200)
        ]
        rows.append((f"{multiple:g}", *map(show, errors)))
    title = (
        f"MSE at multiples of 1/λmin (explicit) and of 0.1 (AdaGrad), {round(runs * SCALE)} runs"
    )
    headings = [f"{m}, n = {n:,}" for m in ("explicit", "AdaGrad") for n in (20_000, 400_000)]
    report.table(title, ["multiple", *headings], rows)


def conditioned_run(condition, seed):
    rng, n, p = np.random.default_rng(seed), 20_000, 10
    x = rng.standard_normal((p, n)) * np.sqrt(np.geomspace(1, condition, p))[:, None]
    data, truth = as_frame(x, slides_coefficients(p), "gaussian", rng), slides_coefficients(p)
    eigenvalues = np.linalg.eigvalsh(x @ x.T / n)
    options = {"learning_rate": 1 / eigenvalues[0], "standardize": False, "seed": seed}
    plain = fitted(data, "gaussian", truth, start=np.zeros(p), **options)[1][0]
    piloted = fitted(data, "gaussian", truth, **options)[1][0]
    return theory.overcoverage_bound(eigenvalues[-1] / eigenvalues[0]), plain, piloted


def over_coverage():
    rows = []
    for condition in (1, 2, 10, 100):
        results = repeat(partial(conditioned_run, condition), 1000)
        bounds, *fits = map(np.array, zip(*results, strict=True))
        cells = [percent(c) for covered in fits for c in (covered.mean(axis=1), covered[:, -1])]
        rows.append((condition, len(bounds), f"{95 + 100 * bounds.mean():.1f}", *cells))
    headings = [f"{m}: {what}" for m in ("plain", "pilot") for what in ("mean", "best-determined")]
    title = "Coverage in % at γ₁ = 1/λmin, linear, 20,000 × 10"
    report.table(title, ["condition number", "runs", "bound", *headings], rows)


if __name__ == "__main__":
    parts = {
        f.__name__: f
        for f in (slides, wide_slides, other_designs, pairings, figure_1, section_4, over_coverage)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--scale", type=float, default=1.0)
    arguments = parser.parse_args()
    SCALE = arguments.scale
    for method in ("natural", "implicit", "averaged"):  # load the kernels once, before forking
        sgdglm(FORMULA, slides_data(2000, 3, "binomial", 0), "binomial", method=method)
    print(report.machine("numpy", "numba"))
    for name in arguments.parts or parts:
        parts[name]()

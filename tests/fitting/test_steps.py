"""Every model, warm or cold, steps on 8 batches a pass or else counts the step in its summary."""

import re
from collections import defaultdict

import numpy as np
import pytest
from saved_kinds import rows

from sgdglm import sgdglm
from sgdglm._models.absorbed import curvature, first_pass
from sgdglm._objectives.objective import Detail
from sgdglm._solvers.problem import Problem
from sgdglm._solvers.search import Search

N = 3000
MODELS = {
    "linear": ("y ~ x + g", {}),
    "clustered": ("event ~ x + g", {"family": "binomial", "cluster": "firm"}),
    "negative binomial": ("count ~ x + g", {"family": "negative_binomial"}),
    "tweedie": ("I(count * positive) ~ x", {"family": "tweedie"}),
    "firth": ("never ~ x + g", {"family": "binomial", "firth": True}),
    "multinomial": ("g ~ x", {"family": "multinomial"}),
    "ordinal": ("rank ~ x + g", {"family": "ordinal"}),
    "hurdle": ("visits ~ x + z", {"family": "hurdle_negative_binomial"}),
    "zero-inflated": ("visits ~ x + z", {"family": "zero_inflated_poisson"}),
}
TAKES_ROWS = ["linear", "negative binomial", "multinomial", "ordinal", "hurdle"]


class Spy:
    """What the solvers asked for, which is seen without any of the fit's own counters."""

    def __init__(self, monkeypatch):
        self.readings, self.swept, self.last_steps = [], set(), 0
        sums, solution = Problem.sums, Search.solution

        def summing(problem, theta, detail, batch=None):
            if problem.n == N and batch is None:
                self.swept.add(theta.tobytes())
            elif problem.n == N and detail > Detail.LOSS:
                if batch.start == 0 and (not self.readings or len(self.readings[-1]) > 1):
                    self.readings.append(defaultdict(set))
                self.readings[-1][batch.start, batch.stop].add(theta.tobytes())
            return sums(problem, theta, detail, batch)

        def ending(search):
            found = solution(search)
            self.last_steps += search.problem.n == N and found.theta.tobytes() not in self.swept
            return found

        monkeypatch.setattr(Problem, "sums", summing)
        monkeypatch.setattr(Search, "solution", ending)

    def check(self, fit):
        """A reading of all the batches is a pass, or is at one θ and so gives a full-batch step."""
        at_one_theta = 0
        for batches in self.readings:
            starts, stops = np.array(sorted(batches)).T
            assert (starts[0], stops[-1]) == (0, 1) and (starts[1:] == stops[:-1]).all()
            thetas = len(set().union(*batches.values()))
            assert thetas == 1 or thetas >= 8
            at_one_theta += thetas == 1
        summary = " ".join(str(fit.summary(False)).split())
        note = re.search(r"each on all the rows: ([^.]*)", summary)
        counted = sum(map(int, re.findall(r"\d+", note[1]))) if note else 0
        assert len(self.readings) > at_one_theta
        assert counted + ("a last step on all" in summary) == at_one_theta + self.last_steps
        return at_one_theta


@pytest.mark.parametrize("name", MODELS)
def test_a_cold_fit(name, monkeypatch):
    (formula, options), spy = MODELS[name], Spy(monkeypatch)
    spy.check(sgdglm(formula, rows(n=N), **options))


@pytest.mark.parametrize("name", TAKES_ROWS)
def test_adding_rows(name, monkeypatch):
    formula, options = MODELS[name]
    fit, spy = sgdglm(formula, rows(n=N), **options), Spy(monkeypatch)
    assert spy.check(fit.add_rows(rows(1, N))) > 0


def test_an_update(monkeypatch):
    fit, spy = sgdglm("event ~ x + g", rows(n=N), "binomial"), Spy(monkeypatch)
    assert spy.check(fit.update(". ~ . + z")) > 0


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_absorbed_factors(family, monkeypatch):
    thetas, products = {}, []
    add_batch, solve = first_pass._add_batch, curvature.conjugate_gradients

    def adding(family, theta, number, *rest):
        thetas[number] = theta.tobytes()
        add_batch(family, theta, number, *rest)

    def solving(times, *rest, **options):
        return solve(lambda x: products.append(1) or times(x), *rest, **options)

    monkeypatch.setattr(first_pass, "_add_batch", adding)
    monkeypatch.setattr(curvature, "conjugate_gradients", solving)
    fit = sgdglm("count ~ x | firm + year", rows(n=N), family)
    summary = " ".join(str(fit.summary(False)).split())
    assert len(set(thetas.values())) >= 8
    assert sum(map(int, re.findall(r"(\d+) of conjugate gradients", summary))) == len(products) > 0
    assert sum(map(int, re.findall(r"(\d+) of Newton's", summary))) == fit.passes - 1

"""The scikit-learn estimators."""

import inspect

import joblib
import numpy as np
import pandas as pd
import pytest
from saved_kinds import rows
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from sgdglm import SgdglmError, sgdglm
from sgdglm.sklearn import SgdglmClassifier, SgdglmRegressor

FAILURES = {
    SgdglmRegressor: {},
    SgdglmClassifier: {
        "check_sample_weight_equivalence_on_dense_data": "its separated rows have no MLE"
    },
}


@pytest.mark.filterwarnings("ignore")  # its data are often aliased or separated
@pytest.mark.parametrize("kind", FAILURES)
def test_scikit_learns_own_checks(kind):
    found = check_estimator(kind(), on_fail=None)
    failed = {each["check_name"]: each["exception"] for each in found if each["status"] == "failed"}
    assert failed.keys() == FAILURES[kind].keys(), failed
    assert len(found) > 50


def test_it_takes_every_argument_with_its_default():
    wanted = {name: p.default for name, p in inspect.signature(sgdglm).parameters.items()}
    del wanted["data"], wanted["read_options"]
    assert SgdglmRegressor().get_params() == wanted | {"formula": None, "family": None}


def test_a_frame_with_text_and_weights():
    data = rows()
    x = data[["x", "z", "g"]].rename(columns={"z": "y"}).set_axis(data.index[::-1])
    model = SgdglmRegressor("x + log(abs(y)) + g", family="poisson").fit(
        x, data["count"], data["w"]
    )
    fit = sgdglm("count ~ x + log(abs(z)) + g", data, "poisson", weights="w")
    assert model.predict(x) == pytest.approx(fit.predict().to_numpy())
    for call in (model.predict, lambda bad: model.fit(bad, data["count"])):
        with pytest.raises(SgdglmError, match="missing"):
            call(x.assign(x=x["x"].shift()))


@pytest.mark.parametrize(
    ("response", "family"), [("event", None), ("g", None), ("rank", "ordinal")]
)
def test_classes_keep_their_labels_and_order(response, family):
    data = rows()
    model = SgdglmClassifier(family=family).fit(data[["x", "z"]], data[response])
    family = family or ("binomial" if response == "event" else "multinomial")
    wanted = sgdglm(f"{response} ~ x + z", data, family).predict()
    wanted = pd.concat([1 - wanted, wanted], axis=1) if wanted.ndim == 1 else wanted[model.classes_]
    assert model.predict_proba(data[["x", "z"]]) == pytest.approx(wanted.to_numpy(), abs=1e-3)
    assert set(model.predict(data[["x", "z"]])) <= set(data[response])


def test_a_search_over_a_pipeline_survives_joblib(tmp_path):
    data = rows()
    x, y = data[["x", "z"]].to_numpy(), np.where(data["event"], "yes", "no")
    pipeline = make_pipeline(StandardScaler(), SgdglmClassifier(penalty="lasso"))
    grid = {"sgdglmclassifier__strength": [10.0, 0.01]}
    search = GridSearchCV(pipeline, grid, cv=3, scoring="neg_log_loss", error_score="raise")
    joblib.dump(search.fit(x, y), tmp_path / "search.joblib")
    again = joblib.load(tmp_path / "search.joblib")
    assert again.best_estimator_[-1].fit_.strength == 0.01
    assert (again.predict_proba(x) == search.predict_proba(x)).all()


def test_a_formula_with_a_response_is_refused():
    data = rows()
    with pytest.raises(SgdglmError, match="must be a right side"):
        SgdglmRegressor("y ~ x").fit(data[["x"]], data["y"])

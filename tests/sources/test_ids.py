"""Absorbed factors and clusters get the same codes by every route."""

import operator

import dask.dataframe as dd
import numpy as np
import pytest

from sgdglm._design.formula.binding import bind
from sgdglm._sources.inputs import as_table
from sgdglm._sources.table import opened


def coded_rows(coded, rows):
    return np.vstack([coded.y, coded.absorbed, coded.clusters])[:, rows].T.tolist()


@pytest.mark.usefixtures("many_chunks")
@pytest.mark.parametrize("route", ["csv", "parquet", "dask"])
def test_codes_do_not_depend_on_the_route(route, trips, tmp_path):
    frame = trips.assign(row=np.arange(len(trips)))
    frame.to_csv(tmp_path / "csv.csv", index=False)
    frame.to_parquet(tmp_path / "parquet.parquet")
    data = dd.from_pandas(frame, 12) if route == "dask" else tmp_path / f"{route}.{route}"
    found = []
    for table in (as_table(frame, {}), as_table(data, {})):
        model = bind("row ~ x | firm + town^year", table.columns, {}, cluster=["kind", "firm"])
        with opened(table, model) as rows:
            found.append(sorted(rows.source.store.fold(coded_rows, operator.add, None)))
    assert len(found[0]) == frame.kind.count()
    assert found[0] == found[1]

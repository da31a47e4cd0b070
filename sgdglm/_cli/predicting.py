"""`sgdglm predict MODEL DATA -o FILE`."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import closing

import pandas as pd

from sgdglm._cli.arguments import data, or_auto, read_options
from sgdglm._cli.output import check_not_input, write_table
from sgdglm._errors import SgdglmError, listed
from sgdglm._results import storage
from sgdglm._results.fit import Fit
from sgdglm._results.progress import showing
from sgdglm._sources.files.stream import FileStream
from sgdglm._sources.text_columns import ColumnUses


def run(given: Namespace) -> None:
    rows = data(given)
    check_not_input(given.output, rows, given.model)
    fitted, _ = storage.load(given.model, {})
    if own := given.fitted_data:
        check_not_input(given.output, own, given.model)
    elif given.interval and fitted.extras.size:
        raise SgdglmError("Beside absorbed factors, --interval needs the rows, as --fitted-data.")
    chunks = Fit(fitted, None).predict_chunks(
        rows,
        type=given.type,
        times=given.times,
        interval=given.interval,
        alpha=given.alpha,
        offset=given.offset,
        weights=given.weights,
        unseen=given.unseen,
        random=given.random,
        read_options=read_options(given),
        data=own[0] if own and len(own) == 1 else own,
    )
    with showing(or_auto(given.progress)) as progress:

        def tables() -> Iterator[pd.DataFrame]:
            progress.report("reading")
            for chunk in chunks:
                progress.report("predicting")
                yield _flat(chunk)

        if not given.keep:
            write_table(given.output, tables())
            return
        with closing(FileStream(rows, read_options(given), fitted.read_options)) as stream:
            write_table(given.output, _with_kept(tables(), stream, given.keep))


def _flat(predictions: pd.Series | pd.DataFrame) -> pd.DataFrame:
    """Columns whose names are plain text. One for an outcome's interval is such as `se:yes`."""
    if isinstance(predictions, pd.Series):
        return predictions.to_frame("fit")
    is_nested = predictions.columns.nlevels > 1
    names = [":".join(map(str, name)) if is_nested else str(name) for name in predictions.columns]
    return predictions.set_axis(names, axis=1)


def _with_kept(
    tables: Iterable[pd.DataFrame], stream: FileStream, names: list[str]
) -> Iterator[pd.DataFrame]:
    """The kept columns are read apart, as text, so that an ID such as 007 comes out unchanged."""
    stream.prepare(names, ColumnUses(verbatim=names))
    kept = stream.chunks(names)
    held = next(kept)
    for table in tables:
        if clash := [name for name in names if name in table]:
            raise SgdglmError(f"Can't keep {listed(clash)}: the output has such a column.")
        while len(held) < len(table):  # the two readings cut the rows at different places
            held = pd.concat([held, next(kept)])
        yield pd.concat([held.iloc[: len(table)], table], axis=1)
        held = held.iloc[len(table) :]

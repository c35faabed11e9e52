"""Rows that workers encode are stored as if the writer had."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from fincompute.store import Append, Reader, Writer, encode_rows

NUMBERS = np.arange(200)
TABLE = xr.Dataset(
    {"x": ("row", NUMBERS / 3), "odd": ("row", NUMBERS % 2 == 1), "text": ("row", NUMBERS.astype(str))}
)


def rows(start, stop, names=tuple(TABLE)):
    return TABLE[list(names)].isel(row=slice(start, stop))


def encoded(layout, start, stop, names=tuple(TABLE)):
    columns = {name: each.values for name, each in rows(layout.lead_in(start).start, stop, names).items()}
    return encode_rows(pickle.loads(pickle.dumps(layout)), start, [columns])


def chunk_files(path):
    return {file.relative_to(path): file.read_bytes() for file in path.glob("table/*/c/*")}


@given(st.integers(0, 20), st.lists(st.lists(st.integers(0, 20), max_size=3), max_size=3))
def test_the_files_are_those_of_one_append(tmp_path_factory, stored, commits):
    ours, plain = tmp_path_factory.mktemp("encoded"), tmp_path_factory.mktemp("plain")
    with Writer(ours, "test") as store, Writer(plain, "test") as reference:
        for each in (store, reference):  # the columns are cut at different rows, as in format 1
            each.commit({"table": Append(rows(0, 0, ["odd"]), "row", chunk_rows=8)})
        store.commit({"table": Append(rows(0, stored), "row", chunk_rows=4)})
        layout = store.layout("table", Append(rows(0, 0), "row"))
        assert (layout.length, layout.height) == (stored, 8)
        for counts in commits:
            ends = np.cumsum([store.size("row", "table"), *counts]).tolist()
            store.commit({"table": [encoded(layout, *span) for span in pairwise(ends)]})
        total = stored + sum(map(sum, commits))
        reference.commit({"table": Append(rows(0, total), "row", chunk_rows=4)})
    assert chunk_files(ours) == chunk_files(plain)
    xr.testing.assert_equal(Reader(ours).read("table"), rows(0, total))


@pytest.mark.parametrize("sees_the_store", [True, False])
def test_a_worker_writes_whole_chunks_itself_if_it_can(path, sees_the_store):
    with Writer(path, "test") as store:
        layout = store.layout("table", Append(rows(0, 0), "row", chunk_rows=4))
        run = encoded(layout if sees_the_store else layout._replace(drafts=f"{path}/elsewhere"), 0, 10)
        is_sent = [isinstance(chunk.contents, bytes) for chunk in run.columns["x"].chunks]
        assert is_sent == [not sees_the_store] * 2 + [True]
        assert not Reader(path).size("row", "table")
        store.commit({"table": [run]})
    xr.testing.assert_equal(Reader(path).read("table"), rows(0, 10))
    assert not list(path.glob(".*"))


def test_a_column_that_is_new_or_left_out_is_blank_where_it_lacks_rows(path):
    with Writer(path, "test") as store:
        store.commit({"table": Append(rows(0, 4, ["text"]), "row", chunk_rows=4)})
        layout = store.layout("table", Append(rows(0, 0, ["x"]), "row", chunk_rows=4))
        store.commit({"table": [encoded(layout, 4, 6, ["x"])], "": Append(rows(0, 1), "row")})
    table = xr.open_zarr(path, group="table")
    assert table["text"].values.tolist() == ["0", "1", "2", "3", "", ""]
    np.testing.assert_array_equal(table["x"], [np.nan] * 4 + [4 / 3, 5 / 3])


def test_rows_that_do_not_follow_the_stored_ones_are_refused(path):
    with Writer(path, "test") as store:
        store.commit({"table": Append(rows(0, 3, ["x"]), "row", chunk_rows=4)})
        layout = store.layout("table", Append(rows(0, 0, ["x"]), "row"))
        for run in (encoded(layout, 4, 6, ["x"]), encode_rows(layout, 3, [{"x": np.ones(6)}])):
            with pytest.raises(ValueError, match="do not follow"):
                store.commit({"table": [run]})
    xr.testing.assert_equal(Reader(path).read("table"), rows(0, 3, ["x"]))

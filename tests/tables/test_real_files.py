"""The real data sets read as they are, and as pandas reads them when it is told how."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from askless.tables.categories import find_classes, match_labels, read_labels
from askless.tables.columns import infer_schema
from askless.tables.encoding import encode
from askless.tables.price_lists import as_prices, build_market
from askless.tables.reading import read_table

pytestmark = pytest.mark.filterwarnings("error::askless.core.errors.AsklessWarning")

FILES = {
    "actg175/data.csv": ({}, {"pidnum": "identifier", "zprior": "constant"}),
    "adult/test.csv.gz": ({"skipinitialspace": True, "na_values": "?"}, {}),
    "big5/data.csv.gz": ({"sep": "\t", "keep_default_na": False, "na_values": ["", " "]}, {}),
    "gas/data.csv": ({}, {}),
    "grid/test.csv.gz": ({}, {}),
    "heart/data.csv": ({"na_values": "?"}, {}),
    "hillstrom/data.csv.gz": ({}, {}),
    "obd/men_bts.csv.gz": (
        {},
        {"Unnamed: 0": "identifier", "timestamp": "date", "user-item_affinity_33": "constant"},
    ),
    "physionet/data.csv.gz": ({}, {"MechVent": "constant"}),
    "pima/data.csv": ({}, {}),
    "spam/test.csv.gz": ({}, {}),
    "thyroid/train.csv": ({}, {}),
    "wine_quality/white.csv": ({"sep": ";"}, {}),
}


@pytest.mark.parametrize("file", FILES)
def test_every_cell(real_data, file):
    style, set_aside = FILES[file]
    frame = pd.read_csv(real_data / file, **style)
    table = read_table(real_data / file)
    schema = infer_schema(table)
    assert (table.names, schema.set_aside) == (tuple(frame.columns), set_aside)
    for column, values in zip(schema.columns, encode(table, schema).values.T, strict=True):
        cells = frame[column.name]
        if column.levels is not None:
            assert set(column.levels) == set(cells.dropna())
            cells = cells.map({level: code for code, level in enumerate(column.levels)})
        assert_allclose(values, cells.to_numpy(float), rtol=1e-12)


def test_adults_test_labels_end_in_a_full_stop(real_data):
    train, test = (
        read_labels(read_table(real_data / f"adult/{part}.csv.gz"), "income") for part in ("train", "test")
    )
    assert np.bincount(match_labels(test, find_classes(train)).index).tolist() == [12_435, 3_846]


def test_thyroid_assays_share_one_fee(real_data):
    schema = infer_schema(read_table(real_data / "thyroid/train.csv").drop(["class", "FTI"]))
    market = build_market(schema, as_prices(real_data / "thyroid/costs.csv", schema.names))
    assert market.subset_prices(np.isin(market.names, ["age", "TSH", "T3"])) == pytest.approx(
        1 + 22.78 + 9.31
    )

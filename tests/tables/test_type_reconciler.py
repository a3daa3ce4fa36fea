"""Reconciliation of the types of a column's chunks."""

import pytest

from deltarule.tables.frames import to_column
from deltarule.tables.type_reconciler import TypeReconciler, infer_column_type

MEASUREMENTS = [f"{n}.5" for n in range(40)]


@pytest.mark.parametrize(
    ("values", "sentinels", "expected"),
    [
        ([*MEASUREMENTS, "typo"], (), "numbers"),
        (["2020-01-01", "2020-01-02"], (), "dates"),
        (["1", "2", *["unknown"] * 5], (), "text"),
        (["1", "2", *["unknown"] * 5], ["unknown"], "numbers"),
    ],
)
def test_column_type_is_inferred_from_values(values, sentinels, expected):
    assert infer_column_type(to_column(values), sentinels) == expected


def test_only_mixed_categories_and_labels_are_reread_as_text():
    samples = {
        "measurement": [*MEASUREMENTS, "typo"],
        "label": [*MEASUREMENTS, "typo"],
        "category": ["1", "2", "a", "b", "c"],
    }
    types = TypeReconciler()
    for name in samples:
        types.update(name, "numbers")
        types.update(name, "text")
    types.update("always_numeric", "numbers")
    types.update("always_text", "text")

    def find_text_columns(max_label_count):
        return types.find_text_columns(
            lambda name: to_column(samples[name]), (), ["label"], max_label_count
        )

    assert find_text_columns(max_label_count=41) == ["label", "category"]
    assert find_text_columns(max_label_count=40) == ["category"]
    assert types.non_numeric_columns == [*samples, "always_text"]

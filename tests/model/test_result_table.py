import xml.etree.ElementTree as ET

import numpy as np

from deltarule import Network
from deltarule.model.result_table import ResultTable


def test_html_and_text_have_the_same_cells():
    trace = Network.from_weights([[[0.5, -1]]], [[0, 1]], ["tanh"]).trace([2], [1, 0], 0.1)
    element = ET.fromstring(f"<div>{trace._repr_html_()}</div>")
    assert " ".join(element.itertext()).split() == repr(trace).split()


def test_html_escapes_names_cells_and_title():
    assert "<b>" not in ResultTable({"<b>": ["<b>"]}, "<b>")._repr_html_()


def test_large_table_omits_middle_rows_and_columns():
    lines = repr(ResultTable({f"c{index}": np.arange(1000) for index in range(99)})).splitlines()
    assert (len(lines), lines[0].split()[-1], lines[-1].split()[0]) == (102, "c98", "999")

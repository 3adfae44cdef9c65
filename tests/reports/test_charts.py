from xml.etree import ElementTree

import numpy as np
import pytest

from trimtab.reports import charts
from trimtab.reports.charts import Series, TimelineBar

ODD = '<i a="1">&'

CHARTS = {
    "bars": lambda values: charts.bars([ODD] * len(values), [Series(ODD, values)], x_title=ODD, y_title=ODD),
    "stacked": lambda values: charts.stacked_bars([ODD] * len(values), [Series(ODD, values)] * 2, x_title=ODD),
    "lines": lambda values: charts.lines(range(len(values)), [Series(ODD, values)], x_title=ODD, y_title=ODD),
    "log": lambda values: charts.lines(2 ** np.arange(len(values)), [Series(ODD, values)], log_x=True),
    "heat": lambda values: charts.heat_map([values], [ODD], [ODD] * len(values), x_title=ODD, y_title=ODD),
    "timeline": lambda values: charts.timeline({ODD: [TimelineBar(0, end, ODD, ODD) for end in values if end >= 0]}),
}


def elements(chart, tag):
    return list(ElementTree.fromstring(chart).iter(tag))


@pytest.mark.parametrize("values", [[], [0], [5, 5], [1e-9, 3e12], [np.nan], [1, np.nan, 2], [-2, 3]])
@pytest.mark.parametrize("kind", CHARTS)
def test_any_values_give_well_formed_markup_in_which_text_stays_text(kind, values):
    chart = CHARTS[kind](values)
    assert not any(element.get("a") for element in elements(chart, "i"))
    assert "nan" not in chart


def test_bars_stand_on_zero_in_proportion():
    low, high = elements(charts.bars("ab", [Series("load", [1, 3])]), "rect")
    assert float(high.get("height")) == pytest.approx(3 * float(low.get("height")), abs=0.2)
    assert high.find("title").text == "b, load: 3"


def test_stacked_parts_lie_end_to_end():
    first, second = elements(charts.stacked_bars("a", [Series("x", [1]), Series("y", [2])]), "rect")
    assert float(first.get("x")) + float(first.get("width")) == pytest.approx(float(second.get("x")), abs=0.2)


def test_a_line_breaks_at_a_gap():
    assert elements(charts.lines(range(3), [Series("x", [1, np.nan, 2])]), "path")[-1].get("d").count("M") == 2


def test_a_huge_heat_map_stays_small_and_keeps_its_one_hot_cell():
    values = np.zeros((1000, 4000))
    values[501, 1777] = 1
    chart = charts.heat_map(values, range(1000), range(4000))
    assert len(chart) < 10_000
    assert elements(chart, "path")[-1].attrib == {"opacity": "1.00", "d": "M55 62h1"}


def test_spans_too_thin_to_see_are_joined():
    spans = [TimelineBar(step, step + 1, "ab"[step % 2]) for step in range(20_000)]
    assert 500 < len(elements(charts.timeline({"rank": spans}), "rect")) < 1100

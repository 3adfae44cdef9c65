from click.testing import CliRunner

from tests.hotness.builders import Plugin, shuffled_slots, table_bytes, traffic
from trimtab.api.placement.summary import revision_of
from trimtab.cli.main import main
from trimtab.hotness.timeline import ImbalanceTimeline, TableChange
from trimtab.reports.placement_timeline import observed_over_time


def test_each_change_is_marked_and_listed_with_the_windows_around_it():
    change = TableChange(time=25, revision="r0123456789", moved_percent=12.5)
    timeline = ImbalanceTimeline(instance="<b>", points=[(10, 1.5), (20, 1.6), (30, 1.1)], changes=[change])
    chart, _, rows = observed_over_time([timeline, ImbalanceTimeline(instance="idle")])
    assert rows == [("1970-01-01 00:00:25", "<b>", "r0123456789", "12.5%", "1.600", "1.100")]
    assert (chart.count('class="reference"'), "<b>" in chart) == (1, False)


def test_the_report_on_a_plugins_dump_shows_its_change_of_table(tmp_path):
    table, page = table_bytes(shuffled_slots()), tmp_path / "report.html"
    Plugin(tmp_path / "dump").serve(traffic(2)).load(table).serve(traffic(2))
    words = ["place", tmp_path / "dump", "--devices", 4, "--algorithm", "level1", "-o", tmp_path, "--report", page]
    assert CliRunner().invoke(main, list(map(str, words))).exit_code == 0
    assert f">{revision_of(table)}</td>" in page.read_text()

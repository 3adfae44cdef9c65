from pathlib import Path

from trimtab.hotness.formats.plugin.dump import read_report, read_window

FOLDER = Path(__file__).parents[1] / "data" / "stored" / "plugin-dump-v1"


def test_a_dump_of_the_first_version_opens():
    report = read_report(FOLDER / "report.json")
    assert (report.engine, report.shape.dense_rows, report.map[0]) == ("SGLang", 1, [0, 1, 3, 3, 2, 2])
    windows = [read_window(path, report.shape) for path in sorted(FOLDER.glob("window-*"))]
    assert sum(window.counts for window in windows).tolist() == [[5, 9, 51, 24], [14, 14, 12, 4]]

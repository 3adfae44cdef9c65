import pytest

from trimtab.common.delimited import parse_columns
from trimtab.common.errors import InputError
from trimtab.common.reading import decode
from trimtab.hotness.formats.matrix import parse_matrix


@pytest.mark.parametrize(
    "text",
    [
        "1234,5,6\n7,8,9\n",
        "1234,5,6\n7,8,9",
        "\n1234;5;6\n\n;;\n7;8;9\n",
        "1234.0\t5.0\t6.0\n7\t8\t9e0\n",
        "1234,0;5,0;6,0\n7,0;8,0;9,0\n",
        "1234 5 6\n7 8 9\n",
        '"1,234", 5, 6,\n"7",8,9,\n',
        "Expert load, run 7\nExported,2026\n\n1234,5,6\n7,8,9\n",
        "sep=;\nLoad;;\na;b;c\n1234;5;6\n7;8;9\n",
        "#,a,b,c\n1,1234.000,5.000,6.000\n2,7.000,8.000,9.000\n",
        "# load\n1234,5,6\n7,8,9\n",
        ",ep_0,ep_1,ep_2\nlayer_0,1234,5,6\nlayer_1,7,8,9\n",
        "ep_0,ep_1,ep_2\nlayer_0,1234,5,6\nlayer_1,7,8,9\n",
        ",0,1,2\n0,1234,5,6\n1,7,8,9\n",
        "Layer,e8,e10,e9\n10,7,9,8\n9,1234,6,5\n",
        "layer,e0,e1,e2\n1.0,7.0,8.0,9.0\n0.0,1234.0,5.0,6.0\n",
        "e2,e1,e0,layer\n6,5,1234,0\n9,8,7,1\n",
        ",layer,e0,e1,e2\n0,4,7,8,9\n1,3,1234,5,6\n",
        "layer,e0,e1,e2\n-,tokens,tokens,tokens\n0,1234,5,6\n1,7,8,9\n",
        "layer,e0,e1,e2,Mean\n0,1234,5,6,415\n1,7,8,9,8\nmax,1234,8,9,415\n",
        "层,专家0,专家1,专家2,合计\n0,1234,5,6,1245\n1,7,8,9,24\n合计,1241,13,15,1269\n",
    ],
)
def test_a_matrix_reads_the_same_however_it_was_saved(text):
    assert parse_matrix(text, "load.csv").tolist() == [[1234, 5, 6], [7, 8, 9]]


def test_a_row_that_only_numbers_the_columns_is_a_header_unless_there_is_none():
    text = "0,1,2,3,4,5,6,7\n9,9,9,9,9,9,9,9\n"
    assert len(parse_matrix(text, "load.csv")) == 1
    assert len(parse_matrix("e0,e1,e2,e3,e4,e5,e6,e7\n" + text, "load.csv")) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3\n\n4,5\n", "line 3 has 2 columns where 3"),
        ("1,2,3\n4,,6\n", "line 2, column 2: '' is not a number"),
        ("1,nan,3\n4,5,6\n", "line 1, column 2: 'nan' is not a number"),
        ("1,x,y\n4,5,6\n", "line 1, column 2: 'x' is not a number"),
        ("x,2,3\n4,5,6\n", "line 1, column 1: 'x' is not a number"),
        ("1,234;5;6\n7;8;9\n", "decimals or thousands"),
        ("1.234;5;6\n7;8;9\n", "decimals or thousands"),
        ("#DIV/0!,2,3\n4,5,6\n", "line 1, column 1: '#DIV/0!' is not a number"),
        ("layer,e0,e1,e2,step\n0,1,2,3,7\n", "column 'step' is not numbered like the others"),
        ("layer,e0,e1,e3\n0,1,2,3\n", "no column numbered 2"),
        ("layer,e0,e1\n0,1,2\n1,3,4\n0,5,6\n", "several rows for layer '0'"),
        ("layer,e0,e1,e2\n0,1,2,\n1,3,4,\n", "line 2 has 3 columns where 4"),
        ("only words\n", "no rows of numbers"),
        ("", "no rows of numbers"),
    ],
)
def test_a_matrix_with_a_fault_names_the_place(text, message):
    with pytest.raises(InputError, match=f"load.csv.*{message}"):
        parse_matrix(text, "load.csv")


@pytest.mark.parametrize(
    "content",
    [
        b'Name,Core,Duration(us)\n"a,b",0,1.5\t\nc,1,N/A\n',
        "性能数据\r\n\r\nDURATION (US);name\r\n1,5;a,b\r\n\r\n;c\r\n".encode("gbk"),
        "Name\tDuration_us\na,b\t1.5\nName\tDuration_us\nc\t\n".encode("utf-16"),
    ],
)
def test_columns_are_found_by_name(content):
    columns = parse_columns(decode(content, "ops.csv"), "ops.csv", ["Name", "Duration(us)"], ["Stream"])
    assert columns.text("Name") == ["a,b", "c"]
    assert columns.numbers("Duration(us)", blank=0).tolist() == [1.5, 0]
    assert "Stream" not in columns


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Name,Start\na,1\n", "has no column Time"),
        ("Name,Time\na,1\nb\n", "line 3 has 1 columns"),
        ("Name,Time\na,1,5\n", "line 2 has 3 columns"),
        ("Name,Time\na,1\nb,inf\n", "line 3, column Time: 'inf' is not a number"),
    ],
)
def test_columns_with_a_fault_name_the_place(text, message):
    with pytest.raises(InputError, match=message):
        parse_columns(text, "ops.csv", ["Name", "Time"]).numbers("Time")

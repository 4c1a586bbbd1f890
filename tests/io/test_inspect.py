import pytest

from phylojax.cli.inspect import inspect
from phylojax.errors import InputError


def test_inspect_says_what_was_read(saved, capsys):
    trees = saved("((a:1,b:1,c:0):2,Dus:3);(a,b);", "trees")
    table = saved("taxon,x,y\na,0,-\nb,0&1,red\nc,?,red\ndus,1,\n", "table")
    inspect([trees, table])
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert lines[0].endswith("2 trees, of which the first has")
    assert set(lines) >= {
        "tips: 4 ('a', 'b', 'c' and 1 more)",
        "polytomies: 1",
        "zero-length branches: 1",
        "height: 3 (not ultrametric: tips differ by 1)",
        "characters: 2 (2 standard)",
        "missing cells: 2",
        "inapplicable cells: 1",
        "ambiguous cells: 1",
        "'y': 'red' (2)",
        "3 of 4 tips have data",
        "'dus' in the data differs only by case from 'Dus' in the tree",
    }


def test_one_file_may_hold_both_and_its_text_stays_text(saved, capsys):
    text = """#NEXUS begin data; dimensions ntax=2 nchar=1; matrix '\x1b[31ma' 0\n b 1; end;
        begin trees; tree t = ('\x1b[31ma',b); end;"""
    inspect([saved(text)])
    output = capsys.readouterr().out
    assert "\x1b" not in output
    assert "branch lengths: missing for 2 of 2" in output
    assert "2 of 2 tips have data" in output


def test_a_file_with_neither_is_refused(saved):
    with pytest.raises(InputError, match="no matrix"):
        inspect([saved("#NEXUS begin notes; end;")])

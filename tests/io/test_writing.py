import csv
import io
import os
import shutil
import subprocess

import dendropy
import ete3
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phylojax.data import Characters
from phylojax.errors import InputError, InputWarning
from phylojax.io import (
    as_tree,
    format_csv,
    format_newick,
    format_nexus,
    parse_newick,
    read_characters,
    read_tree,
    to_ete3,
    write_characters,
    write_files,
    write_tree,
)
from tests.data.examples import ANY_NAMES, nested, rows, seeded, trees

TREE = parse_newick("((Aus_bus:0.1,'Aus cus':1e-9)Aus:2,('Dus-1':0,'Eus (x)':3,f:1):0.5);")
ANNOTATIONS = {"P(state 1)": np.linspace(0, 1, 8), "state": ['a"],b'] * 7 + [None]}


@seeded(60)
@given(trees(ANY_NAMES), ANY_NAMES)
def test_trees_round_trip_whatever_their_names(saved, tree, text):
    assert nested(parse_newick(format_newick(tree))) == nested(tree)
    annotated = format_nexus(tree, {text: [text] * tree.num_nodes})
    assert nested(read_tree(saved(annotated))) == nested(tree)


@seeded(50)
@given(st.lists(ANY_NAMES.filter(str.strip), min_size=1, max_size=5, unique=True), st.data())
def test_characters_round_trip_whatever_their_names(tmp_path, taxa, data):
    cells = st.sampled_from(["0", "-1", "=x", "a b", "?", "-", "0&1", "0=0.25&1=1e-09"])
    characters = Characters.from_mapping({taxon: data.draw(cells) for taxon in taxa}, "@habit")
    write_characters(characters, tmp_path / "out.csv")
    again = read_characters(tmp_path / "out.csv")
    assert (again.names, rows(again)) == (characters.names, rows(characters))


def test_a_state_that_a_table_cannot_spell_is_refused(tmp_path):
    with pytest.raises(InputError, match="'NA'"):
        write_characters(Characters.from_codes("ab", [[0], [1]], ["NA", "SA"]), tmp_path / "x")


def test_dendropy_reads_our_nexus(tmp_path):
    write_tree(TREE, tmp_path / "tree", ANNOTATIONS)
    other = dendropy.Tree.get(path=tmp_path / "tree", schema="nexus", preserve_underscores=True)
    nodes = list(other.postorder_node_iter())
    assert tuple(node.taxon.label for node in other.leaf_node_iter()) == TREE.tip_names
    assert [node.edge.length or 0 for node in nodes] == TREE.lengths.tolist()
    values = [float(node.annotations.get_value("P_state_1_")) for node in nodes]
    assert values == ANNOTATIONS["P(state 1)"].tolist()
    assert [node.annotations.get_value("state") for node in nodes[-2:]] == ["a___b", None]


def test_ete3_reads_our_newick():
    other = ete3.Tree(format_newick(TREE), format=1, quoted_node_names=True)
    assert nested(as_tree(other)) == nested(TREE)


def test_trees_go_to_ete3_and_back():
    other = to_ete3(TREE, {"rank": range(8)})
    assert (other.get_distance("Aus_bus", "f"), (other & "Aus").rank) == (pytest.approx(3.6), 2)
    assert nested(as_tree(other)) == nested(TREE)
    with pytest.warns(InputWarning, match="without lengths"):
        as_tree(ete3.Tree("((a,b),c);"))
    with pytest.raises(InputError, match="read_tree"):
        as_tree("tree.nwk")


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is absent")
def test_ape_and_phytools_read_our_files(tmp_path):
    write_tree(TREE, tmp_path / "tree.nwk")
    write_tree(TREE, tmp_path / "tree.nex", ANNOTATIONS)
    write_characters(Characters.from_mapping(dict.fromkeys(TREE.tip_names, 1)), tmp_path / "x.csv")
    script = """
        if (!requireNamespace("phytools", quietly = TRUE)) quit(status = 77)
        show <- function(...) cat(..., sep = "|", fill = 1000)
        for (tree in list(ape::read.tree("tree.nwk"), ape::read.nexus("tree.nex")))
            show(gsub("'", "", tree$tip.label), sum(tree$edge.length),
                 max(phytools::nodeHeights(tree)))
        show(read.csv("x.csv")$taxon)
    """
    run = subprocess.run(["Rscript", "-e", script], cwd=tmp_path, capture_output=True, text=True)
    if run.returncode == 77:
        pytest.skip("phytools is absent")
    names = "|".join(TREE.tip_names)
    assert run.stdout.splitlines() == [f"{names}|6.6|3.5"] * 2 + [names], run.stderr


def test_text_is_never_a_formula_and_numbers_stay_numbers():
    risky = ["=1+1", "+a", "-a", "@a", "\t=a", " =a", "-1+1", "\n=a"]
    text = format_csv({"=name": risky, "value": np.arange(-8.0, 0), "other": ["-2", None] * 4})
    header, *body = csv.reader(io.StringIO(text, newline=""))
    assert header[0] == "'=name"
    assert [row[0] for row in body] == [f"'{name}" for name in risky]
    assert [row[1:] for row in body[:2]] == [["-8.0", "-2"], ["-7.0", ""]]
    assert format_csv({"name": ["a\r=1"]}) == 'name\n"a\n=1"\n'


def test_a_failed_write_leaves_the_old_results(tmp_path, monkeypatch):
    write_files(tmp_path, {"a": "old", "b": "old"})
    calls = []

    def fill_the_disk(descriptor):
        calls.append(descriptor)
        if len(calls) == 2:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(InputError, match=r"Cannot write .*b: No space"):
        write_files(tmp_path, {"a": "new", "b": "new"})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old", "b": "old"}
    with pytest.raises(InputError, match="not a folder"):
        write_files(tmp_path / "a", {"c": ""})

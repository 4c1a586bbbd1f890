import pandas as pd
import pytest

import phylojax as pj
from phylojax import Annotation, Dependency, Synchrony

OBO = """format-version: 1.2
[Term]
id: T:1
name: tail
[Term]
id: T:2
name: armour
relationship: P:9 T:1 ! tail

[Term]
id: T:3
alt_id: T:33
name: plate
is_a: T:2 {source="x"} ! armour
relationship: attached_to T:4

[Term]
id: T:4
name: fin

[Typedef]
id: P:9
name: part of
"""
MATRIX = pj.data.as_characters(
    pd.DataFrame(
        {name: [0, 1] for name in ("tail", "armour", "colour", "fin", "no fin")}, index=["a", "b"]
    )
)


@pytest.fixture
def ontology(tmp_path):
    (tmp_path / "anatomy.obo").write_text(OBO)
    return pj.read_ontology(tmp_path / "anatomy.obo")


def test_only_direct_controllers_through_is_a_and_part_of(ontology, tmp_path):
    rows = "Notes\n\nCharacter;Term ID;Absent\n"
    rows += "tail;T:1;0\n2;armour;0\ncolour;T_33;\nfin;T:4;0\nno fin;T:4;1\n"
    (tmp_path / "terms.csv").write_text(rows)
    annotations = pj.read_annotations(tmp_path / "terms.csv")
    assert pj.dependencies_from(ontology, annotations, MATRIX) == [
        Synchrony(["fin", "no fin"]),
        Dependency("armour", "tail", ["1"], starts="0"),
        Dependency("colour", "armour", ["1"]),
    ]
    assert ontology.characters_in("armour", annotations, MATRIX) == ["armour", "colour"]


def test_an_unknown_term_is_named_with_its_character(ontology):
    with pytest.raises(pj.InputError, match="'T:99', with which 'colour' is annotated"):
        pj.dependencies_from(ontology, [Annotation("colour", "T:99")], MATRIX)


@pytest.mark.parametrize(
    "text", ["", "a,b\n1,2\n", "[Term]\nname: x\n", "[Term]\nid: T:1\nrelationship: x\n"]
)
def test_what_is_no_ontology_is_refused(tmp_path, text):
    (tmp_path / "bad.obo").write_text(text)
    with pytest.raises(pj.InputError, match=r"bad\.obo"):
        pj.read_ontology(tmp_path / "bad.obo")


def test_the_labrum_of_hymenoptera(shared):
    folder = shared / "reference/morphology/data/paramo"
    ontology, matrix = (
        pj.read_ontology(folder / "HAO.obo"),
        pj.read_characters(folder / "Step1_matrix.nex"),
    )
    annotations = [Annotation("C2", "HAO:0000456"), Annotation("C3", "HAO:0000456", "absent")]
    declared = [*pj.dependencies_from(ontology, annotations, matrix), Synchrony([5, 6])]
    assert declared[0] == Dependency(*matrix.names[1:3], ["1"])
    for each in annotations, pj.read_annotations(folder / "Char_annotation.csv"):
        assert ontology.characters_in("mouthparts", each, matrix) == list(matrix.names[1:3])
    tree = pj.read_tree(folder / "Hymenoptera_br_resolved.tre")
    likelihood = pj.Likelihood(tree, matrix, "ER", dependencies=declared)
    sizes = [len(likelihood.model_of(name).states) for name in matrix.names]
    assert (len(likelihood.character_names), sizes) == (7, [2, 4, 4, 2, 2, 2, 2, 2, 2])

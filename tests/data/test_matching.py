import pytest

from phylojax.data import Characters, match
from phylojax.errors import InputError, InputWarning
from phylojax.io import parse_newick, read_characters, read_tree
from tests.data.examples import AWKWARD, rows

TREE = parse_newick("((Aus_bus:1,Aus_cus:1):1,Dus_eus:2);")
UNEVEN = Characters.from_mapping({"Dus_eus": 1, "Aus_buss": 2, "Aus_cus": 0})


def test_one_error_lists_every_fault():
    folder = AWKWARD / "01_names"
    with pytest.raises(InputError) as caught:
        match(read_tree(folder / "tree.nwk"), read_characters(folder / "traits.csv"))
    for part in [
        "'testia_alba' in the data differs only by case from 'Testia_alba'",
        "Conflicting duplicate rows: 'Fictus_minor'",
        "not in the tree: 'testia_alba', 'Nullus_extra'",
        "'Testia rubra' to 'Testia_rubra', 'Fictus_major ' to 'Fictus_major'",
        '--unmatched prune (in Python, unmatched="prune")',
        "--unmatched keep",
    ]:
        assert part in str(caught.value)


def test_rows_follow_the_tips_and_respellings_are_reported():
    data = Characters.from_mapping({"Dus eus": 2, "Aus_cus": 1, " Aus_bus": 0})
    with pytest.warns(InputWarning, match="'Dus eus' to 'Dus_eus'"):
        _, matched = match(TREE, data)
    assert list(rows(matched).items()) == [
        ("Aus_bus", ["0"]),
        ("Aus_cus", ["1"]),
        ("Dus_eus", ["2"]),
    ]


def test_near_matches_are_offered():
    with pytest.raises(InputError, match="'Aus_buss' in the data may be 'Aus_bus'"):
        match(TREE, UNEVEN)


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("prune", {"Aus_cus": ["0"], "Dus_eus": ["1"]}),
        ("keep", {"Aus_bus": ["?"], "Aus_cus": ["0"], "Dus_eus": ["1"]}),
    ],
)
def test_unmatched_taxa_are_handled_as_asked_and_named(option, expected):
    with pytest.warns(InputWarning) as notes:
        tree, matched = match(TREE, UNEVEN, option)
    assert rows(matched) == expected
    assert tree.tip_names == tuple(expected)
    assert matched.states == (("0", "1"),)
    assert [str(note.message).split(": ")[1] for note in notes] == ["'Aus_bus'.", "'Aus_buss'."]


def test_duplicate_rows_conflict_only_where_they_differ():
    taxa = ["Aus_bus", "Aus_cus", "Dus_eus", "Aus bus"]
    data = Characters.from_codes(taxa, [[0, 0], [1, 1], [1, 1], [0, 1]], "01", ["same", "other"])
    with pytest.warns(InputWarning) as notes:
        assert rows(match(TREE, data["same"])[1])["Aus_bus"] == ["0"]
    assert "count once: 'Aus_bus'" in str(notes[-1].message)
    with pytest.raises(InputError, match="Conflicting duplicate rows: 'Aus_bus'"):
        match(TREE, data["other"], "prune")


def test_no_option_accepts_files_that_share_no_name():
    with pytest.raises(InputError, match="No name is in both"):
        match(TREE, Characters.from_mapping({"x": 0}), "keep")


def test_a_row_that_fits_two_tips_is_refused():
    with pytest.raises(InputError, match="differ only in spaces and underscores"):
        match(parse_newick("(a_b,'a b');"), Characters.from_mapping({"a  b": 0}), "keep")

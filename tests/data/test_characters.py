import numpy as np
import pandas as pd
import pytest

from phylojax.data import Characters, as_characters
from phylojax.errors import InputError, InputWarning
from tests.data.examples import rows


def column(*cells, states=None):
    return Characters.from_mapping({f"t{i}": cell for i, cell in enumerate(cells)}, states=states)


def likelihoods(characters, states):
    table, codes = characters.encode(states)
    assert table[0].tolist() == [1] * len(states)
    return table[codes[:, 0]].tolist()


@pytest.mark.parametrize(
    ("meaning", "spellings"),
    [
        ("?", ["?", "", " ", "NA", "n/a", "NaN", "#N/A", ".", None, np.nan, "0&?", "{0?}"]),
        ("-", ["-", " - ", "\N{EN DASH}"]),
        ("1", [1, 1.0, "1", " 1.0 ", "1.00", "+1", "1e+00", np.int8(1), "(1)", "1&1"]),
        ("0&1", ["0&1", "1 & 0", "0/1", "0|1", "0 1", "0 or 1", "0.0&1.0", {0, 1}]),
        ("0&1", ["(01)", "{01}", "[01]", "(0,1)", "{0 1}"]),
        ("38&111", ["(38 111)"]),
        ("dark red&green", ["green & dark  red", "(dark red, green)"]),
        ("18=0.7&20=0.3", ["20=.3&18=0.7"]),
    ],
)
def test_the_rule_for_cells(meaning, spellings):
    assert [rows(column(cell))["t0"] for cell in spellings] == [[meaning]] * len(spellings)


def test_a_bracketed_number_among_counts_is_one_count():
    assert column("(12)", 24).states == (("12", "24"),)


def test_numbers_keep_numeric_order_and_unseen_states_can_be_declared():
    counts = column(10, 9, 12, 8)
    assert counts.states == (("8", "9", "10", "12"),)
    assert counts.with_states(range(8, 13)).states == (("8", "9", "10", "11", "12"),)
    with pytest.raises(InputError, match=r"'12' \(in 't2'\)"):
        counts.with_states([8, 9, 10])


def test_encoding_follows_the_given_order():
    trait = column("red", "blue&green", "?", "-")
    expected = [[1, 0, 0], [0, 1, 1], [1, 1, 1], [1, 1, 1]]
    assert likelihoods(trait, ["red", "green", "blue"]) == expected
    assert likelihoods(trait, ["red", "green", "blue", "-"])[3] == [0, 0, 0, 1]
    with pytest.raises(InputError, match=r"'blue' \(in 't1'\)"):
        trait.encode(["red", "green"])


def test_spellings_of_a_state_are_merged_unless_declared_apart():
    with pytest.warns(InputWarning, match="'Dark_Red' as 'dark red'"):
        assert column("dark red", "Dark_Red", "dark red", "blue").states == (("blue", "dark red"),)
    assert likelihoods(column("A", "a", states="Aa"), "Aa") == [[1, 0], [0, 1]]


def test_minus_beside_plus_is_a_state():
    signs = column("+", "-", "?")
    assert likelihoods(signs, signs.states[0]) == [[1, 0], [0, 1], [1, 1]]


def test_probabilities_are_kept_as_given():
    weights = [[0.2, 0.3], [0, 1], [2, 0]]
    trait = Characters.from_probabilities("abc", weights, ["y", "x"])
    assert trait.states == (("y", "x"),)
    assert likelihoods(trait, ["y", "x"]) == weights


@pytest.mark.parametrize("row", [[-0.1, 1], [0, 0], [np.nan, 1], [np.inf, 1]])
def test_unusable_probabilities_name_their_taxon(row):
    with pytest.raises(InputError, match="of 'b'"):
        Characters.from_probabilities("ab", [[1, 0], row], [0, 1])


@pytest.mark.parametrize("num_states", [2, 255, 256, 300])
def test_codes_survive_in_compact_storage(num_states):
    codes = np.arange(2 * num_states).reshape(-1, 2) % num_states
    characters = Characters.from_codes(map(str, range(num_states)), codes, range(num_states))
    table, encoded = characters.encode(range(num_states))
    assert np.array_equal(table[encoded].argmax(axis=-1), codes)
    assert encoded.itemsize == characters.codes.itemsize == (1 if num_states < 256 else 2)
    with pytest.raises(InputError, match="between 0 and"):
        Characters.from_codes("a", [[num_states]], range(num_states))


def test_pandas_tables_give_the_same_cells():
    frame = pd.DataFrame({"taxon": ["a", "b"], "x": [1.0, np.nan], "y": pd.array([pd.NA, 2])})
    assert rows(as_characters(frame)) == {"a": ["1", "?"], "b": ["?", "2"]}
    assert rows(as_characters(frame.set_index("taxon"))) == rows(as_characters(frame))
    series = as_characters(frame.set_index("taxon")["y"])
    assert (series.names, rows(series)) == (("y",), {"a": ["?"], "b": ["2"]})
    with pytest.raises(InputError, match="read_characters"):
        as_characters("traits.csv")


def test_characters_are_chosen_by_name():
    both = as_characters(pd.DataFrame({"habit": [0, 1], "size": [2, 3]}, index=["a", "b"]))
    assert both["size"].states == (("2", "3"),)
    assert rows(both[["size", "habit"]])["b"] == ["3", "1"]
    with pytest.raises(InputError, match=r"Did you mean 'habit'.*'habit', 'size'"):
        both["Habits"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (np.linspace(1, 2, 9), "measurements"),
        (range(500), "measurements"),
        (["0", "0,1"], "decimal or two states"),
        (["0", "1", "01"], "number or two states"),
        (["red", "blue", "red, blue"], "one state or a choice"),
        (["0", "1", "0+1"], "one state or a choice"),
        (["1", "2-Jan"], "date"),
        (["1", "#DIV/0!"], "error code"),
        (["red", "Unknown"], "no data"),
    ],
)
def test_doubtful_values_are_refused_until_declared(cells, message):
    trait = column(*cells)
    with pytest.raises(InputError, match=f"'trait'.*{message}"):
        trait.require_discrete()
    assert trait.with_states(trait.states[0]).doubts() == {}


@pytest.mark.parametrize("cells", [[0, 0.5, 1], ["00", "01", "10"], [*range(7, 37)] * 3])
def test_ordinary_states_raise_no_doubt(cells):
    assert column(*cells).doubts() == {}

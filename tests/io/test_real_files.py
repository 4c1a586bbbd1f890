"""Other people's files, read in place and compared with other readers."""

import re
from contextlib import suppress

import commonnexus
import dendropy
import pandas as pd
import pytest

from phylojax.data import match
from phylojax.errors import InputError, InputWarning
from phylojax.io import count_trees, read_characters, read_tree, read_trees
from phylojax.io.files import WrongContentError
from tests.data.examples import rows

pytestmark = pytest.mark.filterwarnings("ignore::phylojax.errors.InputWarning")

SHAPES = {
    "mbank_X29171.nex": (109, 676),
    "mbank_X962.nex": (27, 77),
    "Aguado2009.nex": (76, 107),
    "bees.nex": (53, 289),
    "treebase-matrix-123.nex": (64, 1220),
    "cynmix.nex": (32, 3246),
    "tnt-matrix.tnt": (35, 95),
    "interleaved.phylip": (3, 1758),
    "Longrich2010.xlsx": (20, 93),
    "ATT2_superbiomes.csv": (1201, 4),
    "carex_counts_expanded.tsv": (742, 1),
}
TREES_AND_TIPS = {
    "mbank_X962.nex": (1, 24),
    "Aguado2009.nex": (75, 76),
    "pythonidae.mb.run1.t": (101, 33),
    "Gq_nxs.tre": (1, 12),
    "beast_mcc.tree": (1, 15),
    "carnivore.tree": (1, 63),
    "aristolochia_ancestral_states.tree": (1, 34),
    "eFLOWER-1209_RC_complete_MCC.phy": (1, 1201),
    "tnt-namedtree.tre": (2, 74),
}


@pytest.fixture
def real(shared):
    return shared / "inputs" / "real"


@pytest.mark.parametrize("name", SHAPES)
def test_matrix_sizes(real, name):
    assert read_characters(real / name).codes.shape == SHAPES[name]


@pytest.mark.parametrize("name", TREES_AND_TIPS)
def test_tree_sizes(real, name):
    trees = read_trees(real / name)
    assert (len(trees), *{tree.num_tips for tree in trees}) == TREES_AND_TIPS[name]


@pytest.mark.parametrize(
    "name", sorted(TREES_AND_TIPS.keys() - {"mbank_X962.nex", "tnt-namedtree.tre"})
)
def test_trees_agree_with_dendropy(real, name):
    schema = "newick" if name.endswith(".phy") else "nexus"
    others = dendropy.TreeList.get(path=real / name, schema=schema, preserve_underscores=True)
    for tree, other in zip(read_trees(real / name), others, strict=True):
        nodes = {node: index for index, node in enumerate(other.postorder_node_iter())}
        assert tree.tip_names == tuple(leaf.taxon.label for leaf in other.leaf_node_iter())
        assert tree.parent.tolist() == [nodes.get(node.parent_node, -1) for node in nodes]
        lengths = [None if length != length else length for length in tree.lengths[:-1]]
        assert lengths == [node.edge.length for node in nodes][:-1]


@pytest.mark.parametrize("name", list(SHAPES)[:5])
def test_cells_agree_with_commonnexus(real, name):
    text = (real / name).read_text(encoding="utf-8")
    # commonnexus loses characters whose names repeat.
    text = re.sub(r"CHARSTATELABELS(?:[^';]|'[^']*')*;", "", text)
    spelling = {None: "?", commonnexus.blocks.characters.GAP: "-"}
    expected = {
        taxon: [
            spelling.get(cell, cell) if isinstance(cell, str | None) else "&".join(sorted(cell))
            for cell in row.values()
        ]
        for taxon, row in commonnexus.Nexus(text).characters.get_matrix().items()
    }
    assert rows(read_characters(real / name)) == expected


def test_tables_agree_with_pandas(real):
    sheet = pd.read_excel(real / "Longrich2010.xlsx", index_col=0, dtype=str)
    table = pd.read_csv(real / "ATT2_superbiomes.csv", index_col=0, dtype=str)
    for name, frame in ("Longrich2010.xlsx", sheet), ("ATT2_superbiomes.csv", table):
        assert rows(read_characters(real / name)) == frame.fillna("?").T.to_dict("list")


def test_the_eflower_names_are_reported_and_can_be_pruned(real):
    tree = read_tree(real / "eFLOWER-1209_RC_complete_MCC.phy")
    traits = read_characters(real / "ATT2_superbiomes.csv")
    with pytest.raises(InputError) as caught:
        match(tree, traits)
    assert set(re.findall(r"'(\w+)' in the data may be '(\w+)'", str(caught.value))) == {
        ("Anagallis_tenella", "Lysimachia_tenella"),
        ("Sedum_rubrotinctum", "Sedum_x_rubrotinctum"),
        ("Tetracarpaea_tasmanica", "Tetracarpaea_tasmannica"),
    }
    with pytest.warns(InputWarning):
        assert match(tree, traits, "prune")[0].num_tips == 1198


def test_every_reference_file_reads(shared):
    for path in shared.glob("reference/*/data/**/*"):
        if path.is_file() and path.suffix not in (".md", ".obo"):
            sizes = []
            with suppress(WrongContentError):
                sizes.append(read_tree(path, index=count_trees(path) - 1).num_tips)
            with suppress(WrongContentError):
                sizes.append(len(read_characters(path).taxa))
            assert sizes and min(sizes) > 1, path

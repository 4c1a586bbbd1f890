"""Many cases use one file."""

from functools import cache

import phylojax as pj

read_tree, read_characters = cache(pj.read_tree), cache(pj.read_characters)

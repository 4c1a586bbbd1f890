"""`phylojax lump`."""

from typing import Annotated

from typer import Option

from phylojax import models
from phylojax.cli import inputs
from phylojax.data.names import listing
from phylojax.errors import InputError
from phylojax.likelihood.parts import parts_of
from phylojax.tables import format_text


def lump(
    data: inputs.DataFiles,
    model: Annotated[str, Option(help="The model, such as ARD+H2 or ARD+SW.")] = "ARD",
    block: Annotated[
        list[str] | None,
        Option(help="States to merge, between commas. May be repeated. Default: the alike."),
    ] = None,
    fix: Annotated[
        list[str] | None, Option(help="Test at this value, as in a->b=0.5. May be repeated.")
    ] = None,
    column: inputs.Column = None,
    config: inputs.ConfigFile = None,
    states: inputs.States = None,
    ordered: inputs.Ordered = None,
) -> None:
    """Show a model's states, and test whether some can be merged without ceasing to be Markov."""
    characters, plan = inputs.load_characters(data, column, states, ordered, config)
    (part, *others), _ = parts_of(characters, plan.partitions_under(model), None, plan.dependencies)
    if others:
        raise InputError(
            f"Choose the characters of one model with --column: {listing(characters.names)}."
        )
    chain = part.model.fix(inputs.parse_values("--fix", fix)) if fix else part.model
    result = models.lump(chain, [each.split(",") for each in block] if block else None)
    blocks = [] if result.is_lumpable else result.model.emits
    table = {"state": chain.states, "scored as": chain.emits} | (
        {"block": blocks} if blocks else {}
    )
    left = f"Its parameters are {listing(result.model.parameter_names, 30) or 'none'}."
    advice = left if result.is_lumpable else "Keep all the states, hidden behind their blocks."
    print(format_text(table), "", result, advice, sep="\n")

"""Giving a model string its states, from the data."""

from phylojax import models
from phylojax.data import Characters
from phylojax.data.names import listing, quoted
from phylojax.errors import InputError
from phylojax.models import Model


def model_for(characters: Characters, model: str | Model) -> Model:
    if isinstance(model, Model):
        return model
    if not isinstance(model, str):
        raise InputError(
            f"A model is a string such as 'ARD', or comes from phylojax.models, not {model!r}. "
            "For a function or matrix of your own, see from_function and from_matrix there."
        )
    characters.require_discrete()
    states = characters.states[0]
    for name, others in zip(characters.names, characters.states, strict=True):
        if others != states:
            raise InputError(
                f"Characters that share a model must share their states, but {quoted(name)} has "
                f"{listing(others)} and {quoted(characters.names[0])} has {listing(states)}. "
                "Choose one character, or declare the states with with_states()."
            )
    if len(states) < 2:
        seen = f"only the state {listing(states)}" if states else "no data"
        raise InputError(
            f"{quoted(characters.names[0])} has {seen}, so it shows no change. To fit it all the "
            "same, declare its states (--states, or with_states())."
        )
    return models.parse(model, states)

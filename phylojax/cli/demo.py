"""`phylojax demo`."""

from pathlib import Path
from typing import Annotated

import typer

from phylojax.cli.fit import fit

DATA = Path(__file__).parent / "demo_data"


def demo(
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("phylojax-demo"),
) -> None:
    """Compare three models on a small simulated data set."""
    print((DATA / "README.txt").read_text(encoding="utf-8"))
    fit(DATA / "simulated.nwk", [DATA / "simulated.csv"], out=out, model="ER,ARD,ARD+H2")

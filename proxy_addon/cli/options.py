"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        envvar="FIGLEAF_CONFIG",
        help="The config file. Default: ./config.yaml, else the one in the state folder.",
    ),
]

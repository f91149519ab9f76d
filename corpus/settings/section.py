"""What every section of the settings shares."""

import re
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MINUTE, HOUR, DAY = 60, 3600, 86_400
SECONDS_IN = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY}


def _to_seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not (match := re.fullmatch(r"(\d*\.?\d+) ?([smhd]?)", value.strip().lower())):
        raise ValueError(f'"{value}" is not a duration such as 30s, 90m, 8h or 2d')
    return float(match[1]) * SECONDS_IN[match[2] or "s"]


Seconds = Annotated[float, Field(ge=0), BeforeValidator(_to_seconds)]


class Section(BaseModel):
    # Settings name units, so a default of 10 must become the 10.0 that a file or a message gives.
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True
    )

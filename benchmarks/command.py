"""Call tuwen as its users do."""

import json
import statistics
import subprocess
import sys
import time
from typing import Any

ROUNDS = 5
TUWEN = (sys.executable, "-m", "tuwen")


def tuwen(*arguments: object) -> Any:
    command = [*TUWEN, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def timed(*arguments: object) -> tuple[float, Any]:
    start = time.perf_counter()
    document = tuwen(*arguments)
    return time.perf_counter() - start, document


def median_seconds(*arguments: object) -> float:
    return statistics.median(timed(*arguments)[0] for _ in range(ROUNDS))

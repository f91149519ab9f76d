"""Call tuwen as its users do."""

import json
import subprocess
import sys
from typing import Any


def tuwen(*arguments: object) -> Any:
    command = [sys.executable, "-m", "tuwen", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

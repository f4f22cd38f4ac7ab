"""aiconfigurator 0.12.0's TTFT, TPOT and throughput for the runs on standard input, as JSON.

It runs under the Python of an environment that has aiconfigurator; large_model_accuracy.py starts
it. A run that aiconfigurator cannot answer is left out.
"""

import contextlib
import json
import sys

from aiconfigurator.cli.api import cli_estimate

if __name__ == "__main__":
    answers = {}
    for name, arguments in json.load(sys.stdin).items():
        with contextlib.suppress(Exception), contextlib.redirect_stdout(sys.stderr):
            found = cli_estimate(**arguments, database_mode="HYBRID")
            answers[name] = [found.ttft, found.tpot, found.tokens_per_second]
    json.dump(answers, sys.stdout)

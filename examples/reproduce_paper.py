"""Rerun every experiment of the sonar paper, writing tables and figures to a directory."""

import argparse
from pathlib import Path

from paper import classifiers, front_end, optimizers
from paper.report import Report

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--output", type=Path, default=Path("paper_results"))
parser.add_argument("--quick", action="store_true", help="tiny budgets, to check that all runs")
parser.add_argument("--jobs", type=int, default=-1, help="processes (default: one per core)")
arguments = parser.parse_args()

report = Report(arguments.output, arguments.quick, arguments.jobs)
for experiment in (front_end, optimizers, classifiers):
    experiment.run(report)
print(f"Tables and figures are in {arguments.output}")

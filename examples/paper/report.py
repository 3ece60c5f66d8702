"""The settings of a reproduction, and where its results go."""

from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt


@dataclass
class Report:
    directory: Path
    quick: bool
    n_jobs: int

    def __post_init__(self):
        if self.quick:  # kept apart, so that these never replace real results
            self.directory /= "quick"
        self.directory.mkdir(parents=True, exist_ok=True)

    def table(self, name, title, table):
        print(f"\n{title}\n{table.to_string(float_format='{:.4g}'.format)}", flush=True)
        table.to_csv(self.directory / f"{name}.csv", float_format="%.4g")

    def figure(self, name, figure):
        figure.savefig(self.directory / f"{name}.png", dpi=90)
        plt.close(figure)

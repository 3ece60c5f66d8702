"""The paper's pictures of its data: a scatter, and the way from an echo to its envelope."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import spectrogram
from sklearn.decomposition import PCA

from skgwo.datasets import load_sonar, make_sonar_echoes
from skgwo.preprocessing import SpectralEnvelope


def run(report):
    report.figure("scatter", _plot_scatter())
    report.figure("echoes", _plot_echoes())


def _plot_scatter():
    sonar = load_sonar()
    points = PCA(3).fit_transform(sonar.data)
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
    for other, ax in enumerate(axes, start=1):
        for label, name in enumerate(sonar.target_names):
            ax.scatter(*points[sonar.target == label][:, [0, other]].T, s=14, label=name)
        ax.set(xlabel="Principal component 1", ylabel=f"Principal component {other + 1}")
    axes[0].legend()
    figure.suptitle("The 208 measured sonar envelopes")
    return figure


def _plot_echoes():
    echoes, labels = make_sonar_echoes(2, random_state=0)
    front_end = SpectralEnvelope().fit(echoes)
    figure, axes = plt.subplots(2, 3, figsize=(12, 6), layout="constrained")
    for echo, label, (left, middle, right) in zip(echoes, labels, axes, strict=True):
        left.plot(echo, linewidth=0.3)
        left.set(title=f"Simulated {('rock', 'cylinder')[label]}", xlabel="Sample")
        frequencies, times, power = spectrogram(echo, window="hann", nperseg=128, noverlap=112)
        middle.pcolormesh(times, frequencies, np.sqrt(power))
        middle.plot(front_end.times_, front_end.frequencies_, "r.", markersize=2)
        middle.set(
            title="Spectrogram, apertures in red", xlabel="Sample", ylabel="Cycles per sample"
        )
        right.plot(front_end.transform([echo])[0])
        right.set(title="Spectral envelope", xlabel="Band", ylabel="Relative energy")
    return figure

"""The hidden and output layers in fixed-point arithmetic, with the C code's exact results."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._checks import Array
from .._folding import FoldedNetwork
from ._quantized_features import QuantizedFeatures

EXPONENT_BITS = 24  # the fraction bits of an exponent to base 2
MAX_ACTIVATION = {8: 255, 16: 2**15}  # by the bits of an activation
MAX_EXPONENT = {8: 8, 16: 16}  # at which an activation rounds to 0
# 2**-f is about 1 - f * (c1 - f * (c2 - f * c3)) for 0 <= f < 1, scaled by MAX_ACTIVATION.
POLYNOMIALS = {8: (170, 43), 16: (22_660, 7572, 1297)}
MAX_ACCUMULATOR = 0.99 * 2**30  # so that the difference of two sums fits as well
N_OUTPUT_STEPS = 1e6  # across the range of the targets, beyond which more decimals would be noise


def compute_mantissas(exponents: Array, bits: int) -> Array:
    fractions = (exponents >> (EXPONENT_BITS - bits)) % 2**bits
    value = 0 * fractions
    for coefficient in (*reversed(POLYNOMIALS[bits]), MAX_ACTIVATION[bits]):
        value = coefficient - (value * fractions >> bits)
    return value


def compute_decay(exponents: Array, bits: int) -> Array:
    """Return ``MAX_ACTIVATION * 2**-exponents``, for exponents with `EXPONENT_BITS`."""
    return compute_mantissas(exponents, bits) >> np.minimum(exponents >> EXPONENT_BITS, 16)


@dataclass(frozen=True)
class QuantizedNeurons:
    """A group of isotropic neurons, or of diagonal ones, which have `roots`.

    A distance sums ``(difference * root >> root_bits)**2 >> product_shift``, and saturates. The
    exponent is ``(distance >> shift) * multiplier``. With `steps`, a center has 4 bits:
    ``zero_point + (nibble - 8) * step``.
    """

    neurons: Array
    centers: Array
    steps: Array | None
    roots: Array | None
    root_bits: int
    product_shift: int
    shift: Array
    multiplier: Array

    def compute_exponents(self, codes: Array) -> Array:
        """Return (n_rows, n_neurons) exponents."""
        distances = np.empty((len(codes), len(self.neurons)), int)
        for index, center in enumerate(self.centers):
            if self.roots is None:
                differences = codes - center
            else:
                used = np.flatnonzero(self.roots[index])
                products = abs(codes[:, used] - center[used]) * self.roots[index, used]
                differences = (products + 2**self.root_bits // 2) >> self.root_bits
            distances[:, index] = (differences * differences >> self.product_shift).sum(axis=1)
        distances = distances.clip(max=2**32 - 1) >> self.shift
        return np.minimum(distances, 0xFFFF) * self.multiplier


class QuantizedHiddenLayer(NamedTuple):
    groups: list[QuantizedNeurons]
    bits: int  # of an activation
    exponent_shift: int  # to the left, from a product with a multiplier to `EXPONENT_BITS`

    @property
    def order(self) -> Array:
        return np.concatenate([group.neurons for group in self.groups])

    def compute_activations(self, codes: Array) -> Array:
        """Return (n_rows, n_neurons) activations, in the network's order of the neurons."""
        exponents = np.hstack([group.compute_exponents(codes) for group in self.groups])
        return compute_decay(exponents << self.exponent_shift, self.bits)[:, self.order.argsort()]


def is_sparse_layout(roots: Array) -> bool:
    """Return whether a list of the non-zero terms is smaller than a full table."""
    return bool(3 * np.count_nonzero(roots) + 2 * len(roots) < 2 * roots.size)


def quantize_hidden_layer(
    network: FoldedNetwork,
    features: QuantizedFeatures,
    center_bits: int,
    bits: int,
) -> QuantizedHiddenLayer:
    exponent_shift = 16 - bits  # a multiplier has as many bits as an activation
    exact_roots = np.sqrt(network.gamma / np.log(2)) * features.unit
    groups = []
    for is_isotropic in dict.fromkeys(network.is_isotropic):
        neurons = np.flatnonzero(network.is_isotropic == is_isotropic)
        exact = exact_roots[neurons]
        centers = features.round_coordinates(network.centers[neurons])
        steps = roots = None
        root_bits = features.bits
        if center_bits == 4 and exact.size and (is_isotropic or not is_sparse_layout(exact)):
            centers, steps = _round_to_nibbles(centers, features.zero_point, exact)
            root_bits = 4
        root_unit = exact.max(axis=1, initial=0)
        if not is_isotropic:
            root_unit = root_unit / (1 - 2.0**-root_bits)
            roots = np.round(exact / root_unit[:, None] * 2**root_bits).astype(int)
        rates = root_unit**2
        with np.errstate(divide="ignore"):
            total_shift = np.ceil(np.log2(MAX_EXPONENT[bits] / rates) - 16).clip(
                0, 2 * features.bits - 1
            )
        if bits == 8:  # shifting each square takes the least code, and is accurate enough
            product_shift = total_shift.max()
        else:
            product_shift = 8 * ((total_shift.max() - 9) // 8).clip(min=0) * (features.bits == 16)
        shift = (total_shift - product_shift).clip(min=0)
        fraction_bits = EXPONENT_BITS - exponent_shift
        multiplier = np.round(rates * 2 ** (product_shift + shift + fraction_bits)).clip(
            max=2**bits - 1
        )
        groups.append(
            QuantizedNeurons(
                neurons,
                centers,
                steps,
                roots,
                root_bits,
                int(product_shift),
                shift.astype(int),
                multiplier.astype(int),
            )
        )
    return QuantizedHiddenLayer(groups, bits, exponent_shift)


def _round_to_nibbles(centers: Array, zero_point: int, roots: Array) -> tuple[Array, Array]:
    """Return 8-bit centers on a grid of 16 values, and each neuron's step with the least error."""
    steps = np.arange(1, 33)[:, None, None]
    offsets = np.rint((centers - zero_point) / steps)
    offsets = offsets.clip(
        np.maximum(-8, -(zero_point // steps)), np.minimum(7, (255 - zero_point) // steps)
    )
    candidates = (zero_point + offsets * steps).astype(int)
    best = np.square((candidates - centers) * roots).sum(axis=2).argmin(axis=0)
    return candidates[best, np.arange(len(centers))], best + 1


@dataclass(frozen=True)
class QuantizedOutputLayer:
    """One int32 sum per output: ``bias + sum(value * weight >> product_shift)``.

    The values are the codes and the activations. The output is ``origin + unit * sum``, and a sum
    has `fraction_bits`. For classes and the log and asinh links, it is an exponent to base 2. A
    regressor's sum is clipped to `limits`, and its predictions are multiplied by `scale`.
    """

    weights: Array
    slopes: Array
    bias: Array
    product_shift: int
    fraction_bits: Array
    origin: Array
    unit: Array
    limits: Array
    scale: Array

    def compute_sums(self, codes: Array, activations: Array) -> Array:
        values = np.hstack((codes, activations))
        weights = np.vstack((self.slopes, self.weights))
        sums = [(values * column >> self.product_shift).sum(axis=1) for column in weights.T]
        return (self.bias + np.transpose(sums)).clip(*self.limits)

    def invert_link(self, sums: Array, link: str) -> Array:
        """Return a regressor's integer predictions."""
        if link == "identity":
            half = 1 << self.fraction_bits >> 1
            return np.round(self.origin * self.scale) + ((sums + half) >> self.fraction_bits)
        values = self._compute_powers(sums)
        return values if link == "log" else values - self._compute_powers(self.mirror - sums)

    @property
    def mirror(self) -> Array:
        """The total of the sums for two opposite outputs."""
        return np.round(-2 * self.origin / self.unit).astype(int)

    def _compute_powers(self, sums: Array) -> Array:
        exponents = sums << (EXPONENT_BITS - self.fraction_bits)
        return compute_mantissas(exponents, 16) << 15 >> (exponents >> EXPONENT_BITS).clip(0, 32)


def quantize_output_layer(
    network: FoldedNetwork, features: QuantizedFeatures, bits: int, has_classes: bool
) -> QuantizedOutputLayer:
    product_shift = features.bits - 8
    max_activation = MAX_ACTIVATION[bits]
    weights = network.weights * np.exp(-network.offsets)[:, None] / max_activation
    slopes = network.slopes * features.unit[:, None]
    bias = network.prior + network.bias
    amplitude = max_activation * abs(weights).sum(axis=0) + 2**features.bits * abs(slopes).sum(
        axis=0
    )
    limits = bias + np.outer([-1, 1], amplitude) if network.limits is None else network.limits
    origin = np.zeros(len(bias))
    base_unit = np.full(len(bias), np.log(2))
    scale = np.ones(len(bias))

    def compute_min_unit(origin: Array) -> Array:
        """Return the smallest unit at which the weights fit their bits and the sums an int32."""
        largest = abs(np.vstack((weights, slopes))).max(axis=0)
        by_weights = largest / (2 ** (bits - 1) - 0.6) * 2**product_shift
        return np.maximum(by_weights, (2 * amplitude + abs(bias - origin)) / MAX_ACCUMULATOR)

    def choose_decimal_scale(max_scale: Array, target_scale: Array) -> Array:
        return 10 ** np.floor(np.log10(np.minimum(max_scale, np.maximum(target_scale, 1))))

    with np.errstate(divide="ignore"):
        if network.link == "log":  # the sum counts halvings from 2**30
            scale = choose_decimal_scale(
                2**30 / np.exp(limits[1]), 10 * N_OUTPUT_STEPS / np.exp(limits[1])
            )
            origin = np.log(2**30 / scale)
            base_unit = -base_unit
            limits = np.maximum(limits, origin + 31 * base_unit)
        elif network.link_width is not None:  # the same, for each exponential of sinh
            largest = network.link_width / 2 * np.exp(abs(limits).max(axis=0))
            scale = choose_decimal_scale(2**30 / largest, 10 * N_OUTPUT_STEPS / largest)
            origin = np.log(2**31 / scale / network.link_width)
            base_unit = -base_unit
        elif not has_classes:
            max_scale = np.minimum(
                2 * MAX_ACCUMULATOR / abs(limits).max(axis=0), 0.5 / compute_min_unit(limits[0])
            )
            scale = choose_decimal_scale(
                max_scale.clip(max=1e300), np.nan_to_num(N_OUTPUT_STEPS / np.ptp(limits, axis=0))
            )
            origin = np.floor(limits[0] * scale) / scale
            base_unit = 1 / scale
        min_unit = compute_min_unit(origin).max() if has_classes else compute_min_unit(origin)
        fraction_bits = np.floor(np.log2(abs(base_unit) / min_unit)).clip(max=EXPONENT_BITS)
    if fraction_bits.min() < 0:
        raise OverflowError("the output weights are too large. Refit with a larger alpha")

    unit = base_unit / 2**fraction_bits
    weights, slopes = (
        np.rint(array / unit * 2**product_shift).astype(int) for array in (weights, slopes)
    )
    bias = (bias - origin) / unit - features.zero_point * slopes.sum(axis=0) / 2**product_shift
    limits = np.sort((limits - origin) / unit, axis=0).clip(-(2**30), 2**30)
    if has_classes:
        limits[:] = [[-(2**30)], [2**30]]
    bias, fraction_bits, limits = (
        np.rint(array).astype(int) for array in (bias, fraction_bits, limits)
    )
    return QuantizedOutputLayer(
        weights, slopes, bias, product_shift, fraction_bits, origin, unit, limits, scale
    )

"""Fused Triton kernels that stand in for `matrices`, `layer` and `project` of `gpu_torch`.

They take the circuit as data, so they are compiled once for all circuits. Indices are 32-bit: the
engine keeps a chunk of the batch small enough.
"""
# mypy: allow-untyped-defs, disable-error-code="assignment"
# Triton reads annotations as types of its own.

import torch
import triton
import triton.language as tl
from torch import Tensor

from qse_gym.backends.gpu_plan import GpuPlan, Layer, Places

_THREADS = 128
_TILE_ROWS, _TILE_STATES, _TILES = 32, 16, 16


@triton.jit
def _load(array, index, mask):
    parts = tl.expand_dims(2 * index, -1) + tl.arange(0, 2)
    return tl.split(tl.load(array + parts, tl.expand_dims(mask, -1), 0.0))


@triton.jit
def _store(array, index, real, imag, mask):
    tl.store(array + 2 * index[:, None] + tl.arange(0, 2), tl.join(real, imag), mask[:, None])


@triton.jit
def _rotate(ar, ai, br, bi, xr, xi, yr, yi):
    return (
        ar * xr - ai * xi - br * yr - bi * yi,
        ar * xi + ai * xr - br * yi + bi * yr,
        br * xr - bi * xi + ar * yr + ai * yi,
        br * xi + bi * xr + ar * yi - ai * yr,
    )


@triton.jit(do_not_specialize=["batch", "n_turns"])
def _matrices(factors, bounds, values, turns, batch, n_turns, threads: tl.constexpr):
    turn = tl.program_id(0) % n_turns
    row = tl.program_id(0) // n_turns * threads + tl.arange(0, threads)
    mask = row < batch
    ai = tl.zeros((threads,), tl.float64)
    ar, br, bi = ai + 1, ai, ai
    for factor in range(tl.load(bounds + turn), tl.load(bounds + turn + 1)):
        f = factors + 11 * factor
        value = tl.load(values + tl.load(f + 2).to(tl.int32) * batch + row, mask, 0.0)
        angle = tl.load(f) + tl.load(f + 1) * value
        cos, sin = tl.cos(angle), tl.sin(angle)
        cr = cos * tl.load(f + 3) + sin * tl.load(f + 7)
        ci = cos * tl.load(f + 4) + sin * tl.load(f + 8)
        dr = cos * tl.load(f + 5) + sin * tl.load(f + 9)
        di = cos * tl.load(f + 6) + sin * tl.load(f + 10)
        ar, ai, br, bi = _rotate(cr, ci, dr, di, ar, ai, br, bi)
    _store(turns, 2 * turn * batch + row, ar, ai, mask)
    _store(turns, (2 * turn + 1) * batch + row, br, bi, mask)


@triton.jit(do_not_specialize=["first", "batch", "n_low", "total"])
def _layer(
    state, turns, own, high, low, first, batch, n_low, total,
    width: tl.constexpr, threads: tl.constexpr,
):  # fmt: skip
    thread = tl.program_id(0) * threads + tl.arange(0, threads)
    mask, group, row = thread < total, thread // batch, thread % batch
    base = tl.load(high + group // n_low, mask, 0) ^ tl.load(low + group % n_low, mask, 0)
    part = ()
    for i in tl.static_range(1 << width):
        part = part + _load(state, (base ^ tl.load(own + i)) * batch + row, mask)
    for turn in tl.static_range(width):
        ar, ai = _load(turns, 2 * (first + turn) * batch + row, mask)
        br, bi = _load(turns, (2 * (first + turn) + 1) * batch + row, mask)
        zeros, ones = (), ()
        for i in tl.static_range(0, 2 << width, 4):
            xr, xi, yr, yi = _rotate(ar, ai, br, bi, part[i], part[i + 1], part[i + 2], part[i + 3])
            zeros, ones = zeros + (xr, xi), ones + (yr, yi)  # noqa: RUF005
        part = zeros + ones
    for i in tl.static_range(1 << width):
        _store(state, (base ^ tl.load(own + i)) * batch + row, part[2 * i], part[2 * i + 1], mask)


@triton.jit(do_not_specialize=["batch", "size", "n_parts"])
def _project(
    state, table, targets, rows, sums, batch, size, n_parts,
    n_rows: tl.constexpr, n_states: tl.constexpr, n_tiles: tl.constexpr,
):  # fmt: skip
    part = tl.program_id(0) % n_parts
    row = tl.program_id(0) // n_parts * n_rows + tl.arange(0, n_rows)
    chosen = tl.load(rows + row, row < batch, 0)
    real = tl.zeros((n_states, n_rows), tl.float64)
    imag = real
    begin = part * n_tiles * n_states
    for tile in range(begin, tl.minimum(begin + n_tiles * n_states, size), n_states):
        index = tile + tl.arange(0, n_states)[:, None]
        mask = (index < size) & (row < batch)
        x, y = _load(state, tl.load(table + index, index < size, 0) * batch + row, mask)
        u, v = _load(targets, chosen * size + index, mask)
        real, imag = real + x * u + y * v, imag + x * v - y * u
    _store(sums, part * batch + row, tl.sum(real, 0), tl.sum(imag, 0), row < batch)


def matrices(plan: GpuPlan, values: Tensor) -> Tensor:
    n_turns, batch = len(plan.bounds) - 1, values.shape[1]
    turns = values.new_empty((n_turns, 2, batch, 2))
    if n_turns:
        launch = _matrices[(n_turns * triton.cdiv(batch, _THREADS),)]
        launch(plan.factors, plan.bounds, values, turns, batch, n_turns, _THREADS)
    return turns


def layer(state: Tensor, step: Layer, turns: Tensor) -> None:
    (own, high, low), batch = step.places, state.shape[1]
    total, width = high.numel() * low.numel() * batch, own.numel().bit_length() - 1
    launch, parts = _layer[(triton.cdiv(total, _THREADS),)], torch.view_as_real(state)
    launch(parts, turns, own, high, low, step.first, batch, low.numel(), total, width, _THREADS)


def project(state: Tensor, final: Places, targets: Tensor, rows: Tensor) -> Tensor:
    size, batch = state.shape
    n_parts = triton.cdiv(size, _TILES * _TILE_STATES)
    sums = state.new_empty((n_parts, batch))
    state, targets, parts = map(torch.view_as_real, (state, targets, sums))
    launch, tile = _project[(n_parts * triton.cdiv(batch, _TILE_ROWS),)], (_TILE_ROWS, _TILE_STATES)
    launch(state, final.table(), targets, rows, parts, batch, size, n_parts, *tile, _TILES)
    return sums.sum(0)

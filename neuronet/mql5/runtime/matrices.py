"""`matrix` and `matrixf`, which are stored row by row."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any, Self

import numpy as np

from neuronet.mql5.runtime import activations
from neuronet.mql5.runtime.array import Array
from neuronet.mql5.runtime.errors import Code, Stop
from neuronet.mql5.runtime.host import fail
from neuronet.mql5.runtime.tensor import Tensor, quietly

# numpy's name for each value of ENUM_MATRIX_NORM, in order.
NORMS: tuple[Any, ...] = ("fro", 2, "nuc", np.inf, 1, 2, -np.inf, -1, -2)


class Matrix(Tensor):
    __slots__ = ()

    DIMENSIONS = 2

    @classmethod
    def of(cls, values: Any) -> Self:
        """Rows given as lists may differ in length; zeros fill the shorter ones."""
        if isinstance(values, list) and all(isinstance(row, list) for row in values):
            width = max(map(len, values), default=0)
            values = [row + [0] * (width - len(row)) for row in values] or np.zeros((0, 0))
        return super().of(values)

    def __getitem__(self, index: tuple[int, int]) -> float:
        self._check(*index)
        return self.values.item(index)

    def __setitem__(self, index: tuple[int, int], value: float) -> None:
        self._check(*index)
        self.values[index] = value

    def _check(self, row: int, column: int) -> None:
        rows, columns = self.values.shape
        if not (0 <= row < rows and 0 <= column < columns):
            raise Stop(f"array out of range: [{row}][{column}] in a matrix of {rows} x {columns}")

    @classmethod
    def Identity(cls, rows: int, columns: int) -> Self:
        return cls.Eye(rows, columns)

    @classmethod
    def Eye(cls, rows: int, columns: int, diagonal: int = 0) -> Self:
        return cls.Ones(rows, columns).TriL(diagonal).TriU(diagonal)

    @classmethod
    def Tri(cls, rows: int, columns: int, diagonal: int = 0) -> Self:
        return cls.Ones(rows, columns).TriL(diagonal)

    def SetIdentity(self) -> None:
        self.set(self.Identity(self.Rows(), self.Cols()))

    def Rows(self) -> int:
        return self.values.shape[0]

    def Cols(self) -> int:
        return self.values.shape[1]

    # Rows, columns and diagonals. Reading one gives a copy; writing one gives an empty matrix its size.

    def Row(self, row: int) -> Any:
        return self._line(self.values, row)

    def Col(self, column: int) -> Any:
        return self._line(self.values.T, column)

    def _line(self, lines: np.ndarray, number: int) -> Any:
        if number >= len(lines):
            return fail(Code.INVALID_PARAMETER, self.like([]))
        return self.like(lines[number].copy())

    def SetRow(self, line: Tensor, row: int) -> bool:
        if not self.values.size:
            self.Init(row + 1, line.Size())
        return _overwrite(self.values, row, line)

    def SetCol(self, line: Tensor, column: int) -> bool:
        if not self.values.size:
            self.Init(line.Size(), column + 1)
        return _overwrite(self.values.T, column, line)

    def Diag(self, diagonal: int = 0) -> Any:
        return self.like(self.values.diagonal(diagonal).copy())

    def SetDiag(self, line: Tensor, diagonal: int = 0) -> bool:
        first_row, first_column = max(-diagonal, 0), max(diagonal, 0)
        if not self.values.size:
            self.Init(first_row + line.Size(), first_column + line.Size())
        steps = np.arange(min(line.Size(), len(self.values.diagonal(diagonal))))
        self.values[first_row + steps, first_column + steps] = line.values[steps]
        return True

    def Flat(self, index: int) -> float:
        if index >= self.values.size:
            raise Stop(f"array out of range: element {index} in a matrix of {self.values.size}")
        return self.values.item(index)

    @quietly
    def SetFlat(self, index: int, value: float) -> bool:
        if index >= self.values.size:
            return fail(Code.INVALID_PARAMETER, False)
        self.values.flat[index] = value
        return True

    def SwapRows(self, first: int, second: int) -> bool:
        return _swap(self.values, first, second)

    def SwapCols(self, first: int, second: int) -> bool:
        return _swap(self.values.T, first, second)

    # Shapes

    def Reshape(self, rows: int, columns: int) -> bool:
        """The elements keep their order in memory, whatever the new count."""
        kept = self.values.reshape(-1)[: rows * columns]
        self.Init(rows, columns)
        self.values.reshape(-1)[: len(kept)] = kept
        return True

    def Transpose(self) -> Self:
        return self.like(self.values.T.copy())

    def TriL(self, diagonal: int = 0) -> Self:
        return self.like(np.tril(self.values, diagonal))

    def TriU(self, diagonal: int = 0) -> Self:
        return self.like(np.triu(self.values, diagonal))

    def Concat(self, other: "Matrix", axis: int | None = None) -> Any:
        if axis is not None and (axis not in (0, 1) or self.values.shape[1 - axis] != other.values.shape[1 - axis]):
            return fail(Code.MATRIX_INCONSISTENT, type(self)())
        return self.like(np.concatenate([self.values, other.values], axis))

    def Split(self, parts: int | Array, axis: int, result: Array) -> bool:
        """`parts` is a number of equal parts, or their sizes; what the sizes leave over is one part more."""
        length = self.values.shape[axis] if axis in (0, 1) else 0
        if isinstance(parts, Array):
            cuts = [cut for cut in accumulate(parts) if cut < length]
        elif 0 < parts <= length and length % parts == 0:
            cuts = list(range(length // parts, length, length // parts))
        else:
            return fail(Code.INVALID_PARAMETER, False)
        if not length or (not result.dynamic and len(result) <= len(cuts)):
            return fail(Code.INVALID_PARAMETER, False)
        pieces = [self.of(piece) for piece in np.split(self.values, cuts, axis)]
        if result.dynamic:
            result.resize(len(pieces))
        for index, piece in enumerate(pieces):
            result[index].set(piece)
        return True

    def Hsplit(self, parts: int | Array, result: Array) -> bool:
        return self.Split(parts, 0, result)

    def Vsplit(self, parts: int | Array, result: Array) -> bool:
        return self.Split(parts, 1, result)

    # Statistics and products

    def ProdAlong(self, axis: int, initial: float = 1.0) -> Any:
        return self._reduced(lambda values, axis: values.prod(axis, initial=initial), axis)

    @quietly
    def Trace(self) -> float:
        return self.like(self.values.trace())

    def Inner(self, other: "Matrix") -> Self:
        return self.MatMul(other.Transpose())

    @quietly
    def CorrCoef(self, variables_in_rows: bool = True) -> Self:
        return self.of(np.corrcoef(self.values, rowvar=variables_in_rows))

    @quietly
    def Cov(self, variables_in_rows: bool = True, ddof: int = 1) -> Self:
        return self.of(np.cov(self.values, rowvar=variables_in_rows, ddof=ddof))

    @quietly
    def ActivationAlong(self, result: "Matrix", function: int, axis: int, *parameters: float) -> bool:
        if function == activations.AF.SOFTMAX and axis in (0, 1) and self.values.size:
            return result.Copy(self.like(activations.softmax(self.values.astype(float), axis)))
        return self.Activation(result, function, *parameters)

    # Linear algebra, in double precision. A matrix that does not allow it gives an empty result or false.

    @quietly
    def _solved(self, function: Callable[..., Any], *arguments: Any, otherwise: Any = None) -> Any:
        if not self.values.size:
            return fail(Code.MATRIX_NOT_INITIALIZED, otherwise)
        try:
            return function(self.values.astype(float), *arguments)
        except np.linalg.LinAlgError:
            return fail(Code.MATRIX_INVALID_SIZE, otherwise)

    def Det(self) -> float:
        return self.like(self._solved(np.linalg.det, otherwise=0))

    def Rank(self) -> int:
        return int(self._solved(lambda _: np.linalg.matrix_rank(self.values), otherwise=0))

    def Norm(self, kind: int) -> float:
        return self.like(self._solved(np.linalg.norm, NORMS[kind], otherwise=0))

    def Cond(self, kind: int) -> float:
        return self.like(self._solved(np.linalg.cond, NORMS[kind], otherwise=0))

    def Inv(self) -> Self:
        return self.of(self._solved(np.linalg.inv, otherwise=[]))

    def PInv(self) -> Self:
        return self.of(self._solved(np.linalg.pinv, otherwise=[]))

    def Power(self, power: int) -> Self:
        return self.of(self._solved(np.linalg.matrix_power, power, otherwise=[]))

    def Solve(self, right_side: Tensor) -> Any:
        if right_side.Size() != self.Rows():
            return fail(Code.MATRIX_INCONSISTENT, self.like([]))
        return self.like(self._solved(np.linalg.solve, right_side.values, otherwise=[]))

    def LstSq(self, right_side: Tensor) -> Any:
        return self.like(self._solved(lambda values: np.linalg.lstsq(values, right_side.values, None)[0], otherwise=[]))

    def Cholesky(self, lower: "Matrix") -> bool:
        factor = self._solved(np.linalg.cholesky)
        return factor is not None and lower.Copy(self.like(factor))

    def SVD(self, left: "Matrix", right: "Matrix", singular_values: Tensor) -> bool:
        """`right` receives V, not its transpose."""
        factors = self._solved(np.linalg.svd)
        if factors is None:
            return False
        left.set(self.like(factors[0]))
        singular_values.set(self.like(factors[1]))
        right.set(self.like(factors[2].T))
        return True


def _overwrite(lines: np.ndarray, number: int, line: Tensor) -> bool:
    if number >= len(lines):
        return fail(Code.INVALID_PARAMETER, False)
    count = min(lines.shape[1], line.Size())
    lines[number, :count] = line.values[:count]
    return True


def _swap(lines: np.ndarray, first: int, second: int) -> bool:
    if max(first, second) >= len(lines):
        return fail(Code.INVALID_PARAMETER, False)
    lines[[first, second]] = lines[[second, first]]
    return True


class matrix(Matrix):
    __slots__ = ()

    DTYPE = np.float64


class matrixf(Matrix):
    __slots__ = ()

    DTYPE = np.float32

import numpy as np
import pytest
from sdestudy.workers.kernels.compiler import kernel
from sdestudy.workers.kernels.expressions import Evaluator
from sdestudy.workers.kernels.flow import loop
from sdestudy.workers.layout import LANES


@kernel
def _elementwise(expression, symbols, /, inputs, output):
    for row in loop(output.shape[0]):
        output[row] = Evaluator({s: inputs[k, row] for k, s in enumerate(symbols)})(expression)


@pytest.fixture(scope="session")
def compiled():
    """Evaluate a SymPy expression in a kernel, at {symbol: array}."""

    def evaluate(expression, values):
        columns = np.array(np.broadcast_arrays(*values.values()), float)
        padded = np.pad(columns, ((0, 0), (0, -columns.shape[1] % LANES)))
        inputs = padded.reshape(len(values), -1, LANES)
        output = np.empty(inputs.shape[1:])
        _elementwise(expression, tuple(values))(inputs, output)
        return output.ravel()[: columns.shape[1]]

    return evaluate

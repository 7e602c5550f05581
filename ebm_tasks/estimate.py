"""A number with its standard error."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Estimate:
    """Prints with as many digits as its error supports.

    >>> Estimate(0.56213, 0.0031)
    0.562 ± 0.003
    >>> Estimate(-63.3012, 0.14)
    -63.30 ± 0.14
    """

    value: float
    error: float

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        if not 0 < self.error < math.inf:
            return f"{self.value:g} ± {self.error:g}"
        # Halving keeps a second digit of errors that begin with 1.
        digits = max(0, -math.floor(math.log10(self.error / 2)))
        return f"{self.value:z.{digits}f} ± {self.error:.{digits}f}"

"""What every model is: immutable formulas, whose free names are its parameters."""

from __future__ import annotations

import json
import re
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self

import sympy
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from .errors import ModelError, explain
from .functions import Expr
from .state import TIME, Average, Local, Partner


class Model(BaseModel, frozen=True):
    """A subclass's fields are the keys of a study's `[model]` table."""

    model_config = ConfigDict(extra="forbid")

    family: ClassVar[str]
    name: str | None = Field(default=None, repr=False)
    """The built-in that these formulas came from."""

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise ModelError("\n".join(explain(error, type(self).model_fields))) from None

    @property
    @abstractmethod
    def variables(self) -> Mapping[str, tuple[Expr, ...]]:
        """The state: each name that takes an initial law, with its components' symbols."""

    @property
    @abstractmethod
    def coefficients(self) -> Mapping[str, tuple[Expr, ...]]:
        """Each formula's entries, by the name of its field."""

    @property
    @abstractmethod
    def reserved_names(self) -> frozenset[str]:
        """The names that the family's formulas give a meaning of their own."""

    @property
    def law(self) -> tuple[Expr, ...]:
        """The expressions through which parameters decide the law of the data."""
        return tuple(entry for entries in self.coefficients.values() for entry in entries)

    @property
    def scales(self) -> tuple[str, ...]:
        """Design values that the equations use, which are known to every estimator."""
        return ()

    def by_variable(self, initial: Mapping[str, Any]) -> dict[str, Any]:
        """An `[initial]` table with any shorthand spelled out as the names in `variables`."""
        return dict(initial)

    @abstractmethod
    def equations(self) -> list[str]:
        """The model in LaTeX, a line each, within the subset that Matplotlib can typeset."""

    @cached_property
    def state(self) -> tuple[Expr, ...]:
        """Every component of every variable, in the order in which paths hold them."""
        return tuple(symbol for symbols in self.variables.values() for symbol in symbols)

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The names that need a value, whether estimated or known, in alphabetical order."""
        return names_in(*(entry for entries in self.coefficients.values() for entry in entries))

    @cached_property
    def interacts(self) -> bool:
        return sympy.Tuple(*self.law).has(Average)

    @cached_property
    def is_timed(self) -> bool:
        """Whether the formulas depend on t."""
        return sympy.Tuple(*self.law).has(TIME)

    def rewritten(self, name: str, text: str) -> Self:
        """With `text` written in place of a name in every formula."""
        formulas = {key: self.describe()[key] for key in self.coefficients}
        written = json.dumps(list(formulas.values()), ensure_ascii=False).replace("\\n", " ")
        changed = json.loads(re.sub(rf"(?<![\w.\\]){re.escape(name)}\b", text, written))
        return self.replace(**dict(zip(formulas, changed, strict=True)))

    def describe(self) -> dict[str, Any]:
        """The `[model]` table that spells this model out."""
        fields = self.model_dump(mode="json", exclude={"name"}, exclude_none=True)
        return {"family": self.family, **fields}

    def _repr_latex_(self) -> str:
        return r"$$\begin{gathered}" + r" \\ ".join(self.equations()) + r"\end{gathered}$$"

    def __reduce__(self) -> tuple[Any, ...]:
        # Only the text travels, and each process parses it once.
        return _restore, (type(self), self.model_dump_json())

    def replace(self, **changes: Any) -> Self:
        return type(self)(**{**dict(self.model_dump()), **changes})


@lru_cache(maxsize=4096)
def names_in(*expressions: Expr) -> tuple[str, ...]:
    """The parameters and constants that the expressions use."""
    symbols = sympy.Tuple(*expressions).atoms(sympy.Symbol) - {TIME}
    return tuple(sorted(s.name for s in symbols if not isinstance(s, Local | Partner)))


@lru_cache(maxsize=256)
def _restore(kind: type[Model], fields: str) -> Model:
    return kind.model_validate_json(fields)

"""Checking what users write in files and options against a typed description."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from srframe.errors import InputError


class Validated(BaseModel):
    """Frozen, and refusing unknown names."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @classmethod
    def checked(cls, values: Mapping[str, Any], section: str = "") -> Self:
        """Validate `values`, with an error that names the setting at fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            name = ".".join(filter(None, [section, *map(str, fault["loc"])]))
            if fault["type"] == "extra_forbidden":
                known = ", ".join(cls.model_fields) or "none"
                raise InputError(f"Unknown setting {name}. Known here: {known}.") from None
            raise InputError(f"Bad value for {name}: {fault['msg']}.") from None
